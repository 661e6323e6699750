/*
 * latest_path.c
 *	  Offering a LatestRows node to the planner, where it gives exactly what a hashed Agg would.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/dependency.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "commands/extension.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"

#include "merge/equal_image.h"
#include "staging/latest.h"

PG_FUNCTION_INFO_V1(hm_time_step_support);

/* A query's grouping.  All are lists of expressions. */
typedef struct Grouping
{
	List *keys;
	List *ordering;
	List *aggregates;
	List *values; /* one for each aggregate */
	List *having;
	List *others; /* the Vars that are used outside the aggregates */
} Grouping;

static bool enable_latest_rows = true;
static create_upper_paths_hook_type next_upper_paths = NULL;

/*
 * Planner support function of the aggregates' transition functions.  It answers no request.  It
 * exists because the planner calls it for a cost before it plans a grouping, which loads this
 * library and so installs the hook in time.
 */
Datum
hm_time_step_support(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(NULL);
}

/* Is this our event_time_agg() or commit_time_agg(), with no FILTER, DISTINCT or ORDER BY? */
static bool
is_plain_time_aggregate(Aggref *call)
{
	char *name;
	Oid extension;

	if (call->aggfnoid < FirstNormalObjectId || call->aggfilter != NULL ||
		call->aggdistinct != NIL || call->aggorder != NIL)
		return false;
	name = get_func_name(call->aggfnoid);
	if (strcmp(name, "event_time_agg") != 0 && strcmp(name, "commit_time_agg") != 0)
		return false;
	extension = getExtensionOfObject(ProcedureRelationId, call->aggfnoid);
	return OidIsValid(extension) && extension == get_extension_oid("hudimerge", true);
}

/*
 * Collect the aggregates and Vars of the output and of HAVING in 'grouping'.  Returns false unless
 * all the aggregates pick the same row of a group, by an ordering whose types can be sorted.
 */
static bool
read_aggregates(Grouping *grouping, PathTarget *output)
{
	List *used = pull_var_clause((Node *) list_make2(output->exprs, grouping->having),
								 PVC_INCLUDE_AGGREGATES | PVC_INCLUDE_PLACEHOLDERS);
	ListCell *cell;

	foreach (cell, used)
	{
		Node *node = lfirst(cell);
		List *args;

		if (IsA(node, Var) || IsA(node, PlaceHolderVar))
		{
			grouping->others = lappend(grouping->others, node);
			continue;
		}
		if (!IsA(node, Aggref) || !is_plain_time_aggregate((Aggref *) node))
			return false;
		if (list_member(grouping->aggregates, node))
			continue;
		args = get_tlist_exprs(((Aggref *) node)->args, false);
		if (grouping->aggregates == NIL)
			grouping->ordering = list_copy_tail(args, 1);
		else if (!equal(grouping->ordering, list_copy_tail(args, 1)))
			return false;
		grouping->aggregates = lappend(grouping->aggregates, node);
		grouping->values = lappend(grouping->values, linitial(args));
	}

	foreach (cell, grouping->ordering)
		if (!OidIsValid(lookup_type_cache(exprType(lfirst(cell)), TYPECACHE_LT_OPR)->lt_opr))
			return false;
	return grouping->aggregates != NIL;
}

/*
 * Can the node group by this key?  It uses the type's default equality and hash.  Equal values must
 * also be identical, because an Agg shows the key of a group's first row, and the node shows that
 * of its winner.
 */
static bool
is_usable_key(Node *key, Oid equality)
{
	TypeCacheEntry *type = lookup_type_cache(exprType(key), TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC);

	return type->eq_opr == equality && OidIsValid(type->hash_proc) &&
		   hm_equal_means_identical(exprType(key), exprCollation(key));
}

/* Collect the GROUP BY expressions in 'grouping'.  Returns false if one cannot be used. */
static bool
read_keys(Grouping *grouping, PlannerInfo *root)
{
	ListCell *cell;

	foreach (cell, root->parse->groupClause)
	{
		SortGroupClause *clause = lfirst(cell);
		Node *key = get_sortgroupclause_expr(clause, root->processed_tlist);

		if (!is_usable_key(key, clause->eqop))
			return false;
		grouping->keys = lappend(grouping->keys, key);
	}
	return true;
}

