/*
 * compact.c
 *	  Rounds of compaction.
 *
 * A round folds what was stored before its watermark.  A short one is a single transaction.  A long
 * one first packs the loose entries into runs, then sweeps the keys in slices; each slice moves the
 * progress row, which tells readers what the base already has, and the last deletes the runs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compact/compact.h"
#include "compact/expire.h"
#include "compact/merge_runs.h"
#include "compact/parallel.h"
#include "compact/progress.h"
#include "compact/shrink.h"
#include "compact/sorted_sweep.h"
#include "compact/sweep.h"
#include "compact/unfoldable.h"
#include "compact/wide_sweep.h"
#include "read/cursor.h"
#include "storage/space.h"
#include "table/cache.h"
#include "table/commands.h"
#include "table/locks.h"
#include "table/xact.h"
#include "util/attempt.h"
#include "util/delay.h"
#include "util/setting.h"
#include "util/tuning.h"

/*
 * A slice holds its locks for about this long.  What a key costs is learnt from the slices
 * before.
 */
#define SLICE_US 300000

/*
 * The more keys a slice has, the more of them share a page of the base.  So it takes this many
 * times as long, unless the table has lately had row locks or small batches, which would wait for
 * it, or its keys are mostly new.
 */
#define UNHURRIED_FACTOR 15
#define HURRY_FOR_MS 10000
#define MIN_SLICE_KEYS 100
#define FIRST_SLICE_KEYS 1000
#define MAX_SLICE_GROWTH 8

/* A round of a sorted table with no more keys than this is one transaction. */
#define SORTED_SLICE_KEYS 200000

/*
 * compact() merges what it has taken back, with the gate held, if that is this part of the bottom.
 */
#define TAKEN_BACK_SHARE 8

/* What a key takes in a sweep beside its record */
#define BYTES_PER_SWEPT_KEY 128
#define MAX_LOOSE_FOR_WIDE_SWEEP 10000

/* Parts of maintenance_work_mem */
#define RUNS_SHARE 0.4		 /* a block of each run */
#define WORK_MEM_SHARE 0.125 /* the cursor's sort */
#define MIN_SWEEP_SHARE 0.2
#define RESERVE_SHARE 0.15 /* the backend itself, and malloc's waste */

/* A round, or the slice of one that a transaction does */
typedef struct Round
{
	/* Set by the caller */
	Relation rel;
	HmInstant before;  /* see HmSweepOptions */
	Snapshot snapshot; /* the one to stay within, or NULL for the latest */
	void (*work)(struct Round *round);
	int64 limit; /* of keys in a slice */
	int elevel;	 /* for telling of keys that cannot be folded */

	bool to_heap;	/* whatever the table's layout */
	bool expires;	/* tombstones in the bottom runs */
	bool may_share; /* with parallel workers */
	HmTakeBack *pass;

	bool careful; /* see unfoldable.h */
	bool without_parts;
	bool sorts;
	TimestampTz expire_up_to;
	bool merged; /* it has only merged runs */
	bool more;	 /* the round goes on in another transaction */
	HmUnfoldable unfoldable;
	HmSavedUser saved;
	MemoryContext context;
	MemoryContext caller;
	HmSweepOptions options;
	HmReader reader;
	HmHeapSize heap_before;
	int64 folded;
} Round;

static bool
is_by_one_of(const HmDeltaScan *scan, List *prepared)
{
	ListCell *cell;

	foreach (cell, prepared)
		if (((HmPrepared *) lfirst(cell))->xid == hm_delta_writer(scan))
			return true;
	return false;
}

/*
 * The lowest instant of a committed record that 'snapshot' does not see, at most 'limit'.  Those of
 * prepared transactions do not count.  An earlier step may have gone past them, and a watermark
 * must not fall below its own.  The round leaves their keys pending instead.
 */
