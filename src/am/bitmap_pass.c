/*
 * bitmap_pass.c
 *	  Applying a sieve to a bitmap scan.
 *
 * The table scan is not told the conditions, so it takes them from the executor's node.  It uses
 * the whole table's overlay if it has no node, as when a locked row is rechecked, or if it is
 * parallel: the participants would have to agree on who returns which merged row.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "lib/ilist.h"
#include "utils/memutils.h"

#include "am/bitmap_pass.h"
#include "index/sieve.h"

typedef struct HmBitmapScan
{
	BitmapHeapScanState *node;
	dlist_node link; /* in 'nodes' */
	MemoryContextCallback on_free;

	/* From the first pass on */
	HmIndexCondition *condition;
	HmSieve *sieve;
	MemoryContext pass;

	bool is_sieved; /* else 'overlay' is the whole table's */
	HmOverlay *overlay;
	int64 *positions; /* of the rows to return; NULL for all */
	int64 count;
} HmBitmapScan;

static dlist_head nodes = DLIST_STATIC_INIT(nodes);

static void
forget_node(void *bitmap)
{
	dlist_delete(&((HmBitmapScan *) bitmap)->link);
}

void
hm_bitmap_note_node(BitmapHeapScanState *node)
{
	MemoryContext context = node->ss.ps.state->es_query_cxt;
	HmBitmapScan *bitmap;

	if (node->ss.ps.plan->parallel_aware)
		return;
	bitmap = MemoryContextAllocZero(context, sizeof(HmBitmapScan));
	bitmap->node = node;
	bitmap->on_free = (MemoryContextCallback){.func = forget_node, .arg = bitmap};
	MemoryContextRegisterResetCallback(context, &bitmap->on_free);
	dlist_push_head(&nodes, &bitmap->link);
}

/* A node is known by the slot that it fetches into. */
static HmBitmapScan *
find_node(TupleTableSlot *slot)
{
	dlist_iter iter;

	dlist_foreach (iter, &nodes)
	{
		HmBitmapScan *bitmap = dlist_container(HmBitmapScan, link, iter.cur);

		if (bitmap->node->ss.ss_ScanTupleSlot == slot)
			return bitmap;
	}
	return NULL;
}

/* The inputs of an AND or OR node.  Any other node has none. */
static int
inputs_of(PlanState *state, PlanState ***inputs)
{
	if (IsA(state, BitmapAndState))
	{
		*inputs = ((BitmapAndState *) state)->bitmapplans;
		return ((BitmapAndState *) state)->nplans;
	}
	if (IsA(state, BitmapOrState))
	{
		*inputs = ((BitmapOrState *) state)->bitmapplans;
		return ((BitmapOrState *) state)->nplans;
	}
	return 0;
}

static HmIndexCondition *
make_condition(PlanState *state, HmReader *reader)
{
	HmIndexCondition *condition = palloc0(sizeof(HmIndexCondition));
	PlanState **inputs = NULL;
	int count = inputs_of(state, &inputs);

	condition->is_or = IsA(state, BitmapOrState);
	for (int i = 0; i < count; i++)
		condition->children = lappend(condition->children, make_condition(inputs[i], reader));
	if (count == 0)
		condition->indexer = hm_indexer_create(
			castNode(BitmapIndexScanState, state)->biss_RelationDesc, reader->rel, reader->table);
	return condition;
}

/*
 * Copy an index scan's keys.  For an index that cannot search for an array's elements, the executor
 * puts them in the key one by one, so put the array there instead.
 */
static ScanKey
copy_keys(BitmapIndexScanState *state)
{
	ScanKey keys = palloc(state->biss_NumScanKeys * sizeof(ScanKeyData));

	for (int i = 0; i < state->biss_NumScanKeys; i++)
	{
		keys[i] = state->biss_ScanKeys[i];
		fmgr_info_copy(&keys[i].sk_func, &state->biss_ScanKeys[i].sk_func, CurrentMemoryContext);
	}
	for (int i = 0; i < state->biss_NumArrayKeys; i++)
	{
		IndexArrayKeyInfo *array = &state->biss_ArrayKeys[i];
		ScanKey key = &keys[array->scan_key - state->biss_ScanKeys];
		bool isnull;

		key->sk_argument =
			ExecEvalExprSwitchContext(array->array_expr, state->biss_RuntimeContext, &isnull);
		key->sk_flags = SK_SEARCHARRAY | (isnull ? SK_ISNULL : 0);
	}
	return keys;
}

