/*
 * sorted_rows.c
 *	  Merging the bottom runs, the delta and the heap.
 *
 * Most rows come in stretches of a block, and go from its decoded columns straight into the slot.
 * Only a key that the delta has an entry for is made into a tuple and merged.
 */
#include "postgres.h"

#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "am/sorted_rows.h"
#include "index/keys.h"
#include "read/cursor.h"
#include "read/merged.h"
#include "read/serializable.h"

struct HmSortedRows
{
	HmReader *reader;
	HmRowsWanted *wanted;
	MemoryContext context;
	MemoryContext per_key;
	HmKeyRange *range;
	HmIndexKeys *keys; /* NULL if no condition bounds the key */
	HmCursor *cursor;
	HmKeyReader merger;
	TupleTableSlot *deformed;
	AttrNumber last_attnum;

	HmProbe heap;
	HeapTuple heap_row; /* the next, or NULL */
	Datum heap_key[INDEX_MAX_KEYS];
	bool heap_row_is_used;

	HmStretch stretch;
	uint64 block_tid; /* of the block that the fields below are about */
	bool is_excluded;
	const bool *has_no_row; /* NULL if each key has one */
	HmColumn columns[FLEXIBLE_ARRAY_MEMBER];
};

static int
locate(const Datum *key, void *arg)
{
	HmSortedRows *rows = arg;
	int side = hm_locate_in_range(key, rows->range);

	return side != 0 || rows->keys == NULL ? side : hm_index_keys_locate(rows->keys, key, NULL);
}

/* A rule that takes one record whole looks at nothing else but the key and the ordering. */
static bool *
columns_to_merge(const HmRule *rule, const HmRowsWanted *wanted)
{
	bool *columns;

	if (!hm_rule_picks_a_record(rule))
		return NULL;
	columns = palloc(rule->desc->natts * sizeof(bool));
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
		columns[attnum - 1] = hm_rule_is_key(rule, attnum) || hm_rule_is_ordering(rule, attnum);
	for (int i = 0; i < wanted->ncolumns; i++)
		columns[wanted->attnums[i] - 1] = true;
	return columns;
}

static int
add_end_of_range(ScanKey keys, const HmKeyColumn *first, StrategyNumber strategy, const Datum *end)
{
	if (end == NULL)
		return 0;
	ScanKeyEntryInitialize(keys, 0, 1, strategy, InvalidOid, first->order.ssup_collation,
						   get_opcode(hm_key_operator(first, strategy)), end[0]);
	return 1;
}

static void
begin_heap(HmSortedRows *rows)
{
	const HmBounds *bounds = &rows->wanted->bounds;
	HmReader *reader = rows->reader;
	const HmKeyColumn *first = &reader->table->key->columns[0];
	ScanKey keys = palloc((bounds->nkeys + 2) * sizeof(ScanKeyData));
	int count = add_end_of_range(keys, first, BTGreaterEqualStrategyNumber, rows->range->after);

	count += add_end_of_range(keys + count, first, BTLessEqualStrategyNumber, rows->range->through);
	memcpy(keys + count, bounds->on_key, bounds->nkeys * sizeof(ScanKeyData));
	hm_probe_begin_range(&rows->heap, reader->rel, reader->table, reader->snapshot, keys,
						 count + bounds->nkeys);
	rows->heap_row_is_used = true;
}

HmSortedRows *
hm_sorted_rows_begin(HmReader *reader, HmRowsWanted *wanted, HmKeyRange *range)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "hudimerge sorted rows",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmSortedRows *rows = palloc0(sizeof(HmSortedRows) + wanted->ncolumns * sizeof(HmColumn));
	const HmRule *rule = reader->table->rule;
	bool is_bounded = wanted->bounds.nkeys > 0 || range->after != NULL || range->through != NULL;

	rows->reader = reader;
	rows->wanted = wanted;
	rows->context = context;
	rows->per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	rows->range = range;
	rows->deformed = MakeSingleTupleTableSlot(rule->desc, &TTSOpsHeapTuple);
	for (int i = 0; i < wanted->ncolumns; i++)
		rows->last_attnum = Max(rows->last_attnum, wanted->attnums[i]);
	begin_heap(rows);
	if (wanted->bounds.nkeys > 0)
		rows->keys =
			hm_index_keys_prepare(rows->heap.index, wanted->bounds.on_key, wanted->bounds.nkeys);
	hm_key_reader_begin(&rows->merger, reader, true);
	rows->cursor = hm_cursor_begin(
		reader, &(HmCursorOptions){.locate = is_bounded ? locate : NULL,
								   .locate_arg = rows,
								   .columns = columns_to_merge(rule, wanted),
								   .may_overflow = true,
								   .runs_kb = (int) Min(get_hash_memory_limit() / 1024, INT_MAX)});
	MemoryContextSwitchTo(caller);
	return rows;
}

