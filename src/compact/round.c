/*
 * round.c
 *	  Beginning and ending one transaction's part of a round, and trying it again after an error.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compact/expire.h"
#include "compact/round.h"
#include "table/cache.h"
#include "table/commands.h"
#include "table/locks.h"
#include "table/xact.h"
#include "util/attempt.h"
#include "util/setting.h"

/* The part of maintenance_work_mem for a cursor's sort */
#define WORK_MEM_SHARE 0.125

/*
 * Switch to the round's memory context and to the table's owner, and open its reader.  The gate is
 * tried before the snapshot is taken, as HmSweepOptions.holds_gate requires.  The caller holds the
 * compaction lock.
 */
static void
begin_round(HmRound *round)
{
	Relation rel = round->rel;
	Snapshot snapshot = round->snapshot;

	round->folded = round->carried = 0;
	round->more = round->merged = false;
	round->unfoldable = (HmUnfoldable){0};
	round->context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge compaction", ALLOCSET_DEFAULT_SIZES);
	round->caller = MemoryContextSwitchTo(round->context);
	hm_table_xact(RelationGetRelid(rel))->compacted = true;
	hm_table_xact(RelationGetRelid(rel))->nothing_pending = false;
	hm_become_owner(rel, &round->saved);
	hm_set_for_now("work_mem",
				   psprintf("%d", Max((int) (maintenance_work_mem * WORK_MEM_SHARE), 64)));

	round->heap_before = hm_space_measure_heap(rel, RelationGetNumberOfBlocks(rel));
	round->sorts = !round->to_heap && hm_table_is_sorted(hm_table_get(rel));
	round->expire_up_to = DT_NOBEGIN;
	if (round->sorts && round->expires)
		round->expire_up_to = hm_begin_expiry_in_bottom(rel);
	round->options.before = round->before;
	round->options.holdup = NULL;
	round->options.carried = &round->carried;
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
record_unfoldable(HmRound *round)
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
end_round(HmRound *round)
{
	HmInstant before = round->options.before != HM_INSTANT_NONE ? round->options.before
																: hm_draw_instant_in_order();
	const HmStore *store = round->reader.table->store;

	if (!round->merged)
	{
		hm_commits_add_compaction(store, before - 1, round->folded);
		record_unfoldable(round);
		hm_holdup_end(round->options.holdup, round->carried, store);
	}
	hm_reader_close_latest(&round->reader);
	hm_epochs_close(store, hm_space_count_pages(round->rel, round->heap_before));
	hm_stop_being_owner(&round->saved);
	MemoryContextSwitchTo(round->caller);
	MemoryContextDelete(round->context);
}

void
hm_run_round(HmRound *round)
{
	begin_round(round);
	round->work(round);
	end_round(round);
}

static void
run_in_subtransaction(void *round)
{
	hm_run_round(round);
}

bool
hm_attempt_round(HmRound *round)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge attempt", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ErrorData *error = hm_attempt(run_in_subtransaction, round);

	if (error != NULL && !hm_may_be_fault_of_key(error) &&
		!(round->pass != NULL && error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE))
		ReThrowError(error);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return error == NULL;
}

void
hm_run_round_past_errors(HmRound *round)
{
	round->careful = round->without_parts = false;
	if (hm_attempt_round(round))
		return;
	round->careful = true;
	if (round->sorts && hm_attempt_round(round))
		return;
	round->without_parts = true;
	hm_run_round(round);
}
