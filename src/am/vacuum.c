/*
 * vacuum.c
 *	  VACUUM, which is heap's, and the counts that it finds and leaves in pg_class.
 */
#include "postgres.h"

#include <math.h>

#include "access/genam.h"
#include "access/multixact.h"
#include "access/table.h"
#include "commands/vacuum.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
#include "utils/inval.h"

#include "am/callbacks.h"
#include "am/census.h"
#include "am/planner.h"

/* VACUUM skips no shorter stretch of pages. */
#define FEWEST_PAGES_SKIPPED 32

/*
 * VACUUM takes the pages that it skips to hold reltuples / relpages rows each.  If reltuples
 * includes pending keys, change relpages in the relcache entry so that this is true of the base.
 */
static void
show_density_of_base(Relation rel)
{
	HmCensus census;
	double density;

	if (!hm_census_read(rel, &census) || !hm_census_is_current(rel, &census))
		return;
	density = census.heap_pages >= FEWEST_PAGES_SKIPPED
				  ? (census.rows - census.added_rows) / census.heap_pages
				  : hm_census_density(&census);
	rel->rd_rel->relpages =
		density > 0 ? (int32) Min(ceil(census.rows / density), PG_INT32_MAX) : PG_INT32_MAX;

	/* The commit puts it back, even if VACUUM finds nothing to change in pg_class. */
	CacheInvalidateRelcache(rel);
}

/* Set relpages and nothing else.  The caches have yet to learn what VACUUM wrote there. */
static void
set_relpages(Relation rel, BlockNumber pages)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	FormData_pg_class row;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(rel)));
	scan = systable_beginscan(catalog, ClassOidIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "could not find tuple for relation %u", RelationGetRelid(rel));
	memcpy(&row, GETSTRUCT(tuple), CLASS_TUPLE_SIZE);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	vac_update_relstats(rel, pages, row.reltuples, Min((BlockNumber) row.relallvisible, pages),
#if PG_VERSION_NUM >= 180000
						Min((BlockNumber) row.relallfrozen, pages),
#endif
						row.relhasindex, InvalidTransactionId, InvalidMultiXactId, NULL, NULL,
						true);
}

/* relation_vacuum.  It leaves the base's rows and the heap's own pages in pg_class. */
static void
vacuum_table(Relation rel, VacuumParams *params, BufferAccessStrategy strategy)
{
	BlockNumber blocks;
	BlockNumber heap_pages;

	show_density_of_base(rel);
	hm_heap()->relation_vacuum(rel, params, strategy);

	blocks = RelationGetNumberOfBlocks(rel);
	heap_pages = hm_heap_pages(rel, blocks);
	if (heap_pages < blocks)
		set_relpages(rel, heap_pages);
}

void
hm_install_vacuum_callbacks(TableAmRoutine *routine)
{
	routine->relation_vacuum = vacuum_table;
}
