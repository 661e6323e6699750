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
	HmInstant instant;
	HeapTuple before; /* NULL for no row */
	HeapTuple after;
	bool is_last; /* of its key, in the range */
} HmChange;

/*
 * Visit a leaf table's changes in a range, by key and then by instant.  The caller has the table
 * locked, and 'snapshot' is its span's.  The visitor runs in a memory context that is reset
 * afterwards.
 */
extern void hm_visit_changes(Relation rel, const HmHistoryRange *range, Snapshot snapshot,
							 void (*visit)(const HmChange *change, void *arg), void *arg);

#endif
