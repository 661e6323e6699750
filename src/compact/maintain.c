/*
 * maintain.c
 *	  Storage upkeep on behalf of DDL.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compact/compact.h"
#include "compact/maintain.h"
#include "storage/marks.h"
#include "storage/space.h"
#include "table/activity.h"
#include "table/cache.h"
#include "table/xact.h"
#include "util/relation.h"
#include "util/row_store.h"
#include "write/floor.h"
#include "write/journal.h"

struct HmSavedMarks
{
	HmTable *table; /* as it was */
	HmRowStore *payloads;
};

void
hm_fold_everything(Relation rel, bool to_heap)
{
	if (hm_is_table(rel) && hm_table_has_key(hm_table_get(rel)))
		hm_compact_everything(rel, to_heap);
}

/* Delete the runs, loose entries and commits of the table's current generation. */
static void
forget_records(Oid relid)
{
	HmStore store = {.relid = relid};

	/* Store the batches first, so that a rollback to a savepoint brings their records back. */
	hm_xact_flush(relid);

	store.id = hm_store_id(relid);
	hm_space_forget_generation(&store, GetCurrentCommandId(true));
	hm_commits_forget(store.id);
}

void
hm_note_rewrite(Relation rel)
{
	if (rel->rd_rel->relpersistence == RELPERSISTENCE_TEMP)
		return;
	forget_records(RelationGetRelid(rel));
	hm_store_next_generation(RelationGetRelid(rel));
	hm_table_invalidate(rel);
}

/*
 * Is this partitioned table being truncated?  It has no storage, so no callback says so.  But
 * TRUNCATE keeps all of its tables open, and a lock from an earlier statement comes without that.
 */
static bool
is_being_truncated(Oid relid)
{
	Relation rel;
	bool is_open;

	if (!hm_holds_relation_lock(relid, AccessExclusiveLock))
		return false;
	rel = relation_open(relid, NoLock);
	is_open = rel->rd_refcnt > 1;
	relation_close(rel, NoLock);
	return is_open;
}

static void
clear_floors(const HmTable *table)
{
	ListCell *cell;

	hm_clear_floor(table->relid);
	foreach (cell, table->ancestors)
		if (is_being_truncated(lfirst_oid(cell)))
			hm_clear_floor(lfirst_oid(cell));
}

void
hm_note_truncation(Relation rel, bool transactional)
{
	const HmTable *table = hm_table_get(rel);

	if (hm_table_keeps_history(table))
		hm_journal_truncation(rel);

	/* A file that is emptied in place has older snapshots' runs, if CLUSTER has just made it. */
	if (transactional || RelationIsPermanent(rel))
		hm_note_rewrite(rel);

	/* A parallel restore truncates a table, still keyless, while its marks are being loaded. */
	if (!hm_table_has_key(table))
		return;
	hm_marks_forget(table->relid);
	clear_floors(table);
}

void
hm_forget_history(Oid relid)
{
	hm_note_activity(relid, HM_ACTION_NONE, 0);
	hm_history_forget(relid);
	hm_history_log_forget(relid);
}

void
hm_forget_table(Oid relid)
{
	if (IsBinaryUpgrade || !hm_side_tables_exist())
		return;
	hm_space_forget_table(relid);
	forget_records(relid);
	hm_marks_forget(relid);
	hm_floor_forget(relid);
	hm_forget_history(relid);
	hm_store_forget_generation(relid);
}

HmSavedMarks *
hm_take_marks(Relation rel)
{
	HmTable *table = hm_table_get(rel);
	HmSavedMarks *saved;
	MemoryContext caller;
	HmMarksScan scan;

	if (!hm_table_has_key(table) ||
		!hm_marks_exist(table->relid, table->store->logged, SnapshotSelf))
		return NULL;

	caller = MemoryContextSwitchTo(TopTransactionContext);
	saved = palloc(sizeof(HmSavedMarks));
	saved->table = table;
	saved->payloads = hm_row_store_create();
	MemoryContextSwitchTo(caller);

	hm_marks_scan(&scan, table->store, SnapshotSelf);
	while (hm_marks_next(&scan))
	{
		struct varlena *payload = PG_DETOAST_DATUM_COPY(hm_marks_payload(&scan));
		HeapTupleData bytes = {.t_len = VARSIZE(payload), .t_data = (HeapTupleHeader) payload};

		hm_row_store_add(saved->payloads, &bytes);
		pfree(payload);
	}
	hm_marks_end(&scan);
	hm_marks_forget(table->relid);
	return saved;
}

void
hm_put_marks_back(Relation rel, HmSavedMarks *saved, HmConvertMarks convert, void *arg)
{
	HmTable *table = hm_table_get(rel);
	MemoryContext per_key;

	if (!hm_table_has_key(table))
		return;
	per_key = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	for (int64 i = 0; i < hm_row_store_count(saved->payloads); i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		Datum key[INDEX_MAX_KEYS];
		HeapTupleData bytes;
		HeapTuple key_tuple;
		List *marks;

		CHECK_FOR_INTERRUPTS();
		hm_row_store_get(saved->payloads, i, &bytes);
		marks = hm_marks_decode(saved->table->store, PointerGetDatum(bytes.t_data), &key_tuple);
		if (convert(&key_tuple, &marks, arg))
		{
			hm_key_extract(table->key, key_tuple, key);
			hm_marks_set(table->store, key, marks, GetCurrentCommandId(true));
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	MemoryContextDelete(per_key);
	CommandCounterIncrement();
}
