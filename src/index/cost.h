/*
 * cost.h
 *	  When searching the delta piecemeal has cost as much as merging all of it.
 *
 * Costs are in entries read.  Scans under equal snapshots add theirs up, in manifest->searches.
 */
#ifndef HM_INDEX_COST_H
#define HM_INDEX_COST_H

#include "read/reader.h"

#define HM_COST_OF_MERGE 16			/* of a record */
#define HM_COST_OF_INDEXED_MERGE 64 /* the same, and sorting its row for another index */
#define HM_COST_OF_SEARCH 32		/* of one run */

#define HM_COST_OF_BLOCK 512 /* of a bottom run */

/* Only the planner counts loose entries, so a delta is taken to have at least this many. */
#define HM_LEAST_DELTA 64

static inline int64
hm_entries_in_delta(const HmReader *reader)
{
	int64 least = Max((int64) reader->table->estimates.pending, HM_LEAST_DELTA);
	int64 in_runs =
		hm_manifest_entries_in_runs(reader->manifest) + reader->manifest->bottom_entries;

	return Max(in_runs, least);
}

/* Charge for one more search of every run.  Have searches still cost less than a sorted overlay? */
static inline bool
hm_another_search_pays(const HmReader *reader)
{
	reader->manifest->searches +=
		(int64) HM_COST_OF_SEARCH * (1 + hm_manifest_all_runs(reader->manifest));
	return reader->manifest->searches < HM_COST_OF_INDEXED_MERGE * hm_entries_in_delta(reader);
}

#endif
