/*
 * space.h
 *	  What becomes of a run's pages: when it is deleted, lost in a crash, or its table rewritten.
 *
 * lost_pages.c has hm_space_sweep(), hm_space_keep_lost_pages() and hm_space_leaked().
 */
#ifndef HM_SPACE_H
#define HM_SPACE_H

#include "storage/delta.h"

/*
 * Delete the current row of a directory scan.  If it is a run's header, the run's pages are
 * retired: they stay for the snapshots that still see it.
 */
extern void hm_run_delete(HmDeltaScan *scan, CommandId cid);

/*
 * Delete all that the delta has for one generation, without retiring its runs, as their file is
 * about to be removed.  The caller holds AccessExclusiveLock.
 */
extern void hm_space_forget_generation(const HmStore *store, CommandId cid);

/* Delete what the delta has for all generations of a table that is dropped. */
extern void hm_space_forget_table(Oid relid);

typedef enum HmRetired
{
	HM_NONE_RETIRED,
	HM_RETIRED_IN_USE,
	HM_RETIRED_TO_RELEASE
} HmRetired;

/* The state of the run that was retired first */
extern HmRetired hm_space_retired(Relation rel, const HmStore *store);

/* Are more than so many bytes retired, and kept by some snapshot? */
extern bool hm_space_is_pinned(Relation rel, const HmStore *store, int64 bytes);

/* The pages of the table's live runs */
extern int64 hm_space_in_runs(const HmStore *store, bool with_bottom);

/* The rows of its live bottom runs.  It needs no snapshot, and no key. */
extern int64 hm_space_bottom_rows(Relation rel);

/* Estimates of how many of the table's pages are the heap's: now, and of those in relpages */
typedef struct HmHeapSize
{
	BlockNumber pages;
	BlockNumber relpages;
} HmHeapSize;

/*
 * Estimate that for a file of 'blocks' pages, 'in_runs' of which are in live runs.  The second
 * function reads the directory to count those.  Neither needs a snapshot.
 */
extern HmHeapSize hm_space_heap_size(Relation rel, BlockNumber blocks, int64 in_runs);
extern HmHeapSize hm_space_measure_heap(Relation rel, BlockNumber blocks);

/* Sample the file after a step of compaction.  'before' was measured at its start. */
extern HmPageCounts hm_space_count_pages(Relation rel, HmHeapSize before);

/* Release the retired pages that no snapshot sees.  The caller holds the compaction lock. */
extern void hm_space_release(Relation rel, const HmStore *store);

/*
 * For vacuum: release every page whose run no snapshot can see, whether it was retired or its
 * writer never committed.  With 'everywhere' the visibility map is not trusted.
 */
extern void hm_space_sweep(Relation rel, BufferAccessStrategy strategy, bool everywhere);

/*
 * Keep hm_space_sweep() from releasing anything until this transaction ends.  Call it before
 * looking for the runs of another transaction that may yet be rolled back.
 */
extern void hm_space_keep_lost_pages(Oid relid);

/*
 * How many pages have the stamp of a run that was committed, and is neither live nor retired. Those
 * of a writer that failed are no leak: they are vacuum's to release, like its rows.
 */
extern int64 hm_space_leaked(Relation rel, const HmStore *store);

/* For VACUUM FULL and CLUSTER: append to the new heap the runs that any snapshot may see. */
extern void hm_space_copy_runs(const HmStore *store, Relation to);

#endif