/*
 * Is it safe to merge and copy the expressions?  Equal ones share a column of the input, and all
 * are copied into custom_scan_tlist, which rules out volatile functions and subplans.  A subquery's
 * column of type record is ruled out too, because EXPLAIN could not find its fields from there.
 */
static bool
may_copy_expressions(const Grouping *grouping)
{
	Node *all = (Node *) list_make3(grouping->keys, grouping->ordering, grouping->values);
	List *vars = pull_var_clause(all, PVC_RECURSE_PLACEHOLDERS);
	ListCell *cell;

	foreach (cell, vars)
	{
		Var *var = lfirst_node(Var, cell);

		if (var->vartype == RECORDOID && var->varattno != InvalidAttrNumber)
			return false;
	}
	return !contain_volatile_functions(all) && !contain_subplans(all);
}

/* Turn a whole-row Var into a ROW() of the table's columns. */
static RowExpr *
spell_out_row(PlannerInfo *root, Var *whole)
{
	RowExpr *row = makeNode(RowExpr);

	expandRTE(planner_rt_fetch(whole->varno, root), whole->varno, 0,
#if PG_VERSION_NUM >= 180000
			  VAR_RETURNING_DEFAULT,
#endif
			  -1, true, NULL, &row->args);
	row->row_typeid = whole->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	row->location = -1;
	return row;
}

/*
 * Make the path that supplies the node's input columns.  For a value that is a ROW(), the input has
 * the fields, and the row is formed only for winners.  That hides no error, since the fields are
 * still computed for every input row.
 *
 * Over a plain sequential scan, a whole-row Var in grouping->values is replaced by a ROW().  Only a
 * scan can supply columns that the query did not ask it for.  The fields come first, because a scan
 * whose output is just the table's columns need not project.
 */
static Path *
make_input_path(PlannerInfo *root, Path *cheapest, Grouping *grouping)
{
	Path *source =
		IsA(cheapest, ProjectionPath) ? ((ProjectionPath *) cheapest)->subpath : cheapest;
	bool is_scan = source->pathtype == T_SeqScan && IS_SIMPLE_REL(source->parent);
	PathTarget *columns = create_empty_pathtarget();
	ListCell *cell;

	foreach (cell, grouping->values)
	{
		Expr *value = lfirst(cell);

		if (is_scan && IsA(value, Var) && ((Var *) value)->varattno == InvalidAttrNumber)
			lfirst(cell) = value = (Expr *) spell_out_row(root, (Var *) value);
		add_new_columns_to_pathtarget(columns, IsA(value, RowExpr) ? ((RowExpr *) value)->args
																   : list_make1(value));
	}
	add_new_columns_to_pathtarget(columns, grouping->keys);
	add_new_columns_to_pathtarget(columns, grouping->ordering);

	/*
	 * Add the Vars that were dropped from GROUP BY as redundant.  Any others occur only inside
	 * keys.
	 */
	add_new_columns_to_pathtarget(columns,
								  list_intersection(grouping->others, cheapest->pathtarget->exprs));
	set_pathtarget_cost_width(root, columns);

	if (is_scan)
		return apply_projection_to_path(
			root, source->parent, create_seqscan_path(root, source->parent, NULL, 0), columns);
	return (Path *) create_projection_path(root, cheapest->parent, cheapest, columns);
}

/* The column number of each expression in the target list 'columns', which has them all. */
static List *
column_numbers(List *expressions, List *columns)
{
	List *numbers = NIL;
	ListCell *cell;

	foreach (cell, expressions)
		numbers = lappend_int(numbers, tlist_member(lfirst(cell), columns)->resno);
	return numbers;
}

/* PlanCustomPath callback: unpack what offer_path() put in the path into the layout of latest.h. */
static Plan *
plan_latest(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
			List *inputs)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->methods = &hm_latest_scan_methods;
	plan->scan.plan.targetlist = tlist;
	outerPlan(plan) = linitial(inputs);
	plan->scan.plan.qual = linitial(path->custom_private);
	plan->custom_scan_tlist = lsecond(path->custom_private);
	plan->custom_exprs = lthird(path->custom_private);
	plan->custom_private = lfourth(path->custom_private);
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {
	.CustomName = HM_LATEST_NAME,
	.PlanCustomPath = plan_latest,
};

