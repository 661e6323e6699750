/*
 * history_plan.c
 *	  Planning a call of as_of(), changes(), cdc() or row_history() in a FROM clause.
 *
 * The call is told of any condition on the key.  And since the executor stores a function's whole
 * result before it returns a row, a node that does not takes the function's place where it can.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "api/history_node.h"
#include "api/key_condition.h"

static set_rel_pathlist_hook_type next_pathlist = NULL;

static Oid
table_of_call(const FuncExpr *call)
{
	return get_typ_typrelid(exprType(linitial(call->args)));
}

static FuncExpr *
call_of(RangeTblEntry *entry)
{
	return (FuncExpr *) linitial_node(RangeTblFunction, entry->functions)->funcexpr;
}

/*
 * The history function that a range table entry calls, or NULL.  It must be the only call, without
 * ordinality, and one that takes a row type must have it as a constant, as in NULL::t.
 */
static const HmHistoryFunction *
function_of_plain_call(RangeTblEntry *entry)
{
	const HmHistoryFunction *function;

	if (entry->rtekind != RTE_FUNCTION || entry->funcordinality ||
		list_length(entry->functions) != 1)
		return NULL;
	function = hm_history_function_of((Node *) call_of(entry));
	if (function == NULL || function->is_untyped)
		return function;
	return IsA(linitial(call_of(entry)->args), Const) && OidIsValid(table_of_call(call_of(entry)))
			   ? function
			   : NULL;
}

/* Append any condition on the key to the call, and estimate its rows and its cost anew. */
static void
pass_key_to_call(PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *entry,
				 const HmHistoryFunction *function)
{
	double nkeys;
	List *arguments = hm_key_arguments(root, rel, table_of_call(call_of(entry)),
									   function->has_row_in_first_column, &nkeys);
	ListCell *cell;

	if (arguments == NIL)
		return;
	entry->functions = copyObject(entry->functions);
	call_of(entry)->args = list_concat(call_of(entry)->args, arguments);

	rel->tuples = rel->rows = clamp_row_est(Min(nkeys, rel->tuples));
	foreach (cell, rel->pathlist)
	{
		Path *path = lfirst(cell);

		if (path->pathtype == T_FunctionScan)
			cost_functionscan(path, root, rel, path->param_info);
	}
}

/* The Vars of the function's result that the query outputs or filters on. */
static List *
columns_needed(RelOptInfo *rel)
{
	List *uses = list_copy(rel->reltarget->exprs);
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, rel->baserestrictinfo)
		uses = lappend(uses, lfirst_node(RestrictInfo, cell)->clause);
	foreach (cell, pull_var_clause((Node *) uses, PVC_RECURSE_PLACEHOLDERS))
		if (lfirst_node(Var, cell)->varno == rel->relid)
			columns = lappend(columns, lfirst(cell));
	return columns;
}

/* Is there a LIMIT, an EXISTS or a cursor above? */
static bool
wants_first_rows(const PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
		if (root->tuple_fraction > 0)
			return true;
	return false;
}

static Plan *
create_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *targets, List *clauses,
			List *children)
{
	RangeTblEntry *entry = planner_rt_fetch(rel->relid, root);
	CustomScan *plan = hm_make_history_node(call_of(entry), path->custom_private,
											entry->eref->colnames, wants_first_rows(root));

	plan->flags = path->flags;
	plan->scan.plan.targetlist = targets;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {"hudimerge history", create_plan};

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
 * The node does not take part in the recheck of a locked row, for which the planner asks for the
 * function's whole row.  Other uses of that are worth the node only to get the first rows early.
 */
static bool
can_use_node(PlannerInfo *root, RelOptInfo *rel)
{
	ListCell *cell;

	if (is_correlated(root))
		return false;
	foreach (cell, columns_needed(rel))
		if (lfirst_node(Var, cell)->varattno <= 0)
			return root->rowMarks == NIL && wants_first_rows(root);
	return true;
}

/* Offer the node, at half the cost of the function scan so that it is chosen. */
static void
add_node_path(RelOptInfo *rel, const HmHistoryFunction *function)
{
	CustomPath *path = makeNode(CustomPath);

	path->path = *(Path *) linitial(rel->pathlist);
	NodeSetTag(path, T_CustomPath);
	path->path.pathtype = T_CustomScan;
	path->path.startup_cost /= 2;
	path->path.total_cost /= 2;

	/* A cursor that can go backward stores its rows.  Over a whole table, that takes SCROLL. */
	path->flags = function->returns_every_key ? 0 : CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
	path->custom_private = columns_needed(rel); /* the target can change yet */
	path->methods = &path_methods;
	add_path(rel, &path->path);
}

static void
on_pathlist(PlannerInfo *root, RelOptInfo *rel, Index number, RangeTblEntry *entry)
{
	const HmHistoryFunction *function = function_of_plain_call(entry);

	if (next_pathlist != NULL)
		next_pathlist(root, rel, number, entry);
	if (function == NULL || IS_DUMMY_REL(rel))
		return;
	if (!function->is_untyped)
		pass_key_to_call(root, rel, entry, function);
	if (can_use_node(root, rel))
		add_node_path(rel, function);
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
 * Planner support function of all four: estimates the rows, and installs the path hook.  The
 * planner calls it before it makes paths, so the hook is in time even if this call loads the
 * library.
 */
Datum
hm_sql_as_of_support(PG_FUNCTION_ARGS)
{
	static bool hooked = false;
	SupportRequestRows *request = (SupportRequestRows *) PG_GETARG_POINTER(0);
	const HmHistoryFunction *function;

	if (!hooked)
	{
		next_pathlist = set_rel_pathlist_hook;
		set_rel_pathlist_hook = on_pathlist;
		hooked = true;
	}
	if (!IsA(request, SupportRequestRows) || request->node == NULL)
		PG_RETURN_POINTER(NULL);
	function = hm_history_function_of(request->node);
	if (function == NULL || !function->returns_every_key)
		PG_RETURN_POINTER(NULL);
	request->rows = rows_of_table(table_of_call((FuncExpr *) request->node));
	PG_RETURN_POINTER(request->rows > 0 ? request : NULL);
}
