/*
 * carry_marks.h
 *	  Carrying tombstones and column versions across ALTER TABLE.
 */
#ifndef HM_DDL_CARRY_MARKS_H
#define HM_DDL_CARRY_MARKS_H

#include "nodes/execnodes.h"
#include "nodes/parsenodes.h"

#include "rule/rule.h"

typedef struct HmCarriedMarks HmCarriedMarks;

/*
 * Take a table's marks out of storage before the statement runs.  NULL if it has none.  The caller
 * holds a lock that stops writers, and has folded the table.  'rule' must last until the marks are
 * restored.
 */
extern HmCarriedMarks *hm_save_marks_for_alter(const HmRule *rule, const AlterTableStmt *stmt);

/*
 * Put the marks back, converted to the new column types, once the new rule is defined.  If the key
 * or ordering has changed they are dropped, with a notice.  Raises an error if a conversion cannot
 * be applied to them, joins two keys, or makes a row older than its marks.
 */
extern void hm_restore_marks_after_alter(HmCarriedMarks *carried);

/* Compile the cast of a USING expression, or of an old value, to a column's new type. */
extern ExprState *hm_prepare_retyping(Node *source, Form_pg_attribute column, EState *estate);

/* Do two rules of one table order by the same columns, in the same directions? */
extern bool hm_same_ordering(const HmRule *a, const HmRule *b);

#endif