static HmInstant
first_unseen_instant(const HmStore *store, Snapshot snapshot, HmInstant limit)
{
	List *prepared = hm_commits_prepared(store, snapshot);
	Snapshot latest = hm_latest_snapshot();

	for (int loose = 0; loose <= 1; loose++)
	{
		HmDeltaScan scan;

		(loose ? hm_delta_scan_loose : hm_delta_scan_directory)(&scan, store, latest);
		while (hm_delta_next(&scan))
		{
			HmEntry entry = {0};

			if (!hm_committed_since(scan.rows.row, snapshot) || is_by_one_of(&scan, prepared))
				continue;
			if (loose)
				pfree(hm_delta_read_tuple(&scan, &entry));
			if (!(entry.flags & HM_ENTRY_BARRIER))
				limit = Min(limit, hm_delta_instant(&scan));
		}
		hm_delta_end(&scan);
	}
	UnregisterSnapshot(latest);
	return limit;
}

static int
kilobytes_for(double share)
{
	return Max((int) (maintenance_work_mem * share), 64);
}

/*
 * Switch to the round's memory context and to the table's owner, and open its reader.  The gate is
 * tried before the snapshot is taken, as HmSweepOptions.holds_gate requires.  The caller holds the
 * compaction lock.
 */
static void
begin_round(Round *round)
{
	Relation rel = round->rel;
	Snapshot snapshot = round->snapshot;

	round->folded = 0;
	round->more = round->merged = false;
	round->unfoldable = (HmUnfoldable){0};
	round->context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge compaction", ALLOCSET_DEFAULT_SIZES);
	round->caller = MemoryContextSwitchTo(round->context);
	hm_table_xact(RelationGetRelid(rel))->compacted = true;
	hm_table_xact(RelationGetRelid(rel))->nothing_pending = false;
	hm_become_owner(rel, &round->saved);
	hm_set_for_now("work_mem", psprintf("%d", kilobytes_for(WORK_MEM_SHARE)));

	round->heap_before = hm_space_measure_heap(rel, RelationGetNumberOfBlocks(rel));
	round->sorts = !round->to_heap && hm_table_is_sorted(hm_table_get(rel));
	round->expire_up_to = DT_NOBEGIN;
	if (round->sorts && round->expires)
		round->expire_up_to = hm_begin_expiry_in_bottom(rel);
	round->options.before = round->before;
	round->options.holdup = NULL;
	round->options.cid = hm_fold_command(GetCurrentCommandId(true), NULL);
	round->options.holds_gate = snapshot == NULL && !round->careful && !round->sorts &&
								hm_gate_try_append_mode(RelationGetRelid(rel));
	if (!hm_reader_open(&round->reader, rel,
						snapshot != NULL ? hm_snapshot_with_own_writes(snapshot)
										 : hm_latest_snapshot()))
		elog(ERROR, "table \"%s\" has no delta", RelationGetRelationName(rel));
	if (!round->options.holds_gate && !round->sorts)
		hm_table_hurry(round->reader.table);
}

/*
 * Store and report the keys that could not be folded.  A stored failure of keys is cleared only
 * when a later round ends without one; that of a whole attempt, by any success.
 */
static void
record_unfoldable(Round *round)
{
	const HmStore *store = round->reader.table->store;
	HmFailure last = hm_commits_failure(store, SnapshotSelf);
	HmFailure failure = {round->before, round->unfoldable.records, round->unfoldable.message};
	bool from_this_round = last.round != HM_INSTANT_NONE && last.round == round->before;

	if (failure.message != NULL)
	{
		failure.records += from_this_round ? last.records : 0;
		hm_commits_set_failure(store, &failure);
		ereport(round->elevel,
				(errmsg("some records of table \"%s\" stay pending",
						RelationGetRelationName(round->rel)),
				 errdetail_internal("%s", failure.message),
				 errhint("Update or delete that row, or drop the index that cannot take it.")));
	}
	else if (last.message != NULL && !from_this_round &&
			 (last.round == HM_INSTANT_NONE || !round->more))
		hm_commits_set_failure(store, NULL);
}

