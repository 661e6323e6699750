/*
 * write_constraint.h
 *	  Adding, replacing and dropping a table's rule constraint.
 */
#ifndef HM_DDL_WRITE_CONSTRAINT_H
#define HM_DDL_WRITE_CONSTRAINT_H

#include "rule/settings.h"

typedef enum HmRuleConstraintUse
{
	HM_RULE_CONSTRAINT_IF_NEEDED,	  /* a table with no options has none */
	HM_RULE_CONSTRAINT_NOT_INHERITED, /* the same, but NO INHERIT: it has plain children */
	HM_RULE_CONSTRAINT_ALWAYS		  /* for a partitioned table or a partition */
} HmRuleConstraintUse;

/*
 * Drop a table's rule constraint, which side_effects.c would otherwise refuse.  A command must be
 * under way, and the table not open.  Takes AccessExclusiveLock.
 */
extern void hm_drop_rule_constraint(Oid relid);

/*
 * Make the rule constraint say what 'settings' say, unless it does already.  Their column numbers
 * refer to 'desc'.  The caller has the table locked, but not open.  The lock is raised to
 * AccessExclusiveLock unless the constraint can be written in place.
 */
extern void hm_write_rule_constraint(Oid relid, const HmSettings *settings, TupleDesc desc,
									 HmRuleConstraintUse use);

#endif
