/*
 * constraint_in_place.h
 *	  Writing a rule constraint under SHARE UPDATE EXCLUSIVE, for the compaction options.
 */
#ifndef HM_DDL_CONSTRAINT_IN_PLACE_H
#define HM_DDL_CONSTRAINT_IN_PLACE_H

#include "nodes/parsenodes.h"

/*
 * Give a table and its partitions this rule constraint without blocking readers or writers.
 * Returns false, having changed nothing, if that is not possible.  The caller holds
 * ShareUpdateExclusiveLock, which is also taken on the partitions.  The new constraint must name
 * the same columns and objects as the old one.
 */
extern bool hm_write_constraint_in_place(Oid relid, Constraint *rule_constraint);

#endif