/* Record the compaction in the commits table, and undo begin_round(). */
static void
end_round(Round *round)
{
	HmInstant before = round->options.before != HM_INSTANT_NONE ? round->options.before
																: hm_draw_instant_in_order();
	const HmStore *store = round->reader.table->store;

	if (!round->merged)
	{
		hm_commits_add_compaction(store, before - 1, round->folded);
		record_unfoldable(round);
		hm_holdup_end(round->options.holdup, store);
	}
	hm_reader_close_latest(&round->reader);
	hm_epochs_close(store, hm_space_count_pages(round->rel, round->heap_before));
	hm_stop_being_owner(&round->saved);
	MemoryContextSwitchTo(round->caller);
	MemoryContextDelete(round->context);
}

static void
run_round(void *arg)
{
	Round *round = arg;

	begin_round(round);
	round->work(round);
	end_round(round);
}

/* Run the round in a subtransaction.  Returns false if it failed as one key could have caused. */
static bool
attempt_round(Round *round)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge attempt", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ErrorData *error = hm_attempt(run_round, round);

	if (error != NULL && !hm_may_be_fault_of_key(error) &&
		!(round->pass != NULL && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE))
		ReThrowError(error);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return error == NULL;
}

/*
 * After such a failure, run it again carefully (see unfoldable.h).  If an index's expression fails
 * on a row that the bottom runs already have, they do without parts.
 */
static void
run_round_past_errors(Round *round)
{
	round->careful = round->without_parts = false;
	if (attempt_round(round))
		return;
	round->careful = true;
	if (round->sorts && attempt_round(round))
		return;
	round->without_parts = true;
	run_round(round);
}

/* Was the scan's current row stored before the round's watermark, if it has one? */
static bool
is_in_round(const Round *round, const HmDeltaScan *scan)
{
	return round->options.before == HM_INSTANT_NONE ||
		   hm_delta_instant(scan) < round->options.before;
}

static void
delete_loose(Round *round)
{
	HmDeltaScan scan;

	hm_delta_scan_loose(&scan, round->reader.table->store, round->reader.snapshot);
	while (hm_delta_next(&scan))
	{
		CHECK_FOR_INTERRUPTS();
		if (is_in_round(round, &scan))
			hm_side_delete(&scan.rows, round->options.cid);
	}
	hm_delta_end(&scan);
}

/* Delete the progress row and, with 'runs_too', the round's runs of the delta. */
static void
delete_from_directory(Round *round, bool runs_too)
{
	HmDeltaScan scan;

	hm_delta_scan_directory(&scan, round->reader.table->store, round->reader.snapshot);
	while (hm_delta_next(&scan))
		if (hm_delta_id(&scan) == HM_PROGRESS_ID ||
			(runs_too && !hm_delta_is_bottom(&scan) && is_in_round(round, &scan)))
			hm_run_delete(&scan, round->options.cid);
	hm_delta_end(&scan);
}

/* Report the round's progress, which earlier slices may have made in another backend. */
static void
report_slice(Round *round)
{
	const HmManifest *manifest = round->reader.manifest;
	int64 total = 0;

	for (int i = 0; i < manifest->nruns; i++)
		if (manifest->runs[i]->shared.stored_at < round->options.before)
			total += manifest->runs[i]->nentries;
	hm_progress_set_records(manifest->folded_entries, total);
}

/* Report the number of entries in the delta as the work to do, and return it. */
static int64
report_whole_delta(Round *round)
{
	HmBacklog backlog;

	hm_reader_measure(&round->reader, PG_INT64_MAX, &backlog);
	hm_progress_set_records(0, backlog.entries);
	return backlog.entries;
}

/* A sweep gets the memory that the cursor and the runs' headers leave. */
static void
allot_memory(Round *round, const HmCursor *cursor)
{
	const HmManifest *manifest = round->reader.manifest;
	double all = maintenance_work_mem * 1024.0;
	double left = all * (1 - RESERVE_SHARE) - (double) hm_cursor_size(cursor);

	for (int i = 0; i < manifest->nruns; i++)
		left -= (double) MemoryContextMemAllocated(manifest->runs[i]->context, true);
	round->options.bytes = (Size) Max(left, all * MIN_SWEEP_SHARE);
}

