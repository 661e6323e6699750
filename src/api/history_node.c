/*
 * history_node.c
 *	  Running a history function as a scan.
 *
 * Like a function scan, the node can return its rows again, or backward, without reading them
 * again.  It stores them only once that is known to be needed.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "api/history_node.h"
#include "compat.h"

/* The items of the plan's custom_private */
enum
{
	PRIVATE_NAMES,
	PRIVATE_IN_PASSES
};

typedef struct HistoryState
{
	CustomScanState node;
	FuncExpr *expression;
	List *arguments;	 /* of ExprState */
	AttrNumber *columns; /* of the function's result, for each of the scan's; 0 for the whole row */
	Bitmapset *column_set; /* the same as a set */
	AttrNumber last_column;
	TupleDesc whole_row; /* NULL unless a column is that */

	HmHistoryCall *call; /* NULL until the first row is asked for */
	bool has_ended;

	bool can_go_backward;
	Tuplestorestate *kept; /* the rows so far, or NULL */
	TupleTableSlot *kept_row;
} HistoryState;

static const HmHistoryFunction *const functions[] = {
	&hm_as_of_function, &hm_cdc_function, &hm_changes_function, &hm_row_history_function};

/* The name is compared first, because looking an address up may load a library. */
const HmHistoryFunction *
hm_history_function_of(Node *expression)
{
	const char *name;
	FmgrInfo found;

	if (!IsA(expression, FuncExpr))
		return NULL;
	name = get_func_name(((FuncExpr *) expression)->funcid);
	for (int i = 0; name != NULL && i < lengthof(functions); i++)
		if (strcmp(name, functions[i]->name) == 0)
		{
			fmgr_info(((FuncExpr *) expression)->funcid, &found);
			return found.fn_addr == functions[i]->address ? functions[i] : NULL;
		}
	return NULL;
}

static List *
private_items(const HistoryState *state)
{
	return ((CustomScan *) state->node.ss.ps.plan)->custom_private;
}

/* A record's fields have the names that the query gives them. */
static void
describe_whole_row(HistoryState *state, TupleDesc result)
{
	MemoryContext caller = MemoryContextSwitchTo(state->node.ss.ps.state->es_query_cxt);

	state->whole_row = CreateTupleDescCopy(result);
	state->last_column = (AttrNumber) result->natts;
	if (result->tdtypeid == RECORDOID)
	{
		state->whole_row->tdtypmod = -1;
		ExecTypeSetColNames(state->whole_row, list_nth(private_items(state), PRIVATE_NAMES));
		BlessTupleDesc(state->whole_row);
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Look at the result's columns, once the table is locked.  A view or a cached query can outlive the
 * type of a column that it reads.
 */
static void
check_columns(HistoryState *state)
{
	TupleDesc wanted = state->node.ss.ss_ScanTupleSlot->tts_tupleDescriptor;
	TupleDesc result = get_expr_result_tupdesc((Node *) state->expression, false);

	for (int i = 0; i < wanted->natts; i++)
	{
		AttrNumber column = state->columns[i];

		if (column > result->natts || (column > 0 && TupleDescAttr(result, column - 1)->atttypid !=
														 TupleDescAttr(wanted, i)->atttypid))
			ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
							errmsg("column %d of table \"%s\" has been dropped or retyped", column,
								   RelationGetRelationName(state->call->span.rel))));
		if (column == 0 && state->whole_row == NULL)
			describe_whole_row(state, result);
	}
}

