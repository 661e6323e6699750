/*
 * named_table.h
 *	  The table that a function's argument names, and the caller's rights to it.
 */
#ifndef HM_NAMED_TABLE_H
#define HM_NAMED_TABLE_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

/* Opens a hudimerge table, or a partitioned one, and raises an error for anything else. */
extern Relation hm_open_named_table(Oid relid, LOCKMODE lock);

/* The same for its owner only, which is checked before the lock is taken. */
extern Relation hm_open_owned_table(Oid relid, LOCKMODE lock);

/* The hudimerge tables that hold its rows, open and locked: itself, or its partitions. */
extern List *hm_open_leaves(Relation rel, LOCKMODE lock);
extern void hm_close_leaves(List *leaves);

extern bool hm_may_select_every_column(Oid relid);

/* ... and every row */
extern bool hm_may_read_whole_table(Oid relid);

#endif
