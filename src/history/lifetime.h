/*
 * lifetime.h
 *	  Starting and ending histories, on behalf of DDL.
 *
 * A history has every change since its start, so whatever changes rows without events must move the
 * start.  That is refused if it would take a savepoint away.
 */
#ifndef HM_LIFETIME_H
#define HM_LIFETIME_H

#include "rule/rule.h"

/*
 * Start or end a table's history as its rule asks, and record added and dropped columns.  If there
 * is anything to do, the caller has kept writers out.  'is_new' says that the table never had rows
 * before.  Raises an error if a temporary or unlogged table asks for history, or if a savepoint
 * would be lost.
 */
extern void hm_history_follow_rule(Relation rel, const HmRule *rule, bool is_new);

/* Discard a table's history.  Raises an error if it or an ancestor has a savepoint. */
extern void hm_history_end(Oid relid);

/*
 * Restart the histories of a partitioned table and its ancestors when this transaction commits,
 * because they gain or lose rows without events.  Waits for their history locks.
 */
extern void hm_history_restart_parents(Oid parent);

/*
 * The same for a locked table that joins or leaves 'parent'.  If the table is empty, their starts
 * move only up to its last commit or its own start, and not at all if it never had rows.
 */
extern void hm_history_move_partition(Oid parent, Relation leaf);

/* Raise an error if a restart of the table's history has left a savepoint before its start. */
extern void hm_history_check_savepoints(Oid relid);

#endif
