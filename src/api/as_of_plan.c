/*
 * as_of_plan.c
 *	  Reading as_of() in a FROM clause as a scan.
 *
 * The executor stores a function's whole result before it returns a row, which costs several times
 * what reading the table does.  Where the query needs only some columns of the rows, this node
 * takes the function's place.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/extensible.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "api/as_of.h"
#include "compat.h"

#define NODE_NAME "hudimerge as_of"

typedef struct AsOfState
{
	CustomScanState node;
	FuncExpr *call;
	ExprState *instant;
	AttrNumber *columns; /* of the table, for each of the scan's */
	AttrNumber last_column;
	HmAsOf *as_of; /* NULL until the first row is asked for */
} AsOfState;

static set_rel_pathlist_hook_type next_pathlist = NULL;

static Oid
table_of_call(const FuncExpr *call)
{
	return get_typ_typrelid(exprType(linitial(call->args)));
}

/* A view or a cached query can outlive the type of a column that it reads. */
static void
check_columns(AsOfState *state)
{
	TupleDesc wanted = state->node.ss.ss_ScanTupleSlot->tts_tupleDescriptor;

	for (int i = 0; i < wanted->natts; i++)
		if (get_atttype(table_of_call(state->call), state->columns[i]) !=
			TupleDescAttr(wanted, i)->atttypid)
			ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
							errmsg("column %d of table \"%s\" has been dropped or retyped",
								   state->columns[i], get_rel_name(table_of_call(state->call)))));
}

static void
start_reading(AsOfState *state)
{
	MemoryContext caller = MemoryContextSwitchTo(state->node.ss.ps.state->es_query_cxt);
	NullableDatum instant;

	instant.value = ExecEvalExprSwitchContext(state->instant, state->node.ss.ps.ps_ExprContext,
											  &instant.isnull);
	state->as_of = hm_as_of_begin(table_of_call(state->call), instant,
								  exprType((Node *) state->instant->expr));
	check_columns(state);
	MemoryContextSwitchTo(caller);
}

static TupleTableSlot *
next_row(ScanState *node)
{
	AsOfState *state = (AsOfState *) node;
	TupleTableSlot *slot = ExecClearTuple(node->ss_ScanTupleSlot);
	TupleTableSlot *row;

	if (unlikely(state->as_of == NULL))
		start_reading(state);
	row = hm_as_of_next(state->as_of);
	if (row == NULL)
		return slot;
	slot_getsomeattrs(row, state->last_column);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = row->tts_values[state->columns[i] - 1];
		slot->tts_isnull[i] = row->tts_isnull[state->columns[i] - 1];
	}
	return ExecStoreVirtualTuple(slot);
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
		context->ecxt_scantuple = next_row(&node->ss);
		if (TupIsNull(context->ecxt_scantuple))
			return NULL;
		if (ExecQual(node->ss.ps.qual, context))
			return node->ss.ps.ps_ProjInfo != NULL ? ExecProject(node->ss.ps.ps_ProjInfo)
												   : context->ecxt_scantuple;
		InstrCountFiltered1(node, 1);
	}
}

/* The function is never called, so check the right to execute it here. */
static void
begin(CustomScanState *node, EState *estate, int flags)
{
	AsOfState *state = (AsOfState *) node;
	CustomScan *plan = (CustomScan *) node->ss.ps.plan;
	ListCell *cell;

	state->call = linitial_node(FuncExpr, plan->custom_exprs);
	if (hm_function_aclcheck(state->call->funcid, GetUserId()) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_FUNCTION, get_func_name(state->call->funcid));
	state->instant = ExecInitExpr(lsecond(state->call->args), &node->ss.ps);
	state->columns = palloc(list_length(plan->custom_scan_tlist) * sizeof(AttrNumber));
	foreach (cell, plan->custom_scan_tlist)
	{
		AttrNumber column = castNode(Var, lfirst_node(TargetEntry, cell)->expr)->varattno;

		state->columns[foreach_current_index(cell)] = column;
		state->last_column = Max(state->last_column, column);
	}
}

static void
end(CustomScanState *node)
{
	AsOfState *state = (AsOfState *) node;

	if (state->as_of != NULL)
		hm_as_of_end(state->as_of);
	state->as_of = NULL;
}

/* Like a function scan, it evaluates its argument again only if a parameter has changed. */
static void
rescan(CustomScanState *node)
{
	AsOfState *state = (AsOfState *) node;

	if (node->ss.ps.chgParam != NULL)
		end(node);
	else if (state->as_of != NULL)
		hm_as_of_rewind(state->as_of);
}

