/*
 * rule.h
 *	  Making a rule from settings, from a table, or from a staging function's options.
 *
 * These functions allocate the result, and their scratch space, in the current memory context.  A
 * Relation argument must be open and locked.
 */
#ifndef HM_RULE_H
#define HM_RULE_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"
#include "utils/relcache.h"

#include "rule/check.h"
#include "rule/settings.h"
#include "rule/types.h"

/*
 * Make the rule that these settings give for rows of 'desc'.  'rel', which may be NULL, supplies
 * the key unless the settings name one.  The rule may point to the settings' values, so they must
 * last as long as it does.
 *
 * Raises an error if delete_column lacks a value or the merge function is gone.  Other
 * contradictions are left to hm_check_rule().
 */
extern HmRule *hm_rule_from_settings(const HmSettings *settings, TupleDesc desc, Relation rel);

/* The rule of a hudimerge table or partitioned table, with its merge_key or primary key. */
extern HmRule *hm_rule_of_table(Relation rel);

/*
 * Make and check the rule that a staging function's options give for rows of 'desc'.  If 'relid' is
 * valid, that relation's descriptor is used instead, with its column defaults and, unless the
 * options name one, its key.  The relation stays locked in AccessShareLock.
 */
extern HmRule *hm_rule_from_options(Jsonb *options, TupleDesc desc, Oid relid);

/*
 * The options in force on a table, defaults included, as DefElems with a String each.  Columns have
 * their current names.  An option that has no value is left out.
 */
extern List *hm_options_in_force(Relation rel);

#endif
