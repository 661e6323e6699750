/*
 * sorted_path.c
 *	  Planning a sorted scan.
 */
#include "postgres.h"

#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/spccache.h"

#include "am/bounds.h"
#include "am/sorted_scan.h"

/* In cpu_tuple_costs: merging a pending record, and making a tuple of a state for another scan */
#define COSTS_PER_RECORD 4
#define COSTS_PER_TUPLE 3

/* Decoding the first block whole, which a scan of the primary key does not do for a few rows */
#define COSTS_OF_FIRST_BLOCK 200

/* A block's first page is read whatever the columns. */
#define LEAST_SHARE_OF_PAGES 0.5

/* The Vars that the scan must produce, without repeats */
static List *
columns_of(RelOptInfo *rel, List *clauses)
{
	return list_concat_unique(
		NIL, pull_var_clause(
				 (Node *) list_make2(rel->reltarget->exprs, extract_actual_clauses(clauses, false)),
				 PVC_RECURSE_PLACEHOLDERS));
}

static Plan *
make_plan(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist, List *clauses,
		  List *children)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = tlist;
	plan->scan.plan.qual = extract_actual_clauses(clauses, false);
	plan->scan.scanrelid = rel->relid;
	plan->flags = path->flags;
	plan->custom_private = linitial(path->custom_private);
	plan->custom_exprs = lsecond(path->custom_private);
	plan->custom_scan_tlist = add_to_flat_tlist(NIL, lthird(path->custom_private));
	plan->methods = &hm_sorted_scan_methods;
	return &plan->scan.plan;
}

static const CustomPathMethods path_methods = {HM_SORTED_SCAN_NAME, make_plan};

/* Its slot has no tuple, so it serves neither system columns, nor whole rows, nor row locks. */
static bool
can_serve(PlannerInfo *root, RelOptInfo *rel, List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
		if (lfirst_node(Var, cell)->varattno <= 0)
			return false;
	return enable_seqscan && root->rowMarks == NIL && bms_is_empty(rel->lateral_relids) &&
		   !bms_is_member((int) rel->relid, root->all_result_relids);
}

static List *
order_of_key(PlannerInfo *root, RelOptInfo *rel, const HmTable *table)
{
	ListCell *cell;

	foreach (cell, rel->indexlist)
		if (lfirst_node(IndexOptInfo, cell)->indexoid == table->key_index)
			return truncate_useless_pathkeys(
				root, rel, build_index_pathkeys(root, lfirst(cell), ForwardScanDirection));
	return NIL;
}

/* How many participants' worth of work a parallel path does at once, as the planner reckons it */
static double
participants(int workers)
{
	if (workers == 0)
		return 1;
	return workers + (parallel_leader_participation ? Max(1 - 0.3 * workers, 0) : 0);
}

static Cost
cost_of_pending(const HmTable *table)
{
	return table->estimates.pending * COSTS_PER_RECORD * cpu_tuple_cost;
}

/* 'share' is the part of the keys that it reads. */
static void
set_costs(RelOptInfo *rel, const HmTable *table, int ncolumns, Selectivity share, Path *path)
{
	const HmEstimates *size = &table->estimates;
	double of_pages = Max((double) ncolumns / table->rule->desc->natts, LEAST_SHARE_OF_PAGES);
	double at_once = participants(path->parallel_workers);
	Cost random_page;
	Cost next_page;
	Cost pages;
	Cost cpu;

	get_tablespace_page_costs(rel->reltablespace, &random_page, &next_page);
	pages = (size->bottom_pages * of_pages + size->delta_pages) * next_page +
			Min(size->heap_rows * random_page, size->heap_pages * random_page * 2);
	cpu = rel->tuples * (cpu_tuple_cost + rel->baserestrictcost.per_tuple) + cost_of_pending(table);

	path->rows = clamp_row_est(rel->rows / at_once);
	path->startup_cost = rel->baserestrictcost.startup + rel->reltarget->cost.startup +
						 (size->delta_runs + 1) * 2 * random_page +
						 COSTS_OF_FIRST_BLOCK * cpu_tuple_cost;
	path->total_cost = path->startup_cost + share * (pages + cpu / at_once) +
					   path->rows * rel->reltarget->cost.per_tuple;
}

static List *
charge_sequential_scans(RelOptInfo *rel, const HmTable *table, List *paths)
{
	ListCell *cell;

	foreach (cell, paths)
	{
		Path *path = lfirst(cell);

		if (path->pathtype == T_SeqScan)
			path->total_cost +=
				(rel->tuples * COSTS_PER_TUPLE * cpu_tuple_cost + cost_of_pending(table)) /
				participants(path->parallel_workers);
	}
	return paths;
}

/* The lists of paths are kept in order of cost, so they are made again. */
static void
charge_other_paths(RelOptInfo *rel, const HmTable *table)
{
	List *whole = charge_sequential_scans(rel, table, rel->pathlist);
	List *partial = charge_sequential_scans(rel, table, rel->partial_pathlist);
	ListCell *cell;

	rel->pathlist = rel->partial_pathlist = NIL;
	foreach (cell, whole)
		add_path(rel, lfirst(cell));
	foreach (cell, partial)
		add_partial_path(rel, lfirst(cell));
}

static Path *
make_path(PlannerInfo *root, RelOptInfo *rel, const HmTable *table, List *columns, int workers)
{
	HmBoundPlan bounds = hm_plan_bounds(rel, table, rel->baserestrictinfo);
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;

	path->pathtype = T_CustomScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->parallel_aware = workers > 0;
	path->parallel_safe = rel->consider_parallel;
	path->parallel_workers = workers;
	path->pathkeys = order_of_key(root, rel, table);
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->custom_private = list_make3(bounds.bounds, bounds.values, columns);
	custom->methods = &path_methods;
	set_costs(rel, table, list_length(columns),
			  clauselist_selectivity(root, bounds.on_key_start, (int) rel->relid, JOIN_INNER, NULL),
			  path);
	return path;
}

void
hm_add_sorted_paths(PlannerInfo *root, RelOptInfo *rel, const HmTable *table)
{
	List *columns = columns_of(rel, rel->baserestrictinfo);
	int workers = rel->consider_parallel ? compute_parallel_worker(rel, rel->pages, -1,
																   max_parallel_workers_per_gather)
										 : 0;

	charge_other_paths(rel, table);
	if (!can_serve(root, rel, columns))
		return;
	add_path(rel, make_path(root, rel, table, columns, 0));
	if (workers > 0)
		add_partial_path(rel, make_path(root, rel, table, columns, workers));
}
