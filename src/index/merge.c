/*
 * merge.c
 *	  Merging two ordered streams: the index's entries ("base") and the overlay's.
 *
 * The index is read one entry ahead.  Where two compare equal, the index's comes first, in the
 * direction of growth.  An index that has run out starts from that end when it is asked for the
 * other direction, so after a change of direction its next entry is always the right one.
 *
 * An overlay that grows does so in the direction of the first fetch, and only far enough to decide
 * which stream comes next.  Growth never renumbers the overlay's entries: they count up from 0 in a
 * forward scan, and down from -1 in a backward one.  The overlay covers every key that the scan has
 * passed, so going the other way needs no growth.  But a long scan of the primary key forgets what
 * it has passed, and if it does go back, has to grow the overlay again.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "index/merge.h"
#include "util/tuning.h"

/* The fields in which an index returns an entry */
typedef struct Output
{
	ItemPointerData tid;
	IndexTuple index_tuple;
	HeapTuple heap_tuple;
	bool recheck;
	bool recheck_order;
	Datum *distances;
	bool *null_distances;
} Output;

typedef enum BaseState
{
	BASE_TAKEN, /* its current entry has been returned, or it has not begun */
	BASE_AHEAD, /* its current entry has been read but not returned */
	BASE_ENDED
} BaseState;

/* Where the merge stands in both streams; this is what a mark saves. */
typedef struct Position
{
	ScanDirection direction;
	BaseState base;
	Output ahead;
	int64 next; /* the overlay's first entry after the current one */
	int64 previous;
	int64 window_start;
} Position;

struct HmIndexMerge
{
	IndexScanDesc scan;
	const IndexAmRoutine *index;
	HmIndexRows *rows;
	HmIndexKeys *keys;
	HmIndexer *indexer;
	bool index_only;
	int64 first; /* the entries that can match */
	int64 end;

	HmReader *reader; /* if set, the overlay grows */
	HmGrowth *growth; /* from the first fetch on */
	bool remembers;	  /* it has gone back once, and forgets no more */

	HmSearcher *searcher; /* the same for a secondary btree */
	const HmLocalPart *local_part;
	HmSearch *search;

	Position now;
	Position mark;
	bool overwritten;	   /* the scan's output is not the index's */
	int64 row;			   /* position in the overlay of the row that was read last */
	HeapTuple replacement; /* what the current entry stands for instead, or NULL */

	MemoryContext per_entry;
	Datum values[HM_MAX_ORDER_VALUES];
	bool isnull[HM_MAX_ORDER_VALUES];
};

static Output
get_output(IndexScanDesc scan)
{
	return (Output){scan->xs_heaptid,	  scan->xs_itup,		   scan->xs_hitup,
					scan->xs_recheck,	  scan->xs_recheckorderby, scan->xs_orderbyvals,
					scan->xs_orderbynulls};
}

static void
set_output(IndexScanDesc scan, const Output *output)
{
	scan->xs_heaptid = output->tid;
	scan->xs_itup = output->index_tuple;
	scan->xs_hitup = output->heap_tuple;
	scan->xs_recheck = output->recheck;
	scan->xs_recheckorderby = output->recheck_order;
	scan->xs_orderbyvals = output->distances;
	scan->xs_orderbynulls = output->null_distances;
}

/*
 * Restore the scan's output fields to what the index last put there.  This must precede each fetch
 * from the index, because some access methods free or reuse what they find in those fields.
 */
static void
put_back_output(HmIndexMerge *merge)
{
	if (merge->overwritten)
		set_output(merge->scan, &merge->now.ahead);
	merge->overwritten = false;
}

/*
 * Binary search for the first overlay entry for which hm_index_keys_locate() exceeds 'side'.  With
 * -1 that is the start of the scan's range, and with 0 its end.
 */
