/*
 * constraint_read.h
 *	  Finding and reading the rule constraint.  constraint.h describes its format.
 */
#ifndef HM_RULE_CONSTRAINT_READ_H
#define HM_RULE_CONSTRAINT_READ_H

#include "utils/relcache.h"

#include "rule/settings.h"

#define HM_RULE_CONSTRAINT_NAME "hudimerge_rule"
#define HM_RULE_CONSTRAINT_FORMAT "v1"

/* primary_key and global_key are shorthands, and arrival and on_error are only for functions. */
static inline bool
hm_option_is_stored(HmOptionId id)
{
	return id != HM_OPT_PRIMARY_KEY && id != HM_OPT_GLOBAL_KEY && id != HM_OPT_ARRIVAL &&
		   id != HM_OPT_ON_ERROR;
}

/* The table's rule constraint, or NULL.  The result points into the relcache entry. */
extern const ConstrCheck *hm_find_rule_constraint(Relation rel);

static inline bool
hm_has_rule_constraint(Relation rel)
{
	return hm_find_rule_constraint(rel) != NULL;
}

/*
 * Parse the table's rule constraint into settings in the current memory context.  Every option is
 * unset if there is no constraint.  Raises an error if the constraint is malformed or has an
 * unknown format.  The caller holds a lock on the table.
 */
extern HmSettings *hm_settings_of_table(Relation rel);

#endif
