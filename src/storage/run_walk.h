/*
 * run_walk.h
 *	  Going through all of a run's entries, to check them.
 */
#ifndef HM_RUN_WALK_H
#define HM_RUN_WALK_H

#include "storage/run.h"

/* A walk that is not taken to its end leaves a block in the current memory context. */
typedef struct HmRunWalk
{
	const HmStore *store;
	Snapshot snapshot;
	HmBlock block;
	int index; /* of the entry in the block */

	HmEntry entry;
	Datum key[INDEX_MAX_KEYS];
	int64 place;   /* in the run */
	bool in_order; /* not below the entry before it, and within the run's first and last key */
} HmRunWalk;

extern void hm_run_walk_begin(HmRunWalk *walk, const HmStore *store, const HmRun *run,
							  Snapshot snapshot);
extern bool hm_run_walk_next(HmRunWalk *walk);
extern bool hm_run_walk_is_in_filter(const HmRunWalk *walk);

/* Does a search for the entry's key start at or before its block? */
extern bool hm_run_walk_is_found(const HmRunWalk *walk);

#endif