/*
 * Fold up to 'limit' of the cursor's keys, and end the cursor.  Returns the last key if the limit
 * was reached, or else NULL.  The caller removes the folded records from the delta, or covers them
 * with the progress row, in the same transaction.
 */
static HeapTuple
sweep_keys(Round *round, HmCursor *cursor, int64 limit)
{
	HmHeapSweep sweep = {&round->reader, &round->options, round->careful};
	HeapTuple last_key = NULL;
	HmGroup *group;

	allot_memory(round, cursor);
	for (int64 count = 1; last_key == NULL && (group = hm_cursor_next(cursor)) != NULL; count++)
	{
		hm_heap_sweep_add(&sweep, group);
		if (count == limit)
			last_key = hm_key_tuple(round->reader.table->key, group->key);
	}
	hm_cursor_end(cursor);
	round->folded = hm_heap_sweep_end(&sweep, &round->unfoldable);
	return last_key;
}

/*
 * Our own records change rows when we commit.  Folded into the heap they make lockers wait; in the
 * bottom runs only the gate can, so it is kept.
 */
static HeapTuple
sweep_sorted(Round *round, bool in_slices)
{
	Oid relid = round->reader.table->relid;
	HmRewriteOptions how = {.careful = round->careful,
							.without_parts = round->without_parts,
							.expire_up_to = round->expire_up_to};

	if (round->may_share && !round->careful && round->options.holdup == NULL)
		how.workers = hm_rewrite_workers(&round->reader);
	if (round->before == HM_INSTANT_NONE)
		how.takes_own = hm_table_xact(relid)->nrecords > 0 && hm_gate_try_append_mode(relid);
	round->options.bytes = (Size) kilobytes_for(1 - RESERVE_SHARE - RUNS_SHARE) * 1024;
	return hm_sorted_sweep(&round->reader, &round->options, how, in_slices, &round->folded,
						   &round->unfoldable);
}

/* Fold every key into the heap, those of the bottom runs too. */
static void
sweep_all_to_heap(Round *round)
{
	const HmManifest *manifest = round->reader.manifest;
	List *bottom = NIL;

	sweep_keys(
		round,
		hm_cursor_begin(&round->reader, &(HmCursorOptions){.stored_before = round->options.before,
														   .may_overflow = true,
														   .runs_kb = kilobytes_for(RUNS_SHARE)}),
		PG_INT64_MAX);
	for (int i = 0; i < manifest->nbottom; i++)
		bottom = lappend(bottom, manifest->bottom[i]);
	hm_delete_bottom_runs(&round->reader, bottom, round->options.cid);
}

/* Do a whole round in this transaction: fold every key, then delete the round's entries. */
static void
sweep_all(Round *round)
{
	HmInstant before = round->options.before;

	if (round->sorts)
		sweep_sorted(round, false);
	else
		sweep_all_to_heap(round);
	delete_loose(round);
	delete_from_directory(round, true);
	hm_commits_trim(round->reader.table->store, before != HM_INSTANT_NONE ? before : HM_INSTANT_OWN,
					false, round->reader.snapshot);
}

/*
 * Write the progress row after a slice, with how many entries of each run are folded.  That gives
 * the backlog, and rebuild.c could not tell it from the key in a new order.
 */
static void
add_progress(Round *round, HeapTuple last_key)
{
	const HmReader *reader = &round->reader;
	const HmStore *store = reader->table->store;
	HmSliceProgress progress = {last_key, 0,
								palloc(reader->manifest->nruns * sizeof(HmRunProgress))};
	Datum key[INDEX_MAX_KEYS];

	hm_key_extract(store->key, last_key, key);
	for (int i = 0; i < reader->manifest->nruns; i++)
	{
		const HmRun *run = reader->manifest->runs[i];

		if (run->shared.stored_at < round->before)
			progress.runs[progress.nruns++] =
				(HmRunProgress){run->id, hm_run_count_through(store, run, key, reader->snapshot)};
	}
	hm_delta_add_progress(store, round->options.cid, round->before, &progress);
}

