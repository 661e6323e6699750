/*
 * other_commands.h
 *	  Before CREATE INDEX, ALTER DOMAIN, RENAME and DROP, and after CREATE TRIGGER.
 */
#ifndef HM_DDL_OTHER_COMMANDS_H
#define HM_DDL_OTHER_COMMANDS_H

#include "ddl/ddl.h"

/*
 * Fold the tables that will be indexed, under ShareLock.  A concurrent build must not stop writers,
 * and is left to the access method.
 */
extern void hm_before_create_index(HmDdl *ddl);

/* Fold the tables that use the domain, under ShareLock. */
extern void hm_before_alter_domain(HmDdl *ddl);

/*
 * Before a column is renamed, fold its tables under AccessExclusiveLock: a name can give a column a
 * meaning, as _hoodie_is_deleted does, and records can list columns by name.  Also refuses to
 * rename a constraint from or to the rule constraint's name.
 */
extern void hm_before_rename(HmDdl *ddl);

/*
 * DROP EXTENSION ... CASCADE may reach a side table before a table that uses it, and a worker locks
 * them in the other order.  Lock the tables first.  Any other DROP is hm_before_operator_class()'s.
 */
extern void hm_before_drop(HmDdl *ddl);

/* Give a NOTICE for a row trigger that upserts will pass by. */
extern void hm_after_create_trigger(HmDdl *ddl);

#endif