/* Cost the node like a hashed Agg, less the calls of the aggregates' functions. */
static void
set_costs(PlannerInfo *root, Path *path, Path *input, const Grouping *grouping, double groups)
{
	double row_bytes = MAXALIGN(SizeofMinimalTupleHeader) + MAXALIGN(input->pathtarget->width);
	QualCost having;

	cost_qual_eval(&having, grouping->having, root);
	path->startup_cost = input->total_cost + having.startup + path->pathtarget->cost.startup +
						 input->rows * list_length(grouping->keys) * cpu_operator_cost;
	if (groups * row_bytes > (double) get_hash_memory_limit())
		path->startup_cost += 2 * (input->rows * cpu_tuple_cost +
								   ceil(input->rows * row_bytes / BLCKSZ) * seq_page_cost);
	path->total_cost = path->startup_cost + groups * (cpu_tuple_cost + having.per_tuple) +
					   path->rows * path->pathtarget->cost.per_tuple;
#if PG_VERSION_NUM >= 180000
	path->disabled_nodes = input->disabled_nodes;
#endif
}

/* Add a LatestRows path to the grouped relation, unless its input would have too many columns. */
static void
offer_path(PlannerInfo *root, RelOptInfo *input_rel, RelOptInfo *grouped_rel, Grouping *grouping)
{
	CustomPath *path = makeNode(CustomPath);
	Path *input = make_input_path(root, input_rel->cheapest_total_path, grouping);
	List *columns = add_to_flat_tlist(NIL, input->pathtarget->exprs);
	double groups = estimate_num_groups(root, grouping->keys, input->rows, NULL, NULL);
	List *private =
		list_make3(column_numbers(grouping->keys, columns),
				   column_numbers(grouping->ordering, columns), makeInteger(Min(groups, INT_MAX)));

	if (list_length(columns) > MaxTupleAttributeNumber)
		return;
	path->methods = &path_methods;
	path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->custom_paths = list_make1(input);
	path->custom_private =
		list_make4(grouping->having, add_to_flat_tlist(columns, grouping->aggregates),
				   grouping->values, private);
	path->path.pathtype = T_CustomScan;
	path->path.parent = grouped_rel;
	path->path.pathtarget = grouped_rel->reltarget;
	path->path.parallel_safe = grouped_rel->consider_parallel && input->parallel_safe;
	path->path.rows = ((Path *) linitial(grouped_rel->pathlist))->rows;
	set_costs(root, &path->path, input, grouping, groups);
	add_path(grouped_rel, &path->path);
}

/*
 * Is the query a simple GROUP BY with aggregates?  One with constraintDeps is not: it shows
 * ungrouped columns, which only a primary key promises to be the same throughout a group.
 */
static bool
is_plain_grouping(Query *query)
{
	return query->hasAggs && query->groupClause != NIL && query->groupingSets == NIL &&
		   query->constraintDeps == NIL && !query->hasTargetSRFs;
}

static void
on_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input_rel,
			   RelOptInfo *output_rel, void *extra)
{
	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input_rel, output_rel, extra);

	/* The rel is of another kind when it is one partition's share of the grouping. */
	if (stage == UPPERREL_GROUP_AGG && output_rel->reloptkind == RELOPT_UPPER_REL &&
		enable_latest_rows && enable_hashagg && is_plain_grouping(root->parse))
	{
		Grouping grouping = {.having = (List *) root->parse->havingQual};

		if (read_aggregates(&grouping, output_rel->reltarget) && read_keys(&grouping, root) &&
			may_copy_expressions(&grouping))
			offer_path(root, input_rel, output_rel, &grouping);
	}
}

void
hm_latest_init(void)
{
	DefineCustomBoolVariable("hudimerge.enable_latest_rows",
							 "Enables the planner's use of LatestRows plans.", NULL,
							 &enable_latest_rows, true, PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	RegisterCustomScanMethods(&hm_latest_scan_methods);
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = on_upper_paths;
}