static int64
search(HmIndexMerge *merge, int side)
{
	int64 low = 0;
	int64 high = merge->rows->count;

	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		hm_index_rows_get(merge->rows, middle, merge->values, merge->isnull);
		if (hm_index_keys_locate(merge->keys, merge->values, merge->isnull) <= side)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

HmIndexMerge *
hm_index_merge_begin(IndexScanDesc scan, const IndexAmRoutine *index, HmIndexRows *rows,
					 HmIndexKeys *keys, HmIndexer *indexer, bool index_only)
{
	HmIndexMerge *merge = palloc0(sizeof(HmIndexMerge));

	Assert(indexer != NULL || !index_only);

	scan->xs_recheck = scan->xs_recheckorderby = false; /* not every index sets them */
	merge->scan = scan;
	merge->index = index;
	merge->rows = rows;
	merge->keys = keys;
	merge->indexer = indexer;
	merge->index_only = index_only;
	merge->per_entry =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge entry", ALLOCSET_SMALL_SIZES);
	merge->first = keys != NULL ? search(merge, -1) : 0;
	merge->end = keys != NULL ? search(merge, 0) : rows->count;
	merge->now = (Position){.next = merge->first, .previous = merge->end - 1};
	return merge;
}

void
hm_index_merge_grow_from(HmIndexMerge *merge, HmReader *reader)
{
	Assert(merge->rows->key != NULL && merge->rows->count == 0);
	merge->reader = reader;
}

void
hm_index_merge_search_with(HmIndexMerge *merge, HmSearcher *searcher, const HmLocalPart *local_part)
{
	merge->searcher = searcher;
	merge->local_part = local_part;
}

/* Extend the range of entries to include the rows that the overlay has gained. */
static void
note_growth(HmIndexMerge *merge)
{
	HmIndexRows *rows = merge->rows;

	rows->count = rows->forgotten + hm_row_store_count(rows->overlay->rows);
	merge->first = rows->descending ? -rows->count : 0;
	merge->end = merge->first + rows->count;
}

/*
 * Start growing the overlay, at the first fetch.  If the btree will not return keys in order, its
 * position says nothing about which keys are needed, so complete the overlay at once.
 */
static void
begin_growth(HmIndexMerge *merge, ScanDirection direction)
{
	HmIndexRows *rows = merge->rows;

	rows->descending = ScanDirectionIsBackward(direction);
	merge->growth = hm_growth_begin(rows->overlay, merge->reader, hm_locate_by_index_keys,
									merge->keys, rows->descending);
	while (!hm_index_keys_keep_order(merge->keys) && !hm_growth_covers(merge->growth, NULL))
		hm_growth_step(merge->growth);
	note_growth(merge);
}

static void
begin_search(HmIndexMerge *merge, ScanDirection direction)
{
	MemoryContext caller = MemoryContextSwitchTo(merge->rows->overlay->context);

	merge->rows->descending = ScanDirectionIsBackward(direction);
	merge->search = hm_search_begin(merge->searcher, merge->rows, merge->keys, merge->local_part);
	while (!hm_index_keys_keep_order(merge->keys) && hm_search_step(merge->search, NULL, NULL))
		CHECK_FOR_INTERRUPTS();
	MemoryContextSwitchTo(caller);
	note_growth(merge);
}

static bool
goes_with_growth(const HmIndexMerge *merge, ScanDirection direction)
{
	return ScanDirectionIsBackward(direction) == merge->rows->descending;
}

/* Bring back what the overlay has forgotten.  Its entries get the numbers that they had. */
static void
remember(HmIndexMerge *merge)
{
	HmIndexRows *rows = merge->rows;
	int64 nkeys = hm_growth_keys(merge->growth);

	merge->remembers = true;
	if (merge->now.window_start == 0)
		return;
	hm_growth_end(merge->growth);
	hm_overlay_forget(rows->overlay);
	rows->forgotten = merge->now.window_start = merge->mark.window_start = 0;
	begin_growth(merge, rows->descending ? BackwardScanDirection : ForwardScanDirection);
	while (hm_growth_keys(merge->growth) < nkeys)
		hm_growth_step(merge->growth);
	note_growth(merge);
}

/* Could a key that the overlay lacks come before the index's next entry, or be that entry's? */
static bool
must_grow(HmIndexMerge *merge, ScanDirection direction)
{
	Datum key[INDEX_MAX_KEYS];
	bool isnull;

	if (merge->growth == NULL || !goes_with_growth(merge, direction) ||
		hm_growth_covers(merge->growth, NULL))
		return false;
	if (merge->now.base == BASE_ENDED)
		return true;
	for (int i = 0; i < merge->rows->nvalues; i++)
		key[i] =
			index_getattr(merge->now.ahead.index_tuple, i + 1, merge->scan->xs_itupdesc, &isnull);
	return !hm_growth_covers(merge->growth, key);
}

/*
 * Take a step of growth, if the overlay may lack a row that comes before the index's next entry.
 * The scan has passed all that the overlay has.
 */
static bool
grow(HmIndexMerge *merge, ScanDirection direction)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	if (must_grow(merge, direction))
	{
		if (!merge->remembers &&
			hm_growth_keys(merge->growth) >= merge->now.window_start + hm_scan_window_keys)
		{
			merge->rows->forgotten += hm_overlay_forget(merge->rows->overlay);
			merge->now.window_start = hm_growth_keys(merge->growth);
		}
		hm_growth_step(merge->growth);
		return true;
	}
	if (merge->search == NULL || !goes_with_growth(merge, direction))
		return false;
	if (merge->now.base == BASE_ENDED)
		return hm_search_step(merge->search, NULL, NULL);
	index_deform_tuple(merge->now.ahead.index_tuple, merge->scan->xs_itupdesc, values, isnull);
	return hm_search_step(merge->search, values, isnull);
}

