/*
 * spool.c
 *	  The transaction's spool.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "storage/virtual_tid.h"
#include "table/row_store.h"
#include "table/spool.h"

typedef struct KeyId
{
	uint64 relid;
	uint64 hash;
} KeyId;

typedef struct Replacement
{
	HeapTuple key;
	int64 spooled;	   /* how many records there were */
	TransactionId xid; /* of the subtransaction, which may roll back */
} Replacement;

typedef struct ReplacedKeys
{
	KeyId id;
	List *replacements;
} ReplacedKeys;

/* Each tuple's TID holds its table's OID. */
static HmRowStore *spool = NULL;
static List *spooled_tables = NIL;
static HTAB *replaced = NULL;

ItemPointerData
hm_spool_add(Oid relid, HeapTuple record)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	HeapTupleData tagged = *record;

	if (spool == NULL)
		spool = hm_row_store_create();
	spooled_tables = list_append_unique_oid(spooled_tables, relid);
	MemoryContextSwitchTo(caller);

	ItemPointerSetBlockNumber(&tagged.t_self, relid);
	hm_row_store_add(spool, &tagged);
	return hm_tid_make(HM_TID_SENT, hm_row_store_count(spool));
}

bool
hm_spool_get(Oid relid, ItemPointer tid, HeapTuple record)
{
	int64 number = (int64) hm_tid_number(tid);

	if (spool == NULL || number < 1 || number > hm_row_store_count(spool))
		return false;
	hm_row_store_get(spool, number - 1, record);
	if (ItemPointerGetBlockNumberNoCheck(&record->t_self) != relid)
		return false;
	record->t_self = *tid;
	return true;
}

void
hm_spool_note_replaced(const HmTable *table, const Datum *key)
{
	HASHCTL options = {
		.keysize = sizeof(KeyId), .entrysize = sizeof(ReplacedKeys), .hcxt = TopTransactionContext};
	MemoryContext caller;
	Replacement *replacement;
	ReplacedKeys *keys;
	HeapTuple key_tuple;
	bool found;

	if (!list_member_oid(spooled_tables, table->relid))
		return;
	if (replaced == NULL)
		replaced = hash_create("hudimerge replaced keys", 16, &options,
							   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	key_tuple = hm_key_tuple(table->key, key);
	keys = hash_search(replaced, &(KeyId){table->relid, hm_key_hash(table->key, key)}, HASH_ENTER,
					   &found);
	if (!found)
		keys->replacements = NIL;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	replacement = palloc(sizeof(Replacement));
	*replacement = (Replacement){heap_copytuple(key_tuple), hm_row_store_count(spool),
								 GetCurrentTransactionId()};
	keys->replacements = lappend(keys->replacements, replacement);
	MemoryContextSwitchTo(caller);
}

bool
hm_spool_was_replaced(const HmTable *table, const Datum *key, ItemPointer tid)
{
	ReplacedKeys *keys;
	ListCell *cell;

	if (replaced == NULL)
		return false;
	keys = hash_search(replaced, &(KeyId){table->relid, hm_key_hash(table->key, key)}, HASH_FIND,
					   NULL);
	foreach (cell, keys != NULL ? keys->replacements : NIL)
	{
		Replacement *replacement = lfirst(cell);
		Datum other[INDEX_MAX_KEYS];

		if (replacement->spooled < (int64) hm_tid_number(tid) ||
			!TransactionIdIsCurrentTransactionId(replacement->xid))
			continue;
		hm_key_extract(table->key, replacement->key, other);
		if (hm_key_compare(table->key, key, other) == 0)
			return true;
	}
	return false;
}

void
hm_spool_at_transaction_end(void)
{
	spool = NULL;
	spooled_tables = NIL;
	replaced = NULL;
}
