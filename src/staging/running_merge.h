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
	HeapTuple last_delete; /* the last delete event in the line, if there was one */
	bool was_deleted;	   /* did any record leave the key without a row? */

	HmMerger *merger; /* private */
	MemoryContext context;
	bool owns_row;
	bool owns_marks;
} HmRunningMerge;

/* 'row' and 'marks' must outlast it.  What it keeps is allocated in the current memory context. */
extern HmRunningMerge hm_running_merge(HmMerger *merger, HeapTuple row, List *marks);

/* An HmRecordConsumer.  Leaves scratch space in the current memory context. */
extern void hm_running_merge_add(const HmRecord *records, int nrecords, void *running_merge);

#endif