static void
cover_entry(HmIndexMerge *merge)
{
	MemoryContext caller;

	MemoryContextReset(merge->per_entry);
	caller = MemoryContextSwitchTo(merge->per_entry);
	hm_search_cover_entry(merge->search, merge->scan);
	MemoryContextSwitchTo(caller);
	note_growth(merge);
}

/*
 * Read the index's next entry that is not superseded into merge->now.ahead. kill_prior_tuple is
 * cleared after the first fetch: an entry that we skip is not dead to other snapshots.
 */
static void
read_ahead(HmIndexMerge *merge, ScanDirection direction)
{
	IndexScanDesc scan = merge->scan;

	put_back_output(merge);
	for (;;)
	{
		merge->now.base = merge->index->amgettuple(scan, direction) ? BASE_AHEAD : BASE_ENDED;
		scan->kill_prior_tuple = false;
		if (merge->now.base == BASE_AHEAD && merge->search != NULL &&
			goes_with_growth(merge, direction))
			cover_entry(merge);
		if (merge->now.base == BASE_ENDED ||
			!hm_overlay_supersedes(merge->rows->overlay, &scan->xs_heaptid))
			break;
		CHECK_FOR_INTERRUPTS();
	}
	merge->now.ahead = get_output(scan);
}

/*
 * Return the number of the overlay's next entry that satisfies the btree's conditions, if any, and
 * leave its values and row in 'merge'.  Past the end, the result is 'first - 1' or 'end'.
 */
static int64
next_match(HmIndexMerge *merge, ScanDirection direction)
{
	int64 i = ScanDirectionIsForward(direction) ? merge->now.next : merge->now.previous;

	for (; i >= merge->first && i < merge->end; i += direction)
	{
		merge->row = hm_index_rows_get(merge->rows, i, merge->values, merge->isnull);
		if (merge->keys == NULL || hm_index_keys_match(merge->keys, merge->values, merge->isnull))
			break;
		CHECK_FOR_INTERRUPTS();
	}
	return i;
}

/* Compare the index's next entry with the overlay's, in index order. */
static int
compare_in_btree(HmIndexMerge *merge)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	index_deform_tuple(merge->now.ahead.index_tuple, merge->scan->xs_itupdesc, values, isnull);
	return hm_compare_in_index(merge->scan->indexRelation, values, isnull, merge->values,
							   merge->isnull);
}

