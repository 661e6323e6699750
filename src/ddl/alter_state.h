/*
 * alter_state.h
 *	  What alter_before.c hands to alter_after.c.
 */
#ifndef HM_DDL_ALTER_STATE_H
#define HM_DDL_ALTER_STATE_H

#include "nodes/parsenodes.h"
#include "storage/lockdefs.h"

#include "ddl/carry_marks.h"
#include "ddl/tables.h"
#include "rule/rule.h"
#include "rule/settings.h"

/* A table that had a rule when the statement began. */
typedef struct HmOldTable
{
	Oid relid;
	HmRule *rule;				/* its rule at that time */
	HmSettings *saved_settings; /* NULL unless we dropped its rule constraint beforehand */
	HmCarriedMarks *marks;		/* NULL unless we took its marks out of storage */
	bool makes_way;				/* its rule constraint goes, for the one that a dump adds */
} HmOldTable;

/* HmDdl.state for ALTER TABLE. */
typedef struct HmAlter
{
	AlterTableStmt *stmt;
	Oid relid;					   /* the relation that it names */
	List *given;				   /* HmGivenOptions taken out of it */
	const char *new_access_method; /* NULL unless the table gains or loses a rule */
	List *old_tables;			   /* HmOldTables, parents first */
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

/* The first subcommand of this type and name, or NULL.  A NULL 'name' matches any. */
extern AlterTableCmd *hm_find_subcommand(const AlterTableStmt *stmt, AlterTableType subtype,
										 const char *name);

/*
 * The OIDs of the tables with a rule that the statement can change, parents first.  The caller has
 * locked the named relation; descendants and typed tables are locked in 'lockmode'.
 */
extern List *hm_tables_reached(const HmAlter *alter, LOCKMODE lockmode);

#endif
