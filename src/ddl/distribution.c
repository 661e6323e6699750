/*
 * distribution.c
 *	  Checking a rule against the way that its table is distributed.
 */
#include "postgres.h"

#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ddl/distribution.h"
#include "rule/columns.h"
#include "rule/rule.h"
#include "util/distributed.h"

/* Citus fills in defaults before a shard sees the INSERT, so there they count as listed. */
static void
refuse_defaults(Relation rel, const HmRule *rule)
{
	TupleDesc desc = RelationGetDescr(rel);

	for (AttrNumber attnum = 1; attnum <= desc->natts; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);

		if (column->attisdropped || column->attgenerated ||
			!(column->atthasdef || column->attidentity ||
			  get_typdefault(column->atttypid) != NULL) ||
			hm_rule_is_key(rule, attnum) || hm_rule_is_ordering(rule, attnum) ||
			hm_rule_is_insert_only(rule, attnum) || attnum == rule->delete_column ||
			attnum == rule->is_deleted_column)
			continue;
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("column \"%s\" of distributed table \"%s\" cannot have a default under "
					   "partial_update = 'ignore_unlisted'",
					   NameStr(column->attname), RelationGetRelationName(rel)),
				errdetail("Citus would send the default to the shard as a listed value."));
	}
}

/* Citus sees to it that unique constraints have the column, but a global key needs none. */
void
hm_check_distribution(Relation rel, const HmRule *rule)
{
	AttrNumber column;

	if (rule->nkeys == 0 || !hm_is_distributed(RelationGetRelid(rel)))
		return;
	column = hm_distribution_column(RelationGetRelid(rel));
	if (column != InvalidAttrNumber && !hm_rule_is_key(rule, column))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table \"%s\" cannot be distributed by column \"%s\", which is not in its "
					   "merge key",
					   RelationGetRelationName(rel), hm_column_name(rule->desc, column)),
				errdetail("All of a key's records must reach one shard."));
	if (rule->partial_update == HM_PARTIAL_IGNORE_UNLISTED)
		refuse_defaults(rel, rule);
}
