/*
 * repair.c
 *	  The steps of a repair: the generation, marks, records, and last the rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compact/compact.h"
#include "compact/rebuild.h"
#include "compact/repair.h"
#include "read/probe.h"
#include "storage/marks.h"
#include "storage/run.h"
#include "storage/space.h"
#include "storage/unindexed.h"
#include "table/cache.h"
#include "util/attempt.h"
#include "util/tid_set.h"
#include "write/tombstone.h"

typedef struct Repair
{
	Relation rel;
	HmTable *table;
	HmRepairReport report;
	void *arg;
	MemoryContext per_item;

	TransactionId rewritten_by; /* began the table's generation; invalid in the first */
	HmTidSet *recovered;		/* rows of the delta */
	List *uncommitted;			/* pointers to the ids of transactions whose commit was lost */

	/* What is being read, and what to say of its keys */
	HmSideScan *marks;
	HmDeltaScan delta;
	const char *action;
} Repair;

static void
report_key(Repair *repair, HeapTuple tuple, const char *action)
{
	Datum key[INDEX_MAX_KEYS];

	hm_key_extract(repair->table->key, tuple, key);
	repair->report(repair->table->relid, hm_key_to_text(repair->table->key, key), action,
				   repair->arg);
}

static MemoryContext
next_item(Repair *repair)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(repair->per_item);
	return MemoryContextSwitchTo(repair->per_item);
}

/*
 * Call 'read' in a subtransaction.  If it fails because the data was stored under an earlier
 * definition of the table, report that and return false; the caller then deletes the data.
 */
static bool
can_read(Repair *repair, void (*read)(void *repair))
{
	ErrorData *error = hm_attempt(read, repair);

	if (error == NULL)
		return true;
	if (error->sqlerrcode != ERRCODE_T_R_SERIALIZATION_FAILURE)
		ReThrowError(error);
	repair->report(repair->table->relid, NULL,
				   "discarded what was stored under an earlier definition of the table",
				   repair->arg);
	return false;
}

/* Was this row of a side table written before the table's last TRUNCATE or rewrite? */
static bool
predates_generation(const Repair *repair, HeapTuple row)
{
	return TransactionIdIsValid(repair->rewritten_by) &&
		   TransactionIdPrecedes(HeapTupleHeaderGetRawXmin(row->t_data), repair->rewritten_by);
}

/* Of the rows that a scan finds, delete all but the last written.  Returns who wrote that. */
static TransactionId
keep_last(HmSideTable side_table, int nequal, const int64 *equal)
{
	TransactionId last = InvalidTransactionId;
	HmSideScan scan;

	for (int pass = 0; pass < 2; pass++)
	{
		hm_side_scan(&scan, side_table, SnapshotSelf, nequal, equal);
		while (hm_side_next(&scan))
		{
			TransactionId xmin = HeapTupleHeaderGetRawXmin(scan.row->t_data);

			if (!TransactionIdIsValid(last) || TransactionIdFollows(xmin, last))
				last = xmin;
			else if (pass == 1 && xmin != last)
				hm_side_delete(&scan, GetCurrentCommandId(true));
		}
		hm_side_end(&scan);
	}
	return last;
}

static void
report_marks(void *arg)
{
	Repair *repair = arg;
	HeapTuple key;

	hm_marks_decode(repair->table->store, hm_side_payload(repair->marks), &key);
	report_key(repair, key, repair->action);
}

/*
 * Report a row of marks that is indexed again.  Delete it if it is unreadable, or predates the
 * generation: a TRUNCATE would have removed it, and cannot be told from a rewrite.
 */
static void
recover_marks(Repair *repair, HmUnindexed *row)
{
	HmSideScan scan;

	if (hm_side_fetch(&scan, row->side_table, SnapshotSelf, &row->tid))
	{
		bool outdated = predates_generation(repair, scan.row);

		repair->marks = &scan;
		repair->action = outdated ? "discarded marks from before a TRUNCATE or rewrite"
								  : "recovered a tombstone or column versions";
		if (!can_read(repair, report_marks) || outdated)
			hm_side_delete(&scan, GetCurrentCommandId(true));
		repair->marks = NULL;
	}
	hm_side_end(&scan);
}

