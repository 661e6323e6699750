/*
 * repair.h
 *	  Recovering what a table has lost through rows missing from the side tables' indexes.
 *
 * The table has gone on without those rows, so it is not enough to index them, as any REINDEX does.
 * A key may have been given a second set of marks, or a row that is older than its tombstone.  A
 * record may have lost its commit, or lie in a generation that is not the table's.
 */
#ifndef HM_REPAIR_H
#define HM_REPAIR_H

#include "table/table.h"

/* Called for each action taken.  'key' is in text, or NULL if no one key is concerned. */
typedef void (*HmRepairReport)(Oid relid, const char *key, const char *action, void *arg);

/* The table has a key, and the caller has it to itself.  'unindexed' may include other tables'. */
extern void hm_repair(Relation rel, List *unindexed, HmRepairReport report, void *arg);

#endif
