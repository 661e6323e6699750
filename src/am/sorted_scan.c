/*
 * sorted_scan.c
 *	  Executing a sorted scan.
 *
 * The participants of a parallel one take ranges of keys in ascending order, so each returns its
 * rows in key order too.
 */
#include "postgres.h"

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#endif
#include "executor/executor.h"
#include "utils/memutils.h"

#include "am/sorted_rows.h"
#include "am/sorted_scan.h"

/* Each range is a search of every run, and the last leaves the other participants idle. */
#define RANGES_PER_PARTICIPANT 12

typedef struct Shared
{
	int ranges;
	pg_atomic_uint32 taken;
} Shared;

typedef struct SortedScan
{
	CustomScanState state;
	HmReader reader;
	HmReadCounts counts;
	HmRowsWanted wanted;
	List *values; /* of the bounds, as ExprStates */
	Shared *shared;

	/* Of the pass */
	MemoryContext pass;
	List *ranges; /* NIL until it has begun */
	int taken;
	HmSortedRows *rows;
} SortedScan;

static void
begin_scan(CustomScanState *state, EState *estate, int flags)
{
	SortedScan *scan = (SortedScan *) state;
	CustomScan *plan = (CustomScan *) state->ss.ps.plan;
	Relation rel = state->ss.ss_currentRelation;
	ListCell *cell;

	scan->wanted.attnums = palloc(list_length(plan->custom_scan_tlist) * sizeof(AttrNumber));
	foreach (cell, plan->custom_scan_tlist)
		scan->wanted.attnums[scan->wanted.ncolumns++] =
			castNode(Var, lfirst_node(TargetEntry, cell)->expr)->varattno;
	scan->values = ExecInitExprList(plan->custom_exprs, &state->ss.ps);
	scan->pass =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge sorted scan", ALLOCSET_SMALL_SIZES);
	state->ss.ss_ScanTupleSlot->tts_tableOid = RelationGetRelid(rel);
	memset(state->ss.ss_ScanTupleSlot->tts_isnull, true,
		   state->ss.ss_ScanTupleSlot->tts_tupleDescriptor->natts);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
		return;
	if (!hm_reader_open(&scan->reader, rel, estate->es_snapshot))
		elog(ERROR, "table \"%s\" has no delta", RelationGetRelationName(rel));
	hm_reader_count(&scan->reader, &scan->counts, CurrentMemoryContext);
}

static void
end_range(SortedScan *scan)
{
	if (scan->rows != NULL)
		hm_sorted_rows_end(scan->rows);
	scan->rows = NULL;
}

/* Go on to the next range that no participant has taken, if there is one. */
static pg_noinline bool
next_range(SortedScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->pass);
	PlanState *state = &scan->state.ss.ps;
	int range;

	end_range(scan);
	if (scan->ranges == NIL)
	{
		scan->wanted.bounds = hm_evaluate_bounds(((CustomScan *) state->plan)->custom_private,
												 scan->values, state->ps_ExprContext);
		scan->ranges =
			hm_split_into_ranges(&scan->reader, scan->shared != NULL ? scan->shared->ranges : 1);
	}
	range = scan->shared != NULL ? (int) pg_atomic_fetch_add_u32(&scan->shared->taken, 1)
								 : scan->taken++;
	if (range < list_length(scan->ranges))
		scan->rows =
			hm_sorted_rows_begin(&scan->reader, &scan->wanted, list_nth(scan->ranges, range));
	MemoryContextSwitchTo(caller);
	return scan->rows != NULL;
}

static TupleTableSlot *
next_row(ScanState *state)
{
	SortedScan *scan = (SortedScan *) state;
	TupleTableSlot *slot = state->ss_ScanTupleSlot;

	if (unlikely(TTS_SHOULDFREE(slot)))
		ExecClearTuple(slot);
	while (scan->rows == NULL || !hm_sorted_rows_next(scan->rows, slot))
		if (!next_range(scan))
			return ExecClearTuple(slot);
	slot->tts_flags &= ~TTS_FLAG_EMPTY;
	slot->tts_nvalid = (AttrNumber) slot->tts_tupleDescriptor->natts;
	return slot;
}

/* It is never planned where rows are locked, so nothing is ever rechecked. */
static bool
recheck(ScanState *state, TupleTableSlot *slot)
{
	return true;
}

static TupleTableSlot *
execute(CustomScanState *state)
{
	if (state->ss.ps.qual == NULL && state->ss.ps.ps_ProjInfo == NULL)
		return next_row(&state->ss);
	return ExecScan(&state->ss, next_row, recheck);
}

static void
rescan(CustomScanState *state)
{
	SortedScan *scan = (SortedScan *) state;

	end_range(scan);
	MemoryContextReset(scan->pass);
	scan->ranges = NIL;
	scan->taken = 0;
	ExecScanReScan(&state->ss);
}

static void
end_scan(CustomScanState *state)
{
	SortedScan *scan = (SortedScan *) state;

	end_range(scan);
	if (scan->reader.pin != NULL)
		hm_reader_close(&scan->reader);
}

static Size
estimate_shared(CustomScanState *state, ParallelContext *parallel)
{
	return sizeof(Shared);
}

static void
initialize_shared(CustomScanState *state, ParallelContext *parallel, void *memory)
{
	Shared *shared = ((SortedScan *) state)->shared = memory;

	shared->ranges = (parallel->nworkers + 1) * RANGES_PER_PARTICIPANT;
	pg_atomic_init_u32(&shared->taken, 0);
}

static void
reinitialize_shared(CustomScanState *state, ParallelContext *parallel, void *memory)
{
	pg_atomic_write_u32(&((Shared *) memory)->taken, 0);
}

static void
attach_shared(CustomScanState *state, shm_toc *toc, void *memory)
{
	((SortedScan *) state)->shared = memory;
}

/* The counts are those of this process alone. */
static void
explain(CustomScanState *state, List *ancestors, ExplainState *explain)
{
	SortedScan *scan = (SortedScan *) state;

	if (!explain->analyze)
		return;
	ExplainPropertyInteger("Blocks Read", NULL, scan->wanted.blocks_read, explain);
	ExplainPropertyInteger("Blocks Skipped", NULL, scan->wanted.blocks_skipped, explain);
	ExplainPropertyInteger("Pending Records Read", NULL, scan->counts.records_read, explain);
	ExplainPropertyInteger("Pending Records Merged", NULL, scan->counts.records_merged, explain);
}

static const CustomExecMethods exec_methods = {.CustomName = HM_SORTED_SCAN_NAME,
											   .BeginCustomScan = begin_scan,
											   .ExecCustomScan = execute,
											   .EndCustomScan = end_scan,
											   .ReScanCustomScan = rescan,
											   .EstimateDSMCustomScan = estimate_shared,
											   .InitializeDSMCustomScan = initialize_shared,
											   .ReInitializeDSMCustomScan = reinitialize_shared,
											   .InitializeWorkerCustomScan = attach_shared,
											   .ExplainCustomScan = explain};

static Node *
create_state(CustomScan *plan)
{
	SortedScan *scan = (SortedScan *) newNode(sizeof(SortedScan), T_CustomScanState);

	scan->state.methods = &exec_methods;
	return (Node *) scan;
}

const CustomScanMethods hm_sorted_scan_methods = {HM_SORTED_SCAN_NAME, create_state};