static bool
has_states(const HmReader *reader)
{
	for (int i = 0; i < hm_manifest_all_runs(reader->manifest); i++)
		if (hm_manifest_run(reader->manifest, i)->has_states)
			return true;
	return false;
}

/* Would the slice's records take several loads of memory, and is nothing known to be unfoldable? */
static bool
should_sweep_wide(Round *round)
{
	HmBacklog backlog;

	if (round->careful || round->reader.manifest->nruns == 0 || has_states(&round->reader) ||
		!hm_reader_measure(&round->reader, MAX_LOOSE_FOR_WIDE_SWEEP, &backlog) ||
		hm_commits_failure(round->reader.table->store, SnapshotSelf).records > 0)
		return false;
	return (double) Min(round->limit, backlog.entries - backlog.folded) *
			   ((double) backlog.bytes / (double) backlog.entries + BYTES_PER_SWEPT_KEY) >
		   (double) round->options.bytes;
}

/* The first bottom run that no slice has passed, or NULL */
static HmRun *
next_bottom_run(HmReader *reader)
{
	for (int i = 0; i < reader->manifest->nbottom; i++)
		if (!hm_reader_has_folded(reader, reader->manifest->bottom[i]->last_key))
			return reader->manifest->bottom[i];
	return NULL;
}

/* A table that is no longer sorted gives up a whole bottom run in each slice, until it has none. */
static HeapTuple
sweep_slice_to_heap(Round *round)
{
	HmReader *reader = &round->reader;
	HmRun *bottom = next_bottom_run(reader);
	HmKeyRange range = {reader->table->key, reader->manifest->folded_through,
						bottom != NULL ? bottom->last_key : NULL};
	HmCursorOptions keys = {.locate = range.after || range.through ? hm_locate_in_range : NULL,
							.locate_arg = &range,
							.stored_before = round->options.before,
							.may_overflow = true,
							.runs_kb = kilobytes_for(RUNS_SHARE)};
	HmCursor *cursor = hm_cursor_begin(reader, &keys);

	allot_memory(round, cursor);
	if (bottom != NULL)
	{
		sweep_keys(round, cursor, PG_INT64_MAX);
		hm_delete_bottom_runs(reader, list_make1(bottom), round->options.cid);
		return hm_key_tuple(reader->table->key, bottom->last_key);
	}
	if (!should_sweep_wide(round))
		return sweep_keys(round, cursor, round->limit);
	hm_cursor_end(cursor);
	return hm_wide_sweep(reader, &round->options, &keys, round->limit, &round->folded);
}

/*
 * Do one slice of a long round, whose loose entries are already packed.  The slice that runs out of
 * keys deletes the round's runs.
 */
static void
sweep_slice(Round *round)
{
	HmReader *reader = &round->reader;
	const HmStore *store = reader->table->store;
	HeapTuple last_key;

	report_slice(round);
	last_key = round->sorts ? sweep_sorted(round, true) : sweep_slice_to_heap(round);
	delete_from_directory(round, last_key == NULL);
	if (last_key != NULL)
		add_progress(round, last_key);
	else
	{
		hm_commits_trim(store, round->options.before, true, reader->snapshot);
		hm_epoch_leave(store);
	}
	round->more = last_key != NULL;
}

static HmMergePlan
plan_merge(Round *round)
{
	HmBacklog backlog;

	hm_reader_measure(&round->reader, PG_INT64_MAX, &backlog);
	return hm_plan_merge(&round->reader, &backlog, round->options.before);
}

