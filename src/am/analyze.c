/*
 * analyze.c
 *	  ANALYZE's sample of the merged table.
 *
 * ANALYZE asks for a table's size, picks blocks at random, and scales up what it finds in them.  It
 * also divides a parent's sample among the children by their sizes, and passes over those that have
 * no block.  So it is told the size that the merged rows would have as a heap.  The first of those
 * made-up blocks each stand for a stretch of the file, and the others for a stretch of the overlay.
 * Every row is in exactly one, so all have the same chance, however many pages hold none.
 *
 * Merging a key costs a probe, and the snapshot keeps retired runs meanwhile.  So with much
 * pending, only one key in so many takes part, chosen by its hash, and stands for the others.
 *
 * Unlike a heap, the base is read under an MVCC snapshot.  It is the overlay's, as a concurrent
 * compaction would otherwise have a key counted twice or not at all.
 */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "commands/vacuum.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/spccache.h"
#include "utils/syscache.h"

#include "am/callbacks.h"
#include "am/census.h"
#include "am/planner.h"
#include "compat.h"
#include "read/key_change.h"
#include "read/overlay.h"
#include "read/stream.h"
#include "storage/space.h"
#include "table/cache.h"
#include "table/counters.h"

/* The memory context in which do_analyze_rel() takes its sample */
#define ANALYZE_CONTEXT_NAME "Analyze"

#define HM_SO_SAMPLE (1U << 29)
#define ROWS_TO_MEASURE 256

/* See std_typanalyze(). */
#define ROWS_PER_TARGET 300
#define MIN_KEYS_MERGED 30000
#define SPARE_ROWS_FACTOR 2

/* If updates would add less than this share to the heap, they may as well be counted in. */
#define NEGLIGIBLE_SHARE 0.02

/* A table as ANALYZE is shown it */
typedef struct Layout
{
	Oid relid;
	bool for_parent; /* its sample is part of its own or another table's inheritance tree */
	bool sampled;

	/* NULL if heap can take the sample, and then nothing below is set. */
	char *snapshot; /* serialized, so that a child that is passed over has nothing to release */
	HmReader reader;
	HmOverlay *overlay;
	int one_key_in;
	HmCensus census;

	BlockNumber file_blocks;
	BlockNumber base_blocks; /* made up, as are the next */
	BlockNumber overlay_blocks;
} Layout;

typedef struct Sample
{
	TableScanDescData desc;
	Layout *layout;
	BufferAccessStrategy strategy;
	int blocks_done;
	double rows_found;

#if PG_VERSION_NUM >= 170000
	List *chosen; /* all the blocks to sample */
	int blocks_prefetched;
#endif

	/* What is left of the current block: pages of the file, or rows of the overlay */
	bool in_base;
	int64 next;
	int64 end;

	/* The current page, which is pinned, and its rows that stand */
	Buffer buffer;
	OffsetNumber offsets[MaxHeapTuplesPerPage];
	int noffsets;
	int next_offset;
	HeapTupleData row;
} Sample;

/* The layouts of the sample being taken, in ANALYZE's memory context.  ANALYZE does not nest. */
static HTAB *layouts = NULL;

