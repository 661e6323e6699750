/*
 * rewrite.c
 *	  Going through a range's bottom runs and the gaps between them, and writing new runs.
 *
 * Sizes are measured in full runs.  A run is cut when it is full, unless less than half of one is
 * left of the old run.  A smaller one joins its neighbours when they are written.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "compact/progress.h"
#include "compact/rewrite.h"
#include "compact/unfoldable.h"
#include "index/part.h"
#include "index/part_sort.h"
#include "read/outcome.h"
#include "read/stream.h"
#include "storage/marks.h"
#include "storage/state.h"
#include "util/delay.h"
#include "util/tuning.h"

/* Runs are large, as a secondary index is searched in each, but a slice must write a whole one. */
#define MAX_RUN_ENTRIES (512 * 1024)
#define MIN_RUN_ENTRIES (128 * 1024)
#define MAX_RUN_BYTES (64 << 20)
#define SMALL 0.5

/* An index's expression can be slow, and the step's locks are held meanwhile. */
#define MAX_RUN_US 1000000

/* A slice stops after leaving so many keys to the heap, as it will hold their row locks. */
#define HEAP_KEYS_PER_SLICE 50000

/* Parts of a participant's memory */
#define PARTS_SHARE 0.7
#define RUNS_SHARE 0.2

typedef struct Rewrite
{
	HmReader *reader;
	const HmRewriteOptions *options;
	HmRewritten *result;
	HmRouter router;
	HmCursor *cursor;
	HmBottomScan *bottom; /* NULL if the table has none */
	HmBottomWriter *writer;
	MemoryContext per_key;

	TimestampTz began;	   /* the run that it is writing */
	bool has_cut;		   /* it has finished a run */
	const Datum *last_key; /* that it has dealt with; NULL at first */
} Rewrite;

void
hm_size_rewrite(const HmTable *table, HmRewriteOptions *options)
{
	int nparts = Max(list_length(table->index_checks) - 1, 1);
	double fit;

	options->memory_kb = maintenance_work_mem / (options->workers + 1);
	fit = options->memory_kb * 1024.0 * PARTS_SHARE / nparts / HM_PART_SORT_BYTES / (1 + SMALL);
	options->run_entries = list_length(table->index_checks) > 1
							   ? (int64) Min(Max(fit, MIN_RUN_ENTRIES), MAX_RUN_ENTRIES)
							   : MAX_RUN_ENTRIES;
	if (hm_max_slice_keys > 0)
		options->run_entries = Min(options->run_entries, hm_max_slice_keys);
}

HmPartMaker *
hm_rewrite_parts(HmReader *reader, const HmRewriteOptions *options)
{
	return hm_part_maker_begin(reader->rel, reader->table, (int) (options->memory_kb * PARTS_SHARE),
							   options->without_parts);
}

int
hm_rewrite_block_rows(void)
{
	return hm_max_slice_keys > 0 ? Min(hm_max_slice_keys / 4 + 1, HM_MAX_NODE_ITEMS)
								 : HM_MAX_NODE_ITEMS;
}

HmCursor *
hm_rewrite_cursor(HmReader *reader, const HmRewriteOptions *options, HmKeyRange *range,
				  HmBottomUse bottom)
{
	bool is_bounded = range->after != NULL || range->through != NULL;

	return hm_cursor_begin(
		reader, &(HmCursorOptions){.locate = is_bounded ? hm_locate_in_range : NULL,
								   .locate_arg = range,
								   .stored_before = options->before,
								   .bottom = bottom,
								   .may_overflow = true,
								   .runs_kb = Max((int) (options->memory_kb * RUNS_SHARE), 64)});
}

void
hm_router_begin(HmRouter *router, HmReader *reader, const HmRewriteOptions *options)
{
	router->options = options;
	router->heap_is_empty = hm_base_is_empty(reader);
	hm_key_reader_begin(&router->keys, reader, true);
}

void
hm_router_end(HmRouter *router)
{
	hm_key_reader_end(&router->keys);
}

/* Would one of the key's barriers outlast the round, and hide the state that it writes? */
static bool
keeps_a_barrier(const HmRewriteOptions *options, const HmGroup *group)
{
	for (const HmEntry *entry = group->entries; group->barrier != NULL && entry <= group->barrier;
		 entry++)
		if ((entry->flags & HM_ENTRY_BARRIER) && options->before != HM_INSTANT_NONE &&
			(entry->stored_at >= options->before ||
			 (!options->deletes_loose && hm_tid_kind(&entry->tuple.t_self) == HM_TID_LOOSE)))
			return true;
	return false;
}

