/*
 * history.c
 *	  Which commands start, end and restart a history.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "ddl/alter_state.h"
#include "ddl/ddl.h"
#include "ddl/history.h"
#include "ddl/tables.h"
#include "history/lifetime.h"
#include "history/savepoints.h"
#include "rule/rule.h"

/*
 * Can the history assume that the table never had rows before?  True for a table being created, or
 * an empty one being attached.  A table that gets its key from ALTER TABLE does not count, even if
 * empty: that is how a dump is restored, and a reader may still have rows of the dumped table.
 */
static bool
is_new(Relation rel)
{
	Node *statement = hm_current_ddl()->statement;

	if (!IsA(statement, AlterTableStmt))
		return IsA(statement, CreateStmt) || IsA(statement, CreateTableAsStmt) ||
			   IsA(statement, CreateSchemaStmt);
	return hm_find_subcommand((AlterTableStmt *) statement, AT_AttachPartition, NULL) != NULL &&
		   rel->rd_rel->relkind == RELKIND_RELATION && RelationGetNumberOfBlocks(rel) == 0;
}

void
hm_follow_history_option(Relation rel, const HmRule *rule)
{
	hm_history_follow_rule(rel, rule, rule->history_retention != NULL && is_new(rel));
}

/* Does the table still have the key columns of 'old_rule', with the same types and collations? */
static bool
has_same_key(const HmRule *old_rule)
{
	const HmRule *rule = hm_read_rule(old_rule->relid);

	for (int i = 0; i < old_rule->nkeys; i++)
	{
		Form_pg_attribute was = TupleDescAttr(old_rule->desc, old_rule->key[i] - 1);
		Form_pg_attribute is = TupleDescAttr(rule->desc, old_rule->key[i] - 1);

		if (rule->nkeys != old_rule->nkeys || rule->key[i] != old_rule->key[i] ||
			is->atttypid != was->atttypid || is->attcollation != was->attcollation)
			return false;
	}
	return true;
}

/* Did ALTER TABLE rewrite the table with a new type or generation expression for a column? */
static bool
converted_values(const HmDdl *ddl, Oid relid)
{
	const AlterTableStmt *stmt = castNode(AlterTableStmt, ddl->statement);

	if (!list_member_oid(ddl->rewritten, relid))
		return false;
#if PG_VERSION_NUM >= 170000
	if (hm_find_subcommand(stmt, AT_SetExpression, NULL) != NULL)
		return true;
#endif
	return hm_find_subcommand(stmt, AT_AlterColumnType, NULL) != NULL;
}

void
hm_history_after_alter(const HmDdl *ddl, const HmRule *old_rule)
{
	Oid relid = old_rule->relid;

	if (old_rule->history_retention == NULL)
		return;
	if (!hm_has_rule(relid))
		hm_history_end(relid);
	else if (hm_uses_access_method(relid) && old_rule->nkeys > 0 &&
			 (!has_same_key(old_rule) || converted_values(ddl, relid)))
	{
		hm_history_end(relid);
		ereport(NOTICE, errmsg("dropping the history of table \"%s\"", get_rel_name(relid)),
				errdetail("Its key, or the type of a column, has changed."));
	}
}

/* Raise an error if a savepoint of the table or of an ancestor now precedes its history's start. */
static void
check_savepoints_above(Oid parent)
{
	ListCell *cell;

	foreach (cell, hm_lineage(parent))
		hm_history_check_savepoints(lfirst_oid(cell));
}

void
hm_history_before_attach(Oid parent, List *family)
{
	ListCell *cell;

	foreach (cell, family)
	{
		Relation rel = relation_open(lfirst_oid(cell), NoLock);

		if (rel->rd_rel->relkind == RELKIND_RELATION)
			hm_history_move_partition(parent, rel);
		relation_close(rel, NoLock);
	}
	check_savepoints_above(parent);
}

void
hm_history_before_detach(RangeVar *parent)
{
	Oid relid = RangeVarGetRelidExtended(parent, NoLock, RVR_MISSING_OK,
										 RangeVarCallbackOwnsRelation, NULL);

	if (!OidIsValid(relid) || get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return;
	hm_history_restart_parents(relid);
	check_savepoints_above(relid);
}
