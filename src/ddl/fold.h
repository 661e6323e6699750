/*
 * fold.h
 *	  Folding pending records into the base before a command changes what a table accepts.
 */
#ifndef HM_DDL_FOLD_H
#define HM_DDL_FOLD_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

#include "ddl/ddl.h"

/*
 * A sorted table's rows and marks must all be in the heap for a command that changes how they merge
 * or are stored, or that reads the heap itself, as the build of a unique index does.
 */
typedef enum HmFoldTarget
{
	HM_INTO_BASE,
	HM_INTO_HEAP
} HmFoldTarget;

/* Have hm_follow_layouts() look at the table if it is sorted.  hm_fold_tables() calls this. */
extern void hm_note_if_sorted(Relation rel);

/*
 * Fold all pending records of these relations, skipping those that do not use hudimerge.  The
 * caller holds locks that stop writers, and has not yet changed the tables' columns or rules.
 */
extern void hm_fold_tables(List *relids, HmFoldTarget target);

/*
 * The tables to fold for a command that descends into partitions but not into plain children: the
 * relation itself or, if it is partitioned, its hm_family() locked in 'lockmode'.  NIL for a
 * partitioned table unless 'descends'.
 */
extern List *hm_table_or_partitions(Oid relid, bool descends, LOCKMODE lockmode);

/*
 * Fold the tables that the foreign keys among these ColumnDefs and Constraints will reference,
 * under ShareRowExclusiveLock.  'new_schema' is one that the command has yet to create, or NULL.
 */
extern void hm_fold_referenced(List *elements, const char *new_schema);

/*
 * Fold, under ShareLock, the tables that have a column containing this type, and have their rules
 * checked at the end of the command.  The caller has checked the user's rights.
 */
extern void hm_fold_users_of_type(HmDdl *ddl, Oid type);

#endif
