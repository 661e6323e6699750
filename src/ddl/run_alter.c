/*
 * run_alter.c
 *	  Running a subcommand of ALTER TABLE from inside an event trigger.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "ddl/run_alter.h"

/* The table is passed by OID, so that it cannot be mistaken for another of the same name. */
void
hm_alter_table(Oid relid, AlterTableType subtype, const char *name, Node *def)
{
	AlterTableCmd *cmd = makeNode(AlterTableCmd);
	AlterTableStmt *stmt = makeNode(AlterTableStmt);
	PlannedStmt *wrapper = makeNode(PlannedStmt);
	AlterTableUtilityContext context = {.pstmt = wrapper, .queryString = "", .relid = relid};

	cmd->subtype = subtype;
	cmd->name = name != NULL ? pstrdup(name) : NULL;
	cmd->def = def;
	stmt->relation =
		makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
	stmt->cmds = list_make1(cmd);
	stmt->objtype = OBJECT_TABLE;
	wrapper->commandType = CMD_UTILITY;
	wrapper->utilityStmt = (Node *) stmt;
	wrapper->stmt_location = -1;

	LockRelationOid(relid, AccessExclusiveLock);
	EventTriggerInhibitCommandCollection();
	AlterTable(stmt, AccessExclusiveLock, &context);
	EventTriggerUndoInhibitCommandCollection();
	CommandCounterIncrement();
}
