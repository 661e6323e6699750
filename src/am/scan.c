/*
 * scan.c
 *	  Sequential, parallel and TID range scans.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "am/callbacks.h"
#include "am/scan.h"
#include "am/scan_parallel.h"
#include "util/prefetch.h"

#define PAGES_AFTER_MISS 1024

static void
rewind_scan(HmScan *scan)
{
	scan->block = InvalidBlockNumber;
	scan->past_base = scan->started = false;
	scan->position = -1;
	scan->limit = 0;
	scan->sample_page = InvalidBlockNumber;
}

/*
 * scan_begin.  Returns heap's own descriptor if there is nothing to merge, and also for ANALYZE,
 * which merges in analyze.c, and for TID scans, which merge in fetch.c.
 */
static TableScanDesc
begin_scan(Relation rel, Snapshot snapshot, int nkeys, ScanKey keys, ParallelTableScanDesc parallel,
		   uint32 flags)
{
	HmReader reader;
	HmScan *scan;

	if (flags & (SO_TYPE_TIDSCAN | SO_TYPE_ANALYZE))
		return heap_beginscan(rel, snapshot, nkeys, keys, parallel, flags);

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
	hm_reader_count(&scan->reader, &scan->counts, CurrentMemoryContext);
	rewind_scan(scan);
	return &scan->desc;
}

static void
free_hashed(HmScan *scan)
{
	if (scan->hashed != NULL)
		hm_hashed_delta_free(scan->hashed);
	scan->hashed = NULL;
}

static void
end_stream(HmScan *scan)
{
	if (scan->stream != NULL)
		hm_row_stream_end(scan->stream);
	scan->stream = NULL;
}

static void
free_superseded(HmScan *scan)
{
	if (scan->superseded != NULL)
		MemoryContextDelete(scan->superseded->context);
	scan->superseded = NULL;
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
	hm_parallel_leave(scan);
	free_hashed(scan);
	end_stream(scan);
	free_superseded(scan);
	if (scan->numbered != NULL)
		MemoryContextDelete(scan->numbered->context);
	if (scan->met != NULL)
		pfree(scan->met);
	bms_free(scan->counts.runs_read);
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
	HmScan *scan = (HmScan *) desc;

	heap_rescan(base_of(desc), keys, set_params, allow_strategy, allow_sync, allow_page_mode);
	if (!hm_scan_is_merged(desc))
		return;
	if (desc->rs_parallel == NULL)
		scan->is_repeated |= scan->started;
	else
	{
		/* The keys that were met in one pass must not be pooled in the next. */
		hm_parallel_leave(scan);
		free_hashed(scan);
	}
	end_stream(scan);
	rewind_scan(scan);
}

/* Move on to the rows that follow the base. */
static void
finish_base(HmScan *scan)
{
	scan->past_base = true;
	scan->position = -1;
	scan->block = InvalidBlockNumber;
	scan->has_rest = scan->method == HM_SCAN_HASHED &&
					 (scan->desc.rs_parallel == NULL || hm_parallel_finish_base(scan));
}

/*
 * At the end of a pass, free what the method took, unless the scan is being repeated: the scans of
 * all of a table's partitions stay open together, and share one memory budget.
 */
static void
finish_pass(HmScan *scan)
{
	end_stream(scan);
	if (scan->is_repeated)
		return;
	free_superseded(scan);
	if (scan->hashed != NULL && scan->desc.rs_parallel == NULL)
		scan->met = hm_hashed_delta_save_met(scan->hashed, GetMemoryChunkContext(scan));
	free_hashed(scan);
}

int64
hm_scan_row_count(HmScan *scan)
{
	int64 count = hm_row_store_count(hm_scan_overlay(scan)->rows);
	ItemPointerData first_in_runs = hm_tid_make(HM_TID_IN_RUN, HM_TID_PAGED);

	if (scan->numbered == NULL || ((scan->desc.rs_flags & SO_TYPE_TIDRANGESCAN) &&
								   ItemPointerCompare(&scan->max_tid, &first_in_runs) < 0))
		return count;
	return count + scan->reader.manifest->bottom_entries;
}

