/*
 * index_scan.c
 *	  The scan callbacks of a wrapped index.  The table's side is in index_fetch.c.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "nodes/tidbitmap.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "am/callbacks.h"
#include "am/dirty_search.h"
#include "am/index_scan.h"
#include "am/scan.h"
#include "am/wrapped_index.h"
#include "index/named_keys.h"
#include "index/pass.h"
#include "read/probe.h"
#include "read/serializable.h"
#include "statement/statement.h"
#include "table/cache.h"
#include "table/key_index.h"
#include "table/xact.h"
#include "write/identity.h"
#include "write/settle.h"

/* NULL for a bitmap scan, and while the table poses as a heap. */
static HmIndexFetch *
fetch_of(IndexScanDesc scan)
{
	return scan->xs_heapfetch != NULL && hm_is_table(scan->xs_heapfetch->rel)
			   ? (HmIndexFetch *) scan->xs_heapfetch
			   : NULL;
}

static HmIndexScan *
state_of(IndexScanDesc scan)
{
	return fetch_of(scan) != NULL ? fetch_of(scan)->merged : NULL;
}

static HmIndexMerge *
merge_of(IndexScanDesc scan)
{
	HmIndexScan *state = state_of(scan);

	return state != NULL ? state->merge : NULL;
}

/*
 * Prepare a lookup of one key under a dirty snapshot, as ON CONFLICT and logical replication make.
 * They go on to lock the version that they find, so fold the key's pending records into the base.
 * DO NOTHING locks nothing, and can be given a copy of the merged row instead.  May wait for the
 * key's writers.
 */
static void
prepare_dirty_scan(IndexScanDesc scan, ScanKey keys)
{
	HmTable *table = hm_table_get(scan->heapRelation);
	bool by_id = OidIsValid(table->identity_index) && scan->numberOfKeys > 0 &&
				 scan->indexRelation->rd_index->indkey.values[0] == table->identity_column;
	CommandId cid = ActiveSnapshotSet() ? GetActiveSnapshot()->curcid : InvalidCommandId;
	MemoryContext work;
	MemoryContext caller;
	HeapTuple conflict = NULL;
	Datum *key;

	if (keys == NULL || !(by_id || hm_index_is_on_key(table, scan->indexRelation)))
		return;
	work = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(work);
	if (cid == InvalidCommandId)
		cid = GetCurrentCommandId(true);
	if (by_id && keys->sk_attno == 1 && keys->sk_flags == 0)
		hm_settle_id(scan->heapRelation, keys->sk_argument, cid);
	else if (!by_id &&
			 hm_named_keys(scan->indexRelation, keys, scan->numberOfKeys, table->key, 1, &key) == 1)
	{
		if (hm_statement_ignores_conflicts())
			conflict = hm_pending_conflict(scan->heapRelation, key);
		if (conflict == NULL)
			hm_settle_key(scan->heapRelation, key, cid);
	}
	MemoryContextSwitchTo(caller);
	fetch_of(scan)->conflict = heap_copytuple(conflict);
	MemoryContextDelete(work);
}

/*
 * Is this scan the executor's check of a record against an exclusion constraint?  It must then find
 * nothing, as the record was checked when it was folded.  Clears what insert_entry() noted.
 */
static bool
checks_record(IndexScanDesc scan)
{
	HmTableXact *table_xact = hm_table_xact_if_any(RelationGetRelid(scan->heapRelation));

	if (table_xact == NULL || table_xact->in_hand.checked_index != scan->indexRelation)
		return false;
	table_xact->in_hand.checked_index = NULL;
	return true;
}

/* amrescan.  Set up merging for this pass, then call the index's own amrescan. */
static void
rescan(IndexScanDesc scan, ScanKey keys, int nkeys, ScanKey distances, int ndistances)
{
	HmIndexFetch *fetch = fetch_of(scan);
	HmIndexScan *state = state_of(scan);

	if (state == NULL && fetch != NULL && !fetch->base_only)
	{
		if (scan->xs_snapshot->snapshot_type == SNAPSHOT_DIRTY)
		{
			fetch->finds_nothing = checks_record(scan);
			hm_settle_matches(scan, keys);
			prepare_dirty_scan(scan, keys);
		}
		else
			state = fetch->merged =
				hm_index_scan_create(scan, hm_index_routine(scan->indexRelation));
	}

	if (state != NULL)
		hm_index_pass_begin(state, scan, keys, nkeys, distances, ndistances);
	hm_index_routine(scan->indexRelation)->amrescan(scan, keys, nkeys, distances, ndistances);
}

