/*
 * upsert_rights.c
 *	  An upsert can overwrite a row, and a delete event can remove one.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "compat.h"
#include "statement/upsert_rights.h"
#include "table/cache.h"

/* Has the user UPDATE on the table, or on each column that an upsert can change? */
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
		bool exempt = column->attisdropped || column->attgenerated ||
					  hm_rule_is_key(rule, attnum) || hm_rule_is_insert_only(rule, attnum);

		if (!exempt && pg_attribute_aclcheck(named, get_attnum(named, NameStr(column->attname)),
											 user, ACL_UPDATE) != ACLCHECK_OK)
			return false;
	}
	return true;
}

/*
 * The name of a privilege that the user lacks for an upsert, or NULL.  A custom merge function can
 * delete a row by returning NULL, but that is the owner's rule at work, and needs no DELETE.
 */
static const char *
missing_privilege(Relation rel, Oid named, Oid user)
{
	const HmRule *rule = hm_table_get(rel)->rule;

	if (rule->insert_is_enough)
		return NULL;
	if (!may_update(rule, named, user))
		return "UPDATE";
	if (hm_rule_has_deletes(rule) && pg_class_aclcheck(named, user, ACL_DELETE) != ACLCHECK_OK)
		return "DELETE";
	return NULL;
}

static HM_NORETURN void
refuse(const char *kind, Oid relid, const char *privilege)
{
	ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied for %s %s", kind, get_rel_name(relid)),
					errdetail("An upsert into this %s needs the %s privilege as well as INSERT.",
							  kind, privilege)));
}

void
hm_check_upsert_rights(Relation rel, Oid named, Oid user)
{
	const char *missing = missing_privilege(rel, named, user);

	if (missing != NULL)
		refuse("table", named, missing);
}

/* Does an automatically updatable view write, perhaps through others, to 'named'? */
static bool
leads_to(Oid relid, Oid named)
{
	while (relid != named && get_rel_relkind(relid) == RELKIND_VIEW)
	{
		Relation view = table_open(relid, AccessShareLock);
		Query *query = get_view_query(view);
		List *from = query->jointree->fromlist;

		relid = view_query_is_auto_updatable(query, false) == NULL
					? rt_fetch(linitial_node(RangeTblRef, from)->rtindex, query->rtable)->relid
					: InvalidOid;
		table_close(view, NoLock);
	}
	return relid == named;
}

void
hm_check_upsert_rights_on_view(Relation rel, Oid named, Oid view, Oid user)
{
	if (view == named || hm_table_get(rel)->rule->insert_is_enough || !leads_to(view, named))
		return;
	if (pg_class_aclcheck(view, user, ACL_UPDATE) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(view, user, ACL_UPDATE, ACLMASK_ALL) != ACLCHECK_OK)
		refuse("view", view, "UPDATE");
	if (hm_rule_has_deletes(hm_table_get(rel)->rule) &&
		pg_class_aclcheck(view, user, ACL_DELETE) != ACLCHECK_OK)
		refuse("view", view, "DELETE");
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

	foreach (cell, lcons_oid(relid, list_copy(hm_table_get(rel)->ancestors)))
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