/* An AND stops at an empty bitmap, and its later inputs then have yet to compute their keys. */
static void
set_keys(HmIndexCondition *condition, PlanState *state)
{
	BitmapIndexScanState *leaf = (BitmapIndexScanState *) state;
	PlanState **inputs = NULL;
	int count = inputs_of(state, &inputs);

	if (state->chgParam != NULL || (count == 0 && !leaf->biss_RuntimeKeysReady &&
									leaf->biss_NumRuntimeKeys + leaf->biss_NumArrayKeys > 0))
	{
		MemoryContext caller = MemoryContextSwitchTo(state->state->es_query_cxt);

		ExecReScan(state);
		MemoryContextSwitchTo(caller);
	}
	for (int i = 0; i < count; i++)
		set_keys(list_nth(condition->children, i), inputs[i]);
	if (count == 0)
		hm_condition_set_keys(condition, copy_keys(leaf), leaf->biss_NumScanKeys);
}

static void
prepare_scan(HmBitmapScan *bitmap, HmReader *reader)
{
	MemoryContext caller = MemoryContextSwitchTo(AllocSetContextCreate(
		GetMemoryChunkContext(bitmap), "hudimerge bitmap scan", ALLOCSET_SMALL_SIZES));

	bitmap->condition = make_condition(outerPlanState(bitmap->node), reader);
	bitmap->sieve = hm_sieve_create(reader);
	bitmap->pass =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge bitmap pass", ALLOCSET_SMALL_SIZES);
	MemoryContextSwitchTo(caller);
}

/*
 * A condition that matches much of the delta gets all of the whole overlay's rows.  Otherwise that
 * overlay is used because searches are frequent, and then it pays to sort it for the btrees.
 */
static void
choose_overlay(HmBitmapScan *bitmap, const HmTable *table)
{
	bool tries_sieve = hm_sieve_begin_pass(bitmap->sieve, bitmap->condition);

	bitmap->overlay = tries_sieve ? hm_sieve_overlay(bitmap->sieve) : NULL;
	bitmap->is_sieved = bitmap->overlay != NULL;
	if (!bitmap->is_sieved)
		bitmap->overlay = hm_sieve_whole(bitmap->sieve);
	bitmap->positions = NULL;
	bitmap->count =
		tries_sieve || !hm_table_defers(table)
			? -1
			: hm_condition_search(bitmap->condition, table, bitmap->overlay, &bitmap->positions);
	if (bitmap->count < 0)
		bitmap->count = hm_row_store_count(bitmap->overlay->rows);
}

void
hm_bitmap_begin_pass(HmScan *scan, TupleTableSlot *slot)
{
	MemoryContext caller;

	scan->started = true;
	if (scan->bitmap == NULL)
	{
		scan->bitmap = find_node(slot);
		if (scan->bitmap == NULL)
			return;
		prepare_scan(scan->bitmap, &scan->reader);
	}
	MemoryContextReset(scan->bitmap->pass);
	caller = MemoryContextSwitchTo(scan->bitmap->pass);
	set_keys(scan->bitmap->condition, outerPlanState(scan->bitmap->node));
	choose_overlay(scan->bitmap, scan->reader.table);
	MemoryContextSwitchTo(caller);
}

bool
hm_bitmap_keeps_row(HmScan *scan, TupleTableSlot *slot, bool recheck)
{
	HmBitmapScan *bitmap = scan->bitmap;
	HmSieved result;
	HeapTuple merged = NULL;

	if (bitmap == NULL)
		return !hm_scan_supersedes(scan, &slot->tts_tid);
	if (hm_overlay_supersedes(bitmap->overlay, &slot->tts_tid))
		return false;
	if (!bitmap->is_sieved)
		return true;
	result = hm_sieve_tid(bitmap->sieve, &slot->tts_tid);
	if (result == HM_SIEVED_UNKNOWN)
		result = hm_sieve_row(bitmap->sieve, ExecFetchSlotHeapTuple(slot, false, NULL),
							  &slot->tts_tid, recheck, &merged);
	if (result == HM_SIEVED_REPLACED)
		hm_store_row(slot, merged, RelationGetRelid(scan->desc.rs_rd));
	return result != HM_SIEVED_DROPPED;
}

bool
hm_bitmap_next_merged_row(HmScan *scan, TupleTableSlot *slot)
{
	HmBitmapScan *bitmap = scan->bitmap;
	int64 next = scan->position + 1;
	HeapTupleData row;

	if (next >= (bitmap != NULL ? bitmap->count : hm_scan_row_count(scan)))
		return false;
	scan->position = next;
	hm_row_store_get((bitmap != NULL ? bitmap->overlay : hm_scan_overlay(scan))->rows,
					 bitmap != NULL && bitmap->positions != NULL ? bitmap->positions[next] : next,
					 &row);
	hm_store_row(slot, &row, RelationGetRelid(scan->desc.rs_rd));
	return true;
}
