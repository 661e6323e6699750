/*
 * changes.h
 *	  Changes: what one commit did to one key's row, all in all.
 *
 * They are decided by value, so they do not depend on how a transaction's records were batched.
 */
#ifndef HM_CHANGES_H
#define HM_CHANGES_H

#include "storage/history.h"
#include "utils/relcache.h"

typedef struct HmChange
{
	HmInstant instant;
	HeapTuple before; /* NULL for no row */
	HeapTuple after;
	bool is_last; /* of its key, in the range */
} HmChange;

/* By key, then by instant.  The visitor runs in a memory context that is reset afterwards. */
extern void hm_visit_changes(Relation rel, const HmHistoryRange *range, Snapshot snapshot,
							 void (*visit)(const HmChange *change, void *arg), void *arg);

#endif
