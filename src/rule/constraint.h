/*
 * constraint.h
 *	  The CHECK constraint in which a table keeps its settings.
 *
 *		CHECK (true OR hudimerge.rule('v1 ordering=$1,$2:desc delete_column=$3 delete_value=$4
 *									   table_type=cow not_null~$1', ts, seq, op, 'D'::text))
 *
 * It folds to true, so it costs nothing per row.  Being a constraint, it follows renames, passes to
 * partitions and is dumped.  The first argument is the format's version and then the settings, with
 * "=" for one that was given and "~" for one that was implied.  Columns, values and the merge
 * function are the other arguments, so PostgreSQL tracks what they depend on, and reading them
 * needs no name lookup and no input function.  Arguments that do not fit in one call go on in
 * another: true OR rule(...) OR rule(...).
 *
 * This is the header for code that changes a table's rule, so it includes those for reading the
 * constraint and for making and checking a rule.
 */
#ifndef HM_CONSTRAINT_H
#define HM_CONSTRAINT_H

#include "rule/constraint_read.h"
#include "rule/rule.h"

/*
 * The rule constraint's expression, as the raw parser would give it.  Make it and analyze it under
 * hm_fix_value_styles().  The key is left out, as it has its own constraint.
 */
extern Node *hm_rule_constraint_expression(const HmSettings *settings, TupleDesc desc);

#endif
