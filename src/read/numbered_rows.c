/*
 * numbered_rows.c
 *	  Finding a state of the bottom runs by its place.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "read/bottom.h"
#include "read/merged.h"
#include "read/numbered_rows.h"
#include "read/serializable.h"
#include "storage/state.h"

static ItemPointerData
tid_of_place(int64 place)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, (BlockNumber) (place / MaxHeapTuplesPerPage),
				   FirstOffsetNumber + place % MaxHeapTuplesPerPage);
	return tid;
}

/* The overlay is about to account for this key, so its state must not be returned as well. */
static bool
outdate_state(const Datum *key, void *arg)
{
	HmNumberedRows *rows = arg;
	HmStatePlace found;

	if (hm_bottom_find(rows->reader->table, rows->reader->manifest, key, &found))
	{
		ItemPointerData tid =
			tid_of_place(rows->run_starts[found.run] + found.block->header->first_item + found.row);

		hm_tid_set_add(rows->outdated, &tid);
	}
	return true;
}

HmNumberedRows *
hm_numbered_rows_create(HmReader *reader)
{
	const HmManifest *manifest = reader->manifest;
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "hudimerge numbered rows",
												  ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmNumberedRows *rows = palloc(sizeof(HmNumberedRows));

	*rows = (HmNumberedRows){
		reader,
		context,
		.outdated = hm_tid_set_create(),
		.run_starts = palloc0((manifest->nbottom + 1) * sizeof(int64)),
		.per_row = AllocSetContextCreate(context, "hudimerge row", ALLOCSET_DEFAULT_SIZES),
		.per_block = AllocSetContextCreate(context, "hudimerge block", ALLOCSET_DEFAULT_SIZES)};
	for (int i = 0; i < manifest->nbottom; i++)
		rows->run_starts[i + 1] = rows->run_starts[i] + manifest->bottom[i]->nentries;
	hm_manifests_make_room();
	rows->overlay = hm_overlay_of_some(reader, HM_BOTTOM_BENEATH, outdate_state, rows);
	MemoryContextSwitchTo(caller);
	return rows;
}

static int
run_of_place(const HmNumberedRows *rows, int64 place)
{
	int low = 0;

	for (int high = rows->reader->manifest->nbottom - 1; low < high;)
	{
		int middle = low + (high - low) / 2;

		if (rows->run_starts[middle + 1] <= place)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Pages have about as many states each, so interpolation finds the block in a few steps. */
static void
open_block(HmNumberedRows *rows, int64 place)
{
	int number = run_of_place(rows, place);
	const HmRun *run = rows->reader->manifest->bottom[number];
	const HmStore *store = rows->reader->table->store;
	int64 item = place - rows->run_starts[number];
	int64 first_item = 0;
	int64 end_item = run->nentries;
	uint32 first_page = 0;
	uint32 end_page = run->nblocks;
	MemoryContext caller = MemoryContextSwitchTo(rows->per_block);

	for (rows->block = NULL; rows->block == NULL;)
	{
		HmColumnBlock *block;

		if (first_page >= end_page)
			hm_report_damage(store, "The blocks of a run lack one of its rows.");
		MemoryContextReset(rows->per_block);
		block = hm_columns_open(store, &run->pages,
								first_page + (item - first_item) * (end_page - first_page) /
												 (end_item - first_item));
		if (item < block->header->first_item)
		{
			end_item = block->header->first_item;
			end_page = block->page;
		}
		else if (item >= block->header->first_item + block->nrows)
		{
			first_item = block->header->first_item + block->nrows;
			first_page = block->end;
		}
		else
			rows->block = block;
	}
	rows->block_start = rows->run_starts[number] + rows->block->header->first_item;
	MemoryContextSwitchTo(caller);
}

bool
hm_numbered_rows_store_state(HmNumberedRows *rows, int64 place, TupleTableSlot *slot)
{
	ItemPointerData tid = tid_of_place(place);
	MemoryContext caller;
	HmEntry state;
	HmGroup group;
	HeapTuple row;

	Assert(place >= 0 && place < rows->reader->manifest->bottom_entries);
	if (hm_page_has(hm_tid_set_page(rows->outdated, ItemPointerGetBlockNumber(&tid)),
					ItemPointerGetOffsetNumber(&tid)))
		return false;
	if (rows->block == NULL || place < rows->block_start ||
		place >= rows->block_start + rows->block->nrows)
		open_block(rows, place);

	MemoryContextReset(rows->per_row);
	caller = MemoryContextSwitchTo(rows->per_row);
	hm_columns_key(rows->block, (int) (place - rows->block_start), group.key);
	hm_columns_entry(rows->block, (int) (place - rows->block_start), NULL, &state);
	hm_group_of_state(&group, &state);
	hm_note_read_of_key(rows->reader, group.key);
	row = hm_state_row(&state);
	MemoryContextSwitchTo(caller);
	if (row != NULL)
		hm_store_merged_row(slot, row, &group, rows->reader->table->relid);
	return row != NULL;
}
