/*
 * define_rule.h
 *	  Making a table's key, NOT NULL constraints and rule constraint agree with its options.
 */
#ifndef HM_DDL_DEFINE_RULE_H
#define HM_DDL_DEFINE_RULE_H

#include "nodes/pg_list.h"

#include "rule/rule.h"
#include "rule/settings.h"

/* Is this an ordering column in which the rule forbids NULL? */
extern bool hm_rule_needs_not_null(const HmRule *rule, AttrNumber attnum);

/*
 * Set NOT NULL where the rule needs it, and drop it where only an earlier rule did.  'set_by_us'
 * lists the columns that we, not the user, made NOT NULL, and is updated.  The caller has the table
 * locked, but not open.  Raises an error if such a column holds a NULL.
 */
extern void hm_settle_not_null(const HmRule *rule, HmSetting *set_by_us);

/*
 * Apply a list of HmGivenOptions to 'settings', and make the table's key, NOT NULL constraints and
 * rule constraint agree with the result.  Raises an error if the rule is not valid for the table.
 * The caller has the table locked, but not open.
 */
extern void hm_define_rule(Oid relid, HmSettings *settings, List *given);

/* Only write the rule constraint, for settings that need no checking. */
extern void hm_store_rule(Oid relid, const HmSettings *settings);

#endif