static int64
carry_out(Round *round, const HmMergePlan *plan)
{
	if (round->options.holds_gate)
		hm_gate_leave_append_mode(round->reader.table->relid);
	round->more = round->merged = true;
	if (plan->bottom_run != NULL)
	{
		hm_renew_parts(&round->reader, plan->bottom_run, round->options.cid, !round->careful);
		return 1;
	}
	return hm_merge_runs(&round->reader, plan, round->options.before, round->options.cid,
						 !round->careful);
}

static void
merge_runs(Round *round)
{
	HmMergePlan plan = plan_merge(round);

	carry_out(round, &plan);
}

/*
 * Begin a long round: move its loose entries into a run, so that the slices need not each sort
 * them, and write a progress row that holds the watermark and no key yet.  If there are too many to
 * move at once, the round begins in a later step.
 */
static void
pack_loose(Round *round)
{
	const HmStore *store = round->reader.table->store;
	HmMergePlan plan = plan_merge(round);

	plan.runs = NIL;
	plan.bottom_run = NULL;
	carry_out(round, &plan);
	if (!plan.all_loose)
		return;
	hm_commits_trim_ungated(store, round->options.before, round->reader.snapshot);
	hm_delta_add_progress(store, round->options.cid, round->options.before, &(HmSliceProgress){0});
}

/*
 * Begin a round in steps: do it all if it fits in one slice, and else pack for slices.  A round
 * that goes past a prepared transaction is also done at once, as a progress row would cover its
 * records.
 */
static void
sweep_or_pack(Round *round)
{
	bool fits =
		report_whole_delta(round) + round->reader.manifest->bottom_entries <=
		(round->sorts && hm_max_slice_keys == 0 && !round->reader.table->indexes_run_user_code
			 ? SORTED_SLICE_KEYS
			 : round->limit);

	round->options.bytes = (Size) kilobytes_for(1 - RESERVE_SHARE) * 1024;
	round->options.holdup = hm_holdup_begin(&round->reader, round->before);
	if (round->options.holdup != NULL || (fits && (round->sorts || !should_sweep_wide(round))))
		sweep_all(round);
	else
		pack_loose(round);
}

static void
sweep_at_once(Round *round)
{
	report_whole_delta(round);
	round->options.holdup = hm_holdup_begin(&round->reader, round->before);
	sweep_all(round);
}

/* The watermark of an unfinished long round, or HM_INSTANT_NONE. */
static HmInstant
round_under_way(Relation rel)
{
	HmInstant before = HM_INSTANT_NONE;
	HmReader reader;

	if (hm_reader_open_latest(&reader, rel))
	{
		before = reader.manifest->folded_before;
		hm_reader_close_latest(&reader);
	}
	return before;
}

/* Size this backend's next slice to take SLICE_US, at the rate of the one just done. */
static void
learn_slice_size(HmTable *table, int64 keys, TimestampTz began)
{
	int64 elapsed =
		Max(GetCurrentTimestamp() - began + hm_delay_owed_us(), SLICE_US / MAX_SLICE_GROWTH);

	table->slice_keys = Max(keys * SLICE_US / elapsed, MIN_SLICE_KEYS);
}

/*
 * Release the pages that earlier steps retired, send writers on to the next epoch, and draw a
 * watermark.  In this order, all that they wrote in the last one lies below it.
 */
static HmInstant
draw_watermark(Relation rel, bool next_epoch)
{
	const HmStore *store = hm_table_get(rel)->store;

	hm_space_release(rel, store);
	if (next_epoch)
		hm_epoch_leave(store);
	return hm_gate_watermark(store->relid);
}

void
hm_merge_step(Relation rel, bool next_epoch)
{
	hm_progress_begin(RelationGetRelid(rel));
	run_round_past_errors(&(Round){rel, draw_watermark(rel, next_epoch), .work = merge_runs});
	hm_progress_end();
}

