/*
 * savepoints.h
 *	  Named instants, which clean-up does not pass.  A partition respects its ancestors' too.
 */
#ifndef HM_SAVEPOINTS_H
#define HM_SAVEPOINTS_H

#include "storage/history_log.h"

/* Take this before opening the span that the instant is checked against. */
extern void hm_lock_savepoints(Relation rel, List *leaves);

extern void hm_savepoint_create(Relation rel, const char *name, HmInstant instant);
extern void hm_savepoint_drop(Relation rel, const char *name);

/* HM_INSTANT_NONE if there is none of that name. */
extern HmInstant hm_savepoint_find(Oid relid, const char *name, Snapshot snapshot);

/* The first of the table's and its ancestors'; if there is none, its instant is the greatest. */
extern HmLogRow hm_first_savepoint(Oid relid, Snapshot snapshot);

/* The table, and then those that it is a partition of. */
extern List *hm_lineage(Oid relid);

#endif