static void
begin_call(HistoryState *state)
{
	ExprContext *context = state->node.ss.ps.ps_ExprContext;
	MemoryContext caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	const HmHistoryFunction *function = hm_history_function_of((Node *) state->expression);
	FunctionCallInfo fcinfo = palloc(SizeForFunctionCallInfo(list_length(state->arguments)));
	FmgrInfo flinfo;
	ListCell *cell;

	if (function == NULL)
		elog(ERROR, "function %u has changed since it was planned", state->expression->funcid);
	fmgr_info(state->expression->funcid, &flinfo);
	fmgr_info_set_expr((Node *) state->expression, &flinfo);
	InitFunctionCallInfoData(*fcinfo, &flinfo, list_length(state->arguments), InvalidOid, NULL,
							 NULL);
	foreach (cell, state->arguments)
	{
		NullableDatum *argument = &fcinfo->args[foreach_current_index(cell)];

		argument->value = ExecEvalExpr(lfirst(cell), context, &argument->isnull);
	}

	MemoryContextSwitchTo(state->node.ss.ps.state->es_query_cxt);
	state->call = hm_history_call_begin(function, fcinfo,
										boolVal(list_nth(private_items(state), PRIVATE_IN_PASSES)),
										state->column_set);
	MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	check_columns(state);
	MemoryContextSwitchTo(caller);
}

static Datum
whole_row_of(HistoryState *state, TupleTableSlot *row)
{
	MemoryContext caller =
		MemoryContextSwitchTo(state->node.ss.ps.ps_ExprContext->ecxt_per_tuple_memory);
	Datum whole =
		HeapTupleGetDatum(heap_form_tuple(state->whole_row, row->tts_values, row->tts_isnull));

	MemoryContextSwitchTo(caller);
	return whole;
}

/* Put the function's next row in the scan's slot, or return false. */
static bool
read_row(HistoryState *state, TupleTableSlot *slot)
{
	TupleTableSlot *row;

	if (unlikely(state->call == NULL))
		begin_call(state);
	row = state->has_ended ? NULL : hm_history_call_next(state->call);
	state->has_ended = row == NULL;
	if (row == NULL)
		return false;
	slot_getsomeattrs(row, state->last_column);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		AttrNumber column = state->columns[i];

		slot->tts_values[i] = column > 0 ? row->tts_values[column - 1] : whole_row_of(state, row);
		slot->tts_isnull[i] = column > 0 && row->tts_isnull[column - 1];
	}
	ExecStoreVirtualTuple(slot);
	return true;
}

/*
 * The same for a row that is stored.  While more are being added, the store's position is past its
 * end, and a step back from there gives the last row, which has just been returned.
 */
static bool
fetch_kept_row(HistoryState *state, bool forward, TupleTableSlot *slot)
{
	int natts = slot->tts_tupleDescriptor->natts;

	if (!forward && tuplestore_ateof(state->kept) && !state->has_ended &&
		!tuplestore_advance(state->kept, false))
		return false;
	if (!tuplestore_gettupleslot(state->kept, forward, false, state->kept_row))
		return false;
	slot_getallattrs(state->kept_row);
	memcpy(slot->tts_values, state->kept_row->tts_values, natts * sizeof(Datum));
	memcpy(slot->tts_isnull, state->kept_row->tts_isnull, natts * sizeof(bool));
	ExecStoreVirtualTuple(slot);
	return true;
}

static bool
next_row(HistoryState *state, TupleTableSlot *slot)
{
	bool forward = !ScanDirectionIsBackward(state->node.ss.ps.state->es_direction);

	ExecClearTuple(slot);
	if (state->kept == NULL)
		return read_row(state, slot);
	if (fetch_kept_row(state, forward, slot))
		return true;
	if (!forward || !read_row(state, slot))
		return false;
	tuplestore_puttupleslot(state->kept, slot);
	return true;
}

/*
 * ExecScan() is not used: during an EvalPlanQual recheck it would take this node, which scans no
 * relation, for a pushed-down join.
 */
static TupleTableSlot *
execute(CustomScanState *node)
{
	ExprContext *context = node->ss.ps.ps_ExprContext;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		ResetExprContext(context);
		if (!next_row((HistoryState *) node, node->ss.ss_ScanTupleSlot))
			return NULL;
		context->ecxt_scantuple = node->ss.ss_ScanTupleSlot;
		if (ExecQual(node->ss.ps.qual, context))
			return node->ss.ps.ps_ProjInfo != NULL ? ExecProject(node->ss.ps.ps_ProjInfo)
												   : context->ecxt_scantuple;
		InstrCountFiltered1(node, 1);
	}
}