/* The access method, before this file's callbacks */
static TableAmRoutine inner;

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
divide_into_blocks(Layout *layout, double added_pages)
{
	double heap_pages = layout->census.heap_pages;
	double fold_pages = layout->census.fold_pages;
	double least_base = layout->file_blocks > 0 ? 1 : 0;
	double least_overlay = fold_pages > 0 ? 1 : 0;
	double total = heap_pages + added_pages;
	double base;

	/* Where it can be, a block is the page of that number, which is what 15 and 16 prefetch. */
	if (fold_pages - added_pages <= heap_pages * NEGLIGIBLE_SHARE)
		total = heap_pages + fold_pages;
	total = Max(Min(total, max_blocks(RelationGetNumberOfBlocks(layout->reader.rel))),
				least_base + least_overlay);
	base = rint(total * heap_pages / Max(heap_pages + fold_pages, 1));
	base = Min(Max(base, least_base), total - least_overlay);

	layout->base_blocks = (BlockNumber) base;
	layout->overlay_blocks = (BlockNumber) (total - base);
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
choose_thinning(HmReader *reader, const HmBacklog *backlog)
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

static bool
takes_part(const Datum *key, void *arg)
{
	Layout *layout = arg;

	return murmurhash32((uint32) hm_key_hash(layout->reader.table->key, key)) %
			   layout->one_key_in ==
		   0;
}

/* Merge the delta, and lay the table out.  Leaves the layout alone if heap can take the sample. */
static void
lay_out(Layout *layout, Relation rel)
{
	HmTable *table = hm_table_get(rel);
	HmReader *reader = &layout->reader;
	HmCensus *census = &layout->census;
	HmBacklog backlog;
	double row_pages;

	/* The active snapshot will keep what ours sees from being vacuumed. */
	if (!hm_table_has_key(table) || !ActiveSnapshotSet() ||
		hm_is_hashed_otherwise(table, GetActiveSnapshot()) || !hm_reader_open_latest(reader, rel))
		return;

	layout->file_blocks = (BlockNumber) (inner.relation_size(rel, MAIN_FORKNUM) / BLCKSZ);
	census->heap_pages = hm_space_measure_heap(rel, layout->file_blocks).pages;
	if (hm_reader_is_empty(reader) && census->heap_pages == layout->file_blocks)
	{
		hm_reader_close_latest(reader);
		return;
	}

	if (reader->manifest->nbottom > 0 && hm_base_is_empty(reader))
		census->heap_pages = layout->file_blocks = 0;
	hm_reader_measure(reader, PG_INT64_MAX, &backlog);
	layout->one_key_in = choose_thinning(reader, &backlog);
	layout->overlay = layout->one_key_in > 1 ? hm_overlay_of_some(reader, takes_part, layout)
											 : hm_overlay_of_table(reader);
	row_pages = pages_per_row(rel, layout->overlay->rows);
	census->file = rel->rd_rel->relfilenode;
	census->entries = (double) backlog.entries;
	census->oldest = (double) backlog.oldest;
	census->merged_rows = (double) hm_row_store_count(layout->overlay->rows) * layout->one_key_in;
	census->added_rows =
		census->merged_rows - (double) layout->overlay->counts.rows_superseded * layout->one_key_in;
	census->fold_pages = ceil(census->merged_rows * row_pages);
	divide_into_blocks(layout, ceil(Max(census->added_rows, 0) * row_pages));

	/* The reader stays open only to keep the overlay, at most as long as the memory context. */
	layout->snapshot = palloc(EstimateSnapshotSpace(reader->snapshot));
	SerializeSnapshot(reader->snapshot, layout->snapshot);
	UnregisterSnapshot(reader->snapshot);
	reader->snapshot = NULL;
}

static void
forget_layouts(void *arg)
{
	layouts = NULL;
}

static void
begin_layouts(void)
{
	MemoryContextCallback *on_free = palloc0(sizeof(MemoryContextCallback));
	HASHCTL options = {
		.keysize = sizeof(Oid), .entrysize = sizeof(Layout), .hcxt = CurrentMemoryContext};

	on_free->func = forget_layouts;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, on_free);
	layouts = hash_create("hudimerge samples", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/*
 * relation_size.  Only the memory context tells that it is ANALYZE's sampling that asks.  That asks
 * once before it scans a table, and once more beforehand for each member of an inheritance tree.
 * The size for relpages is asked for earlier, in another context, and is the true one.
 */
static uint64
size_of_fork(Relation rel, ForkNumber fork)
{
	Layout *layout;
	bool found;

	if (fork != MAIN_FORKNUM || strcmp(CurrentMemoryContext->name, ANALYZE_CONTEXT_NAME) != 0)
		return inner.relation_size(rel, fork);

	if (layouts == NULL)
		begin_layouts();
	layout = hash_search(layouts, &RelationGetRelid(rel), HASH_ENTER, &found);
	if (found)
		layout->for_parent = true;
	else
	{
		/* Under another name, so that the merge is told the truth if it asks. */
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(CurrentMemoryContext, "hudimerge layout", ALLOCSET_SMALL_SIZES));

		*layout = (Layout){.relid = RelationGetRelid(rel)};
		lay_out(layout, rel);
		MemoryContextSwitchTo(caller);
	}
	if (layout->snapshot == NULL || layout->sampled)
		return inner.relation_size(rel, fork);
	return ((uint64) layout->base_blocks + layout->overlay_blocks) * BLCKSZ;
}

static bool
is_sample(TableScanDesc desc)
{
	return (desc->rs_flags & HM_SO_SAMPLE) != 0;
}

static TableScanDesc
begin_scan(Relation rel, Snapshot snapshot, int nkeys, ScanKey keys, ParallelTableScanDesc parallel,
		   uint32 flags)
{
	Layout *layout = (flags & SO_TYPE_ANALYZE) && layouts != NULL
						 ? hash_search(layouts, &RelationGetRelid(rel), HASH_FIND, NULL)
						 : NULL;
	Sample *sample;

	if (layout == NULL)
		return inner.scan_begin(rel, snapshot, nkeys, keys, parallel, flags);
	layout->sampled = true;
	if (layout->snapshot == NULL)
	{
		if (!layout->for_parent)
			hm_census_write(rel, NULL);
		return inner.scan_begin(rel, snapshot, nkeys, keys, parallel, flags);
	}

	sample = palloc0(sizeof(Sample));
	sample->desc.rs_rd = rel;
	sample->desc.rs_flags = flags | HM_SO_SAMPLE;
	sample->desc.rs_snapshot = RegisterSnapshot(RestoreSnapshot(layout->snapshot));
	sample->layout = layout;
	return &sample->desc;
}

/* Where part 'number' begins, when 'count' things are cut into 'parts' equal ones */
static int64
start_of_part(uint64 count, BlockNumber parts, BlockNumber number)
{
	return (int64) (count / parts * number + count % parts * number / parts);
}

static void
enter_block(Sample *sample, BlockNumber block)
{
	const Layout *layout = sample->layout;
	bool in_base = block < layout->base_blocks;
	uint64 count = in_base ? layout->file_blocks : hm_row_store_count(layout->overlay->rows);
	BlockNumber parts = in_base ? layout->base_blocks : layout->overlay_blocks;
	BlockNumber number = in_base ? block : block - layout->base_blocks;

	sample->in_base = in_base;
	sample->next = start_of_part(count, parts, number);
	sample->end = start_of_part(count, parts, number + 1);
	sample->blocks_done++;
}

#if PG_VERSION_NUM >= 170000

/* Prefetch the first page of each of the next few blocks. */
static void
prefetch_blocks(Sample *sample)
{
	const Layout *layout = sample->layout;
	Relation rel = sample->desc.rs_rd;
	int ahead = get_tablespace_maintenance_io_concurrency(rel->rd_rel->reltablespace);
	int end = Min(sample->blocks_done + ahead, list_length(sample->chosen));

	while (ahead > 0 && sample->blocks_prefetched < end)
	{
		BlockNumber block = (BlockNumber) list_nth_int(sample->chosen, sample->blocks_prefetched++);

		if (block < layout->base_blocks)
			PrefetchBuffer(
				rel, MAIN_FORKNUM,
				(BlockNumber) start_of_part(layout->file_blocks, layout->base_blocks, block));
	}
}

/* The stream must not read the made-up blocks, so only their numbers are taken from it. */
static bool
next_block(TableScanDesc desc, ReadStream *stream)
{
	Sample *sample = (Sample *) desc;
	BlockNumber block;

	if (!is_sample(desc))
		return inner.scan_analyze_next_block(desc, stream);
	if (sample->blocks_done == 0)
		while (BlockNumberIsValid(block = read_stream_next_block(stream, &sample->strategy)))
			sample->chosen = lappend_int(sample->chosen, (int) block);
	if (sample->blocks_done == list_length(sample->chosen))
		return false;
	prefetch_blocks(sample);
	enter_block(sample, (BlockNumber) list_nth_int(sample->chosen, sample->blocks_done));
	return true;
}

#else

static bool
next_block(TableScanDesc desc, BlockNumber block, BufferAccessStrategy strategy)
{
	if (!is_sample(desc))
		return inner.scan_analyze_next_block(desc, block, strategy);
	((Sample *) desc)->strategy = strategy;
	enter_block((Sample *) desc, block);
	return true;
}

#endif

/* Point sample->row at a tuple of the current page. */
static HeapTuple
row_at(Sample *sample, OffsetNumber offset)
{
	Page page = BufferGetPage(sample->buffer);
	ItemId item = PageGetItemId(page, offset);

	sample->row.t_data = (HeapTupleHeader) PageGetItem(page, item);
	sample->row.t_len = ItemIdGetLength(item);
	sample->row.t_tableOid = RelationGetRelid(sample->desc.rs_rd);
	ItemPointerSet(&sample->row.t_self, BufferGetBlockNumber(sample->buffer), offset);
	return &sample->row;
}

static void
leave_page(Sample *sample)
{
	if (BufferIsValid(sample->buffer))
		ReleaseBuffer(sample->buffer);
	sample->buffer = InvalidBuffer;
	sample->noffsets = sample->next_offset = 0;
}

/* Pin a page, list its rows that stand, and count the dead.  A superseded row is neither. */
static void
read_page(Sample *sample, BlockNumber block, TransactionId oldest_xmin, double *dead_rows)
{
	const uint64 *superseded = hm_overlay_page(sample->layout->overlay, block);
	OffsetNumber last;
	Buffer buffer;

#if PG_VERSION_NUM >= 180000
	vacuum_delay_point(true);
#else
	vacuum_delay_point();
#endif
	sample->buffer = buffer =
		ReadBufferExtended(sample->desc.rs_rd, MAIN_FORKNUM, block, RBM_NORMAL, sample->strategy);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	last = PageGetMaxOffsetNumber(BufferGetPage(buffer));
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(BufferGetPage(buffer), offset);
		HeapTuple row = ItemIdIsNormal(item) ? row_at(sample, offset) : NULL;

		if (row == NULL)
			*dead_rows += ItemIdIsDead(item);
		else if (!HeapTupleSatisfiesVisibility(row, sample->desc.rs_snapshot, buffer))
		{
			HTSV_Result state = HeapTupleSatisfiesVacuum(row, oldest_xmin, buffer);

			*dead_rows += state != HEAPTUPLE_LIVE && state != HEAPTUPLE_INSERT_IN_PROGRESS;
		}
		else if (!hm_page_has(superseded, offset))
			sample->offsets[sample->noffsets++] = offset;
	}
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
}

