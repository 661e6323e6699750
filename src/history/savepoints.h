/*
 * savepoints.h
 *	  Named instants, which clean-up does not pass.  A partition respects its ancestors' too.
 */
#ifndef HM_SAVEPOINTS_H
#define HM_SAVEPOINTS_H

#include "storage/history_log.h"

/*
 * Take the history lock of the table and its leaves, to the end of the transaction.  Do so before
 * opening the span that a new savepoint is checked against, or clean-up could pass it.
 */
extern void hm_lock_savepoints(Relation rel, List *leaves);

/* The caller has called hm_lock_savepoints().  Raises an error if the name is taken. */
extern void hm_savepoint_create(Relation rel, const char *name, HmInstant instant);

/* Takes the history lock itself.  Raises an error if there is no such savepoint. */
extern void hm_savepoint_drop(Relation rel, const char *name);

/* HM_INSTANT_NONE if there is none of that name. */
extern HmInstant hm_savepoint_find(Oid relid, const char *name, Snapshot snapshot);

/*
 * The earliest savepoint of the table and its ancestors.  If there is none, the result has
 * HM_INSTANT_OWN and no name.
 */
extern HmLogRow hm_first_savepoint(Oid relid, Snapshot snapshot);

/* The table, and then those that it is a partition of. */
extern List *hm_lineage(Oid relid);

#endif