static void
start_keeping(HistoryState *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->node.ss.ps.state->es_query_cxt);

	state->kept = tuplestore_begin_heap(state->can_go_backward, false, work_mem);
	MemoryContextSwitchTo(caller);
}

/* The function is never called, so check the right to execute it here. */
static void
begin(CustomScanState *node, EState *estate, int flags)
{
	HistoryState *state = (HistoryState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	Oid function;
	ListCell *cell;

	state->expression = linitial_node(FuncExpr, plan->custom_exprs);
	function = state->expression->funcid;
	if (hm_function_aclcheck(function, GetUserId()) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(function));
	state->arguments = ExecInitExprList(state->expression->args, &node->ss.ps);
	state->columns = palloc(list_length(plan->custom_scan_tlist) * sizeof(AttrNumber));
	foreach (cell, plan->custom_scan_tlist)
	{
		AttrNumber column = castNode(Var, lfirst_node(TargetEntry, cell)->expr)->varattno;

		state->columns[foreach_current_index(cell)] = column;
		state->column_set = bms_add_member(state->column_set, column);
		state->last_column = Max(state->last_column, column);
	}
	state->kept_row = ExecInitExtraTupleSlot(estate, node->ss.ss_ScanTupleSlot->tts_tupleDescriptor,
											 &TTSOpsMinimalTuple);
	state->can_go_backward = (flags & EXEC_FLAG_BACKWARD) != 0;
	if (state->can_go_backward)
		start_keeping(state);
}

static void
end_call(HistoryState *state)
{
	if (state->call != NULL)
		hm_history_call_end(state->call);
	state->call = NULL;
	state->has_ended = false;
}

static void
end(CustomScanState *node)
{
	HistoryState *state = (HistoryState *) node;

	end_call(state);
	if (state->kept != NULL)
		tuplestore_end(state->kept);
}

/* Like a function scan, it evaluates its arguments again only if a parameter has changed. */
static void
rescan(CustomScanState *node)
{
	HistoryState *state = (HistoryState *) node;

	ExecClearTuple(state->kept_row);
	if (node->ss.ps.chgParam != NULL)
	{
		end_call(state);
		if (state->kept != NULL)
			tuplestore_clear(state->kept);
	}
	else if (state->kept != NULL)
		tuplestore_rescan(state->kept);
	else if (state->call != NULL)
	{
		hm_history_call_rewind(state->call);
		state->has_ended = false;
		start_keeping(state);
	}
}

static const CustomExecMethods exec_methods = {.CustomName = "hudimerge history",
											   .BeginCustomScan = begin,
											   .ExecCustomScan = execute,
											   .EndCustomScan = end,
											   .ReScanCustomScan = rescan};

static Node *
create_state(CustomScan *plan)
{
	HistoryState *state = (HistoryState *) newNode(sizeof(HistoryState), T_CustomScanState);

	state->node.methods = &exec_methods;
	return (Node *) state;
}

/* In the order of 'functions'.  EXPLAIN shows these names. */
static const CustomScanMethods plan_methods[lengthof(functions)] = {
	{"hudimerge as_of", create_state},
	{"hudimerge cdc", create_state},
	{"hudimerge changes", create_state},
	{"hudimerge row_history", create_state}};

CustomScan *
hm_make_history_node(FuncExpr *call, List *columns, List *names, bool in_passes)
{
	const HmHistoryFunction *function = hm_history_function_of((Node *) call);
	CustomScan *plan = makeNode(CustomScan);

	for (int i = 0; i < lengthof(functions); i++)
		if (functions[i] == function)
			plan->methods = &plan_methods[i];
	plan->custom_scan_tlist = add_to_flat_tlist(NIL, columns);
	plan->custom_exprs = list_make1(call);
	plan->custom_private = list_make2(names, makeBoolean(in_passes));
	return plan;
}