void
hm_compact_step(Relation rel, int64 min_keys, bool may_share)
{
	HmTable *table = hm_table_get(rel);
	bool hurried =
		!TimestampDifferenceExceeds(table->hurried_at, GetCurrentTimestamp(), HURRY_FOR_MS) ||
		table->mostly_adds;
	int64 limit = Max(table->slice_keys > 0 ? table->slice_keys * (hurried ? 1 : UNHURRIED_FACTOR)
											: FIRST_SLICE_KEYS,
					  min_keys);
	Round round = {.rel = rel,
				   .work = sweep_slice,
				   .limit = limit,
				   .elevel = LOG_SERVER_ONLY,
				   .expires = true,
				   .may_share = may_share};
	TimestampTz began;

	if (!RelationIsPermanent(rel))
	{
		hm_expire_tombstones(rel, limit);
		return;
	}

	if (hm_max_slice_keys > 0)
		round.limit = limit = Min(limit, hm_max_slice_keys);
	hm_progress_begin(table->relid);
	round.before = round_under_way(rel);
	if (round.before == HM_INSTANT_NONE)
	{
		round.before = draw_watermark(rel, true);
		round.work = hm_outwait_prepared(table, round.before) ? sweep_or_pack : merge_runs;
	}
	began = GetCurrentTimestamp();
	run_round_past_errors(&round);
	if (round.work == sweep_slice && !round.sorts &&
		(round.more || round.folded > table->slice_keys))
		learn_slice_size(table, Min(limit, Max(round.folded, MIN_SLICE_KEYS)), began);

	if (!round.more)
		hm_expire_tombstones(rel, limit);
	hm_progress_end();
}

/*
 * Versions that this deletes must be known as compaction's.  It counts as part of the last round.
 */
static void
take_back(Round *round)
{
	const HmStore *store = round->reader.table->store;
	HmInstant instant = hm_commits_compaction(store, SnapshotSelf).instant;
	int64 keys_before = round->pass->keys;

	if (instant == HM_INSTANT_NONE)
		instant = hm_draw_instant();
	round->merged = true;
	hm_take_back(&round->reader, round->pass, instant, round->options.cid);
	if (round->pass->keys > keys_before)
		hm_commits_add_compaction(store, instant, 0);
}

void
hm_take_back_step(Relation rel, HmTakeBack *pass)
{
	int64 keys_before = pass->keys;

	if (round_under_way(rel) == HM_INSTANT_NONE &&
		attempt_round(&(Round){rel, .work = take_back, .pass = pass}))
		return;
	pass->keys = keys_before;
	pass->is_done = true;
}

static void
copy_down(Round *round)
{
	const HmRun *run = hm_run_to_copy_down(&round->reader);

	if (round->options.holds_gate)
		hm_gate_leave_append_mode(round->reader.table->relid);
	round->merged = true;
	if (run != NULL)
		hm_copy_down(&round->reader, run, round->options.cid);
}

void
hm_shrink_step(Relation rel)
{
	run_round(&(Round){rel, .work = copy_down});
}

/*
 * Under REPEATABLE READ and SERIALIZABLE, the transaction's snapshot; otherwise NULL.  Such a
 * transaction folds only what it sees.  If it wrote on top of anything newer, it would afterwards
 * see two versions of a row.
 */
static Snapshot
snapshot_to_stay_within(void)
{
	return IsolationUsesXactSnapshot() ? GetTransactionSnapshot() : NULL;
}

/*
 * Take back all that is cold after a round of compact().  That keeps the gate, and so every UPDATE
 * waiting, until the commit.  So it is left to the worker unless the transaction ends with the
 * statement, and another round follows only if that is about as much work again.
 *
 * That round has the same watermark, so it would miss records that the first carried forward.  Yet
 * it could see a barrier that hides them, or prepared records that follow them.  Then none follows.
 */
static void
take_back_after(Round *round)
{
	HmTakeBack pass = {0};
	int64 bottom_entries = 0;
	HmReader reader;

	if (round->snapshot != NULL || IsTransactionBlock() || IsSubTransaction() ||
		!hm_reader_open_latest(&reader, round->rel))
		return;
	pass.is_done = !hm_may_take_back(&reader);
	bottom_entries = reader.manifest->bottom_entries;
	hm_reader_close_latest(&reader);
	while (!pass.is_done)
		hm_take_back_step(round->rel, &pass);
	if (pass.keys > 0 && !hm_table_xact(RelationGetRelid(round->rel))->carried_forward &&
		bottom_entries <= Max(pass.keys * TAKEN_BACK_SHARE, SORTED_SLICE_KEYS))
		run_round_past_errors(round);
}

