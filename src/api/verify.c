/*
 * verify.c
 *	  hudimerge.verify(): the storage invariants, checked on live data under the caller's snapshot.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "api/named_table.h"
#include "citus/forward.h"
#include "read/group.h"
#include "read/merged.h"
#include "storage/marks.h"
#include "storage/run_walk.h"
#include "storage/space.h"
#include "storage/unindexed.h"
#include "table/cache.h"
#include "util/attempt.h"

typedef struct Verifier
{
	ReturnSetInfo *result;
	Relation rel;
	HmTable *table;
	Snapshot snapshot;
	MemoryContext per_item;
	const char *part; /* that is being checked */
	HmDeltaScan directory;
} Verifier;

static void report(Verifier *verifier, const char *format, ...) pg_attribute_printf(2, 3);

static void
report(Verifier *verifier, const char *format, ...)
{
	char problem[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(problem, sizeof(problem), format, arguments);
	va_end(arguments);
	tuplestore_putvalues(verifier->result->setResult, verifier->result->setDesc,
						 (Datum[]){ObjectIdGetDatum(verifier->table->relid),
								   CStringGetTextDatum(verifier->part),
								   CStringGetTextDatum(problem)},
						 (bool[]){false, false, false});
}

/*
 * Run a check in a subtransaction.  An error that means damage becomes a row of the result, so that
 * the next check can go on; any other is rethrown.
 */
static void
attempt(Verifier *verifier, const char *part, void (*check)(void *verifier))
{
	ErrorData *error;

	verifier->part = part;
	error = hm_attempt(check, verifier);
	if (error == NULL)
		return;
	if (error->sqlerrcode != ERRCODE_DATA_CORRUPTED &&
		error->sqlerrcode != ERRCODE_INDEX_CORRUPTED &&
		error->sqlerrcode != ERRCODE_T_R_SERIALIZATION_FAILURE)
		ReThrowError(error);
	report(verifier, "%s", error->detail != NULL ? error->detail : error->message);
}

/* Reset the per-item memory context and switch to it.  Returns the previous context. */
static MemoryContext
next_item(Verifier *verifier)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(verifier->per_item);
	return MemoryContextSwitchTo(verifier->per_item);
}

/* The entries must be in key order, in the run's filter, and where a search would look. */
static void
check_entries(Verifier *verifier, const HmRun *run)
{
	HmRunWalk walk;

	hm_run_walk_begin(&walk, verifier->table->store, run, verifier->snapshot);
	while (hm_run_walk_next(&walk))
	{
		if (!walk.in_order || (walk.index == 0 && !hm_run_walk_is_found(&walk)))
			report(verifier, "Entry %d of block %u of a run is out of order.", walk.index,
				   walk.block.node.page);
		if (!hm_run_walk_is_in_filter(&walk))
			report(verifier, "Entry %d of block %u of a run is not in the run's filter.",
				   walk.index, walk.block.node.page);
	}
	if (walk.place + 1 != run->nentries)
		report(verifier,
			   "A run has " INT64_FORMAT " entries, but its header says " INT64_FORMAT ".",
			   walk.place + 1, run->nentries);
}

/* Read the progress row, or a whole run, which also verifies checksums and stamps. */
static void
check_directory_row(void *arg)
{
	Verifier *verifier = arg;
	const HmDeltaScan *scan = &verifier->directory;
	MemoryContext caller;
	HmRun *run;

	if (hm_delta_id(scan) == HM_PROGRESS_ID)
	{
		hm_delta_read_progress(scan);
		return;
	}
	caller = next_item(verifier);
	run = hm_run_read_header(scan, CurrentMemoryContext);

	/* A page has one stamp, so this also shows that no page is in two runs. */
	for (uint32 number = 0; number < run->pages.count; number++)
		hm_pages_read(scan->store, &run->pages, number, 0, &(char){0}, 0);
	check_entries(verifier, run);
	MemoryContextSwitchTo(caller);
}

static int64
count_rows(HmDeltaScan *scan)
{
	int64 count = 0;

	while (hm_delta_next(scan))
		count++;
	hm_delta_end(scan);
	return count;
}

