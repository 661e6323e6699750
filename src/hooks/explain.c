/*
 * explain.c
 *	  Showing the merge in EXPLAIN.
 *
 * The merge happens inside the scan, below the executor, so a plan has no node for it.  Before
 * PostgreSQL 18 an extension cannot add a line to another's node either.  So each scan that merges
 * is given a child for the pending side, which is printed but never run.
 */
#include "postgres.h"

#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"

#include "am/fetch.h"
#include "am/index_scan.h"
#include "am/scan.h"
#include "hooks/explain.h"
#include "table/cache.h"

typedef struct MergeNode
{
	CustomScanState state;
	HmMergeMode mode;
	HmReadCounts counts;
} MergeNode;

static void
explain_node(CustomScanState *state, List *ancestors, ExplainState *explain)
{
	MergeNode *node = (MergeNode *) state;
	const HmReadCounts *counts = &node->counts;

	ExplainPropertyText("Merge Mode", node->mode == HM_EVENT_TIME ? "event_time" : "commit_time",
						explain);
	if (!explain->analyze)
		return;
	ExplainPropertyInteger("Pending Records Read", NULL, counts->records_read, explain);
	ExplainPropertyInteger("Pending Records Merged", NULL, counts->records_merged, explain);
	ExplainPropertyInteger("Base Rows Superseded", NULL, counts->rows_superseded, explain);
	ExplainPropertyInteger("Runs Skipped", NULL, counts->nruns - bms_num_members(counts->runs_read),
						   explain);
}

static void
end_node(CustomScanState *state)
{
}

static const CustomScanMethods plan_methods = {.CustomName = "hudimerge Merge on Read"};
static const CustomExecMethods exec_methods = {.CustomName = "hudimerge Merge on Read",
											   .EndCustomScan = end_node,
											   .ExplainCustomScan = explain_node};

/* A scan's counts in this process alone.  NULL if it has not run, or had nothing to merge. */
static const HmReadCounts *
counts_of(ScanState *scan)
{
	TableScanDesc desc = scan->ss_currentScanDesc;

	if (IsA(scan, IndexScanState))
		return hm_index_scan_counts(((IndexScanState *) scan)->iss_ScanDesc);
	if (IsA(scan, IndexOnlyScanState))
		return hm_index_scan_counts(((IndexOnlyScanState *) scan)->ioss_ScanDesc);
	if (IsA(scan, TidScanState))
		return hm_fetch_counts(scan->ss_ScanTupleSlot);
	return desc != NULL && hm_scan_is_merged(desc) ? &((HmScan *) desc)->counts : NULL;
}

static PlanState *
make_node(ScanState *scan, const HmTable *table)
{
	MergeNode *node = palloc0(sizeof(MergeNode));
	PlanState *state = &node->state.ss.ps;
	CustomScan *plan = makeNode(CustomScan);
	const HmReadCounts *counts = counts_of(scan);

	plan->methods = &plan_methods;
	NodeSetTag(node, T_CustomScanState);
	node->state.methods = &exec_methods;
	node->mode = table->rule->mode;
	if (counts != NULL)
		node->counts = *counts;
	state->plan = &plan->scan.plan;
	state->state = scan->ps.state;
	if (scan->ps.instrument != NULL)
	{
		state->instrument = InstrAlloc(1, 0, false);
		state->instrument->nloops = 1;
		state->instrument->ntuples = (double) node->counts.records_merged;
	}
	return state;
}

/* Give each scan of a table that defers a child node.  A bitmap scan's left child is taken. */
static bool
visit(PlanState *state, void *unused)
{
	if (IsA(state, SeqScanState) || IsA(state, IndexScanState) || IsA(state, IndexOnlyScanState) ||
		IsA(state, BitmapHeapScanState) || IsA(state, SampleScanState) ||
		IsA(state, TidScanState) || IsA(state, TidRangeScanState))
	{
		ScanState *scan = (ScanState *) state;
		Relation rel = scan->ss_currentRelation;
		PlanState **child = IsA(state, BitmapHeapScanState) ? &state->righttree : &state->lefttree;

		if (*child == NULL && hm_is_table(rel) && hm_table_defers(hm_table_get(rel)))
			*child = make_node(scan, hm_table_get(rel));
	}
	return planstate_tree_walker(state, visit, NULL);
}

void
hm_explain_merges(QueryDesc *query)
{
	MemoryContext caller = MemoryContextSwitchTo(query->estate->es_query_cxt);

	visit(query->planstate, NULL);
	MemoryContextSwitchTo(caller);
}
