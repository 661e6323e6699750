/*
 * undone.h
 *	  Which of a leaf's commits have been undone since, according to its history log.
 *
 * Events do not tell: a revert, a restore or a TRUNCATE stores none for a key that it finds as it
 * would leave it.
 */
#ifndef HM_UNDONE_H
#define HM_UNDONE_H

#include "storage/history_log.h"
#include "table/table.h"

typedef struct HmUndone
{
	List *reverts; /* for hm_undo_find() */
	List *resets;  /* HmUndo: the commits after 'instant' and before 'by' left no trace */

	/* What truncate_event() last set, or NULL, and the commit that did; see write/floor.h */
	HeapTuple floor;
	HmInstant floor_set_by;
} HmUndone;

/* Read the log, leaving out the restores, truncations and floors up to 'after'. */
extern HmUndone hm_read_undone(HmTable *table, HmInstant after, Snapshot snapshot);

/* Did a restore go back to before this commit, or a TRUNCATE follow it? */
extern bool hm_commit_was_reset(const HmUndone *undone, HmInstant commit);

/*
 * The latest instant before a commit at which these leaves held no record that has been reverted
 * since.  Merging the records again can start from there.
 */
extern HmInstant hm_start_of_replay(List *leaves, HmInstant commit, Snapshot snapshot);

#endif