static const CustomExecMethods exec_methods = {.CustomName = NODE_NAME,
											   .BeginCustomScan = begin,
											   .ExecCustomScan = execute,
											   .EndCustomScan = end,
											   .ReScanCustomScan = rescan};

static Node *
create_state(CustomScan *plan)
{
	AsOfState *state = (AsOfState *) newNode(sizeof(AsOfState), T_CustomScanState);

	state->node.methods = &exec_methods;
	return (Node *) state;
}

static const CustomScanMethods plan_methods = {NODE_NAME, create_state};

/* The Vars of the function's result that the query outputs or filters on. */
static List *
columns_needed(RelOptInfo *rel)
{
	List *uses = list_copy(rel->reltarget->exprs);
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
		uses = lappend(uses, lfirst_node(RestrictInfo, cell)->clause);
	return pull_var_clause((Node *) uses, PVC_RECURSE_PLACEHOLDERS);
}

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
			List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &plan_methods;
	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->custom_scan_tlist = add_to_flat_tlist(NIL, lsecond(path->custom_private));
	plan->custom_exprs = list_make1(linitial(path->custom_private));
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {NODE_NAME, create_plan};

/*
 * The call, if the range table entry is one call of as_of() with no ordinality, whose first
 * argument is a constant of a table's row type; else NULL.
 */
static FuncExpr *
plain_call_of_as_of(RangeTblEntry *entry)
{
	FuncExpr *call;
	FmgrInfo function;

	if (entry->rtekind != RTE_FUNCTION || entry->funcordinality ||
		list_length(entry->functions) != 1)
		return NULL;
	call = (FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
	if (!IsA(call, FuncExpr) || strcmp(get_func_name(call->funcid), "as_of") != 0)
		return NULL;
	fmgr_info(call->funcid, &function);
	return function.fn_addr == hm_sql_as_of && IsA(linitial(call->args), Const) &&
				   OidIsValid(table_of_call(call))
			   ? call
			   : NULL;
}

/*
 * Does this subquery take parameters from an outer query?  It is then run many times, which suits a
 * function scan, since that stores its result.
 */
static bool
is_correlated(const PlannerInfo *root)
{
	while ((root = root->parent_root) != NULL)
		if (root->plan_params != NIL)
			return true;
	return false;
}

/*
 * Offer the custom scan, at half the cost of the function scan so that it is chosen.  It cannot
 * return a whole-row reference or take a lateral one.
 */
static void
on_pathlist(PlannerInfo *root, RelOptInfo *rel, Index number, RangeTblEntry *entry)
{
	FuncExpr *call = plain_call_of_as_of(entry);
	CustomPath *path;
	ListCell *cell;

	if (next_pathlist != NULL)
		next_pathlist(root, rel, number, entry);
	if (call == NULL || rel->lateral_relids != NULL || IS_DUMMY_REL(rel) || is_correlated(root))
		return;
	foreach (cell, columns_needed(rel))
		if (lfirst_node(Var, cell)->varattno <= 0)
			return;

	path = makeNode(CustomPath);
	path->path = *(Path *) linitial(rel->pathlist);
	NodeSetTag(path, T_CustomPath);
	path->path.pathtype = T_CustomScan;
	path->path.startup_cost /= 2;
	path->path.total_cost /= 2;
	path->custom_private = list_make2(call, columns_needed(rel)); /* the target can change yet */
	path->methods = &path_methods;
	add_path(rel, &path->path);
}

/* The table's reltuples, or 0 if it has never been counted. */
static double
rows_of_table(Oid relid)
{
	HeapTuple table = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	double rows;

	if (!HeapTupleIsValid(table))
		return 0;
	rows = ((Form_pg_class) GETSTRUCT(table))->reltuples;
	ReleaseSysCache(table);
	return Max(rows, 0);
}

PG_FUNCTION_INFO_V1(hm_sql_as_of_support);

/*
 * Planner support function: estimates the rows, and installs the path hook.  The planner calls it
 * before it makes paths, so the hook is in time even if this call loads the library.
 */
Datum
hm_sql_as_of_support(PG_FUNCTION_ARGS)
{
	static bool hooked = false;
	SupportRequestRows *request = (SupportRequestRows *) PG_GETARG_POINTER(0);

	if (!hooked)
	{
		next_pathlist = set_rel_pathlist_hook;
		set_rel_pathlist_hook = on_pathlist;
		hooked = true;
	}
	if (!IsA(request, SupportRequestRows) || request->node == NULL || !IsA(request->node, FuncExpr))
		PG_RETURN_POINTER(NULL);
	request->rows = rows_of_table(table_of_call((FuncExpr *) request->node));
	PG_RETURN_POINTER(request->rows > 0 ? request : NULL);
}