/*
 * Set up the prefetching of the next page into the CPU cache, which is_flagged() spreads over this
 * page's rows.  Screening reads a whole page at once, and would otherwise stall on memory.  No pin
 * is needed, as the memory is only prefetched and never read.
 */
static void
look_ahead(HmScan *scan, BlockNumber block)
{
	HeapScanDesc base = (HeapScanDesc) scan->base;
	Buffer next;

	scan->lines_left = 0;
	if (block + 1 >= base->rs_nblocks || scan->pages_unbuffered-- > 0)
		return;
	next = PrefetchBuffer(scan->desc.rs_rd, MAIN_FORKNUM, block + 1).recent_buffer;
	scan->pages_unbuffered = BufferIsValid(next) ? 0 : PAGES_AFTER_MISS;
	if (!BufferIsValid(next))
		return;
	scan->ahead = BufferGetBlock(next);
	scan->lines_left = BLCKSZ / HM_CACHE_LINE_BYTES;
	scan->lines_per_row = scan->lines_left / (int) base->rs_ntuples + 1;
}

/* Set scan->flagged for a new page.  With a hashed delta, heap's scan must be on that page. */
static pg_noinline void
enter_page(HmScan *scan, BlockNumber block)
{
	HeapScanDesc base = (HeapScanDesc) scan->base;
	const uint64 *flagged =
		scan->method == HM_SCAN_HASHED
			? hm_hashed_delta_screen(hm_scan_hashed(scan), BufferGetPage(base->rs_cbuf),
									 base->rs_vistuples, (int) base->rs_ntuples)
			: hm_overlay_page(hm_scan_superseded(scan), block);

	if (flagged != NULL)
		memcpy(scan->flagged, flagged, sizeof(scan->flagged));
	else
		memset(scan->flagged, 0, sizeof(scan->flagged));
	scan->block = block;
	if (scan->method == HM_SCAN_HASHED)
		look_ahead(scan, block);
}

/* Is this base row superseded or, with a hashed delta, might it be? */
static inline bool
is_flagged(HmScan *scan, ItemPointer tid)
{
	if (unlikely(ItemPointerGetBlockNumberNoCheck(tid) != scan->block))
		enter_page(scan, ItemPointerGetBlockNumberNoCheck(tid));
	for (int i = Min(scan->lines_per_row, scan->lines_left); i > 0; i--)
		hm_prefetch(scan->ahead + (Size) --scan->lines_left * HM_CACHE_LINE_BYTES);
	return hm_page_has(scan->flagged, ItemPointerGetOffsetNumberNoCheck(tid));
}

bool
hm_scan_supersedes(HmScan *scan, ItemPointer tid)
{
	Assert(scan->method != HM_SCAN_HASHED);
	return is_flagged(scan, tid);
}

bool
hm_scan_store_row(HmScan *scan, int64 position, TupleTableSlot *slot)
{
	HmRowStore *merged = hm_scan_overlay(scan)->rows;
	HeapTupleData row;

	if (position >= hm_row_store_count(merged))
		return hm_numbered_rows_store_state(scan->numbered, position - hm_row_store_count(merged),
											slot);
	hm_row_store_get(merged, position, &row);
	hm_store_row(slot, &row, RelationGetRelid(scan->desc.rs_rd));
	return true;
}

/* Apply the scan's TID range or scan keys to a merged row, as heap does to base rows. */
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
			if (!hm_parallel_next_row(scan, count))
				break;
		}
		else
		{
			scan->position = Min(scan->position + direction, count);
			if (scan->position < 0 || scan->position == count)
				break;
		}
		if (hm_scan_store_row(scan, scan->position, slot) && is_in_scan(scan, slot))
			return true;
	}
	return false;
}

