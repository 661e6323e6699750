/*
 * analyze_plan.c
 *	  Choosing the keys that ANALYZE samples, and the blocks that it is told of.
 */
#include "postgres.h"

#include <math.h>

#include "access/heaptoast.h"
#include "commands/vacuum.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/analyze_plan.h"
#include "am/planner.h"
#include "read/key_change.h"
#include "read/stream.h"
#include "storage/space.h"
#include "table/cache.h"

#define ROWS_TO_MEASURE 256

/* See std_typanalyze(). */
#define ROWS_PER_TARGET 300
#define MIN_KEYS_MERGED 30000
#define SPARE_ROWS_FACTOR 2

/* If updates would add less than this share to the heap, they may as well be counted in. */
#define NEGLIGIBLE_SHARE 0.02

/* The pages that one of the overlay's rows would take in the heap, on average */
static double
pages_per_row(Relation rel, HmRowStore *rows)
{
	int64 count = hm_row_store_count(rows);
	int64 measured = Min(count, ROWS_TO_MEASURE);
	double bytes = 0;

	if (count == 0)
		return 0;
	for (int64 i = 0; i < measured; i++)
	{
		HeapTupleData row;

		hm_row_store_get(rows, i * count / measured, &row);
		bytes += (double) MAXALIGN(Min(row.t_len, TOAST_TUPLE_THRESHOLD));
	}
	return 1 / hm_rows_per_page(rel, bytes / (double) measured);
}

/* The most blocks that ANALYZE can be told of */
static double
max_blocks(BlockNumber file_blocks)
{
#if PG_VERSION_NUM >= 170000
	return MaxBlockNumber;
#else
	/* It prefetches the blocks that it picks, which fails in a segment that does not exist. */
	return Min(ceil((double) Max(file_blocks, 1) / RELSEG_SIZE) * RELSEG_SIZE, MaxBlockNumber);
#endif
}

/*
 * Choose the numbers of blocks.  Any that cover both parts would give a fair sample of this table.
 * Their sum is its weight in a parent's, and reltuples is the more exact the more even they are.
 */
static void
divide_into_blocks(HmSamplePlan *plan, double added_pages)
{
	double heap_pages = plan->analyzed.heap_pages;
	double fold_pages = plan->analyzed.fold_pages;
	double least_base = plan->file_blocks > 0 ? 1 : 0;
	double least_overlay = fold_pages > 0 ? 1 : 0;
	double total = heap_pages + added_pages;
	double base;

	/* Where it can be, a block is the page of that number, which is what 15 and 16 prefetch. */
	if (fold_pages - added_pages <= heap_pages * NEGLIGIBLE_SHARE)
		total = heap_pages + fold_pages;
	total = Max(Min(total, max_blocks(RelationGetNumberOfBlocks(plan->reader.rel))),
				least_base + least_overlay);
	base = rint(total * heap_pages / Max(heap_pages + fold_pages, 1));
	base = Min(Max(base, least_base), total - least_overlay);

	plan->base_blocks = (BlockNumber) base;
	plan->overlay_blocks = (BlockNumber) (total - base);
}

/* The rows that ANALYZE will want */
static double
rows_wanted(Relation rel)
{
	int target = default_statistics_target;

	for (AttrNumber attnum = 1; attnum <= RelationGetNumberOfAttributes(rel); attnum++)
	{
		HeapTuple column = SearchSysCacheAttNum(RelationGetRelid(rel), attnum);
		bool isnull;
		Datum own;

		if (column == NULL)
			continue;
		own = SysCacheGetAttr(ATTNUM, column, Anum_pg_attribute_attstattarget, &isnull);
		target = Max(target, isnull ? 0 : DatumGetInt16(own));
		ReleaseSysCache(column);
	}
	return (double) target * ROWS_PER_TARGET;
}

/* The blocks that ANALYZE picks must still have a few times the rows that it wants. */
static int
choose_one_key_in(HmReader *reader, const HmBacklog *backlog)
{
	double wanted = Max(rows_wanted(reader->rel), MIN_KEYS_MERGED);
	const HmManifest *manifest = reader->manifest;
	double entries = (double) (backlog->entries + manifest->bottom_entries);
	double per_page =
		entries * BLCKSZ / (double) Max(backlog->bytes + manifest->bottom_pages * BLCKSZ, 1);
	double keys = 0;
	HmCursor *cursor;

	if (entries < 2 * wanted || !hm_key_hashes_well(reader->table->key))
		return 1;
	cursor =
		hm_cursor_begin(reader, &(HmCursorOptions){.bottom = HM_BOTTOM_NONE, .may_overflow = true});
	for (HmGroup *group; (group = hm_cursor_next(cursor)) != NULL;)
		keys += group->nrecords > 0;
	hm_cursor_end(cursor);
	keys = Max(keys, (double) manifest->bottom_rows);
	return (int) Max(
		Min(keys / wanted,
			Min(Max(keys, reader->rel->rd_rel->reltuples) / wanted, per_page) / SPARE_ROWS_FACTOR),
		1);
}

bool
hm_key_is_sampled(const Datum *key, void *arg)
{
	HmSamplePlan *plan = arg;

	return murmurhash32((uint32) hm_key_hash(plan->reader.table->key, key)) % plan->one_key_in == 0;
}

void
hm_plan_sample(HmSamplePlan *plan, Relation rel, BlockNumber file_blocks)
{
	HmTable *table = hm_table_get(rel);
	HmReader *reader = &plan->reader;
	HmAnalyzedSize *analyzed = &plan->analyzed;
	HmBacklog backlog;
	double row_pages;

	/* The active snapshot will keep what ours sees from being vacuumed. */
	if (!hm_table_has_key(table) || !ActiveSnapshotSet() ||
		hm_is_hashed_otherwise(table, GetActiveSnapshot()) || !hm_reader_open_latest(reader, rel))
		return;

	plan->file_blocks = file_blocks;
	analyzed->heap_pages = hm_space_measure_heap(rel, plan->file_blocks).pages;
	if (hm_reader_is_empty(reader) && analyzed->heap_pages == plan->file_blocks)
	{
		hm_reader_close_latest(reader);
		return;
	}

	if (reader->manifest->nbottom > 0 && hm_base_is_empty(reader))
		analyzed->heap_pages = plan->file_blocks = 0;
	hm_reader_measure(reader, PG_INT64_MAX, &backlog);
	plan->one_key_in = choose_one_key_in(reader, &backlog);
	plan->overlay = plan->one_key_in > 1
						? hm_overlay_of_some(reader, HM_BOTTOM_ALL, hm_key_is_sampled, plan)
						: hm_overlay_of_table(reader);
	row_pages = pages_per_row(rel, plan->overlay->rows);
	analyzed->file = rel->rd_rel->relfilenode;
	analyzed->entries = (double) backlog.entries;
	analyzed->oldest = (double) backlog.oldest;
	analyzed->merged_rows = (double) hm_row_store_count(plan->overlay->rows) * plan->one_key_in;
	analyzed->added_rows =
		analyzed->merged_rows - (double) plan->overlay->counts.rows_superseded * plan->one_key_in;
	analyzed->fold_pages = ceil(analyzed->merged_rows * row_pages);
	divide_into_blocks(plan, ceil(Max(analyzed->added_rows, 0) * row_pages));

	/* The reader stays open only to keep the overlay, at most as long as the memory context. */
	plan->snapshot = palloc(EstimateSnapshotSpace(reader->snapshot));
	SerializeSnapshot(reader->snapshot, plan->snapshot);
	UnregisterSnapshot(reader->snapshot);
	reader->snapshot = NULL;
}
