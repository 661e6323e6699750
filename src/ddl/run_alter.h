/*
 * run_alter.h
 *	  Running a subcommand of ALTER TABLE from inside an event trigger.
 */
#ifndef HM_DDL_RUN_ALTER_H
#define HM_DDL_RUN_ALTER_H

#include "nodes/parsenodes.h"

/*
 * Run one subcommand of ALTER TABLE on a table and its descendants, and make the result visible.
 * Takes AccessExclusiveLock; the caller must not have the table open.  Raises whatever ALTER TABLE
 * would, but fires no ddl_command_start or ddl_command_end.
 */
extern void hm_alter_table(Oid relid, AlterTableType subtype, const char *name, Node *def);

#endif
