/*
 * vacuum.c
 *	  VACUUM, which is heap's, and the counts that it finds and leaves in pg_class.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/multixact.h"
#include "access/table.h"
#include "access/visibilitymap.h"
#include "commands/vacuum.h"
#include "miscadmin.h"
#include "optimizer/plancat.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "am/analyzed_size.h"
#include "am/callbacks.h"
#include "am/planner.h"
#include "storage/added_columns.h"
#include "storage/space.h"
#include "storage/truncate.h"
#include "table/cache.h"
#include "table/counters.h"

/* VACUUM skips no shorter stretch of pages. */
#define FEWEST_PAGES_SKIPPED 32

/*
 * VACUUM takes the pages that it skips to hold reltuples / relpages rows each.  If reltuples
 * includes pending keys, or relpages includes pages without rows, change relpages in the relcache
 * entry so that this is true of the base.  Returns that density, or zero if there is none.
 */
static double
show_density_of_base(Relation rel, HmHeapSize heap)
{
	int32 pages = (int32) heap.relpages;
	HmAnalyzedSize analyzed;

	if (hm_analyzed_size_read(rel, &analyzed) && hm_analyzed_size_is_current(rel, &analyzed))
	{
		double density = analyzed.heap_pages >= FEWEST_PAGES_SKIPPED
							 ? (analyzed.rows - analyzed.added_rows) / analyzed.heap_pages
							 : hm_analyzed_size_density(&analyzed);

		pages =
			density > 0 ? (int32) Min(ceil(analyzed.rows / density), PG_INT32_MAX) : PG_INT32_MAX;
	}

	if (pages != rel->rd_rel->relpages)
	{
		rel->rd_rel->relpages = pages;

		/* The commit puts it back, even if VACUUM finds nothing to change in pg_class. */
		CacheInvalidateRelcache(rel);
	}
	return pages > 0 ? Max((double) rel->rd_rel->reltuples, 0) / pages : 0;
}

/*
 * The same for a table with bottom runs.  Its reltuples says nothing of the heap, so that is given
 * the rows that would fill its pages.
 */
static void
show_heap_alone(Relation rel, HmHeapSize heap)
{
	double density = hm_rows_per_page(
		rel, (double) (MAXALIGN(SizeofHeapTupleHeader) + MAXALIGN(get_rel_data_width(rel, NULL))));

	rel->rd_rel->relpages = (int32) RelationGetNumberOfBlocks(rel);
	rel->rd_rel->reltuples = (float4) (heap.pages * density);
	CacheInvalidateRelcache(rel);
}

/* The table's row of pg_class.  The caches have yet to learn what VACUUM wrote there. */
static void
read_class_row(Relation rel, FormData_pg_class *row)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(rel)));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "could not find tuple for relation %u", RelationGetRelid(rel));
	memcpy(row, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
}

/*
 * Take the pages without rows out of VACUUM's counts.  It has credited those that it skipped with
 * 'density' rows each, and does not say how many that was: at most 'skippable'.  So they are blamed
 * only for a rise in the density, which would otherwise compound with each VACUUM.
 */
static void
recount(Relation rel, BlockNumber pages, BlockNumber skippable, double density, float4 rows_before,
		double bottom_rows)
{
	FormData_pg_class row;
	double excess = 0;

	read_class_row(rel, &row);
	if (bottom_rows == 0 && row.reltuples != rows_before)
		excess = rint(Max(Min(row.reltuples - density * pages, density * skippable), 0));
	hm_discount_live_rows(rel, excess - bottom_rows);
	vac_update_relstats(rel, pages, row.reltuples - excess + bottom_rows,
						Min((BlockNumber) row.relallvisible, pages),
#if PG_VERSION_NUM >= 180000
						Min((BlockNumber) row.relallfrozen, pages),
#endif
						row.relhasindex, InvalidTransactionId, InvalidMultiXactId, NULL, NULL,
						true);
}

/*
 * Vacuum the heap, and release the pages of dead runs.  Only a logged table can have runs, and then
 * heap must not truncate it.  Returns whether we did.
 */
static bool
vacuum_pages(Relation rel, VacuumParams *params, BufferAccessStrategy strategy)
{
	VacuumParams for_heap = *params;

	if (RelationIsPermanent(rel))
		for_heap.truncate = VACOPTVALUE_DISABLED;
	hm_heap()->relation_vacuum(rel, &for_heap, strategy);
	if (!RelationIsPermanent(rel) || IsBinaryUpgrade)
		return false;
	hm_space_sweep(rel, strategy, (params->options & VACOPT_DISABLE_PAGE_SKIPPING) != 0);
	return params->truncate == VACOPTVALUE_ENABLED && hm_truncate_empty_end(rel, strategy);
}

/* relation_copy_for_cluster.  The new file gets the rows, and then the runs. */
static void
copy_for_cluster(Relation from, Relation to, Relation index, bool use_sort,
				 TransactionId oldest_xmin, TransactionId *xid_cutoff, MultiXactId *multi_cutoff,
				 double *rows, double *removed, double *recently_dead)
{
	const TupleConstr *constraints;

	hm_heap()->relation_copy_for_cluster(from, to, index, use_sort, oldest_xmin, xid_cutoff,
										 multi_cutoff, rows, removed, recently_dead);
	if (!RelationIsPermanent(from))
		return;
	constraints = RelationGetDescr(from)->constr;
	if (constraints != NULL && constraints->missing != NULL && hm_table_has_key(hm_table_get(from)))
		hm_save_added_columns(hm_table_get(from)->store);
	hm_space_copy_runs(&(HmStore){hm_store_id(RelationGetRelid(from)), RelationGetRelid(from),
								  .file = from->rd_locator.relNumber},
					   to);
}

/*
 * relation_vacuum.  It leaves the base's rows, in the heap or not, and the heap's own pages in
 * pg_class.
 */
static void
vacuum_table(Relation rel, VacuumParams *params, BufferAccessStrategy strategy)
{
	BlockNumber blocks = RelationGetNumberOfBlocks(rel);
	HmHeapSize heap = hm_space_measure_heap(rel, blocks);
	BlockNumber heap_pages = heap.pages;
	BlockNumber all_visible = 0;
	double bottom_rows =
		RelationIsPermanent(rel) && !IsBinaryUpgrade ? (double) hm_space_bottom_rows(rel) : 0;
	float4 rows_before;
	double density = 0;
	bool truncated;

	if (heap_pages < blocks && (params->options & VACOPT_DISABLE_PAGE_SKIPPING) == 0)
		visibilitymap_count(rel, &all_visible, NULL);
	if (bottom_rows > 0)
		show_heap_alone(rel, heap);
	else
		density = show_density_of_base(rel, heap);
	rows_before = rel->rd_rel->reltuples;
	truncated = vacuum_pages(rel, params, strategy);

	blocks = RelationGetNumberOfBlocks(rel);
	heap_pages = hm_space_measure_heap(rel, blocks).pages;
	if (heap_pages < blocks || truncated)
		recount(rel, heap_pages, Min(all_visible, blocks - heap_pages), density, rows_before,
				bottom_rows);
}

void
hm_install_vacuum_callbacks(TableAmRoutine *routine)
{
	routine->relation_vacuum = vacuum_table;
	routine->relation_copy_for_cluster = copy_for_cluster;
}
