/*
 * sorted_sweep.c
 *	  A round or a slice of a sorted table, in two passes.
 *
 * The first writes the bottom runs, perhaps in parallel workers.  The second goes over the same
 * keys for what only the leader can write: rows of the heap, and history.  Most rounds need none.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "compact/parallel.h"
#include "compact/progress.h"
#include "compact/sorted_sweep.h"
#include "index/part.h"
#include "read/outcome.h"
#include "storage/space.h"
#include "table/counters.h"
#include "write/journal.h"

void
hm_delete_bottom_runs(HmReader *reader, List *runs, CommandId cid)
{
	HmDeltaScan scan;
	ListCell *cell;

	if (runs == NIL)
		return;
	foreach (cell, runs)
		hm_count_sorted_rows(reader->table->relid, -((HmRun *) lfirst(cell))->nrows);
	hm_delta_scan_directory(&scan, reader->table->store, reader->snapshot);
	while (hm_delta_next(&scan))
		foreach (cell, hm_delta_is_bottom(&scan) ? runs : NIL)
			if (((HmRun *) lfirst(cell))->id == hm_delta_id(&scan))
				hm_run_delete(&scan, cid);
	hm_delta_end(&scan);
}

static void
replace_runs(HmReader *reader, List *replaced, List *written, CommandId cid)
{
	ListCell *cell;

	hm_delete_bottom_runs(reader, replaced, cid);
	foreach (cell, written)
	{
		HmNewRun *run = lfirst(cell);

		hm_delta_add_to_bottom(reader->table->store, run->id, PointerGetDatum(run->header), cid);
		hm_count_work(reader->table->relid, HM_BYTES_MERGED, run->bytes);
		hm_count_sorted_rows(reader->table->relid, run->rows);
	}
}

/* With more indexes, fewer rows fit the memory for sorting.  So the run may become several. */
void
hm_renew_parts(HmReader *reader, const HmRun *run, CommandId cid, bool parts)
{
	const HmStore *store = reader->table->store;
	HmRewriteOptions how = {.without_parts = !parts};
	HmPartMaker *maker;
	HmBottomWriter *writer;
	MemoryContext caller;
	int64 pieces;

	hm_size_rewrite(reader->table, &how);
	pieces = Max((run->nentries + how.run_entries / 2) / how.run_entries, 1);
	maker = hm_rewrite_parts(reader, &how);
	writer = hm_bottom_writer_begin(store, maker, hm_rewrite_block_rows());
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge block", ALLOCSET_DEFAULT_SIZES));
	for (uint32 page = 0; page < (uint32) run->nblocks; MemoryContextReset(CurrentMemoryContext))
	{
		HmColumnBlock *block = hm_columns_open(store, &run->pages, page);

		CHECK_FOR_INTERRUPTS();
		if (hm_bottom_writer_entries(writer) * pieces >= run->nentries)
			hm_bottom_writer_cut(writer);
		for (int row = 0; row < block->nrows; row++)
			hm_bottom_writer_copy(writer, block, row);
		page = block->end;
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	replace_runs(reader, list_make1(unconstify(HmRun *, run)), hm_bottom_writer_end(writer), cid);
	hm_part_maker_end(maker);
}

/* The first pass.  It sets the end of the range, and returns that as a tuple unless it is open. */
static HeapTuple
rewrite_bottom(HmReader *reader, const HmRewriteOptions *how, bool in_slices, HmKeyRange *range,
			   HmRewritten *result)
{
	const HmManifest *manifest = reader->manifest;
	int first = 0;
	int end;

	while (first < manifest->nbottom &&
		   hm_locate_in_range(manifest->bottom[first]->last_key, range) < 0)
		first++;

	/*
	 * Any number of keys may follow the last run, so a slice that gets there must be able to stop.
	 */
	end =
		in_slices ? Min(first + 2 * (how->workers + 1), manifest->nbottom - 1) : manifest->nbottom;
	if (how->workers == 0 || end - first < 2)
		return hm_rewrite_range(reader, how, range, in_slices, result);
	hm_rewrite_in_parallel(reader, how, first, end, in_slices, result);
	return in_slices ? hm_key_tuple(reader->table->key, manifest->bottom[end - 1]->last_key) : NULL;
}

static void
journal_key(HmRouter *router, HmHistoryWriter *history, const HmGroup *group, CommandId cid)
{
	HmOutcome outcome;

	hm_outcome_in_bottom(router, group, true, &outcome);
	hm_journal_outcome(history, &outcome, NULL, cid);
}

/*
 * The second pass.  The keys are told apart as in the first: each is looked at before anything is
 * written for it.
 */
static int64
write_the_rest(HmReader *reader, const HmSweepOptions *options, const HmRewriteOptions *how,
			   HmKeyRange *range, HmUnfoldable *unfoldable)
{
	HmCursor *cursor = hm_rewrite_cursor(reader, how, range, HM_BOTTOM_BENEATH);
	HmHistoryWriter *history = hm_journal_begin(reader->table);
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmHeapSweep sweep = {reader, options, how->careful};
	HmRouter router;
	HmGroup *group;

	hm_router_begin(&router, reader, how);
	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		bool to_heap = group->nrecords > 0 && hm_goes_to_heap(&router, group);

		if (!to_heap && history != NULL && hm_group_count(group) > 0)
			journal_key(&router, history, group, options->cid);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
		if (to_heap)
			hm_heap_sweep_add(&sweep, group);
	}
	hm_router_end(&router);
	hm_cursor_end(cursor);
	MemoryContextDelete(per_key);
	if (history != NULL)
		hm_history_writer_end(history);
	return hm_heap_sweep_end(&sweep, unfoldable);
}

HeapTuple
hm_sorted_sweep(HmReader *reader, const HmSweepOptions *options, HmRewriteOptions how,
				bool in_slices, int64 *folded, HmUnfoldable *unfoldable)
{
	HmKey *definition = reader->table->key;
	HmKeyRange range = {definition, in_slices ? reader->manifest->folded_through : NULL};
	Datum through[INDEX_MAX_KEYS];
	HmRewritten result = {0};
	List *replaced = NIL;
	HeapTuple last_key;
	ListCell *cell;

	Assert(options->holdup == NULL || (how.workers == 0 && !in_slices));
	how.before = options->before;
	how.holdup = options->holdup;
	how.deletes_loose = !in_slices;
	hm_size_rewrite(reader->table, &how);
	hm_progress_set_phase(HM_PHASE_SORTING);
	last_key = rewrite_bottom(reader, &how, in_slices, &range, &result);
	if (last_key != NULL)
	{
		hm_key_extract(definition, last_key, through);
		range.through = through;
	}

	*folded += result.folded;
	hm_count_verdicts(reader->table->relid, &result.tally);
	if (result.heap_keys > 0 || hm_table_keeps_history(reader->table))
		*folded += write_the_rest(reader, options, &how, &range, unfoldable);
	foreach (cell, result.replaced)
		replaced = lappend(replaced, reader->manifest->bottom[lfirst_int(cell)]);
	replace_runs(reader, replaced, result.written, options->cid);
	return last_key;
}
