/*
 * upsert_rights.c
 *	  An upsert can overwrite a row, and a delete event can remove one.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "postgres/upsert_rights.h"
#include "table/table.h"

static bool
may_update(const HmRule *rule, Oid named, Oid user)
{
	if (pg_class_aclcheck(named, user, ACL_UPDATE) == ACLCHECK_OK)
		return true;
	if (pg_attribute_aclcheck_all(named, user, ACL_UPDATE, ACLMASK_ANY) != ACLCHECK_OK)
		return false;

	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(rule->desc, attnum - 1);
		bool exempt = column->attisdropped || column->attgenerated;

		for (int i = 0; i < rule->nkeys; i++)
			exempt |= rule->key[i] == attnum;
		if (!exempt && pg_attribute_aclcheck(named, get_attnum(named, NameStr(column->attname)),
											 user, ACL_UPDATE) != ACLCHECK_OK)
			return false;
	}
	return true;
}

/* A custom merge function deletes a row by returning NULL, but only as the owner's rule has it. */
static const char *
missing_privilege(Relation rel, Oid named, Oid user)
{
	const HmRule *rule = hm_table_get(rel)->rule;

	if (!may_update(rule, named, user))
		return "UPDATE";
	if (hm_rule_has_deletes(rule) && pg_class_aclcheck(named, user, ACL_DELETE) != ACLCHECK_OK)
		return "DELETE";
	return NULL;
}

void
hm_check_upsert_rights(Relation rel, Oid named, Oid user)
{
	const char *missing = missing_privilege(rel, named, user);

	if (missing != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				 errmsg("permission denied for table %s", get_rel_name(named)),
				 errdetail("An upsert into this table needs the %s privilege as well as INSERT.",
						   missing)));
}

static bool
may_insert(Oid named, Oid user)
{
	return pg_class_aclcheck(named, user, ACL_INSERT) == ACLCHECK_OK ||
		   pg_attribute_aclcheck_all(named, user, ACL_INSERT, ACLMASK_ANY) == ACLCHECK_OK;
}

Oid
hm_find_upsert_rights(Relation rel)
{
	Oid relid = RelationGetRelid(rel);
	Oid user = GetUserId();
	Oid best = InvalidOid;
	ListCell *cell;

	foreach (cell,
			 lcons_oid(relid, rel->rd_rel->relispartition ? get_partition_ancestors(relid) : NIL))
	{
		Oid named = lfirst_oid(cell);

		if (!may_insert(named, user))
			continue;
		if (missing_privilege(rel, named, user) != NULL)
			best = OidIsValid(best) ? best : named;
		else if (check_enable_rls(named, InvalidOid, true) != RLS_ENABLED)
			return named;
		else
			best = named;
	}
	best = OidIsValid(best) ? best : relid;
	hm_check_upsert_rights(rel, best, user);
	return best;
}
