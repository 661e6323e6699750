/*
 * spool.c
 *	  The transaction's spool.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "commands/trigger.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "storage/filter.h"
#include "storage/virtual_tid.h"
#include "table/xact.h"
#include "util/row_store.h"
#include "write/spool.h"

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
	List *replacements; /* the oldest first */
} ReplacedKeys;

typedef struct FoldedVersion
{
	KeyId id; /* with the TID for a hash */
	ItemPointerData spooled_as;
} FoldedVersion;

#define FILTER_WORDS 1024

typedef struct HmSpool
{
	HmRowStore *records;	   /* each tuple's TID holds its table's OID */
	uint64 keys[FILTER_WORDS]; /* a filter, so that most replacements need no note */
	HTAB *folded;
	HTAB *replaced;
	int64 nreplacements;

	/* See is_all_checked() */
	int64 next_search; /* at this many replacements */
	Oid checked_table;
	int64 checked_records;
	SubTransactionId checked_in;
} HmSpool;

/* NULL until the transaction has spooled a record. */
static HmSpool *
current_spool(void)
{
	return hm_current_xact != NULL ? hm_current_xact->spool : NULL;
}

static HTAB *
create_hash(const char *name, Size entry_size)
{
	HASHCTL options = {
		.keysize = sizeof(KeyId), .entrysize = entry_size, .hcxt = TopTransactionContext};

	return hash_create(name, 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

ItemPointerData
hm_spool_add(const HmTable *table, HeapTuple record)
{
	HmSpool *spool = current_spool();
	HeapTupleData tagged = *record;
	Datum key[INDEX_MAX_KEYS];

	if (spool == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		spool = palloc0(sizeof(HmSpool));
		spool->records = hm_row_store_create();
		hm_xact()->spool = spool;
		MemoryContextSwitchTo(caller);
	}
	hm_key_extract(table->key, record, key);
	hm_filter_add(spool->keys, FILTER_WORDS, hm_key_hash(table->key, key));

	ItemPointerSetBlockNumber(&tagged.t_self, table->relid);
	hm_row_store_add(spool->records, &tagged);
	return hm_tid_make(HM_TID_SENT, hm_row_store_count(spool->records));
}

bool
hm_spool_get(Oid relid, ItemPointer tid, HeapTuple record)
{
	HmSpool *spool = current_spool();
	int64 number = (int64) hm_tid_number(tid);

	if (spool == NULL || number < 1 || number > hm_row_store_count(spool->records))
		return false;
	hm_row_store_get(spool->records, number - 1, record);
	if (ItemPointerGetBlockNumberNoCheck(&record->t_self) != relid)
		return false;
	record->t_self = *tid;
	return true;
}

/*
 * Have all the table's queued triggers fired?  Then its records so far are never checked again, and
 * a bulk UPDATE that follows a bulk INSERT need not take memory for each row.
 *
 * The answer holds until another record is spooled, or a rollback queues triggers again.  Finding
 * it can read the whole queue, so that is done only when the number of replacements has doubled.
 */
static bool
is_all_checked(HmSpool *spool, Oid relid)
{
	if (spool->checked_table == relid && spool->checked_in == GetCurrentSubTransactionId() &&
		spool->checked_records == hm_row_store_count(spool->records))
		return true;
	if (spool->nreplacements < spool->next_search)
		return false;
	spool->next_search = 2 * spool->nreplacements + 1;
	if (AfterTriggerPendingOnRel(relid))
		return false;
	spool->checked_table = relid;
	spool->checked_in = GetCurrentSubTransactionId();
	spool->checked_records = hm_row_store_count(spool->records);
	return true;
}

void
hm_spool_note_replaced(const HmTable *table, const Datum *key)
{
	HmSpool *spool = current_spool();
	MemoryContext caller;
	Replacement *replacement;
	ReplacedKeys *keys;
	HeapTuple key_tuple;
	bool found;

	if (spool == NULL || !hm_filter_has(spool->keys, FILTER_WORDS, hm_key_hash(table->key, key)) ||
		is_all_checked(spool, table->relid))
		return;
	spool->nreplacements++;
	if (spool->replaced == NULL)
		spool->replaced = create_hash("hudimerge replaced keys", sizeof(ReplacedKeys));
	key_tuple = hm_key_tuple(table->key, key);
	keys = hash_search(spool->replaced, &(KeyId){table->relid, hm_key_hash(table->key, key)},
					   HASH_ENTER, &found);
	if (!found)
		keys->replacements = NIL;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	replacement = palloc(sizeof(Replacement));
	*replacement = (Replacement){heap_copytuple(key_tuple), hm_row_store_count(spool->records),
								 GetCurrentTransactionId()};
	keys->replacements = lappend(keys->replacements, replacement);
	MemoryContextSwitchTo(caller);
}

/* Has a statement replaced the key since this record was spooled, and not been rolled back? */
static bool
was_replaced(const HmTable *table, const Datum *key, ItemPointer tid)
{
	HmSpool *spool = current_spool();
	ReplacedKeys *keys;

	if (spool->replaced == NULL)
		return false;
	keys = hash_search(spool->replaced, &(KeyId){table->relid, hm_key_hash(table->key, key)},
					   HASH_FIND, NULL);
	for (int i = keys != NULL ? list_length(keys->replacements) - 1 : -1; i >= 0; i--)
	{
		Replacement *replacement = list_nth(keys->replacements, i);
		Datum other[INDEX_MAX_KEYS];

		if (replacement->spooled < (int64) hm_tid_number(tid))
			break;
		if (!TransactionIdIsCurrentTransactionId(replacement->xid))
			continue;
		hm_key_extract(table->key, replacement->key, other);
		if (hm_key_compare(table->key, key, other) == 0)
			return true;
	}
	return false;
}

static KeyId
id_of_version(const HmTable *table, ItemPointer tid)
{
	return (KeyId){table->relid, (uint64) itemptr_encode(tid)};
}

void
hm_spool_note_folded(const HmTable *table, HeapTuple version)
{
	KeyId id = id_of_version(table, &version->t_self);
	ItemPointerData spooled_as = hm_spool_add(table, version);
	HmSpool *spool = current_spool();

	if (spool->folded == NULL)
		spool->folded = create_hash("hudimerge folded versions", sizeof(FoldedVersion));
	((FoldedVersion *) hash_search(spool->folded, &id, HASH_ENTER, NULL))->spooled_as = spooled_as;
}

bool
hm_spool_still_counts(const HmTable *table, ItemPointer tid)
{
	HmSpool *spool = current_spool();
	Datum key[INDEX_MAX_KEYS];
	HeapTupleData record;

	if (!hm_tid_is_sent(tid))
	{
		KeyId id = id_of_version(table, tid);
		FoldedVersion *version = spool != NULL && spool->folded != NULL
									 ? hash_search(spool->folded, &id, HASH_FIND, NULL)
									 : NULL;

		if (version == NULL)
			return false;
		tid = &version->spooled_as;
	}
	if (!hm_spool_get(table->relid, tid, &record))
		return false;
	hm_key_extract(table->key, &record, key);
	return !was_replaced(table, key, tid);
}