bool
hm_goes_to_heap(HmRouter *router, const HmGroup *group)
{
	const HmRewriteOptions *options = router->options;
	HmKeyReader *keys = &router->keys;

	if (hm_group_count(group) > 0 &&
		(options->careful || hm_failed_before(group) ||
		 hm_is_held_up(options->holdup, keys->reader, group->key) ||
		 (!options->takes_own && hm_entry_is_own(&group->records[group->nrecords - 1]))))
		return true;
	if (hm_group_has_state(group))
		return false;
	if (keeps_a_barrier(options, group))
		return true;
	keys->base = NULL;
	if (!router->heap_is_empty)
		hm_key_reader_find(keys, group);
	return keys->base != NULL ||
		   (keys->may_have_marks &&
			hm_marks_get(keys->reader->table->store, group->key, keys->reader->snapshot) != NIL);
}

void
hm_outcome_in_bottom(HmRouter *router, const HmGroup *group, bool with_events, HmOutcome *outcome)
{
	HmReader *reader = router->keys.reader;

	hm_decide_outcome(reader->table,
					  &(HmKeyInput){group->key, NULL, group->records, group->nrecords,
									.with_events = with_events,
									.reread = group->overflowed ? reader : NULL,
									.reread_before = router->options->before},
					  outcome);
}

/*
 * With history, a tombstone stays while the key has records for a later round: see expire.c.  The
 * caller is in row mode then.
 */
static List *
drop_expired(Rewrite *rewrite, const Datum *key, List *marks)
{
	HmMark *tombstone = hm_marks_tombstone(marks);
	HmGroup all;

	if (tombstone == NULL || tombstone->sent_at > rewrite->options->expire_up_to)
		return marks;
	if (hm_table_keeps_history(rewrite->reader->table))
	{
		hm_reader_lookup(rewrite->reader, key, &all);
		for (int i = 0; i < all.nrecords; i++)
			if (all.records[i].stored_at >= rewrite->options->before)
				return marks;
	}
	return list_delete_ptr(marks, tombstone);
}

static void
write_key(Rewrite *rewrite, const HmGroup *group)
{
	HmRewritten *result = rewrite->result;
	HmOutcome outcome;
	HeapTuple row;

	hm_outcome_in_bottom(&rewrite->router, group, false, &outcome);
	row = outcome.state.row;
	hm_bottom_writer_add(rewrite->writer, group->key, row,
						 row != NULL ? hm_entry_of_row(group, row)->xmin : InvalidTransactionId,
						 drop_expired(rewrite, group->key, outcome.state.marks));
	result->folded += hm_group_count(group);
	hm_progress_advance(hm_group_count(group));
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		result->tally.records[verdict] += outcome.state.tally.records[verdict] +
										  (group->overflowed ? 0 : group->dropped.records[verdict]);
}

/* Write a key that has entries in the delta, or count it as left for the heap. */
static void
take_group(Rewrite *rewrite, const HmGroup *group)
{
	MemoryContext caller = MemoryContextSwitchTo(rewrite->per_key);

	if (group->nrecords > 0 && hm_goes_to_heap(&rewrite->router, group))
		rewrite->result->heap_keys++;
	else if (group->nrecords > 0)
		write_key(rewrite, group);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(rewrite->per_key);
	rewrite->last_key = group->key;
	hm_delay_point();
}

