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
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"

#include "am/callbacks.h"
#include "am/census.h"
#include "am/planner.h"
#include "table/counters.h"

/* VACUUM skips no shorter stretch of pages. */
#define FEWEST_PAGES_SKIPPED 32

/*
 * VACUUM takes the pages that it skips to hold reltuples / relpages rows each.  If reltuples
 * includes pending keys, or relpages includes pages without rows, change relpages in the relcache
 * entry so that this is true of the base.  Returns that density, or zero if there is none.
 */
static double
show_density_of_base(Relation rel, BlockNumber blocks, BlockNumber heap_pages)
{
	int32 pages = rel->rd_rel->relpages;
	HmCensus census;

	if (hm_census_read(rel, &census) && hm_census_is_current(rel, &census))
	{
		double density = census.heap_pages >= FEWEST_PAGES_SKIPPED
							 ? (census.rows - census.added_rows) / census.heap_pages
							 : hm_census_density(&census);

		pages = density > 0 ? (int32) Min(ceil(census.rows / density), PG_INT32_MAX) : PG_INT32_MAX;
	}
	else if (heap_pages < blocks)
		pages = (int32) Min((BlockNumber) pages, heap_pages);

	if (pages != rel->rd_rel->relpages)
	{
		rel->rd_rel->relpages = pages;

		/* The commit puts it back, even if VACUUM finds nothing to change in pg_class. */
		CacheInvalidateRelcache(rel);
	}
	return pages > 0 ? Max((double) rel->rd_rel->reltuples, 0) / pages : 0;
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
recount(Relation rel, BlockNumber pages, BlockNumber skippable, double density, float4 rows_before)
{
	FormData_pg_class row;
	double excess = 0;

	read_class_row(rel, &row);
	if (row.reltuples != rows_before)
		excess = rint(Max(Min(row.reltuples - density * pages, density * skippable), 0));
	hm_discount_live_rows(rel, excess);
	vac_update_relstats(
		rel, pages, row.reltuples - excess, Min((BlockNumber) row.relallvisible, pages),
#if PG_VERSION_NUM >= 180000
		Min((BlockNumber) row.relallfrozen, pages),
#endif
		row.relhasindex, InvalidTransactionId, InvalidMultiXactId, NULL, NULL, true);
}

/* relation_vacuum.  It leaves the base's rows and the heap's own pages in pg_class. */
static void
vacuum_table(Relation rel, VacuumParams *params, BufferAccessStrategy strategy)
{
	BlockNumber blocks = RelationGetNumberOfBlocks(rel);
	BlockNumber heap_pages = hm_heap_pages(rel, blocks);
	BlockNumber all_visible = 0;
	float4 rows_before;
	double density;

	if (heap_pages < blocks && (params->options & VACOPT_DISABLE_PAGE_SKIPPING) == 0)
		visibilitymap_count(rel, &all_visible, NULL);
	density = show_density_of_base(rel, blocks, heap_pages);
	rows_before = rel->rd_rel->reltuples;
	hm_heap()->relation_vacuum(rel, params, strategy);

	blocks = RelationGetNumberOfBlocks(rel);
	heap_pages = hm_heap_pages(rel, blocks);
	if (heap_pages < blocks)
		recount(rel, heap_pages, Min(all_visible, blocks - heap_pages), density, rows_before);
}

void
hm_install_vacuum_callbacks(TableAmRoutine *routine)
{
	routine->relation_vacuum = vacuum_table;
}
