/*
 * planner.c
 *	  What the planner is told.  Any plan gives the right rows; this is about which one is good.
 */
#include "postgres.h"

#include <math.h>

#include "access/amapi.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "storage/bufmgr.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "am/analyzed_size.h"
#include "am/callbacks.h"
#include "am/planner.h"
#include "am/sorted_scan.h"
#include "read/key_change.h"
#include "read/reader.h"
#include "storage/leaves.h"
#include "storage/space.h"
#include "table/cache.h"
#include "util/setting.h"

#define LOOSE_COUNTED_EVERY_TIME 128
#define ESTIMATE_LIFETIME_MS 1000

/* Merging a key as the delta is read in key order, and one that has to be looked up there */
#define TUPLE_COSTS_PER_MERGE 10
#define TUPLE_COSTS_PER_LOOKUP 40

/* The same for a row of a bottom run, whose lookup decodes a block */
#define TUPLE_COSTS_PER_STATE 4
#define TUPLE_COSTS_PER_BLOCK 400

/* A first load is read by a sorted scan from this size on, before there is any bottom run. */
#define MIN_RECORDS_FOR_SORTED_SCAN 100000

static get_relation_info_hook_type next_relation_info = NULL;
static set_rel_pathlist_hook_type next_pathlist = NULL;

/* Returns the pages of them all. */
static int64
note_runs(HmEstimates *size, const HmManifest *manifest)
{
	int64 pages = 0;

	size->delta_runs = manifest->nruns;
	size->bottom_runs = manifest->nbottom;
	size->bottom_rows = (double) manifest->bottom_rows;
	size->delta_pages = size->bottom_pages = 0;
	for (int i = 0; i < hm_manifest_all_runs(manifest); i++)
	{
		const HmRun *run = hm_manifest_run(manifest, i);

		*(run->is_bottom ? &size->bottom_pages : &size->delta_pages) += run->nblocks;
		pages += run->pages.count;
	}
	return pages;
}

/*
 * Estimate the number of entries in the delta, and note it in the table's cache entry for the hooks
 * below.  Counting many loose entries is slow, so such a count is reused for ESTIMATE_LIFETIME_MS.
 * '*oldest' is when the first of them was sent.
 */
static double
estimate_pending(Relation rel, TimestampTz *oldest, int64 *pages_in_runs)
{
	HmReader reader;
	HmBacklog backlog;
	HmTable *table;

	*oldest = DT_NOEND;
	*pages_in_runs = 0;

	/* The REINDEX that mends such a table is planned too. */
	table = hm_table_get(rel);
	if (hm_table_has_key(table) && ActiveSnapshotSet() &&
		hm_is_hashed_otherwise(table, GetActiveSnapshot()))
	{
		table->estimates = (HmEstimates){0};
		return 0;
	}

	/* In the middle of DDL, the active snapshot still sees the records that it has folded. */
	if (!(IsInParallelMode() ? hm_reader_open(&reader, rel, GetActiveSnapshot())
							 : hm_reader_open_latest(&reader, rel)))
		return 0;
	table = reader.table;
	*pages_in_runs = note_runs(&table->estimates, reader.manifest);
	if (hm_reader_measure(&reader, LOOSE_COUNTED_EVERY_TIME, &backlog))
	{
		table->estimates.pending = (double) backlog.entries;
		table->estimates.oldest = backlog.oldest;
		table->estimates.counted_at = 0;
	}
	else if (table->estimates.counted_at == 0 ||
			 TimestampDifferenceExceeds(table->estimates.counted_at, GetCurrentTimestamp(),
										ESTIMATE_LIFETIME_MS))
	{
		hm_reader_measure(&reader, PG_INT64_MAX, &backlog);
		table->estimates.pending = (double) backlog.entries;
		table->estimates.oldest = backlog.oldest;
		table->estimates.counted_at = GetCurrentTimestamp();
	}
	(IsInParallelMode() ? hm_reader_close : hm_reader_close_latest)(&reader);
	*oldest = table->estimates.oldest;
	return Max(table->estimates.pending, (double) backlog.entries);
}

double
hm_rows_per_page(Relation rel, double length)
{
	double room = BLCKSZ - SizeOfPageHeaderData -
				  RelationGetTargetPageFreeSpace(rel, HEAP_DEFAULT_FILLFACTOR);

	return Max(floor(room / (length + sizeof(ItemIdData))), 1);
}

/*
 * Does pg_class claim more rows than its pages can hold?  Then it includes pending keys, even if no
 * analyzed size says so: ANALYZE's count outlasts a rollback, and that does not.
 */
static bool
is_overfull(Relation rel, HmHeapSize heap)
{
	return rel->rd_rel->reltuples > (double) heap.relpages * (int) MaxHeapTuplesPerPage;
}

/* The base's rows, when reltuples has no pending keys.  'density' is for when it cannot tell. */
static double
rows_of_base(Relation rel, HmHeapSize heap, double density)
{
	if (rel->rd_rel->reltuples > 0 && heap.relpages > 0 && !is_overfull(rel, heap))
		density = (double) rel->rd_rel->reltuples / heap.relpages;
	return density * heap.pages;
}

