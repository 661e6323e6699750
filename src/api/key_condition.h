/*
 * key_condition.h
 *	  Telling a history function which keys its query asks for.
 *
 * PostgreSQL filters a function's rows only after the function has made them.  So where a query
 * compares every key column with values, the planner appends those to the call, as arguments beyond
 * the declared ones.  The conditions stay in the plan, and the function is free to ignore them.
 */
#ifndef HM_KEY_CONDITION_H
#define HM_KEY_CONDITION_H

#include "fmgr.h"
#include "nodes/pathnodes.h"
#include "utils/relcache.h"

#include "storage/history.h"

/*
 * The arguments to append to the call that 'rel' scans, or NIL.  The table's columns are those of
 * the result or, with 'in_first_column', the fields of its first column.  Sets '*nkeys' to an
 * estimate.  It may lock the table, if the user has a right to read it.
 */
extern List *hm_key_arguments(PlannerInfo *root, RelOptInfo *rel, Oid relid, bool in_first_column,
							  double *nkeys);

/* Copy such arguments, which follow 'ndeclared' others, into the current memory context. */
extern List *hm_read_key_conditions(FunctionCallInfo fcinfo, int ndeclared);

/*
 * Name in 'range' the keys of a leaf of 'named' that can meet the conditions, unless they are
 * unbounded or too many.  Returns false if none can.  They live in the current memory context.
 */
extern bool hm_narrow_to_keys(HmHistoryRange *range, List *conditions, Relation leaf,
							  Relation named);

#endif
