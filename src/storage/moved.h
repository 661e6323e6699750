/*
 * moved.h
 *	  Where the last VACUUM FULL or CLUSTER of a table put its runs.
 *
 * Older snapshots go on seeing the runs' headers, with the places in the old file.  So the new
 * places are in a row of their own.  Every snapshot reads the new file, and so the latest such row.
 */
#ifndef HM_MOVED_H
#define HM_MOVED_H

#include "storage/pages.h"

/* This struct is stored. */
typedef struct HmMovedRun
{
	int64 run;
	int64 first_block; /* its pages are consecutive */
} HmMovedRun;

/* Replace the table's list.  The caller holds AccessExclusiveLock. */
extern void hm_moved_set(const HmStore *store, const HmMovedRun *runs, int count);

/* If the run has moved, overwrite its extents. */
extern void hm_moved_follow(const HmStore *store, HmPages *pages);

#endif