/* Copy rows of a bottom run that no entry of the delta touches, less expired tombstones. */
static void
take_stretch(Rewrite *rewrite, HmStretch stretch, bool may_expire)
{
	const HmColumn *marks = hm_column(stretch.block, HM_COLUMN_MARKS);
	MemoryContext caller = MemoryContextSwitchTo(rewrite->per_key);

	for (; stretch.row < stretch.end; stretch.row++)
	{
		HmEntry state;
		HmGroup group;

		if (!may_expire || marks->isnull[stretch.row])
		{
			hm_bottom_writer_copy(rewrite->writer, stretch.block, stretch.row);
			continue;
		}
		hm_columns_key(stretch.block, stretch.row, group.key);
		hm_columns_entry(stretch.block, stretch.row, NULL, &state);
		hm_group_of_state(&group, &state);
		write_key(rewrite, &group);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(rewrite->per_key);
	hm_delay_point();
}

/* The size of a run, where 1 is a full one */
static double
size_of(const Rewrite *rewrite, int64 entries, int64 pages)
{
	return Max((double) entries / (double) rewrite->options->run_entries,
			   (double) pages * BLCKSZ / MAX_RUN_BYTES);
}

static double
size_of_output(const Rewrite *rewrite)
{
	int64 entries = hm_bottom_writer_entries(rewrite->writer);
	double size = size_of(rewrite, entries, hm_bottom_writer_pages(rewrite->writer));

	if (unlikely(rewrite->reader->table->indexes_run_user_code) && entries > 0)
		size = Max(size, (double) (GetCurrentTimestamp() - rewrite->began) / MAX_RUN_US);
	return size;
}

static bool
output_is_full(const Rewrite *rewrite)
{
	if (unlikely(rewrite->reader->table->indexes_run_user_code))
		return size_of_output(rewrite) >= 1;
	return hm_bottom_writer_entries(rewrite->writer) >= rewrite->options->run_entries ||
		   hm_bottom_writer_pages(rewrite->writer) >= MAX_RUN_BYTES / BLCKSZ;
}

static void
cut(Rewrite *rewrite)
{
	rewrite->has_cut |= hm_bottom_writer_entries(rewrite->writer) > 0;
	hm_bottom_writer_cut(rewrite->writer);
	rewrite->began = GetCurrentTimestamp();
}

static const HmRun *
next_run(const Rewrite *rewrite)
{
	return rewrite->bottom != NULL ? rewrite->bottom->run : NULL;
}

/*
 * Has the delta a key that is at most this one or, with 'strictly', below it?  NULL is above all.
 */
static bool
has_key_up_to(Rewrite *rewrite, const Datum *limit, bool strictly)
{
	const Datum *key = hm_cursor_peek(rewrite->cursor);

	return key != NULL &&
		   (limit == NULL || hm_key_compare(rewrite->reader->table->key, key, limit) < !strictly);
}

/* Has the next bottom run records or expired tombstones, or is it small and beside new keys? */
static bool
must_rewrite(Rewrite *rewrite, const HmRun *run)
{
	const HmManifest *manifest = rewrite->reader->manifest;
	int next = rewrite->bottom->place + 1;

	if (run->oldest_tombstone <= rewrite->options->expire_up_to ||
		has_key_up_to(rewrite, run->last_key, false))
		return true;
	return size_of(rewrite, run->nentries, run->nblocks) < SMALL &&
		   (hm_bottom_writer_entries(rewrite->writer) > 0 ||
			has_key_up_to(rewrite,
						  next < manifest->nbottom ? manifest->bottom[next]->first_key : NULL,
						  true));
}

static void
rewrite_run(Rewrite *rewrite, const HmRun *run)
{
	bool may_expire = run->oldest_tombstone <= rewrite->options->expire_up_to;
	HmStretch stretch;

	rewrite->result->replaced = lappend_int(rewrite->result->replaced, rewrite->bottom->place);
	while (next_run(rewrite) == run)
	{
		if (output_is_full(rewrite) &&
			(double) rewrite->bottom->rows_left >=
				(double) hm_bottom_writer_entries(rewrite->writer) * SMALL)
			cut(rewrite);
		if (hm_cursor_take_stretch(rewrite->cursor, NULL, &stretch))
			take_stretch(rewrite, stretch, may_expire);
		else
			take_group(rewrite, hm_cursor_next(rewrite->cursor));
	}
	rewrite->last_key = run->last_key;
}

static bool
has_done_a_slice(const Rewrite *rewrite)
{
	return (rewrite->has_cut && hm_bottom_writer_entries(rewrite->writer) == 0) ||
		   rewrite->result->heap_keys >= Min(HEAP_KEYS_PER_SLICE, rewrite->options->run_entries);
}

/* Returns false if it stopped before the end. */
static bool
go_through(Rewrite *rewrite, bool may_stop)
{
	for (;;)
	{
		const HmRun *run = next_run(rewrite);
		bool in_gap = has_key_up_to(rewrite, run != NULL ? run->first_key : NULL, true);

		if (run == NULL && !in_gap)
			return true;
		if (in_gap ? output_is_full(rewrite) : size_of_output(rewrite) >= SMALL)
			cut(rewrite);
		if (may_stop && has_done_a_slice(rewrite))
			return false;

		if (in_gap)
			take_group(rewrite, hm_cursor_next(rewrite->cursor));
		else if (must_rewrite(rewrite, run))
			rewrite_run(rewrite, run);
		else
		{
			cut(rewrite);
			hm_bottom_scan_pass_run(rewrite->bottom);
			rewrite->last_key = run->last_key;
		}
	}
}

HeapTuple
hm_rewrite_range(HmReader *reader, const HmRewriteOptions *options, HmKeyRange *range,
				 bool may_stop, HmRewritten *result)
{
	HmPartMaker *parts = hm_rewrite_parts(reader, options);
	Rewrite rewrite = {reader, options, result, .began = GetCurrentTimestamp()};
	HeapTuple last_key = NULL;

	hm_router_begin(&rewrite.router, reader, options);
	rewrite.cursor = hm_rewrite_cursor(reader, options, range, HM_BOTTOM_ALL);
	rewrite.bottom = hm_cursor_bottom(rewrite.cursor);
	rewrite.writer = hm_bottom_writer_begin(reader->table->store, parts, hm_rewrite_block_rows());
	rewrite.per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);

	if (!go_through(&rewrite, may_stop))
		last_key = hm_key_tuple(reader->table->key, rewrite.last_key);

	result->written = list_concat(result->written, hm_bottom_writer_end(rewrite.writer));
	MemoryContextDelete(rewrite.per_key);
	hm_cursor_end(rewrite.cursor);
	hm_router_end(&rewrite.router);
	hm_part_maker_end(parts);
	return last_key;
}