/* Readers look only in the listed epochs. */
static void
check_epochs(void *arg)
{
	Verifier *verifier = arg;
	const HmStore *store = verifier->table->store;
	int64 unlisted = 0;
	HmDeltaScan scan;

	for (int loose = 0; loose <= 1; loose++)
	{
		hm_delta_scan_all(&scan, store, verifier->snapshot, loose);
		unlisted += count_rows(&scan);
		(loose ? hm_delta_scan_loose : hm_delta_scan_directory)(&scan, store, verifier->snapshot);
		unlisted -= count_rows(&scan);
	}
	if (unlisted > 0)
		report(verifier, "Rows of the delta are in epochs that nobody reads: " INT64_FORMAT ".",
			   unlisted);
}

static void
check_pages(void *arg)
{
	Verifier *verifier = arg;
	int64 leaked = hm_space_leaked(verifier->rel, verifier->table->store);

	if (leaked > 0)
		report(verifier, "Pages of committed runs belong to none any more: " INT64_FORMAT ".",
			   leaked);
}

static void
check_runs(void *arg)
{
	Verifier *verifier = arg;
	HmDeltaScan *scan = &verifier->directory;
	int rounds = 0;

	hm_delta_scan_directory(scan, verifier->table->store, verifier->snapshot);
	while (hm_delta_next(scan))
	{
		attempt(verifier, "delta", check_directory_row);
		if (hm_delta_id(scan) == HM_PROGRESS_ID && ++rounds == 2)
			report(verifier, "More than one compaction is under way.");
	}
	hm_delta_end(scan);
}

static void
check_loose(void *arg)
{
	Verifier *verifier = arg;
	HmKey *definition = verifier->table->key;
	HmDeltaScan scan;

	hm_delta_scan_loose(&scan, verifier->table->store, verifier->snapshot);
	while (hm_delta_next(&scan))
	{
		MemoryContext caller = next_item(verifier);
		Datum key[INDEX_MAX_KEYS];
		HmEntry entry;

		hm_delta_read_loose(&scan, &entry);
		hm_key_extract(definition, &entry.tuple, key);
		if (!hm_delta_is_under_hash(&scan, hm_key_hash(definition, key)))
			report(verifier, "A loose entry is not under the hash of its key.");
		MemoryContextSwitchTo(caller);
	}
	hm_delta_end(&scan);
}

/*
 * Count a key's visible base rows, and set '*found' if 'wanted' is among them.  A transaction that
 * keeps one snapshot can see an outdated version beside one that it wrote, so then only its own are
 * counted.
 */
static int
count_versions(HmProbe *probe, const Datum *key, ItemPointer wanted, bool *found)
{
	int others = 0;
	int own = 0;

	*found = false;
	for (HeapTuple version = hm_probe_first(probe, key); version != NULL;
		 version = hm_probe_next(probe))
	{
		*found |= wanted != NULL && ItemPointerEquals(&version->t_self, wanted);
		*(hm_own_command(version) != InvalidCommandId ? &own : &others) += 1;
	}
	return IsolationUsesXactSnapshot() && own > 0 ? own : own + others;
}

/* Each base row must be found through the primary key, and be the only one with its key. */
static void
check_base(void *arg)
{
	Verifier *verifier = arg;
	TupleTableSlot *slot = table_slot_create(verifier->rel, NULL);
	TableScanDesc scan = heap_beginscan(verifier->rel, verifier->snapshot, 0, NULL, NULL,
										SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE);
	HmProbe probe;

	hm_probe_begin(&probe, verifier->rel, verifier->table, verifier->snapshot);
	while (heap_getnextslot(scan, ForwardScanDirection, slot))
	{
		MemoryContext caller = next_item(verifier);
		ItemPointer tid = &slot->tts_tid;
		Datum key[INDEX_MAX_KEYS];
		bool indexed;

		hm_key_extract(verifier->table->key, ExecFetchSlotHeapTuple(slot, false, NULL), key);
		if (count_versions(&probe, key, tid, &indexed) > 1)
			report(verifier, "Row (%u,%u) has the same key as another.",
				   ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid));
		if (!indexed)
			report(verifier, "Row (%u,%u) is not in the primary key.",
				   ItemPointerGetBlockNumber(tid), ItemPointerGetOffsetNumber(tid));
		MemoryContextSwitchTo(caller);
	}
	hm_probe_end(&probe);
	heap_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
}

