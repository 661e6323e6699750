/*
 * carry_floor.h
 *	  Carrying the floor of a truncate event across ALTER TABLE.
 */
#ifndef HM_DDL_CARRY_FLOOR_H
#define HM_DDL_CARRY_FLOOR_H

#include "nodes/parsenodes.h"

#include "rule/rule.h"

/*
 * Once a table has its new rule, convert its floor to the new column types.  If it has lost its
 * rule or key, or its ordering has changed, the floor is dropped.  Raises an error if a USING
 * expression cannot be applied to it.
 */
extern void hm_floor_after_alter(const HmRule *old_rule, const AlterTableStmt *stmt);

/* If the statement has detached a partition, give that the floor which it was under. */
extern void hm_floor_after_detach(const AlterTableStmt *stmt);

#endif
