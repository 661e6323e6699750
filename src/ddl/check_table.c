/*
 * check_table.c
 *	  Checking that a table, as a command has left it, can still follow its rule.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/check_table.h"
#include "ddl/distribution.h"
#include "ddl/errors.h"
#include "ddl/history.h"
#include "ddl/merge_key.h"
#include "ddl/tables.h"
#include "rule/constraint.h"
#include "rule/rule.h"

/* Raise an error if the primary key is DEFERRABLE or WITHOUT OVERLAPS. */
static void
check_key(Relation rel)
{
	List *indexes = RelationGetIndexList(rel);
	ListCell *cell;

	foreach (cell, indexes)
	{
		HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index = tuple != NULL ? (Form_pg_index) GETSTRUCT(tuple) : NULL;

		if (index == NULL || !index->indisprimary)
			continue;
		if (!index->indimmediate)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the primary key of hudimerge table \"%s\" cannot be DEFERRABLE",
					   RelationGetRelationName(rel)),
				errdetail("Records with the same key are merged, so a key never has two rows."));
		if (index->indisexclusion)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the primary key of hudimerge table \"%s\" cannot be WITHOUT OVERLAPS",
						   RelationGetRelationName(rel)),
					errdetail("Records are merged when their keys are equal."));
	}
}

static void
name_table_in_error(void *arg)
{
	errcontext("rule of table \"%s\"", (const char *) arg);
}

void
hm_check_table(Oid relid)
{
	Relation rel = hm_has_rule(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	ErrorContextCallback context = {error_context_stack, name_table_in_error};
	HmSettings *settings;
	HmRule *rule;

	if (rel == NULL)
		return;
	check_key(rel);

	context.arg = pstrdup(RelationGetRelationName(rel));
	error_context_stack = &context;
	settings = hm_settings_of_table(rel);
	rule = hm_rule_from_settings(settings, RelationGetDescr(rel), rel);
	hm_check_rule(rule, settings);
	hm_check_table_rule(rule, rel);
	hm_check_key_not_null(rule);
	hm_check_distribution(rel, rule);
	error_context_stack = context.previous;
	hm_follow_history_option(rel, rule);
	relation_close(rel, NoLock);
}

void
hm_check_partitions(Oid relid)
{
	List *descendants;
	ListCell *cell;

	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return;
	descendants = find_all_inheritors(relid, AccessShareLock, NULL);
	foreach (cell, descendants)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION &&
			!hm_uses_access_method(lfirst_oid(cell)))
			hm_refuse_other_partition(get_rel_name(lfirst_oid(cell)), get_rel_name(relid));
}