static bool
has_state(HmReader *reader, const Datum *key)
{
	HmGroup group;

	hm_reader_lookup_to_merge(reader, key, &group);
	return hm_group_has_state(&group);
}

/* A key is in one bottom run at most.  If it has a state, the heap and the side table lack it. */
static void
check_states(void *arg)
{
	Verifier *verifier = arg;
	HmKey *definition = verifier->table->key;
	Datum key[INDEX_MAX_KEYS];
	HmMarksScan marks;
	HmReader reader;
	HmProbe probe;
	HeapTuple row;

	if (!hm_reader_open(&reader, verifier->rel, verifier->snapshot))
		return;
	for (int i = 1; i < reader.manifest->nbottom; i++)
		if (hm_key_compare(definition, reader.manifest->bottom[i - 1]->last_key,
						   reader.manifest->bottom[i]->first_key) >= 0)
			report(verifier, "Two bottom runs overlap.");

	hm_probe_begin_range(&probe, verifier->rel, verifier->table, verifier->snapshot, NULL, 0);
	while (!hm_reader_is_empty(&reader) && (row = hm_probe_next(&probe)) != NULL)
	{
		MemoryContext caller = next_item(verifier);

		hm_key_extract(definition, row, key);
		if (has_state(&reader, key))
			report(verifier, "Row (%u,%u) is in a run too.",
				   ItemPointerGetBlockNumber(&row->t_self),
				   ItemPointerGetOffsetNumber(&row->t_self));
		MemoryContextSwitchTo(caller);
	}
	hm_probe_end(&probe);

	hm_marks_scan(&marks, verifier->table->store, verifier->snapshot);
	while (!hm_reader_is_empty(&reader) && hm_marks_next(&marks))
	{
		MemoryContext caller = next_item(verifier);

		hm_marks_read(&marks, &row);
		hm_key_extract(definition, row, key);
		if (has_state(&reader, key))
			report(verifier, "A key's marks are in the side table, and its row in a run.");
		MemoryContextSwitchTo(caller);
	}
	hm_marks_end(&marks);
	hm_reader_close(&reader);
}

/*
 * A transaction that keeps one snapshot and has written may see outdated marks beside its own,
 * which is no damage.
 */
static bool
has_written_since_snapshot(void)
{
	return IsolationUsesXactSnapshot() && TransactionIdIsValid(GetTopTransactionIdIfAny());
}

/* Restored column versions can wait for a row that is pending, and perhaps already deleted. */
static bool
has_pending_records(Verifier *verifier, const Datum *key)
{
	HmReader reader;
	HmGroup group;

	if (!hm_reader_open(&reader, verifier->rel, verifier->snapshot))
		return false;
	hm_reader_lookup_to_merge(&reader, key, &group);
	hm_reader_close(&reader);
	return group.nrecords > hm_group_has_state(&group);
}

/* Each key's marks must be found under its hash, and agree with its base row. */
static void
check_marks(void *arg)
{
	Verifier *verifier = arg;
	const HmTable *table = verifier->table;
	HmMarksScan scan;
	HmProbe probe;

	hm_probe_begin(&probe, verifier->rel, table, verifier->snapshot);
	hm_marks_scan(&scan, table->store, verifier->snapshot);
	while (hm_marks_next(&scan))
	{
		MemoryContext caller = next_item(verifier);
		Datum key[INDEX_MAX_KEYS];
		HeapTuple key_tuple;
		List *marks = hm_marks_read(&scan, &key_tuple);
		HmMark *tombstone = hm_marks_tombstone(marks);
		HeapTuple row;

		hm_key_extract(table->key, key_tuple, key);
		row = hm_probe_first(&probe, key);
		if (hm_marks_get(table->store, key, verifier->snapshot) == NIL)
			report(verifier, "A key's marks are not under its hash.");
		else if (!hm_marks_are_in_place(&scan, verifier->snapshot) && !has_written_since_snapshot())
			report(verifier, "A key has two sets of marks.");
		if (row == NULL && list_length(marks) > (tombstone != NULL) &&
			!has_pending_records(verifier, key) &&
			hm_merged_row_under(verifier->rel, key, verifier->snapshot) == NULL)
			report(verifier, "A key has column versions but no row.");
		if (row != NULL && tombstone != NULL && table->rule->mode == HM_EVENT_TIME &&
			hm_compare_ordering(table->merger, row, tombstone->values) < 0)
			report(verifier, "A row is older than its key's tombstone.");
		MemoryContextSwitchTo(caller);
	}
	hm_marks_end(&scan);
	hm_probe_end(&probe);
}

