/*
 * named_table.h
 *	  The table that a function's argument names, and the caller's rights to it.
 */
#ifndef HM_NAMED_TABLE_H
#define HM_NAMED_TABLE_H

#include "fmgr.h"
#include "nodes/parsenodes.h"
#include "storage/lockdefs.h"
#include "utils/relcache.h"

/* Opens a hudimerge table, or a partitioned one, and raises an error for anything else. */
extern Relation hm_open_named_table(Oid relid, LOCKMODE lock);

/* The same for its owner only, which is checked before the lock is taken. */
extern Relation hm_open_owned_table(Oid relid, LOCKMODE lock);

/* The same for a table of any access method, as upsert() and rejected() take. */
extern Relation hm_open_owned_target(Oid relid, LOCKMODE lock);

/* Raise an error unless the user has a right on the table, or on all of its columns. */
extern void hm_require_right(Oid relid, AclMode right);

/* Unless 'has_key', raise the error for a table without one. */
extern void hm_require_key(Relation rel, bool has_key);

/* The table that a function's first argument names: as a regclass, or by its type. */
extern Oid hm_table_argument(FunctionCallInfo fcinfo);
extern Oid hm_table_of_row_type(Oid type);

/*
 * Open a table with AccessShareLock, after checking for SELECT on every column (to read) or on any
 * column (to watch).  Both raise an error if it has a foreign partition.
 */
extern Relation hm_open_table_to_read(Oid relid);
extern Relation hm_open_table_to_watch(Oid relid);
extern void hm_refuse_foreign_partitions(Relation rel);

/*
 * Open the hudimerge tables that hold the rows of 'rel': itself, which the caller has locked, or
 * its partitions, which are locked in mode 'lock'.  A standby leaves out unlogged ones.  Raises
 * an error for a distributed table.
 */
extern List *hm_open_leaves(Relation rel, LOCKMODE lock);
extern void hm_close_leaves(List *leaves);

/* The same in AccessShareLock mode, with an error that names the SQL function and the reason. */
extern List *hm_open_leaves_for_instants(Relation rel, const char *function);

extern bool hm_may_select_some_column(Oid relid);

/* May the user select every column, with no row security in force? */
extern bool hm_may_read_whole_table(Oid relid);

#endif
