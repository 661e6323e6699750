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

#include "postgres/explain.h"
#include "postgres/index_scan.h"
#include "postgres/scan.h"

typedef struct MergeNode
{
	CustomScanState state;
	HmMergeMode mode;
	int64 records_read;
} MergeNode;

static void
explain_node(CustomScanState *state, List *ancestors, ExplainState *explain)
{
	MergeNode *node = (MergeNode *) state;

	ExplainPropertyText("Merge Mode", node->mode == HM_EVENT_TIME ? "event_time" : "commit_time",
						explain);
	if (explain->analyze)
		ExplainPropertyInteger("Pending Records Merged", NULL, node->records_read, explain);
}

static void
end_node(CustomScanState *state)
{
}

static const CustomScanMethods plan_methods = {.CustomName = "hudimerge Merge on Read"};
static const CustomExecMethods exec_methods = {.CustomName = "hudimerge Merge on Read",
											   .EndCustomScan = end_node,
											   .ExplainCustomScan = explain_node};

/* By this process; parallel workers read the same. */
static int64
records_read_by(ScanState *scan)
{
	TableScanDesc desc = scan->ss_currentScanDesc;

	if (IsA(scan, IndexScanState))
		return hm_index_scan_records_read(((IndexScanState *) scan)->iss_ScanDesc);
	if (IsA(scan, IndexOnlyScanState))
		return hm_index_scan_records_read(((IndexOnlyScanState *) scan)->ioss_ScanDesc);
	if (desc == NULL || !hm_scan_is_merged(desc))
		return 0;
	if (((HmScan *) desc)->hashed != NULL)
		return hm_hashed_delta_records_merged(((HmScan *) desc)->hashed);
	return ((HmScan *) desc)->overlay != NULL ? ((HmScan *) desc)->overlay->records_read : 0;
}

static PlanState *
make_node(ScanState *scan, const HmTable *table)
{
	MergeNode *node = palloc0(sizeof(MergeNode));
	PlanState *state = &node->state.ss.ps;
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &plan_methods;
	NodeSetTag(node, T_CustomScanState);
	node->state.methods = &exec_methods;
	node->mode = table->rule->mode;
	node->records_read = records_read_by(scan);
	state->plan = &plan->scan.plan;
	state->state = scan->ps.state;
	if (scan->ps.instrument != NULL)
	{
		state->instrument = InstrAlloc(1, 0, false);
		state->instrument->nloops = 1;
		state->instrument->ntuples = (double) node->records_read;
	}
	return state;
}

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
