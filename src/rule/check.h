/*
 * check.h
 *	  Checking a rule when it is defined.
 */
#ifndef HM_RULE_CHECK_H
#define HM_RULE_CHECK_H

#include "utils/relcache.h"

#include "rule/settings.h"
#include "rule/types.h"

/* Raise an error if the rule, made from these settings, contradicts itself or its columns. */
extern void hm_check_rule(const HmRule *rule, const HmSettings *settings);

/*
 * The further checks for a table's rule: of generated columns, of the meta columns' types, and that
 * only a temporary table has a temporary merge function.  The caller has 'rel' locked.
 */
extern void hm_check_table_rule(const HmRule *rule, Relation rel);

/*
 * The operator that "sum" uses: a + that takes and returns the type, or a domain's base type, in
 * pg_catalog or else in the type's own schema.  InvalidOid if there is none.
 */
extern Oid hm_sum_operator(Oid type);

#endif