static void
check_generation(Verifier *verifier)
{
	const HmStore *store = verifier->table->store;
	int64 other;

	verifier->part = "delta";
	if (hm_store_is_current(store, verifier->snapshot) &&
		hm_delta_other_generation(store, verifier->snapshot, &other))
		report(verifier, "There are records of another generation of the table.");
}

/* Report how many of this table's rows each side table's index lacks. */
static void
check_indexed(Verifier *verifier, List *unindexed)
{
	static const char *const parts[HM_NUM_SIDE_TABLES] = {
		[HM_GENERATIONS] = "delta",	  [HM_DELTA] = "delta",
		[HM_BLOCKS] = "delta",		  [HM_COMMITS] = "delta",
		[HM_MARKS] = "marks",		  [HM_UNLOGGED_MARKS] = "marks",
		[HM_HISTORY] = "history",	  [HM_HISTORY_BY_KEY] = "history",
		[HM_HISTORY_LOG] = "history", [HM_HISTORY_LOG_BY_XID] = "history",
		[HM_FLOORS] = "marks",		  [HM_UNLOGGED_FLOORS] = "marks",
		[HM_REJECTIONS] = "rejected"};
	int64 counts[HM_NUM_SIDE_TABLES] = {0};
	ListCell *cell;

	foreach (cell, unindexed)
	{
		const HmUnindexed *row = lfirst(cell);

		counts[row->side_table] += row->relid == verifier->table->relid;
	}
	for (HmSideTable side_table = 0; side_table < HM_NUM_SIDE_TABLES; side_table++)
	{
		verifier->part = parts[side_table];
		if (counts[side_table] > 0)
			report(verifier, "Rows of hudimerge.%s are missing from its index: " INT64_FORMAT ".",
				   hm_side_name(side_table), counts[side_table]);
	}
}

PG_FUNCTION_INFO_V1(hm_sql_verify);

Datum
hm_sql_verify(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_owned_table(PG_GETARG_OID(0), AccessShareLock);
	List *leaves;
	Verifier verifier = {.result = (ReturnSetInfo *) fcinfo->resultinfo,
						 .snapshot = GetActiveSnapshot()};
	List *relids = NIL;
	List *unindexed;
	ListCell *cell;

	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	leaves = hm_open_leaves(rel, AccessShareLock);
	InitMaterializedSRF(fcinfo, 0);
	verifier.per_item =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge verify", ALLOCSET_DEFAULT_SIZES);
	foreach (cell, leaves)
		relids = lappend_oid(relids, RelationGetRelid((Relation) lfirst(cell)));
	unindexed = hm_find_unindexed(relids, verifier.snapshot);
	foreach (cell, leaves)
	{
		verifier.rel = lfirst(cell);
		verifier.table = hm_table_get(verifier.rel);
		if (!hm_table_has_key(verifier.table))
			continue;
		check_indexed(&verifier, unindexed);
		check_generation(&verifier);
		attempt(&verifier, "delta", check_runs);
		attempt(&verifier, "delta", check_epochs);
		attempt(&verifier, "delta", check_pages);
		attempt(&verifier, "delta", check_loose);
		attempt(&verifier, "base", check_base);
		attempt(&verifier, "marks", check_marks);

		/* That looks keys up, and would only report the same damage again. */
		if (tuplestore_tuple_count(verifier.result->setResult) == 0)
			attempt(&verifier, "base", check_states);
	}
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}
