/*
 * triggers.h
 *	  Queuing AFTER triggers for what a record did to its key's row.
 *
 * The caller has begun a query for triggers, and has the tables locked for writing.
 */
#ifndef HM_WRITE_TRIGGERS_H
#define HM_WRITE_TRIGGERS_H

#include "nodes/execnodes.h"
#include "storage/itemptr.h"
#include "utils/relcache.h"

/* A version of a row.  'relid' is invalid if there is no row. */
typedef struct HmVersionPlace
{
	Oid relid;
	ItemPointerData tid;
} HmVersionPlace;

/*
 * Users' triggers, as for an insertion, an update or a deletion; a move between partitions is a
 * deletion and an insertion.  The statement triggers are those of 'named', the table that the user
 * named.  That for INSERT is left to the statement.
 */
extern void hm_queue_outcome_triggers(Oid named, HmVersionPlace before, HmVersionPlace after);

/* To the foreign keys that point at a partitioned table, a move is an update. */
extern void hm_queue_move_triggers(HmVersionPlace before, HmVersionPlace after);

/*
 * The triggers that a writer with 'leaves_deletions' did not queue, but for those whose OIDs are in
 * 'except'.  If the row 'moves' to another partition, hm_queue_move_triggers() has to follow.
 */
extern void hm_queue_delete_triggers(HmVersionPlace deleted, List *except, bool moves);

/* Queue the checks of a version's validated foreign keys, as if it had been inserted. */
extern void hm_queue_reference_checks(HmVersionPlace version);

/* Is it the trigger of a foreign key, or of a deferrable unique or exclusion constraint? */
extern bool hm_trigger_is_for_constraint(const Trigger *trigger);

/* Free an executor state that has no plan, with the relations and slots of its triggers. */
extern void hm_end_executor_state(EState *estate);

#endif
