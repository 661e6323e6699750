/*
 * round_work.c
 *	  What a round folds or merges, and what it deletes afterwards.
 *
 * A round folds what was stored before its watermark.  A short one is a single transaction.  A long
 * one first packs the loose entries into runs, then sweeps the keys in slices; each slice moves the
 * progress row, which tells readers what the base already has, and the last deletes the runs.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compact/merge_runs.h"
#include "compact/parallel.h"
#include "compact/progress.h"
#include "compact/round_work.h"
#include "compact/sorted_sweep.h"
#include "compact/sweep.h"
#include "compact/wide_sweep.h"
#include "read/cursor.h"
#include "table/locks.h"
#include "table/xact.h"
#include "util/tuning.h"

/* What a key takes in a sweep beside its record */
#define BYTES_PER_SWEPT_KEY 128
#define MAX_LOOSE_FOR_WIDE_SWEEP 10000

/* Parts of maintenance_work_mem */
#define RUNS_SHARE 0.4 /* a block of each run */
#define MIN_SWEEP_SHARE 0.2
#define RESERVE_SHARE 0.15 /* the backend itself, and malloc's waste */

static int
kilobytes_for(double share)
{
	return Max((int) (maintenance_work_mem * share), 64);
}

/* Was the scan's current row stored before the round's watermark, if it has one? */
static bool
is_in_round(const HmRound *round, const HmDeltaScan *scan)
{
	return round->options.before == HM_INSTANT_NONE ||
		   hm_delta_instant(scan) < round->options.before;
}

static void
delete_loose(HmRound *round)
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
delete_from_directory(HmRound *round, bool runs_too)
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
report_slice(HmRound *round)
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
report_whole_delta(HmRound *round)
{
	HmBacklog backlog;

	hm_reader_measure(&round->reader, PG_INT64_MAX, &backlog);
	hm_progress_set_records(0, backlog.entries);
	return backlog.entries;
}

/* A sweep gets the memory that the cursor and the runs' headers leave. */
static void
allot_memory(HmRound *round, const HmCursor *cursor)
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
sweep_keys(HmRound *round, HmCursor *cursor, int64 limit)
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
sweep_sorted(HmRound *round, bool in_slices)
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
sweep_all_to_heap(HmRound *round)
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
sweep_all(HmRound *round)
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
add_progress(HmRound *round, HeapTuple last_key)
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
should_sweep_wide(HmRound *round)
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
sweep_slice_to_heap(HmRound *round)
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

void
hm_round_sweep_slice(HmRound *round)
{
	HmReader *reader = &round->reader;
	const HmStore *store = reader->table->store;
	HeapTuple last_key;

	report_slice(round);
	if (reader->manifest->folded_through != NULL)
		round->carried = hm_commits_held(store, reader->snapshot).entries;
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
plan_merge(HmRound *round)
{
	HmBacklog backlog;

	hm_reader_measure(&round->reader, PG_INT64_MAX, &backlog);
	return hm_plan_merge(&round->reader, &backlog, round->options.before);
}

/* Carry out a plan, which needs no gate.  Returns how many runs and loose entries it replaced. */
static int64
carry_out(HmRound *round, const HmMergePlan *plan)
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

void
hm_round_merge_runs(HmRound *round)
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
pack_loose(HmRound *round)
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

void
hm_round_sweep_or_pack(HmRound *round)
{
	bool fits =
		report_whole_delta(round) + round->reader.manifest->bottom_entries <=
		(round->sorts && hm_max_slice_keys == 0 && !round->reader.table->indexes_run_user_code
			 ? HM_SORTED_SLICE_KEYS
			 : round->limit);

	round->options.bytes = (Size) kilobytes_for(1 - RESERVE_SHARE) * 1024;
	round->options.holdup = hm_holdup_begin(&round->reader, round->before);
	if (round->options.holdup != NULL || (fits && (round->sorts || !should_sweep_wide(round))))
		sweep_all(round);
	else
		pack_loose(round);
}

void
hm_round_sweep_at_once(HmRound *round)
{
	report_whole_delta(round);
	round->options.holdup = hm_holdup_begin(&round->reader, round->before);
	sweep_all(round);
}

/* Loose entries at or above the watermark can keep a merge due, so one must also have gained. */
void
hm_round_merge_if_due(HmRound *round)
{
	HmMergePlan plan = plan_merge(round);

	if (!plan.is_due)
		plan = (HmMergePlan){0};
	round->more = carry_out(round, &plan) > 0;
}
