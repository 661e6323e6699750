/*
 * alter_state.c
 *	  Questions about an ALTER TABLE that are asked both before and after it runs.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "utils/lsyscache.h"

#include "ddl/alter_state.h"
#include "ddl/tables.h"

AlterTableCmd *
hm_find_subcommand(const AlterTableStmt *stmt, AlterTableType subtype, const char *name)
{
	ListCell *cell;

	foreach (cell, stmt->cmds)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);

		if (cmd->subtype == subtype && (name == NULL || strcmp(cmd->name, name) == 0))
			return cmd;
	}
	return NULL;
}

List *
hm_tables_reached(const HmAlter *alter, LOCKMODE lockmode)
{
	if (get_rel_relkind(alter->relid) == RELKIND_COMPOSITE_TYPE)
		return hm_typed_tables(get_rel_type_id(alter->relid), lockmode);

	/* A partitioned table's key takes those of its partitions along, even with ONLY. */
	if (alter->stmt->relation->inh ||
		(get_rel_relkind(alter->relid) == RELKIND_PARTITIONED_TABLE &&
		 hm_find_subcommand(alter->stmt, AT_DropConstraint, NULL) != NULL))
		return hm_family(alter->relid, lockmode);
	return hm_has_rule(alter->relid) ? list_make1_oid(alter->relid) : NIL;
}
