/*
 * analyze.c
 *	  ANALYZE's sample of the merged table, taken as analyze_plan.h lays it out.
 *
 * Unlike a heap, the base is read under an MVCC snapshot.  It is the overlay's, as a concurrent
 * compaction would otherwise have a key counted twice or not at all.
 */
#include "postgres.h"

#include <math.h>

#include "access/heapam.h"
#include "am/analyze_plan.h"
#include "commands/vacuum.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/spccache.h"
#include "utils/syscache.h"

#include "am/callbacks.h"
#include "compat.h"
#include "table/counters.h"

/* The memory context in which do_analyze_rel() takes its sample */
#define ANALYZE_CONTEXT_NAME "Analyze"

#define HM_SO_SAMPLE (1U << 29)

typedef struct Sample
{
	TableScanDescData desc;
	HmSamplePlan *plan;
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

/* The plans of the sample being taken, in ANALYZE's memory context.  ANALYZE does not nest. */
static HTAB *plans = NULL;

/* The access method, before this file's callbacks */
static TableAmRoutine inner;

static void
forget_plans(void *arg)
{
	plans = NULL;
}

static void
begin_plans(void)
{
	MemoryContextCallback *on_free = palloc0(sizeof(MemoryContextCallback));
	HASHCTL options = {
		.keysize = sizeof(Oid), .entrysize = sizeof(HmSamplePlan), .hcxt = CurrentMemoryContext};

	on_free->func = forget_plans;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, on_free);
	plans = hash_create("hudimerge samples", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

/*
 * relation_size.  Only the memory context tells that it is ANALYZE's sampling that asks.  That asks
 * once before it scans a table, and once more beforehand for each member of an inheritance tree.
 * The size for relpages is asked for earlier, in another context, and is the true one.
 */
static uint64
size_of_fork(Relation rel, ForkNumber fork)
{
	HmSamplePlan *plan;
	bool found;

	if (fork != MAIN_FORKNUM || strcmp(CurrentMemoryContext->name, ANALYZE_CONTEXT_NAME) != 0)
		return inner.relation_size(rel, fork);

	if (plans == NULL)
		begin_plans();
	plan = hash_search(plans, &RelationGetRelid(rel), HASH_ENTER, &found);
	if (found)
		plan->for_parent = true;
	else
	{
		/* Under another name, so that the merge is told the truth if it asks. */
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(CurrentMemoryContext, "hudimerge plan", ALLOCSET_SMALL_SIZES));

		*plan = (HmSamplePlan){.relid = RelationGetRelid(rel)};
		hm_plan_sample(plan, rel, (BlockNumber) (inner.relation_size(rel, MAIN_FORKNUM) / BLCKSZ));
		MemoryContextSwitchTo(caller);
	}
	if (plan->snapshot == NULL || plan->sampled)
		return inner.relation_size(rel, fork);
	return ((uint64) plan->base_blocks + plan->overlay_blocks) * BLCKSZ;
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
	HmSamplePlan *plan = (flags & SO_TYPE_ANALYZE) && plans != NULL
							 ? hash_search(plans, &RelationGetRelid(rel), HASH_FIND, NULL)
							 : NULL;
	Sample *sample;

	if (plan == NULL)
		return inner.scan_begin(rel, snapshot, nkeys, keys, parallel, flags);
	plan->sampled = true;
	if (plan->snapshot == NULL)
	{
		if (!plan->for_parent)
			hm_analyzed_size_write(rel, NULL);
		return inner.scan_begin(rel, snapshot, nkeys, keys, parallel, flags);
	}

	sample = palloc0(sizeof(Sample));
	sample->desc.rs_rd = rel;
	sample->desc.rs_flags = flags | HM_SO_SAMPLE;
	sample->desc.rs_snapshot = RegisterSnapshot(RestoreSnapshot(plan->snapshot));
	sample->plan = plan;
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
	const HmSamplePlan *plan = sample->plan;
	bool in_base = block < plan->base_blocks;
	uint64 count = in_base ? plan->file_blocks : hm_row_store_count(plan->overlay->rows);
	BlockNumber parts = in_base ? plan->base_blocks : plan->overlay_blocks;
	BlockNumber number = in_base ? block : block - plan->base_blocks;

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
	const HmSamplePlan *plan = sample->plan;
	Relation rel = sample->desc.rs_rd;
	int ahead = get_tablespace_maintenance_io_concurrency(rel->rd_rel->reltablespace);
	int end = Min(sample->blocks_done + ahead, list_length(sample->chosen));

	while (ahead > 0 && sample->blocks_prefetched < end)
	{
		BlockNumber block = (BlockNumber) list_nth_int(sample->chosen, sample->blocks_prefetched++);

		if (block < plan->base_blocks)
			PrefetchBuffer(
				rel, MAIN_FORKNUM,
				(BlockNumber) start_of_part(plan->file_blocks, plan->base_blocks, block));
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
	const uint64 *superseded = hm_overlay_page(sample->plan->overlay, block);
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
	const HmSamplePlan *plan = sample->plan;
	int64 position = sample->next;
	HeapTupleData row;

	if (position == sample->end)
		return false;
	hm_row_store_get(plan->overlay->rows, sample->next++, &row);
	ItemPointerSet(&row.t_self, plan->file_blocks + (BlockNumber) (position / MaxOffsetNumber),
				   FirstOffsetNumber + position % MaxOffsetNumber);
	hm_store_row(slot, &row, plan->relid);
	return true;
}

static bool
next_sampled_base_row(Sample *sample, TransactionId oldest_xmin, double *dead_rows,
					  TupleTableSlot *slot)
{
	HmSamplePlan *plan = sample->plan;
	Datum key[INDEX_MAX_KEYS];

	while (next_base_row(sample, oldest_xmin, dead_rows, slot))
	{
		if (plan->one_key_in == 1)
			return true;
		hm_key_extract(plan->reader.table->key, &sample->row, key);
		if (hm_key_is_sampled(key, plan))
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
	if (!(sample->in_base ? next_sampled_base_row(sample, oldest_xmin, dead_rows, slot)
						  : next_overlay_row(sample, slot)))
		return false;
	sample->rows_found += sample->plan->one_key_in;
	*live_rows += sample->plan->one_key_in;
	return true;
}

static void
end_scan(TableScanDesc desc)
{
	Sample *sample = (Sample *) desc;
	HmSamplePlan *plan;

	if (!is_sample(desc))
	{
		inner.scan_end(desc);
		return;
	}
	plan = sample->plan;
	if (!plan->for_parent)
	{
		double blocks = (double) plan->base_blocks + plan->overlay_blocks;

		/* This must be the very number that ANALYZE arrives at. */
		plan->analyzed.rows =
			floor(sample->rows_found / Max(sample->blocks_done, 1) * blocks + 0.5);
		hm_analyzed_size_write(desc->rs_rd, &plan->analyzed);

		/* n_live_tup is about to be the merged count, and folding would add the new keys again. */
		hm_discount_live_rows(desc->rs_rd, plan->analyzed.added_rows -
											   (double) plan->reader.manifest->bottom_rows);
	}
	leave_page(sample);
	hm_reader_close(&plan->reader);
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