/* An index-only scan may never fetch the row, so it is done here. */
static void
note_read_of_entry(IndexScanDesc scan, HmIndexScan *state)
{
	ItemPointerData tid = scan->xs_heaptid;
	TupleTableSlot *slot;
	bool again = false;

	if (hm_tid_is_virtual(&tid) || !hm_table_is_sorted(state->reader.table) ||
		hm_index_is_key(state->reader.table, scan->indexRelation))
		return;
	slot = MakeSingleTupleTableSlot(RelationGetDescr(state->reader.rel), &TTSOpsBufferHeapTuple);
	if (hm_heap()->index_fetch_tuple(scan->xs_heapfetch, &tid, scan->xs_snapshot, slot, &again,
									 NULL))
		hm_note_read_of_row(state->reader.rel, scan->xs_snapshot, slot);
	ExecDropSingleTupleTableSlot(slot);
}

static bool
next_merged_entry(IndexScanDesc scan, ScanDirection direction, HmIndexScan *state)
{
	Snapshot snapshot = scan->xs_snapshot;
	bool found;

	/* An index needs the snapshot only for its predicate locks, and takes none under this one. */
	if (state->keys_are_locked)
		scan->xs_snapshot = SnapshotAny;
	found = hm_index_pass_next(state, scan, direction);
	scan->xs_snapshot = snapshot;
	if (found && IsolationIsSerializable())
		note_read_of_entry(scan, state);
	return found;
}

/* amgettuple.  The TID that it returns may be virtual; index_fetch.c resolves those. */
static bool
next_entry(IndexScanDesc scan, ScanDirection direction)
{
	HmIndexFetch *fetch = fetch_of(scan);

	if (fetch != NULL && fetch->merged != NULL)
		return next_merged_entry(scan, direction, fetch->merged);
	if (fetch != NULL && fetch->finds_nothing)
		return false;
	if (fetch != NULL && fetch->conflict != NULL)
	{
		scan->xs_heaptid = fetch->conflict->t_self;
		scan->xs_recheck = false;
		fetch->finds_nothing = true;
		return true;
	}
	return hm_index_routine(scan->indexRelation)->amgettuple(scan, direction);
}

static void
mark_position(IndexScanDesc scan)
{
	if (merge_of(scan) != NULL)
		hm_index_merge_mark(merge_of(scan));
	else
		hm_index_routine(scan->indexRelation)->ammarkpos(scan);
}

static void
restore_position(IndexScanDesc scan)
{
	if (merge_of(scan) != NULL)
		hm_index_merge_restore(merge_of(scan));
	else
		hm_index_routine(scan->indexRelation)->amrestrpos(scan);
}

#if PG_VERSION_NUM < 180000
/* amgetbitmap.  Unless the delta is empty, add HM_OVERLAY_PAGE; see scan_bitmap.c. */
static int64
fill_bitmap(IndexScanDesc scan, TIDBitmap *bitmap)
{
	Relation rel = table_open(scan->indexRelation->rd_index->indrelid, NoLock);
	int64 count = hm_index_routine(scan->indexRelation)->amgetbitmap(scan, bitmap);
	HmReader reader;

	if (hm_is_table(rel) && hm_reader_open(&reader, rel, scan->xs_snapshot))
	{
		if (!hm_reader_is_empty(&reader))
			tbm_add_page(bitmap, HM_OVERLAY_PAGE);
		hm_reader_close(&reader);
	}
	table_close(rel, NoLock);
	return count;
}
#endif

void
hm_install_index_scan(IndexAmRoutine *routine)
{
	routine->amrescan = rescan;
	if (routine->amgettuple != NULL)
		routine->amgettuple = next_entry;
	if (routine->ammarkpos != NULL)
	{
		routine->ammarkpos = mark_position;
		routine->amrestrpos = restore_position;
	}
#if PG_VERSION_NUM < 180000
	if (routine->amgetbitmap != NULL)
		routine->amgetbitmap = fill_bitmap;
#endif
}

const HmReadCounts *
hm_index_scan_counts(IndexScanDesc scan)
{
	return scan != NULL && state_of(scan) != NULL ? &state_of(scan)->counts : NULL;
}
