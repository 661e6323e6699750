/*
 * bounds.h
 *	  The conditions by which a sorted scan leaves keys and blocks unread.
 *
 * Each compares a column with a value that is the same for all rows.  One on a key column narrows
 * the range of keys.  One on a column of numbers or times rules out blocks, by their least and
 * greatest values.  The executor still tests every row.
 */
#ifndef HM_BOUNDS_H
#define HM_BOUNDS_H

#include "access/skey.h"
#include "nodes/execnodes.h"
#include "nodes/pathnodes.h"

#include "storage/columns.h"
#include "table/table.h"

/* For the planner: what it has found in a relation's conditions */
typedef struct HmBoundPlan
{
	List *bounds;		/* a list of OIDs for each, which a plan can hold */
	List *values;		/* and an expression */
	List *on_key_start; /* the RestrictInfos that bound the key's first column */
} HmBoundPlan;

extern HmBoundPlan hm_plan_bounds(RelOptInfo *rel, const HmTable *table, List *clauses);

typedef struct HmBounds
{
	ScanKey on_key; /* for the primary key's index */
	int nkeys;
	struct HmBlockBound *on_blocks;
	int nblock_bounds;
} HmBounds;

/* Evaluate the values, given as ExprStates, into the current memory context. */
extern HmBounds hm_evaluate_bounds(List *bounds, List *values, ExprContext *context);

/* Is it certain that none of the block's rows meets them? */
extern bool hm_bounds_exclude(const HmBounds *bounds, const HmColumnBlock *block);

#endif
