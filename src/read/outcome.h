/*
 * outcome.h
 *	  Deciding what a key's records make of it: its row, tombstone, column versions and events.
 *
 * Scans, the fold of one key and compaction all ask hm_decide_outcome(), and differ only in what
 * they do with the answer.  That is why a row does not depend on which of them merged it.
 */
#ifndef HM_OUTCOME_H
#define HM_OUTCOME_H

#include "read/group.h"
#include "storage/event.h"

/* What there is to merge.  Fields that are left zero mean none. */
typedef struct HmKeyInput
{
	const Datum *key;
	HeapTuple base;

	/*
	 * In arrival order: the key's records in the delta, and then those that are being sent.  If the
	 * first is a state, the others are merged into that, and not into 'base' and the stored marks.
	 */
	HmEntry *pending;
	int npending;
	HmEntry *sent;
	int nsent;

	Snapshot marks_under; /* to read its marks with; NULL if it is known to have none */
	bool all_marks;		  /* read them even if they can neither matter nor change */
	bool with_events;

	/*
	 * For a group that has overflowed: merge what hm_visit_pending() finds, and no other records.
	 */
	HmReader *reread;
	HmInstant reread_before;
} HmKeyInput;

/* It points into the input, and into the current memory context. */
typedef struct HmOutcome
{
	HmKeyState state; /* the row and the marks, and the verdicts on the records */

	bool read_marks;	/* if not, 'state' leaves out whatever marks are stored */
	List *stored_marks; /* as they were before, in the side table, which 'marks_changed' is about */

	HmEvent *events; /* one for each record, if they were asked for */
	int nevents;
} HmOutcome;

/*
 * This takes no lock and writes nothing.  It raises no error for pending records, which were
 * checked when they were sent, but may for new ones: a sum can overflow, and a merge function can
 * fail.
 */
extern void hm_decide_outcome(const HmTable *table, const HmKeyInput *input, HmOutcome *outcome);

/* Is there anything to store? */
static inline bool
hm_outcome_changes_key(const HmTable *table, const HmOutcome *outcome, HeapTuple base)
{
	return outcome->state.marks_changed || !hm_rows_are_same(table, outcome->state.row, base);
}

/* A key's state, between two of its records */
typedef struct HmReplay
{
	HeapTuple row;
	List *marks;
} HmReplay;

/*
 * Merge one more record into 'state', for those who go through a key's past step by step.  The
 * event points into 'entry', the state before it, and the current memory context.
 */
extern HmEvent hm_replay_record(const HmTable *table, HmReplay *state, HmEntry *entry);

static inline HmRecord
hm_entry_record(HmEntry *entry)
{
	return (HmRecord){&entry->tuple, (entry->flags & HM_ENTRY_DELETE) != 0, entry->arrival.sent_at};
}

#endif