static bool
next_base_row(Sample *sample, TransactionId oldest_xmin, double *dead_rows, TupleTableSlot *slot)
{
	while (sample->next_offset == sample->noffsets)
	{
		ExecClearTuple(slot);
		leave_page(sample);
		if (sample->next == sample->end)
			return false;
		read_page(sample, (BlockNumber) sample->next++, oldest_xmin, dead_rows);
	}
	ExecStoreBufferHeapTuple(row_at(sample, sample->offsets[sample->next_offset++]), slot,
							 sample->buffer);
	return true;
}

/*
 * ANALYZE sorts its sample by TID, to find each column's correlation.  Merged rows are given TIDs
 * that put them after the base and in key order, as compaction will.
 */
static bool
next_overlay_row(Sample *sample, TupleTableSlot *slot)
{
	const Layout *layout = sample->layout;
	int64 position = sample->next;
	HeapTupleData row;

	if (position == sample->end)
		return false;
	hm_row_store_get(layout->overlay->rows, sample->next++, &row);
	ItemPointerSet(&row.t_self, layout->file_blocks + (BlockNumber) (position / MaxOffsetNumber),
				   FirstOffsetNumber + position % MaxOffsetNumber);
	hm_store_row(slot, &row, layout->relid);
	return true;
}

static bool
next_base_row_taking_part(Sample *sample, TransactionId oldest_xmin, double *dead_rows,
						  TupleTableSlot *slot)
{
	Layout *layout = sample->layout;
	Datum key[INDEX_MAX_KEYS];

	while (next_base_row(sample, oldest_xmin, dead_rows, slot))
	{
		if (layout->one_key_in == 1)
			return true;
		hm_key_extract(layout->reader.table->key, &sample->row, key);
		if (takes_part(key, layout))
			return true;
	}
	return false;
}

