/*
 * changes.h
 *	  Changes: the net effect of one commit on one key's row.
 *
 * Whether a row changed is decided by comparing values, so the result does not depend on how a
 * transaction's records were batched.
 */
#ifndef HM_CHANGES_H
#define HM_CHANGES_H

#include "utils/relcache.h"

#include "storage/history.h"

typedef struct HmChange
{
	const Datum *key;
	HmInstant instant;
	HeapTuple before; /* NULL for no row */
	HeapTuple after;

	/* Among its key's changes in the range */
	bool is_first;
	HmInstant next_instant; /* HM_INSTANT_NONE for the last */
} HmChange;

typedef struct HmChanges HmChanges;

/*
 * Collect a leaf table's changes in a range, in a child of the current memory context.  The caller
 * has the table locked, and 'snapshot' is its span's.  Without 'with_before', a change's 'before'
 * may lack values.
 */
extern HmChanges *hm_changes_begin(Relation rel, const HmHistoryRange *range, Snapshot snapshot,
								   bool with_before);

/* The next change, by key and then by instant, or NULL.  It lasts until the next call. */
extern const HmChange *hm_changes_next(HmChanges *changes);
extern void hm_changes_end(HmChanges *changes);

#endif
