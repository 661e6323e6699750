/*
 * running_merge.h
 *	  Merging one key's records a few at a time, keeping nothing of them but the result.
 */
#ifndef HM_RUNNING_MERGE_H
#define HM_RUNNING_MERGE_H

#include "merge/merge.h"

typedef struct HmRunningMerge
{
	HeapTuple row; /* the one that it started with, until a record changes that */
	List *marks;
	HeapTuple last_delete; /* the delete event that the rule orders last, or NULL */
	bool was_deleted;	   /* did any record leave the key without a row? */

	HmMerger *merger; /* private */
	MemoryContext context;
	bool owns_row;
	bool owns_marks;
} HmRunningMerge;

/*
 * Start a merge from a key's row, or NULL, and its marks.  These are not copied, and must outlast
 * the merge.  What it keeps later is allocated in the memory context that is current now.
 */
extern HmRunningMerge hm_running_merge(HmMerger *merger, HeapTuple row, List *marks);

/*
 * Merge more records, given in arrival order.  This is an HmRecordConsumer.  It leaves garbage in
 * the current memory context, and may raise whatever the rule's functions do.
 */
extern void hm_running_merge_add(const HmRecord *records, int nrecords, void *running_merge);

#endif