/*
 * Get the ORDER BY distances of the index's next entry.  An index that asks for a recheck supplies
 * lower bounds, which will do because the executor reorders.  One that does not need supply
 * nothing, so compute the distances from the heap row.  Returns false if that row is not visible.
 */
static bool
distances_of_base(HmIndexMerge *merge, Datum *values, bool *isnull)
{
	IndexScanDesc scan = merge->scan;
	const Output *ahead = &merge->now.ahead;
	ItemPointerData tid = ahead->tid;
	TupleTableSlot *slot;
	bool found;
	bool again = false;

	if (ahead->recheck_order)
	{
		memcpy(values, ahead->distances, scan->numberOfOrderBys * sizeof(Datum));
		memcpy(isnull, ahead->null_distances, scan->numberOfOrderBys * sizeof(bool));
		return true;
	}
	slot = MakeSingleTupleTableSlot(RelationGetDescr(scan->heapRelation), &TTSOpsBufferHeapTuple);
	found =
		table_index_fetch_tuple(scan->xs_heapfetch, &tid, scan->xs_snapshot, slot, &again, NULL);
	if (found)
		hm_indexer_distances(merge->indexer, ExecCopySlotHeapTuple(slot), values, isnull);
	ExecDropSingleTupleTableSlot(slot);
	return found;
}

/* Compare the index's next entry with the overlay's, by the scan's ORDER BY distances. */
static int
compare_by_distance(HmIndexMerge *merge)
{
	Datum values[HM_MAX_ORDER_VALUES];
	bool isnull[HM_MAX_ORDER_VALUES];
	int result = 0;

	/* An entry that is not visible can go anywhere. */
	if (!distances_of_base(merge, values, isnull))
		return -1;
	for (int i = 0; result == 0 && i < merge->rows->nvalues; i++)
	{
		Oid type = TupleDescAttr(merge->rows->desc, i)->atttypid;

		result = hm_compare_in_order(
			&lookup_type_cache(type, TYPECACHE_CMP_PROC_FINFO)->cmp_proc_finfo, InvalidOid, 0,
			values[i], isnull[i], merge->values[i], merge->isnull[i]);
	}
	return result;
}

/*
 * Should the index's next entry be returned before the overlay's?  In an unordered scan all entries
 * compare equal, so going forward the index's all come first.
 */
static bool
base_comes_first(HmIndexMerge *merge, ScanDirection direction)
{
	int result = 0;

	if (merge->keys == NULL && merge->rows->nvalues > 0)
		result = compare_by_distance(merge);
	else if (merge->keys != NULL && hm_index_keys_keep_order(merge->keys))
		result = compare_in_btree(merge);
	return (result < 0 || (result == 0 && !merge->rows->descending)) ==
		   ScanDirectionIsForward(direction);
}

/* Form the tuple that an index-only scan reads: an index tuple for a btree, else a heap tuple. */
static void
form_index_only_output(HmIndexMerge *merge, HeapTuple row, Output *output)
{
	IndexScanDesc scan = merge->scan;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	hm_indexer_columns(merge->indexer, row, values, isnull);
	if (merge->keys != NULL)
	{
		output->index_tuple = index_form_tuple(scan->xs_itupdesc, values, isnull);
		return;
	}
	for (int i = 0; i < scan->xs_hitupdesc->natts; i++)
		isnull[i] |= !index_can_return(scan->indexRelation, i + 1);
	output->heap_tuple = heap_form_tuple(scan->xs_hitupdesc, values, isnull);
}

/*
 * Set the scan's output to the overlay entry that next_match() found.  Only a btree's conditions
 * have been checked, so for any other index ask the executor to recheck.
 */
static void
return_overlay_row(HmIndexMerge *merge)
{
	Output output = {.recheck = merge->keys == NULL,
					 .distances = merge->values,
					 .null_distances = merge->isnull};
	HeapTupleData row;

	hm_row_store_get(merge->rows->overlay->rows, merge->row, &row);
	output.tid = row.t_self;
	if (merge->index_only)
		form_index_only_output(merge, &row, &output);
	set_output(merge->scan, &output);
	merge->overwritten = true;
}

