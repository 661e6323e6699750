/*
 * write_constraint.c
 *	  Adding, replacing and dropping a table's rule constraint.
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "ddl/constraint_in_place.h"
#include "ddl/ddl.h"
#include "ddl/run_alter.h"
#include "ddl/write_constraint.h"
#include "rule/constraint.h"
#include "util/relation.h"

void
hm_drop_rule_constraint(Oid relid)
{
	HmDdl *ddl = hm_current_ddl();
	bool allowed_before;

	Assert(ddl != NULL);

	allowed_before = ddl->may_drop_rule_constraint;
	ddl->may_drop_rule_constraint = true;
	hm_alter_table(relid, AT_DropConstraint, HM_RULE_CONSTRAINT_NAME, NULL);
	ddl->may_drop_rule_constraint = allowed_before;
}

static Constraint *
make_rule_constraint(Node *expression, bool no_inherit)
{
	Constraint *rule_constraint = makeNode(Constraint);

	rule_constraint->contype = CONSTR_CHECK;
	rule_constraint->conname = pstrdup(HM_RULE_CONSTRAINT_NAME);
	rule_constraint->raw_expr = expression;
	rule_constraint->is_no_inherit = no_inherit;
	rule_constraint->location = -1;
#if PG_VERSION_NUM >= 180000
	rule_constraint->is_enforced = true;
#endif
	/* The expression is true for every row, so skip the validation scan. */
	rule_constraint->initially_valid = true;
	rule_constraint->skip_validation = true;
	return rule_constraint;
}

void
hm_write_rule_constraint(Oid relid, const HmSettings *settings, TupleDesc desc,
						 HmRuleConstraintUse use)
{
	int level = hm_fix_value_styles();
	Node *expression = hm_rule_constraint_expression(settings, desc);
	Relation rel = relation_open(relid, NoLock);
	const ConstrCheck *old = hm_find_rule_constraint(rel);
	bool exists = old != NULL;
	bool no_inherit = use == HM_RULE_CONSTRAINT_NOT_INHERITED;
	bool wanted = use == HM_RULE_CONSTRAINT_ALWAYS ||
				  !equal(expression, hm_rule_constraint_expression(&(HmSettings){0}, desc));
	Constraint *rule_constraint = make_rule_constraint(expression, no_inherit);
	bool unchanged = exists && old->ccnoinherit == no_inherit &&
					 equal(expression, hm_rule_constraint_expression(hm_settings_of_table(rel),
																	 RelationGetDescr(rel)));

	relation_close(rel, NoLock);
	/* Without AccessExclusiveLock, try the update in place first, to avoid taking that lock. */
	if (!unchanged && (exists || wanted) &&
		(hm_holds_relation_lock(relid, AccessExclusiveLock) ||
		 !hm_write_constraint_in_place(relid, rule_constraint)))
	{
		if (exists)
			hm_drop_rule_constraint(relid);
		if (wanted)
			hm_alter_table(relid, AT_AddConstraint, NULL, (Node *) rule_constraint);
	}
	AtEOXact_GUC(true, level);
}
