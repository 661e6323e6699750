/*
 * scan.c
 *	  Sequential, parallel and TID range scans.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "postgres/scan.h"
#include "postgres/seams.h"
#include "table/batch.h"

/* Every participant builds the same overlay, and they share out its rows. */
typedef struct ParallelScan
{
	ParallelBlockTableScanDescData blocks;
	pg_atomic_uint64 rows_taken;
} ParallelScan;

#define ROWS_PER_CLAIM 256

static void
rewind_scan(HmScan *scan)
{
	scan->block = InvalidBlockNumber;
	scan->past_base = scan->started = false;
	scan->position = -1;
	scan->limit = 0;
	scan->sample_page = InvalidBlockNumber;
}

static TableScanDesc
begin_scan(Relation rel, Snapshot snapshot, int nkeys, ScanKey keys, ParallelTableScanDesc parallel,
		   uint32 flags)
{
	HmReader reader;
	HmScan *scan;

	if (flags & (SO_TYPE_TIDSCAN | SO_TYPE_ANALYZE))
		return heap_beginscan(rel, snapshot, nkeys, keys, parallel, flags);

	hm_batches_flush_for_read(RelationGetRelid(rel), snapshot);
	if (!hm_reader_open(&reader, rel, snapshot))
		return heap_beginscan(rel, snapshot, nkeys, keys, parallel, flags);
	if (hm_reader_is_empty(&reader))
	{
		hm_reader_close(&reader);
		return heap_beginscan(rel, snapshot, nkeys, keys, parallel, flags);
	}

#if PG_VERSION_NUM >= 170000 && PG_VERSION_NUM < 180000
	flags |= SO_NEED_TUPLES;
#endif
	scan = palloc0(sizeof(HmScan));
	scan->base = heap_beginscan(rel, snapshot, nkeys, keys, parallel, flags);
	scan->desc = *scan->base;
	scan->desc.rs_flags |= HM_SO_MERGED;
	scan->reader = reader;
	rewind_scan(scan);
	return &scan->desc;
}

TableScanDesc
hm_scan_unwrap(TableScanDesc desc)
{
	HmScan *scan = (HmScan *) desc;

	if (!hm_scan_is_merged(desc))
		return desc;

	/* A parallel bitmap scan gives its descriptor an equal snapshot to release. */
	scan->base->rs_snapshot = desc->rs_snapshot;
	scan->base->rs_flags |= desc->rs_flags & SO_TEMP_SNAPSHOT;
	desc = scan->base;
	if (scan->hashed != NULL)
		hm_hashed_delta_free(scan->hashed);
	hm_reader_close(&scan->reader);
	pfree(scan);
	return desc;
}

static void
end_scan(TableScanDesc desc)
{
	heap_endscan(hm_scan_unwrap(desc));
}

static TableScanDesc
base_of(TableScanDesc desc)
{
	return hm_scan_is_merged(desc) ? ((HmScan *) desc)->base : desc;
}

static void
rescan(TableScanDesc desc, ScanKey keys, bool set_params, bool allow_strategy, bool allow_sync,
	   bool allow_page_mode)
{
	heap_rescan(base_of(desc), keys, set_params, allow_strategy, allow_sync, allow_page_mode);
	if (hm_scan_is_merged(desc))
		rewind_scan((HmScan *) desc);
}

static HmOverlay *
overlay_of(HmScan *scan)
{
	if (unlikely(scan->overlay == NULL))
		scan->overlay = hm_overlay_of_table(&scan->reader);
	return scan->overlay;
}

static HmRowStore *
rows_after_base(HmScan *scan)
{
	return scan->hashed != NULL ? hm_hashed_delta_rest(scan->hashed) : overlay_of(scan)->rows;
}

int64
hm_scan_row_count(HmScan *scan)
{
	return hm_row_store_count(rows_after_base(scan));
}

static pg_noinline void
enter_page(HmScan *scan, BlockNumber block)
{
	HeapScanDesc base = (HeapScanDesc) scan->base;

	scan->flagged = scan->hashed != NULL
						? hm_hashed_delta_screen(scan->hashed, BufferGetPage(base->rs_cbuf),
												 base->rs_vistuples, (int) base->rs_ntuples)
						: hm_overlay_page(overlay_of(scan), block);
	scan->block = block;
}

static inline bool
is_flagged(HmScan *scan, ItemPointer tid)
{
	if (unlikely(ItemPointerGetBlockNumberNoCheck(tid) != scan->block))
		enter_page(scan, ItemPointerGetBlockNumberNoCheck(tid));
	return hm_page_has(scan->flagged, ItemPointerGetOffsetNumberNoCheck(tid));
}

bool
hm_scan_supersedes(HmScan *scan, ItemPointer tid)
{
	Assert(scan->hashed == NULL);
	return is_flagged(scan, tid);
}

void
hm_scan_store_row(HmScan *scan, int64 position, TupleTableSlot *slot)
{
	HeapTupleData row;

	hm_row_store_get(rows_after_base(scan), position, &row);
	hm_store_row(slot, &row, RelationGetRelid(scan->desc.rs_rd));
}

static bool
step_in_parallel(HmScan *scan, int64 count)
{
	if (++scan->position >= scan->limit)
	{
		ParallelScan *parallel = (ParallelScan *) scan->desc.rs_parallel;

		scan->position = (int64) pg_atomic_fetch_add_u64(&parallel->rows_taken, ROWS_PER_CLAIM);
		scan->limit = Min(scan->position + ROWS_PER_CLAIM, count);
	}
	return scan->position < count;
}