/* Index the table's unindexed rows, keep only its latest generation row, and check its marks. */
static void
index_rows(Repair *repair, List *unindexed)
{
	Oid relid = RelationGetRelid(repair->rel);
	int64 count = 0;
	ListCell *cell;

	foreach (cell, unindexed)
	{
		HmUnindexed *row = lfirst(cell);

		if (row->relid != relid)
			continue;
		CHECK_FOR_INTERRUPTS();
		hm_index_again(row);
		if (row->side_table == HM_DELTA)
			hm_tid_set_add(repair->recovered, &row->tid);
		count++;
	}
	if (count > 0)
		repair->report(relid, NULL, psprintf("stored rows indexed again: " INT64_FORMAT, count),
					   repair->arg);

	repair->rewritten_by = keep_last(HM_GENERATIONS, 1, (int64[]){relid});
	hm_table_invalidate(repair->rel);
	CommandCounterIncrement();
	repair->table = hm_table_get(repair->rel);

	foreach (cell, unindexed)
	{
		HmUnindexed *row = lfirst(cell);
		MemoryContext caller = next_item(repair);

		if (row->relid == relid &&
			(row->side_table == HM_MARKS || row->side_table == HM_UNLOGGED_MARKS))
			recover_marks(repair, row);
		MemoryContextSwitchTo(caller);
	}
}

static void
report_run(void *arg)
{
	Repair *repair = arg;
	HmRun *run = hm_run_read_header(&repair->delta, CurrentMemoryContext);
	HmBlock block;

	for (int number = 0; number < run->nblocks; number = (int) block.node.end)
	{
		MemoryContext caller = next_item(repair);

		hm_run_read_block(repair->delta.store, run, number, repair->delta.snapshot, &block);
		for (int i = 0; i < block.node.nitems; i++)
		{
			HmEntry entry;

			hm_block_entry(&block, i, &entry);
			if (!(entry.flags & HM_ENTRY_BARRIER))
				report_key(repair, &entry.tuple, repair->action);
		}
		MemoryContextSwitchTo(caller);
	}
	hm_run_free(run);
}

static void
report_loose(void *arg)
{
	Repair *repair = arg;
	MemoryContext caller = next_item(repair);
	HmEntry entry;

	hm_delta_read_tuple(&repair->delta, &entry);
	if (!(entry.flags & HM_ENTRY_BARRIER))
		report_key(repair, &entry.tuple, repair->action);
	MemoryContextSwitchTo(caller);
}

/*
 * Was the current row of the delta unindexed, or its transaction's commit missing?  Restores such a
 * commit.
 */
static bool
was_lost(Repair *repair)
{
	ItemPointer tid = &repair->delta.rows.row->t_self;
	int64 xid = hm_delta_awaited_xid(&repair->delta);
	ListCell *cell;

	if (xid != 0 && xid != hm_own_full_xid() && hm_commits_restore_commit(repair->delta.store, xid))
		repair->uncommitted =
			lappend(repair->uncommitted, memcpy(palloc(sizeof(xid)), &xid, sizeof(xid)));
	foreach (cell, repair->uncommitted)
		if (*(int64 *) lfirst(cell) == xid)
			return true;
	return hm_page_has(hm_tid_set_page(repair->recovered, ItemPointerGetBlockNumber(tid)),
					   ItemPointerGetOffsetNumber(tid));
}

/*
 * Report the recovered records among a generation's loose entries or runs.  Delete those that are
 * unreadable or predate a rewrite, and a progress row that a later round has overtaken.
 */
static void
recover_records(Repair *repair, const HmStore *store, bool loose)
{
	HmDeltaScan *scan = &repair->delta;
	bool strayed = store->id != repair->table->store->id;
	HmInstant last_round = hm_commits_compaction(store, SnapshotSelf).instant;

	(loose ? hm_delta_scan_loose : hm_delta_scan_directory)(scan, store, SnapshotSelf);
	while (hm_delta_next(scan))
	{
		bool discard = strayed && predates_generation(repair, scan->rows.row);

		repair->action =
			discard ? "discarded a record from before a TRUNCATE or rewrite" : "recovered a record";
		if (!loose && hm_delta_id(scan) == HM_PROGRESS_ID)
			discard |= hm_delta_instant(scan) < last_round;
		else if (was_lost(repair) || strayed)
			discard |= !can_read(repair, loose ? report_loose : report_run);

		if (discard && loose)
			hm_side_delete(&scan->rows, GetCurrentCommandId(true));
		else if (discard)
			hm_run_delete(scan, GetCurrentCommandId(true));
	}
	hm_delta_end(scan);
}

