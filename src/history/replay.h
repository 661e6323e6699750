/*
 * replay.h
 *	  Merging keys' retained records again, without those of one commit.
 *
 * The records of commits that were reverted before are left out too.
 */
#ifndef HM_REPLAY_H
#define HM_REPLAY_H

#include "history/span.h"
#include "read/outcome.h"

typedef struct HmReplayedKey
{
	const Datum *key;

	/* The place of the leaf that has the key, or that had its last event, and its state there */
	int leaf;
	HmReplay present;

	/* With the same leaf's columns.  The row is not validated, and may belong in another leaf. */
	HmReplay replayed;
} HmReplayedKey;

/*
 * Visit each key that the commit sent a record for.  'leaves' are one of the span's or, if the key
 * is global, all.  The visitor runs in a memory context that is reset afterwards, and must not
 * write to them.  Returns how many keys were passed over because a statement, a restore or a
 * TRUNCATE wrote them later.
 *
 * Raises an error if the commit has a statement's write, or if history that is needed has expired.
 */
extern int64 hm_replay_without(const HmSpan *span, List *leaves, HmInstant commit,
							   void (*visit)(const HmReplayedKey *key, void *arg), void *arg);

/* 'did' completes "The commit ...". */
extern HM_NORETURN void hm_report_irreversible(const HmSpan *span, const char *did);

#endif