/* Begin on the next range of keys that no participant has taken, if there is one. */
static bool
begin_stream(HmScan *scan)
{
	bool is_parallel = scan->desc.rs_parallel != NULL;
	int64 range = is_parallel ? hm_parallel_next_range(scan) : scan->limit++;
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));

	if (is_parallel && scan->ranges == NIL)
		scan->ranges = hm_split_into_ranges(&scan->reader, HM_PARALLEL_RANGES);
	if (range < Max(list_length(scan->ranges), 1))
		scan->stream =
			hm_row_stream_begin(&scan->reader, scan->base_is_empty,
								is_parallel ? list_nth(scan->ranges, (int) range) : NULL);
	MemoryContextSwitchTo(caller);
	return scan->stream != NULL;
}

/* The position counts as it would in the overlay, which takes over if the scan turns back. */
static bool
next_streamed_row(HmScan *scan, TupleTableSlot *slot)
{
	while (scan->stream != NULL || begin_stream(scan))
	{
		scan->position++;
		if (!hm_row_stream_next(scan->stream, slot))
			end_stream(scan);
		else if (is_in_scan(scan, slot))
			return true;
	}
	return false;
}

static bool
next_row_after_base(HmScan *scan, ScanDirection direction, TupleTableSlot *slot)
{
	bool found;

	if (scan->method == HM_SCAN_STREAMED && ScanDirectionIsBackward(direction))
	{
		end_stream(scan);
		scan->method = HM_SCAN_OVERLAY;
	}
	if (scan->method == HM_SCAN_STREAMED)
		found = next_streamed_row(scan, slot);
	else if (scan->method == HM_SCAN_OVERLAY)
		found = next_overlay_row(scan, direction, slot);
	else
		found = scan->has_rest &&
				hm_hashed_delta_rest(hm_scan_hashed(scan), &scan->position, direction, slot);
	if (found)
		return true;
	if (ScanDirectionIsForward(direction))
		finish_pass(scan);
	ExecClearTuple(slot);
	return false;
}

/* At the first fetch of a pass, when the direction is known, choose how to merge. */
static void
start_pass(HmScan *scan, ScanDirection direction)
{
	scan->started = true;
	scan->past_base = ScanDirectionIsBackward(direction);

	/* A hashed delta knows which keys are new only after it has seen every row of the base. */
	if (scan->past_base)
		scan->method = HM_SCAN_OVERLAY;
	else if (scan->desc.rs_parallel != NULL)
		hm_parallel_join(scan);
	else if (scan->method == HM_SCAN_UNDECIDED)
		hm_scan_choose_method(scan);
	if (scan->method != HM_SCAN_HASHED)
		free_hashed(scan);
	scan->position = scan->past_base ? hm_scan_row_count(scan) : -1;
}

/*
 * Fetch the next row: forward, the base rows that stand and then the merged rows.  Once heap's scan
 * has run out, a fetch in the other direction starts from that end, so a scan that turns back into
 * the base needs no repositioning.
 */
static pg_attribute_always_inline bool
next_merged(HmScan *scan, ScanDirection direction, TupleTableSlot *slot,
			bool (*next_in_base)(TableScanDesc, ScanDirection, TupleTableSlot *))
{
	if (unlikely(!scan->started))
		start_pass(scan, direction);
	if (scan->past_base)
	{
		if (next_row_after_base(scan, direction, slot))
			return true;
		if (ScanDirectionIsForward(direction))
			return false;
		scan->past_base = false;
	}
	while (!scan->base_is_empty && next_in_base(scan->base, direction, slot))
		if (!is_flagged(scan, &slot->tts_tid) ||
			(scan->hashed != NULL && hm_hashed_delta_merge(scan->hashed, slot)))
			return true;
	if (ScanDirectionIsBackward(direction))
		return false;
	finish_base(scan);
	return next_row_after_base(scan, direction, slot);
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

void
hm_install_scan_callbacks(TableAmRoutine *routine)
{
	routine->scan_begin = begin_scan;
	routine->scan_end = end_scan;
	routine->scan_rescan = rescan;
	routine->scan_getnextslot = next_row;
	routine->scan_set_tidrange = set_tid_range;
	routine->scan_getnextslot_tidrange = next_row_in_range;
}