static bool
next_tuple(TableScanDesc desc, TransactionId oldest_xmin, double *live_rows, double *dead_rows,
		   TupleTableSlot *slot)
{
	Sample *sample = (Sample *) desc;

	if (!is_sample(desc))
		return inner.scan_analyze_next_tuple(desc, oldest_xmin, live_rows, dead_rows, slot);
	if (!(sample->in_base ? next_base_row_taking_part(sample, oldest_xmin, dead_rows, slot)
						  : next_overlay_row(sample, slot)))
		return false;
	sample->rows_found += sample->layout->one_key_in;
	*live_rows += sample->layout->one_key_in;
	return true;
}

static void
end_scan(TableScanDesc desc)
{
	Sample *sample = (Sample *) desc;
	Layout *layout;

	if (!is_sample(desc))
	{
		inner.scan_end(desc);
		return;
	}
	layout = sample->layout;
	if (!layout->for_parent)
	{
		double blocks = (double) layout->base_blocks + layout->overlay_blocks;

		/* This must be the very number that ANALYZE arrives at. */
		layout->census.rows =
			floor(sample->rows_found / Max(sample->blocks_done, 1) * blocks + 0.5);
		hm_census_write(desc->rs_rd, &layout->census);

		/* n_live_tup is about to be the merged count, and folding would add the new keys again. */
		hm_discount_live_rows(desc->rs_rd, layout->census.added_rows -
											   (double) layout->reader.manifest->bottom_rows);
	}
	leave_page(sample);
	hm_reader_close(&layout->reader);
	UnregisterSnapshot(desc->rs_snapshot);
	pfree(sample);
}

void
hm_install_analyze_callbacks(TableAmRoutine *routine)
{
	inner = *routine;
	routine->relation_size = size_of_fork;
	routine->scan_begin = begin_scan;
	routine->scan_end = end_scan;
	routine->scan_analyze_next_block = next_block;
	routine->scan_analyze_next_tuple = next_tuple;
}
