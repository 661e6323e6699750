/*
 * alter.h
 *	  What is handed from before an ALTER TABLE to after it.
 */
#ifndef HM_DDL_ALTER_H
#define HM_DDL_ALTER_H

#include "ddl/ddl.h"

/* A table that had a rule when the statement began. */
typedef struct HmOldTable
{
	Oid relid;
	HmRule *rule;
	HmSettings *lifted; /* its rule constraint's, if that was taken off for the statement */
	HmCarriedMarks *marks;
} HmOldTable;

typedef struct HmAlter
{
	AlterTableStmt *stmt;
	Oid relid;
	List *given;
	const char *new_access_method; /* NULL unless the table gains or loses a rule */
	List *old_tables;			   /* parents first */
} HmAlter;

static inline bool
hm_gains_rule(const HmAlter *alter)
{
	return alter->new_access_method != NULL &&
		   strcmp(alter->new_access_method, HM_ACCESS_METHOD) == 0;
}

static inline bool
hm_loses_rule(const HmAlter *alter)
{
	return alter->new_access_method != NULL && !hm_gains_rule(alter);
}

/* With a NULL name, any subcommand of the type. */
extern AlterTableCmd *hm_find_subcommand(const AlterTableStmt *stmt, AlterTableType subtype,
										 const char *name);

/* The tables with a rule that the statement's subcommands can change. */
extern List *hm_tables_reached(const HmAlter *alter, LOCKMODE lockmode);

#endif
