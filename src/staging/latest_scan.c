/*
 * latest_scan.c
 *	  Running a LatestRows node.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_proc.h"
#include "commands/explain.h"
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#endif
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "staging/latest.h"
#include "staging/winners.h"

typedef struct LatestState
{
	CustomScanState scan;
	List *values;	 /* an ExprState for each aggregate */
	List *row_types; /* for each, a TupleDesc if its value is the winner itself, or NULL */
	HmWinners *winners;
	bool has_read_input;
} LatestState;

/* The aggregate is never called, but the right to call it is needed all the same. */
static void
check_may_execute(Oid aggregate)
{
	AclResult result = hm_function_aclcheck(aggregate, GetUserId());

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_AGGREGATE, get_func_name(aggregate));
	InvokeFunctionExecuteHook(aggregate);
}

/*
 * If the value is a ROW() of exactly the input's columns, in order, return its row type, else NULL.
 * Such a value can be had by copying the winner's tuple.
 */
static TupleDesc
type_if_whole_input(Expr *value, TupleDesc input)
{
	RowExpr *row = (RowExpr *) value;
	TupleDesc type;
	ListCell *cell;

	if (!IsA(value, RowExpr) || row->row_typeid == RECORDOID ||
		list_length(row->args) != input->natts)
		return NULL;

	/* The type may have gained or lost a column since a view was made. */
	type = lookup_rowtype_tupdesc_copy(row->row_typeid, -1);
	if (type->natts != input->natts)
		return NULL;
	foreach (cell, row->args)
	{
		int column = foreach_current_index(cell);
		Var *field = lfirst(cell);

		if (field == NULL || !IsA(field, Var) || field->varattno != column + 1 ||
			TupleDescAttr(type, column)->attisdropped)
			return NULL;
	}
	return type;
}

static void
begin_latest(CustomScanState *node, EState *estate, int flags)
{
	LatestState *state = (LatestState *) node;
	CustomScan *plan = castNode(CustomScan, node->ss.ps.plan);
	List *private = plan->custom_private;
	TupleDesc input;
	ListCell *cell;

	for_each_from (cell, plan->custom_scan_tlist, list_length(outerPlan(plan)->targetlist))
		check_may_execute(castNode(Aggref, lfirst_node(TargetEntry, cell)->expr)->aggfnoid);

	outerPlanState(node) = ExecInitNode(outerPlan(plan), estate, flags & ~EXEC_FLAG_REWIND);
	input = ExecGetResultType(outerPlanState(node));
	state->values = ExecInitExprList(plan->custom_exprs, &node->ss.ps);
	foreach (cell, plan->custom_exprs)
		state->row_types = lappend(state->row_types, type_if_whole_input(lfirst(cell), input));
	state->winners = hm_winners_create(input, list_nth(private, HM_LATEST_KEYS),
									   list_nth(private, HM_LATEST_ORDERING),
									   intVal(list_nth(private, HM_LATEST_GROUPS)));
}

static void
read_input(LatestState *state)
{
	for (;;)
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(state));

		if (TupIsNull(row))
			break;
		hm_winners_add(state->winners, row);
	}
	state->has_read_input = true;
}

/*
 * Compute one aggregate's value for the winner.  If 'row_type' is set, copy the winner's tuple,
 * which is faster than forming the row again.  That will not do for a tuple that was stored before
 * a column was added, as it lacks that column.
 */
static Datum
value_of(ExprState *value, TupleDesc row_type, TupleTableSlot *winner, ExprContext *context,
		 bool *is_null)
{
	HeapTuple row = row_type != NULL ? ExecCopySlotHeapTuple(winner) : NULL;

	if (row == NULL || HeapTupleHeaderGetNatts(row->t_data) != row_type->natts)
		return ExecEvalExpr(value, context, is_null);
	*is_null = false;
	return heap_copy_tuple_as_datum(row, row_type);
}

/* Makes the winner's columns and the aggregates' values the scan tuple. */
static void
store_group(LatestState *state, TupleTableSlot *winner)
{
	TupleTableSlot *group = state->scan.ss.ss_ScanTupleSlot;
	ExprContext *context = state->scan.ss.ps.ps_ExprContext;
	int column = winner->tts_tupleDescriptor->natts;
	MemoryContext caller;
	ListCell *value;
	ListCell *type;

	ResetExprContext(context);
	ExecClearTuple(group);
	slot_getallattrs(winner);
	memcpy(group->tts_values, winner->tts_values, sizeof(Datum) * column);
	memcpy(group->tts_isnull, winner->tts_isnull, sizeof(bool) * column);
	context->ecxt_scantuple = ExecStoreVirtualTuple(group);

	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	forboth (value, state->values, type, state->row_types)
	{
		group->tts_values[column] =
			value_of(lfirst(value), lfirst(type), winner, context, &group->tts_isnull[column]);
		column++;
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Return the next group that passes HAVING; the first call reads all the input.  This avoids
 * ExecScan(), which in an EvalPlanQual recheck would take a scan with no relation for a pushed-down
 * join.
 */
static TupleTableSlot *
next_group(CustomScanState *node)
{
	LatestState *state = (LatestState *) node;
	PlanState *common = &node->ss.ps;
	TupleTableSlot *winner;

	if (!state->has_read_input)
		read_input(state);
	while ((winner = hm_winners_next(state->winners)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		store_group(state, winner);
		if (ExecQual(common->qual, common->ps_ExprContext))
			return common->ps_ProjInfo != NULL ? ExecProject(common->ps_ProjInfo)
											   : node->ss.ss_ScanTupleSlot;
		InstrCountFiltered1(node, 1);
	}
	return NULL;
}

static void
rescan_latest(CustomScanState *node)
{
	LatestState *state = (LatestState *) node;

	hm_winners_reset(state->winners);
	state->has_read_input = false;

	/* An input whose parameters have changed starts over by itself. */
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end_latest(CustomScanState *node)
{
	hm_winners_reset(((LatestState *) node)->winners);
	ExecEndNode(outerPlanState(node));
}

static void
explain_latest(CustomScanState *node, List *ancestors, ExplainState *explain)
{
	LatestState *state = (LatestState *) node;

	if (!explain->analyze || !state->has_read_input)
		return;
	ExplainPropertyInteger("Spilled Batches", NULL, hm_winners_spilled_batches(state->winners),
						   explain);
	ExplainPropertyUInteger("Peak Memory Usage", "kB",
							hm_winners_peak_memory(state->winners) / 1024, explain);
}

static const CustomExecMethods exec_methods = {
	.CustomName = HM_LATEST_NAME,
	.BeginCustomScan = begin_latest,
	.ExecCustomScan = next_group,
	.EndCustomScan = end_latest,
	.ReScanCustomScan = rescan_latest,
	.ExplainCustomScan = explain_latest,
};

static Node *
create_state(CustomScan *plan)
{
	LatestState *state = palloc0(sizeof(LatestState));

	NodeSetTag(state, T_CustomScanState);
	state->scan.methods = &exec_methods;
	return (Node *) state;
}

const CustomScanMethods hm_latest_scan_methods = {
	.CustomName = HM_LATEST_NAME,
	.CreateCustomScanState = create_state,
};
