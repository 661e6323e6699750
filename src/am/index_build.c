/*
 * index_build.c
 *	  The table's side of building an index.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"

#include "am/callbacks.h"
#include "am/scan.h"
#include "compact/new_index.h"
#include "compact/rebuild.h"
#include "read/cursor.h"
#include "storage/space.h"
#include "table/cache.h"
#include "table/deferral.h"
#include "table/key_index.h"
#include "util/invalidation.h"
#include "write/fold.h"

static Relation posing_as_heap = NULL;

/*
 * Relcache callback.  Indexes cover only the base, so heap's scans build and validate them.  Those
 * check at every tuple that rd_tableam is heap's routine.  An invalidation during the scan rebuilds
 * the relcache entry with ours, so put heap's back.
 */
static void
keep_posing_as_heap(Datum arg, Oid relid)
{
	if (posing_as_heap != NULL)
		posing_as_heap->rd_tableam = hm_heap();
}

/* Point rd_tableam at heap's routine.  Pass the result to stop_posing(), also on an error. */
static Relation
pose_as_heap(Relation rel)
{
	Relation outer = posing_as_heap;

	posing_as_heap = rel;
	rel->rd_tableam = hm_heap();
	return outer;
}

static void
stop_posing(Relation outer)
{
	Assert(posing_as_heap != NULL);
	posing_as_heap->rd_tableam = &hm_routine;
	posing_as_heap = outer;
}

/* Is this a REINDEX or concurrent build of the key's index?  The first build is neither. */
static bool
rebuilds_key(Relation rel, Relation index, const IndexInfo *info)
{
	return (info->ii_Concurrent || ReindexIsProcessingIndex(RelationGetRelid(index))) &&
		   (hm_index_is_key(hm_table_get(rel), index) ||
			RelationGetRelid(index) == hm_table_get(rel)->key_index);
}

/*
 * Does this REINDEX make an index valid?  A concurrent build may have failed on a row that is not
 * in the heap.  VACUUM FULL and CLUSTER check no uniqueness, and so leave a unique index invalid.
 */
static bool
makes_valid(Relation index, const IndexInfo *info)
{
	return ReindexIsProcessingIndex(RelationGetRelid(index)) && !index->rd_index->indisvalid &&
		   info->ii_Unique == index->rd_index->indisunique;
}

/* The count that the build returns becomes reltuples. */
static double
rows_outside_heap(Relation rel)
{
	return IsParallelWorker() || !RelationIsPermanent(rel) || IsBinaryUpgrade
			   ? 0
			   : (double) hm_space_bottom_rows(rel);
}

/*
 * index_build_range_scan: run heap's scan over the heap alone.
 *
 * CREATE INDEX CONCURRENTLY cannot stop writers in order to fold everything first.  But by now all
 * writers know the index, so only older records can be unfit for it.  They are best folded before
 * the build, where a failure leaves an index that nothing writes to.  A parallel build cannot
 * write, so it is done again after validation.
 */
static double
scan_for_index_build(Relation rel, Relation index, IndexInfo *info, bool allow_sync,
					 bool any_visible, bool progress, BlockNumber first_block, BlockNumber nblocks,
					 IndexBuildCallback callback, void *callback_state, TableScanDesc scan)
{
	bool is_key = rebuilds_key(rel, index, info);
	bool is_build = !any_visible && nblocks == InvalidBlockNumber; /* and not BRIN's summary */
	volatile double result = 0;
	Relation outer;

	if (is_build && !IsParallelWorker() && (is_key || !info->ii_Concurrent))
		hm_note_reindexed(hm_table_get(rel), is_key);
	if (is_build && !IsParallelWorker() && makes_valid(index, info))
		hm_note_made_valid(hm_table_get(rel));

	/* A parallel build brings its own scan, which may have an MVCC snapshot. */
	if (scan != NULL)
		scan = hm_scan_unwrap(scan);
	else if (info->ii_Concurrent && !is_key)
		hm_fold_what_cannot_wait(rel);

	outer = pose_as_heap(rel);
	PG_TRY();
	{
		result =
			hm_heap()->index_build_range_scan(rel, index, info, allow_sync, any_visible, progress,
											  first_block, nblocks, callback, callback_state, scan);
	}
	PG_FINALLY();
	{
		stop_posing(outer);
	}
	PG_END_TRY();
	return result + (is_build ? rows_outside_heap(rel) : 0);
}

static void
scan_for_index_validation(Relation rel, Relation index, IndexInfo *info, Snapshot snapshot,
						  ValidateIndexState *state)
{
	Relation outer = pose_as_heap(rel);

	PG_TRY();
	{
		hm_heap()->index_validate_scan(rel, index, info, snapshot, state);
	}
	PG_FINALLY();
	{
		stop_posing(outer);
	}
	PG_END_TRY();
	if (rebuilds_key(rel, index, info))
		return;
	hm_fold_what_cannot_wait(rel);
	hm_write_missing_parts(rel);
}

void
hm_install_index_build_callbacks(TableAmRoutine *routine)
{
	routine->index_build_range_scan = scan_for_index_build;
	routine->index_validate_scan = scan_for_index_validation;
	hm_on_relcache_invalidation(keep_posing_as_heap);
}
