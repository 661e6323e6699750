/*
 * compact.c
 *	  The steps and calls of compaction: which round each runs, and up to what watermark.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compact/compact.h"
#include "compact/expire.h"
#include "compact/new_file.h"
#include "compact/progress.h"
#include "compact/round_work.h"
#include "compact/shrink.h"
#include "table/cache.h"
#include "table/locks.h"
#include "table/xact.h"
#include "util/delay.h"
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

/*
 * compact() runs a second round for the rows that it has taken back, unless the bottom runs have
 * more than this many times as many.
 */
#define TAKEN_BACK_SHARE 8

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
	hm_run_round_past_errors(
		&(HmRound){rel, draw_watermark(rel, next_epoch), .work = hm_round_merge_runs});
	hm_progress_end();
}

bool
hm_compact_step(Relation rel, int64 min_keys, bool may_share)
{
	HmTable *table = hm_table_get(rel);
	bool hurried =
		!TimestampDifferenceExceeds(table->hurried_at, GetCurrentTimestamp(), HURRY_FOR_MS) ||
		table->mostly_adds;
	int64 limit = Max(table->slice_keys > 0 ? table->slice_keys * (hurried ? 1 : UNHURRIED_FACTOR)
											: FIRST_SLICE_KEYS,
					  min_keys);
	HmRound round = {.rel = rel,
					 .work = hm_round_sweep_slice,
					 .limit = limit,
					 .elevel = LOG_SERVER_ONLY,
					 .expires = true,
					 .may_share = may_share};
	TimestampTz began;
	bool more_to_expire;

	if (!RelationIsPermanent(rel))
		return hm_expire_tombstones(rel, limit);

	if (hm_max_slice_keys > 0)
		round.limit = limit = Min(limit, hm_max_slice_keys);
	hm_progress_begin(table->relid);
	round.before = round_under_way(rel);
	if (round.before == HM_INSTANT_NONE)
	{
		round.before = draw_watermark(rel, true);
		round.work =
			hm_outwait_prepared(table, round.before) ? hm_round_sweep_or_pack : hm_round_merge_runs;
	}
	began = GetCurrentTimestamp();
	hm_run_round_past_errors(&round);
	if (round.work == hm_round_sweep_slice && !round.sorts &&
		(round.more || round.folded > table->slice_keys))
		learn_slice_size(table, Min(limit, Max(round.folded, MIN_SLICE_KEYS)), began);

	more_to_expire = !round.more && hm_expire_tombstones(rel, limit);
	hm_progress_end();
	return more_to_expire;
}

/*
 * The work of hm_take_back_step().  It is recorded as part of the last compaction, so that older
 * snapshots can tell that the versions which it deletes were moved and not changed.
 */
static void
take_back(HmRound *round)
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
		hm_attempt_round(&(HmRound){rel, .work = take_back, .pass = pass}))
		return;
	pass->keys = keys_before;
	pass->is_done = true;
}

static void
copy_down(HmRound *round)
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
	hm_run_round(&(HmRound){rel, .work = copy_down});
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
 * There is no second round if the first carried records forward.  With the same watermark it would
 * miss those, and yet could see a barrier that hides them, or prepared records that follow them.
 */
static void
take_back_after(HmRound *round)
{
	HmTakeBack pass = {0};
	int64 bottom_entries;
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
		bottom_entries <= Max(pass.keys * TAKEN_BACK_SHARE, HM_SORTED_SLICE_KEYS))
		hm_run_round_past_errors(round);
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
		HmRound round = {rel,
						 draw_watermark(rel, true),
						 snapshot,
						 hm_round_sweep_at_once,
						 .elevel = WARNING,
						 .expires = true,
						 .may_share = true};

		if (snapshot != NULL)
			round.before = first_unseen_instant(store, snapshot, round.before);
		hm_run_round_past_errors(&round);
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

	hm_indexes_follow_file(rel);
	hm_progress_begin(RelationGetRelid(rel));
	folded = compact_committed(rel);
	hm_progress_end();
	return folded;
}

void
hm_merge_while_due(Relation rel)
{
	const HmStore *store = hm_table_get(rel)->store;
	HmRound round = {rel, .snapshot = snapshot_to_stay_within(), .work = hm_round_merge_if_due};

	hm_lock_compaction(store->relid, true);
	if (round.snapshot != NULL && hm_compacted_since(store, round.snapshot))
		return;
	hm_progress_begin(store->relid);
	round.before = draw_watermark(rel, true);
	if (round.snapshot != NULL)
		round.before = first_unseen_instant(store, round.snapshot, round.before);
	do
		hm_run_round_past_errors(&round);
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
	hm_indexes_follow_file(rel);
	hm_progress_begin(store->relid);
	hm_lock_compaction(store->relid, true);
	if (snapshot != NULL && hm_compacted_since(store, snapshot))
		hm_report_concurrent_update();

	hm_epoch_leave(store);
	hm_run_round(&(HmRound){
		.rel = rel, .before = HM_INSTANT_NONE, .work = hm_round_sweep_at_once, .to_heap = to_heap});
	hm_table_wants_compactor(hm_table_get(rel));
	hm_progress_end();
}
