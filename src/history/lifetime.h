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
 * Start or end a table's history as its rule asks, and note added and dropped columns.  If there is
 * anything to do, the caller has kept writers out.  'is_new' says that it never had rows before.
 */
extern void hm_history_follow_rule(Relation rel, const HmRule *rule, bool is_new);

extern void hm_history_end(Oid relid);

/* A partitioned table, and those above it, gain or lose rows when this transaction commits. */
extern void hm_history_restart_parents(Oid parent);

/* The same for a locked table that joins or leaves it.  An empty one takes only its own past. */
extern void hm_history_move_partition(Oid parent, Relation leaf);

/* Raise an error if those two have left a savepoint of the table before its start. */
extern void hm_history_check_savepoints(Oid relid);

#endif
