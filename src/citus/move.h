/*
 * move.h
 *	  Carrying marks and floors to the placements that a move, a copy or a split has made.
 */
#ifndef HM_CITUS_MOVE_H
#define HM_CITUS_MOVE_H

/* Has this transaction written to pg_dist_placement?  It is cheap. */
extern bool hm_may_have_placed_shards(void);

/*
 * Give each placement that this transaction has added from command 'since' on the marks of the one
 * that its rows came from.  Returns whether there was any.  The caller has an active snapshot.
 */
extern bool hm_carry_to_new_placements(CommandId since);

/* The name that Citus makes of a table's and a number. */
extern char *hm_name_with_number(const char *name, uint64 number);

#endif