static bool
suits_sorted_scan(const HmTable *table)
{
	return table->estimates.bottom_runs > 0 ||
		   (table->estimates.pending >= MIN_RECORDS_FOR_SORTED_SCAN && hm_table_is_sorted(table));
}

/* After VACUUM has emptied the heap, only its index shows that, until the next compaction. */
static void
estimate_heap_of_sorted(Relation rel, HmTable *table, HmHeapSize heap, double density)
{
	Relation index = index_open(table->key_index, AccessShareLock);
	int count =
		ReindexIsProcessingIndex(table->key_index) ? -1 : hm_leaves_count_if_one(rel, index);

	index_close(index, NoLock);
	table->estimates.heap_pages = count >= 0 ? Min(heap.pages, (BlockNumber) count) : heap.pages;
	table->estimates.heap_rows = table->estimates.heap_pages * density;
	if (count >= 0)
		table->estimates.heap_rows = count;
}

/*
 * The rows of a table with bottom runs.  'analyzed' is NULL unless it saw the records that are
 * pending.
 */
static double
rows_of_sorted(const HmEstimates *size, double pending, const HmAnalyzedSize *analyzed)
{
	if (analyzed != NULL)
		return analyzed->rows + Max(pending - analyzed->entries, 0);
	return size->bottom_rows + size->heap_rows + pending;
}

/*
 * relation_estimate_size.  The records that the last ANALYZE saw add as many rows as it found them
 * to.  Each later one is taken for a new key: too many rows do less harm than too few.
 */
static void
estimate_size(Relation rel, int32 *widths, BlockNumber *pages, double *tuples, double *all_visible)
{
	TimestampTz oldest;
	int64 pages_in_runs;
	double pending = estimate_pending(rel, &oldest, &pages_in_runs);
	BlockNumber blocks = RelationGetNumberOfBlocks(rel);
	HmHeapSize heap = hm_space_heap_size(rel, blocks, pages_in_runs);
	BlockNumber heap_pages = heap.pages;
	HmTable *table = hm_table_get(rel);
	HmAnalyzedSize analyzed;
	double counted;
	double density;
	double least;
	double rows;

	hm_heap()->relation_estimate_size(rel, widths, pages, tuples, all_visible);
	if (!hm_analyzed_size_read(rel, &analyzed) && pending == 0 && heap_pages == blocks &&
		pages_in_runs == 0 && !is_overfull(rel, heap))
		return;

	/* Heap takes a table that has never been counted to have at least a few pages. */
	least = *pages > blocks && rel->rd_rel->reltuples < 0 ? *tuples : 0;

	density = hm_analyzed_size_density(&analyzed);
	if (density == 0)
		density = hm_rows_per_page(rel, (double) (MAXALIGN(SizeofHeapTupleHeader) +
												  MAXALIGN(get_rel_data_width(rel, widths))));
	counted = (double) oldest == analyzed.oldest ? Min(pending, analyzed.entries) : 0;

	if (suits_sorted_scan(table))
		estimate_heap_of_sorted(rel, table, heap, density);

	/* Its pages are those that a heap would have, as the planner's costs of a row are for those. */
	if (table->estimates.bottom_runs > 0)
	{
		*tuples = rint(rows_of_sorted(&table->estimates, pending, counted > 0 ? &analyzed : NULL));
		*pages = (BlockNumber) Min(ceil(Max(*tuples, 1) / density), MaxBlockNumber);
		*all_visible = 0;
		return;
	}

	/* Folding the records that reltuples includes makes the heap grow, but adds no rows. */
	if (hm_analyzed_size_is_current(rel, &analyzed))
		rows = analyzed.rows +
			   Max(heap_pages - analyzed.heap_pages - analyzed.fold_pages, 0) * density;
	else
		rows = rows_of_base(rel, heap, density) +
			   analyzed.added_rows * counted / Max(analyzed.entries, 1);

	*tuples = rint(Max(rows + pending - counted, least));
	*pages = Max(*pages, (BlockNumber) Min(heap_pages + ceil(pending / density), MaxBlockNumber));
	if (heap_pages > 0 && heap_pages < blocks)
		*all_visible = Min(*all_visible * blocks / heap_pages, 1);
}

/* NULL unless it is a hudimerge table with a key, which the planner has just looked at. */
static HmTable *
table_of(Oid relid)
{
	HmTable *table = hm_table_peek(relid);

	return table != NULL && hm_table_has_key(table) ? table : NULL;
}

static bool
has_rows_outside_heap(const HmTable *table)
{
	return table->estimates.pending > 0 || table->estimates.bottom_runs > 0;
}

static bool
may_have_pending(const HmTable *table)
{
	return table != NULL && (hm_table_defers(table) || has_rows_outside_heap(table));
}

/*
 * amcostestimate.  A scan by any index probes the primary key for each pending key that it meets,
 * which a sequential scan need not.  Only a btree finds those keys without reading every record.
 */