/* Of several progress rows, the last is of the latest round, and has got furthest in it. */
static void
keep_last_progress(const HmStore *store)
{
	TimestampTz last = DT_NOBEGIN;
	HmDeltaScan scan;

	for (int pass = 0; pass < 2; pass++)
	{
		hm_delta_scan_directory(&scan, store, SnapshotSelf);
		while (hm_delta_next(&scan))
		{
			if (hm_delta_id(&scan) != HM_PROGRESS_ID)
				continue;
			if (pass == 1 && hm_delta_sent_at(&scan) < last)
				hm_side_delete(&scan.rows, GetCurrentCommandId(true));
			last = Max(last, hm_delta_sent_at(&scan));
		}
		hm_delta_end(&scan);
	}
}

/* Recover one generation's records, move them into the current one, and fold them all. */
static void
fold_generation(Repair *repair, int64 store_id)
{
	HmStore store = *repair->table->store;

	store.id = store_id;
	keep_last_progress(&store);
	recover_records(repair, &store, false);
	recover_records(repair, &store, true);
	CommandCounterIncrement();

	if (store_id == repair->table->store->id)
		hm_rebuild_storage(repair->rel);
	else
	{
		hm_adopt_generation(repair->rel, store_id);
		hm_commits_forget(store_id);
	}
	hm_compact_everything(repair->rel, true);
	CommandCounterIncrement();
	repair->table = hm_table_get(repair->rel);
}

/*
 * Make a key's row agree with its marks: column versions need a row, and no row may be older than
 * its tombstone.
 */
static void
reconcile_key(Repair *repair, HmMarksScan *scan, HmProbe *probe)
{
	const HmTable *table = repair->table;
	Datum key[INDEX_MAX_KEYS];
	HeapTuple key_tuple;
	List *marks = hm_marks_read(scan, &key_tuple);
	HmMark *tombstone = hm_marks_tombstone(marks);
	HeapTuple row;

	hm_key_extract(table->key, key_tuple, key);
	row = hm_probe_first(probe, key);
	if (row == NULL && list_length(marks) > (tombstone != NULL))
	{
		report_key(repair, key_tuple, "discarded the column versions of a row that is gone");
		hm_marks_set(table->store, key, tombstone != NULL ? list_make1(tombstone) : NIL,
					 GetCurrentCommandId(true));
	}
	else if (row != NULL && tombstone != NULL && table->rule->mode == HM_EVENT_TIME &&
			 hm_compare_ordering(table->merger, row, tombstone->values) < 0)
	{
		report_key(repair, key_tuple, "deleted a row that was older than its tombstone");
		hm_marks_set(table->store, key, list_delete_ptr(marks, tombstone),
					 GetCurrentCommandId(true));
		CommandCounterIncrement();
		hm_merge_tombstone(repair->rel, hm_event_of_tombstone(table, key, tombstone),
						   tombstone->sent_at);
	}
}

static void
reconcile_rows(Repair *repair)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	HmMarksScan scan;
	HmProbe probe;

	hm_probe_begin(&probe, repair->rel, repair->table, snapshot);
	hm_marks_scan(&scan, repair->table->store, snapshot);
	while (hm_marks_next(&scan))
	{
		MemoryContext caller = next_item(repair);

		reconcile_key(repair, &scan, &probe);
		MemoryContextSwitchTo(caller);
	}
	hm_marks_end(&scan);
	hm_probe_end(&probe);
	UnregisterSnapshot(snapshot);
	CommandCounterIncrement();
}

void
hm_repair(Relation rel, List *unindexed, HmRepairReport report, void *arg)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge repair", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Repair repair = {rel, .report = report, .arg = arg, .recovered = hm_tid_set_create()};
	int64 other;

	repair.per_item = AllocSetContextCreate(context, "hudimerge item", ALLOCSET_DEFAULT_SIZES);
	index_rows(&repair, unindexed);
	hm_epochs_reopen(repair.table->store);
	fold_generation(&repair, repair.table->store->id);
	while (hm_delta_other_generation(repair.table->store, SnapshotSelf, &other))
		fold_generation(&repair, other);
	reconcile_rows(&repair);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}