static bool
is_in_scan(HmScan *scan, TupleTableSlot *slot)
{
	TableScanDesc base = scan->base;

	if (base->rs_flags & SO_TYPE_TIDRANGESCAN)
		return ItemPointerCompare(&slot->tts_tid, &scan->min_tid) >= 0 &&
			   ItemPointerCompare(&slot->tts_tid, &scan->max_tid) <= 0;

	for (int i = 0; i < base->rs_nkeys; i++)
	{
		ScanKey key = &base->rs_key[i];
		bool isnull;
		Datum value = slot_getattr(slot, key->sk_attno, &isnull);

		if (isnull || (key->sk_flags & SK_ISNULL) ||
			!DatumGetBool(
				FunctionCall2Coll(&key->sk_func, key->sk_collation, value, key->sk_argument)))
			return false;
	}
	return true;
}

static bool
next_overlay_row(HmScan *scan, ScanDirection direction, TupleTableSlot *slot)
{
	int64 count = hm_scan_row_count(scan);

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (scan->desc.rs_parallel != NULL)
		{
			if (!step_in_parallel(scan, count))
				break;
		}
		else
		{
			scan->position = Min(scan->position + direction, count);
			if (scan->position < 0 || scan->position == count)
				break;
		}
		hm_scan_store_row(scan, scan->position, slot);
		if (is_in_scan(scan, slot))
			return true;
	}
	ExecClearTuple(slot);
	return false;
}

static void
start_pass(HmScan *scan, ScanDirection direction)
{
	TableScanDesc base = scan->base;

	scan->started = true;
	scan->past_base = ScanDirectionIsBackward(direction);

	/* A hashed delta knows which keys are new only after it has seen every row of the base. */
	if (scan->past_base && scan->hashed != NULL)
	{
		hm_hashed_delta_free(scan->hashed);
		scan->hashed = NULL;
	}
	else if (!scan->past_base && scan->hashed == NULL && scan->overlay == NULL &&
			 (base->rs_flags & SO_TYPE_SEQSCAN) && (base->rs_flags & SO_ALLOW_PAGEMODE) &&
			 base->rs_parallel == NULL && base->rs_nkeys == 0)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));

		scan->hashed = hm_hashed_delta_create(&scan->reader, ((HeapScanDesc) base)->rs_nblocks);
		MemoryContextSwitchTo(caller);
	}
	scan->position = scan->past_base ? hm_scan_row_count(scan) : -1;
}

/* Heap's scan starts over from the far end after it has run out, which suits a change of direction.
 */
static pg_attribute_always_inline bool
next_merged(HmScan *scan, ScanDirection direction, TupleTableSlot *slot,
			bool (*next_in_base)(TableScanDesc, ScanDirection, TupleTableSlot *))
{
	if (unlikely(!scan->started))
		start_pass(scan, direction);
	if (scan->past_base)
	{
		if (next_overlay_row(scan, direction, slot))
			return true;
		if (ScanDirectionIsForward(direction))
			return false;
		scan->past_base = false;
	}
	while (next_in_base(scan->base, direction, slot))
		if (!is_flagged(scan, &slot->tts_tid) ||
			(scan->hashed != NULL && hm_hashed_delta_merge(scan->hashed, slot)))
			return true;
	if (ScanDirectionIsBackward(direction))
		return false;
	scan->past_base = true;
	scan->position = -1;
	return next_overlay_row(scan, direction, slot);
}

static pg_noinline bool
next_merged_row(HmScan *scan, ScanDirection direction, TupleTableSlot *slot)
{
	return next_merged(scan, direction, slot, heap_getnextslot);
}

static bool
next_row(TableScanDesc desc, ScanDirection direction, TupleTableSlot *slot)
{
	if (!hm_scan_is_merged(desc))
		return heap_getnextslot(desc, direction, slot);
	return next_merged_row((HmScan *) desc, direction, slot);
}

static void
set_tid_range(TableScanDesc desc, ItemPointer min_tid, ItemPointer max_tid)
{
	heap_set_tidrange(base_of(desc), min_tid, max_tid);
	if (hm_scan_is_merged(desc))
	{
		((HmScan *) desc)->min_tid = *min_tid;
		((HmScan *) desc)->max_tid = *max_tid;
	}
}

static bool
next_row_in_range(TableScanDesc desc, ScanDirection direction, TupleTableSlot *slot)
{
	if (!hm_scan_is_merged(desc))
		return heap_getnextslot_tidrange(desc, direction, slot);
	return next_merged((HmScan *) desc, direction, slot, heap_getnextslot_tidrange);
}

static Size
estimate_parallel_scan(Relation rel)
{
	return sizeof(ParallelScan);
}

static Size
initialize_parallel_scan(Relation rel, ParallelTableScanDesc desc)
{
	table_block_parallelscan_initialize(rel, desc);
	pg_atomic_init_u64(&((ParallelScan *) desc)->rows_taken, 0);
	return sizeof(ParallelScan);
}

static void
reinitialize_parallel_scan(Relation rel, ParallelTableScanDesc desc)
{
	table_block_parallelscan_reinitialize(rel, desc);
	pg_atomic_write_u64(&((ParallelScan *) desc)->rows_taken, 0);
}

void
hm_install_scan_callbacks(TableAmRoutine *routine)
{
	routine->scan_begin = begin_scan;
	routine->scan_end = end_scan;
	routine->scan_rescan = rescan;
	routine->scan_getnextslot = next_row;
	routine->scan_set_tidrange = set_tid_range;
	routine->scan_getnextslot_tidrange = next_row_in_range;
	routine->parallelscan_estimate = estimate_parallel_scan;
	routine->parallelscan_initialize = initialize_parallel_scan;
	routine->parallelscan_reinitialize = reinitialize_parallel_scan;
	hm_install_bitmap_callbacks(routine);
	hm_install_sample_callbacks(routine);
}
