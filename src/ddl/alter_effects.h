/*
 * alter_effects.h
 *	  What an ALTER TABLE will disturb.  These are asked before it runs, and change nothing.
 */
#ifndef HM_DDL_ALTER_EFFECTS_H
#define HM_DDL_ALTER_EFFECTS_H

#include "ddl/alter_state.h"

/* Could its subcommands, our options aside, change which records are accepted or how they merge? */
extern bool hm_alter_changes_definition(const AlterTableStmt *stmt);

/* Must pending records be folded first? */
extern bool hm_alter_needs_fold(const HmAlter *alter);

/* Must the rows of this table, which the caller has locked, all be in the heap? */
extern bool hm_alter_needs_heap(const HmAlter *alter, Oid relid);

/* Could it change what a table's marks mean, or where they are kept? */
extern bool hm_alter_disturbs_marks(const HmAlter *alter);

/*
 * Does it drop or retype a column that an option names?  PostgreSQL would then drop the rule
 * constraint along with the column, or leave a value of the old type in it.
 */
extern bool hm_alter_touches_named_column(const AlterTableStmt *stmt, const HmSettings *settings,
										  TupleDesc desc);

/* Does it add a rule constraint by name, as a dump does? */
extern bool hm_alter_adds_rule_constraint(const AlterTableStmt *stmt);

#endif