/*
 * If an overlay row comes next, set the scan's output to it and return true.  Grows the overlay as
 * far as it takes to decide.  Either way '*match' is set to the result of next_match().
 */
static bool
try_overlay(HmIndexMerge *merge, ScanDirection direction, int64 *match)
{
	MemoryContext caller;
	bool from_overlay;

	MemoryContextReset(merge->per_entry);
	caller = MemoryContextSwitchTo(merge->per_entry);
	*match = next_match(merge, direction);
	while ((*match < merge->first || *match >= merge->end) && grow(merge, direction))
	{
		*(ScanDirectionIsForward(direction) ? &merge->now.next : &merge->now.previous) = *match;
		CHECK_FOR_INTERRUPTS();
		note_growth(merge);
		MemoryContextReset(merge->per_entry);
		*match = next_match(merge, direction);
	}
	from_overlay = *match >= merge->first && *match < merge->end &&
				   (merge->now.base == BASE_ENDED || !base_comes_first(merge, direction));
	if (from_overlay)
		return_overlay_row(merge);
	MemoryContextSwitchTo(caller);
	return from_overlay;
}

bool
hm_index_merge_next(HmIndexMerge *merge, ScanDirection direction)
{
	Position *now = &merge->now;
	bool from_overlay;
	int64 match;

	merge->replacement = NULL;
	if (merge->reader != NULL && merge->growth == NULL)
		begin_growth(merge, direction);
	else if (merge->searcher != NULL && merge->search == NULL)
		begin_search(merge, direction);
	else if (merge->growth != NULL && !goes_with_growth(merge, direction))
		remember(merge);
	if (now->base == BASE_TAKEN || direction != now->direction)
		read_ahead(merge, direction);
	now->direction = direction;

	/* The overlay may have come to supersede the index's entry since that was read. */
	while (!(from_overlay = try_overlay(merge, direction, &match)) && merge->growth != NULL &&
		   now->base == BASE_AHEAD && hm_overlay_supersedes(merge->rows->overlay, &now->ahead.tid))
		read_ahead(merge, direction);

	/* Keep the overlay's position for both directions.  An entry not returned is still ahead. */
	now->next = from_overlay || ScanDirectionIsBackward(direction) ? match + 1 : match;
	now->previous = from_overlay || ScanDirectionIsForward(direction) ? match - 1 : match;
	if (from_overlay)
		return true;
	put_back_output(merge);
	if (now->base == BASE_ENDED)
		return false;
	now->base = BASE_TAKEN;
	return true;
}

void
hm_index_merge_replace(HmIndexMerge *merge, HeapTuple row)
{
	Output output = get_output(merge->scan);
	MemoryContext caller = MemoryContextSwitchTo(merge->per_entry);

	output.tid = row->t_self;
	if (merge->index_only)
		form_index_only_output(merge, row, &output);
	MemoryContextSwitchTo(caller);
	set_output(merge->scan, &output);
	merge->overwritten = true;
	merge->replacement = row;
}

void
hm_index_merge_mark(HmIndexMerge *merge)
{
	merge->index->ammarkpos(merge->scan);
	merge->mark = merge->now;
}

void
hm_index_merge_restore(HmIndexMerge *merge)
{
	put_back_output(merge);
	if (merge->mark.window_start != merge->now.window_start)
		remember(merge);
	merge->index->amrestrpos(merge->scan);
	merge->now = merge->mark;
	merge->overwritten = true;
}

void
hm_index_merge_fetch(HmIndexMerge *merge, TupleTableSlot *slot)
{
	HeapTupleData row;

	if (merge->replacement != NULL)
		row = *merge->replacement;
	else
		hm_row_store_get(merge->rows->overlay->rows, merge->row, &row);
	hm_store_row(slot, &row, RelationGetRelid(merge->scan->heapRelation));
}

void
hm_index_merge_end(HmIndexMerge *merge)
{
	put_back_output(merge);
	if (merge->growth != NULL)
		hm_growth_end(merge->growth);
}