/*
 * The work of hm_compact().  Waits for the compaction lock and for commits under way.  Does nothing
 * if the transaction's snapshot predates another compaction.
 */
static int64
compact_committed(Relation rel)
{
	const HmStore *store = hm_table_get(rel)->store;
	Snapshot snapshot = snapshot_to_stay_within();
	int64 folded = 0;

	hm_lock_compaction(store->relid, true);
	if (snapshot != NULL && hm_compacted_since(store, snapshot))
		return 0;

	if (RelationIsPermanent(rel))
	{
		Round round = {rel,
					   draw_watermark(rel, true),
					   snapshot,
					   sweep_at_once,
					   .elevel = WARNING,
					   .expires = true,
					   .may_share = true};

		if (snapshot != NULL)
			round.before = first_unseen_instant(store, snapshot, round.before);
		run_round_past_errors(&round);
		folded = round.folded;
		take_back_after(&round);
		hm_table_wants_compactor(hm_table_get(rel)); /* to release the runs' pages */
	}
	hm_progress_set_phase(HM_PHASE_CLEANING);
	hm_expire_tombstones(rel, PG_INT64_MAX);
	return folded;
}

int64
hm_compact(Relation rel)
{
	int64 folded;

	hm_progress_begin(RelationGetRelid(rel));
	folded = compact_committed(rel);
	hm_progress_end();
	return folded;
}

/* Loose entries at or above the watermark can keep a merge due, so one must also have gained. */
static void
merge_if_due(Round *round)
{
	HmMergePlan plan = plan_merge(round);

	if (!plan.is_due)
		plan = (HmMergePlan){0};
	round->more = carry_out(round, &plan) > 0;
}

void
hm_merge_while_due(Relation rel)
{
	const HmStore *store = hm_table_get(rel)->store;
	Round round = {rel, .snapshot = snapshot_to_stay_within(), .work = merge_if_due};

	hm_lock_compaction(store->relid, true);
	if (round.snapshot != NULL && hm_compacted_since(store, round.snapshot))
		return;
	hm_progress_begin(store->relid);
	round.before = draw_watermark(rel, true);
	if (round.snapshot != NULL)
		round.before = first_unseen_instant(store, round.snapshot, round.before);
	do
		run_round_past_errors(&round);
	while (round.more);
	hm_progress_end();
	hm_table_wants_compactor(hm_table_get(rel)); /* to release the runs' pages */
}

static bool
has_nothing_to_fold(Relation rel, bool to_heap)
{
	HmReader reader;
	bool empty = true;

	if (hm_reader_open_latest(&reader, rel))
	{
		empty = (to_heap ? hm_reader_is_empty : hm_reader_has_no_delta)(&reader) &&
				reader.manifest->folded_before == HM_INSTANT_NONE;
		hm_reader_close_latest(&reader);
	}
	return empty;
}

void
hm_compact_everything(Relation rel, bool to_heap)
{
	const HmStore *store = hm_table_get(rel)->store;
	Snapshot snapshot = snapshot_to_stay_within();

	to_heap |= !hm_table_is_sorted(hm_table_get(rel));
	if (has_nothing_to_fold(rel, to_heap))
		return;
	hm_progress_begin(store->relid);
	hm_lock_compaction(store->relid, true);
	if (snapshot != NULL && hm_compacted_since(store, snapshot))
		hm_report_concurrent_update();

	hm_epoch_leave(store);
	run_round(
		&(Round){.rel = rel, .before = HM_INSTANT_NONE, .work = sweep_at_once, .to_heap = to_heap});
	hm_table_wants_compactor(hm_table_get(rel));
	hm_progress_end();
}