static void
estimate_index_cost(PlannerInfo *root, IndexPath *path, double loops, Cost *startup, Cost *total,
					Selectivity *selectivity, double *correlation, double *pages)
{
	IndexOptInfo *index = path->indexinfo;
	const HmTable *table;
	Cost reading;

	GetIndexAmRoutineByAmId(index->relam, false)
		->amcostestimate(root, path, loops, startup, total, selectivity, correlation, pages);
	table = table_of(planner_rt_fetch(index->rel->relid, root)->relid);
	if (table == NULL)
		return;
	reading = index->relam != BTREE_AM_OID ? table->estimates.pending * cpu_tuple_cost : 0;
	*startup += reading;
	*total +=
		reading +
		*selectivity * Min(table->estimates.pending, index->rel->tuples) * cpu_tuple_cost *
			(index->indexoid == table->key_index ? TUPLE_COSTS_PER_MERGE : TUPLE_COSTS_PER_LOOKUP);

	if (table->estimates.bottom_runs == 0)
		return;
	if (index->indexoid == table->key_index)
		*correlation = 1;
	*total += *selectivity * table->estimates.bottom_rows * cpu_tuple_cost *
			  (index->indexoid == table->key_index ? TUPLE_COSTS_PER_STATE : TUPLE_COSTS_PER_BLOCK);
}

/*
 * get_relation_info_hook.  Forbid parallel index scans where records may be pending: their
 * participants could not agree on who returns the merged rows.
 */
static void
on_relation_info(PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *rel)
{
	const HmTable *table = table_of(relid);
	ListCell *cell;

	if (next_relation_info != NULL)
		next_relation_info(root, relid, inherited, rel);
	if (may_have_pending(table))
		foreach (cell, rel->indexlist)
		{
			IndexOptInfo *index = lfirst_node(IndexOptInfo, cell);

			index->amcanparallel = false;
			if (has_rows_outside_heap(table))
				index->amcostestimate = estimate_index_cost;
		}

	/* A unique index is being built concurrently, and only a serial build can fold first. */
	if (table != NULL && table->merges_on_write_because != NULL && has_rows_outside_heap(table))
		rel->rel_parallel_workers = 0;
}

/*
 * Each participant of a parallel bitmap scan merges the whole delta, and from PostgreSQL 18 on
 * there is no such scan: see bitmap_pass.c and scan_bitmap.c.
 */
static void
charge_parallel_bitmap_scans(RelOptInfo *rel, const HmTable *table)
{
	Cost merging = (table->estimates.pending + table->estimates.bottom_rows) *
				   TUPLE_COSTS_PER_MERGE * cpu_tuple_cost;
	List *paths = rel->partial_pathlist;
	ListCell *cell;

	rel->partial_pathlist = NIL;
	foreach (cell, paths)
	{
		Path *path = lfirst(cell);

		if (IsA(path, BitmapHeapPath) && PG_VERSION_NUM >= 180000)
			continue;
		if (IsA(path, BitmapHeapPath))
		{
			path->startup_cost += merging;
			path->total_cost += merging;
		}
		add_partial_path(rel, path);
	}
}

/*
 * If an unparameterized TID scan is possible, drop the other kinds of path.  Locking a row can fold
 * it, which gives it another ctid.  A TID scan still finds it by the old one, but a filter on ctid
 * would not, and postgres_fdw locks rows and then writes them by ctid.
 */
static void
insist_on_tid_scan(PlannerInfo *root, RelOptInfo *rel)
{
	List *others = rel->pathlist;
	int guc_level = NewGUCNestLevel();
	ListCell *cell;

	if (!enable_tidscan)
		hm_set_for_now("enable_tidscan", "on");
	rel->pathlist = NIL;
	create_tidscan_paths(root, rel);
	AtEOXact_GUC(true, guc_level);

	foreach (cell, rel->pathlist)
		if (IsA(lfirst(cell), TidPath) && ((Path *) lfirst(cell))->param_info == NULL)
		{
			rel->partial_pathlist = NIL;
			return;
		}
	rel->pathlist = others;
}

static void
on_pathlist(PlannerInfo *root, RelOptInfo *rel, Index number, RangeTblEntry *entry)
{
	HmTable *table = entry->rtekind == RTE_RELATION && !entry->inh ? table_of(entry->relid) : NULL;

	if (table != NULL)
		charge_parallel_bitmap_scans(rel, table);
	if (table != NULL && suits_sorted_scan(table) && !IS_DUMMY_REL(rel) &&
		entry->tablesample == NULL)
		hm_add_sorted_paths(root, rel, table);
	if (may_have_pending(table) && !IS_DUMMY_REL(rel) && entry->tablesample == NULL)
		insist_on_tid_scan(root, rel);
	if (next_pathlist != NULL)
		next_pathlist(root, rel, number, entry);
}

void
hm_install_planner_callbacks(TableAmRoutine *routine)
{
	routine->relation_estimate_size = estimate_size;
	RegisterCustomScanMethods(&hm_sorted_scan_methods);
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = on_relation_info;
	next_pathlist = set_rel_pathlist_hook;
	set_rel_pathlist_hook = on_pathlist;
}