static void
advance_heap(HmSortedRows *rows)
{
	HmKey *definition = rows->reader->table->key;
	int side = -1;

	rows->heap_row_is_used = false;
	while (side < 0 && (rows->heap_row = hm_probe_next(&rows->heap)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		hm_key_extract(definition, rows->heap_row, rows->heap_key);
		side = hm_locate_in_range(rows->heap_key, rows->range);
	}
	if (side != 0)
		rows->heap_row = NULL;
}

/* Decode nothing of a block that the bounds rule out. */
static void
enter_block(HmSortedRows *rows, HmColumnBlock *block)
{
	HmRowsWanted *wanted = rows->wanted;

	rows->block_tid = block->first_tid;
	rows->is_excluded = hm_bounds_exclude(&wanted->bounds, block);
	*(rows->is_excluded ? &wanted->blocks_skipped : &wanted->blocks_read) += 1;
	if (rows->is_excluded)
		return;
	rows->has_no_row = hm_column_chunk(block, HM_COLUMN_XMIN)->flags != 0
						   ? hm_column(block, HM_COLUMN_XMIN)->isnull
						   : NULL;
	for (int i = 0; i < wanted->ncolumns; i++)
		rows->columns[i] = *hm_column(block, wanted->attnums[i]);
}

static void
note_reads(HmSortedRows *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(rows->per_key);

	for (int row = rows->stretch.row;
		 row < rows->stretch.end && !hm_reads_need_no_noting(rows->reader); row++)
	{
		Datum key[INDEX_MAX_KEYS];

		hm_columns_key(rows->stretch.block, row, key);
		hm_note_read_of_key(rows->reader, key);
	}
	MemoryContextSwitchTo(caller);
}

static bool
take_stretch(HmSortedRows *rows)
{
	if (!hm_cursor_take_stretch(rows->cursor, rows->heap_row != NULL ? rows->heap_key : NULL,
								&rows->stretch))
		return false;
	if (IsolationIsSerializable())
		note_reads(rows);
	if (rows->stretch.block->first_tid != rows->block_tid)
		enter_block(rows, rows->stretch.block);
	if (rows->is_excluded)
		rows->stretch.row = rows->stretch.end;
	return true;
}

static void
store_tuple(HmSortedRows *rows, HeapTuple row, ItemPointerData tid, TupleTableSlot *slot)
{
	const HmRowsWanted *wanted = rows->wanted;
	TupleTableSlot *deformed = ExecStoreHeapTuple(row, rows->deformed, false);

	slot_getsomeattrs(deformed, rows->last_attnum);
	for (int i = 0; i < wanted->ncolumns; i++)
	{
		slot->tts_values[i] = deformed->tts_values[wanted->attnums[i] - 1];
		slot->tts_isnull[i] = deformed->tts_isnull[wanted->attnums[i] - 1];
	}
	slot->tts_tid = tid;
}

/* This transaction may see two versions of a key that it has written: see README in read/. */
static HeapTuple
merge_own_key(HmSortedRows *rows, const HmGroup *group, HmKeyState *state)
{
	HmKey *definition = rows->reader->table->key;

	while (rows->heap_row != NULL && hm_key_compare(definition, rows->heap_key, group->key) == 0)
		advance_heap(rows);
	hm_key_reader_merge(&rows->merger, group, false, state);
	return rows->merger.base;
}

/*
 * Merge the delta's next key, and return whether it has a row.  'base' is its version in the heap.
 */
static bool
merge_key(HmSortedRows *rows, HeapTuple base, TupleTableSlot *slot)
{
	HmGroup *group = hm_cursor_next(rows->cursor);
	MemoryContext caller = MemoryContextSwitchTo(rows->per_key);
	HmKeyState state;

	MemoryContextReset(rows->per_key);
	state.row = base;
	rows->heap_row_is_used = base != NULL;
	if (base != NULL && hm_group_has_own_barrier(group))
		base = merge_own_key(rows, group, &state);
	else if (hm_group_matters(group))
	{
		hm_merge_group(rows->reader, group, base, rows->merger.may_have_marks, false, &state);
		hm_reader_count_merge(rows->reader, group, base != NULL && state.row != base);
	}
	MemoryContextSwitchTo(caller);
	if (state.row != NULL)
		store_tuple(rows, state.row,
					(state.row == base ? base : &hm_entry_of_row(group, state.row)->tuple)->t_self,
					slot);
	return state.row != NULL;
}

/* Store a row that is not from a stretch, or take a stretch.  Returns false if it stored none. */
static pg_noinline bool
next_other(HmSortedRows *rows, TupleTableSlot *slot, bool *at_end)
{
	const Datum *key;
	int order;

	if (rows->heap_row_is_used)
		advance_heap(rows);
	if (take_stretch(rows))
		return false;
	key = hm_cursor_peek(rows->cursor);
	*at_end = key == NULL && rows->heap_row == NULL;
	if (*at_end)
		return false;
	order = key == NULL ? 1
			: rows->heap_row == NULL
				? -1
				: hm_key_compare(rows->reader->table->key, key, rows->heap_key);
	if (order <= 0)
		return merge_key(rows, order == 0 ? rows->heap_row : NULL, slot);
	store_tuple(rows, rows->heap_row, rows->heap_row->t_self, slot);
	rows->heap_row_is_used = true;
	return true;
}

bool
hm_sorted_rows_next(HmSortedRows *rows, TupleTableSlot *slot)
{
	for (bool at_end = false; !at_end;)
	{
		int row = rows->stretch.row;

		if (row == rows->stretch.end)
		{
			if (next_other(rows, slot, &at_end))
				return true;
			continue;
		}
		rows->stretch.row++;
		if (unlikely(rows->has_no_row != NULL) && rows->has_no_row[row])
			continue;
		for (int i = 0; i < rows->wanted->ncolumns; i++)
		{
			slot->tts_values[i] = rows->columns[i].values[row];
			slot->tts_isnull[i] = rows->columns[i].isnull[row];
		}
		slot->tts_tid = hm_tid_make(HM_TID_IN_RUN, rows->block_tid + row);
		return true;
	}
	return false;
}

void
hm_sorted_rows_end(HmSortedRows *rows)
{
	hm_cursor_end(rows->cursor);
	hm_key_reader_end(&rows->merger);
	hm_probe_end(&rows->heap);
	ExecDropSingleTupleTableSlot(rows->deformed);
	MemoryContextDelete(rows->context);
}
