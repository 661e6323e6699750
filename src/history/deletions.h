/*
 * deletions.h
 *	  Telling foreign keys of the rows that restore() and revert() delete.
 *
 * Those write each key of each leaf on its own.  So they delete a row that only goes back to
 * another partition, or to another key with the same id, and a foreign key must not cascade that.
 * Which it was is known once all rows are written, so the triggers are queued only then.
 */
#ifndef HM_DELETIONS_H
#define HM_DELETIONS_H

#include "write/triggers.h"

typedef struct HmDeletions
{
	List *leaves;
	MemoryContext context;
	List *places; /* of HmVersionPlace */
} HmDeletions;

/* Does a foreign key reference the table? */
extern bool hm_is_referenced(Relation rel);

/* Note a version that was deleted from one of the leaves.  An invalid 'tid' is passed over. */
extern void hm_note_deletion(HmDeletions *deletions, Relation leaf, ItemPointerData tid);

/* Queue the triggers.  The command counter has advanced since the last write. */
extern void hm_queue_deletions(const HmDeletions *deletions);

#endif
