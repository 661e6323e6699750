/*
 * cursor.c
 *	  Merging runs and loose entries into one stream in key order.
 *
 * Each run is a source with one block in memory.  Loose entries, and the runs for which there
 * is no room, go through a tuplesort, which is one more source.  A run is not read until the
 * stream reaches its first key, which its header has.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compat.h"
#include "read/cursor.h"
#include "read/tournament.h"
#include "util/prefetch.h"
#include "util/sort.h"

/* Memory that a run takes while it is merged, beside a block */
#define BYTES_PER_SOURCE 512

/* So many runs are read in place, however large their values. */
#define MIN_SOURCES 4

#define NOT_SOUGHT (-2)

/* One input of the merge, in key order: a run, or the sort */
typedef struct Source
{
	const HmRun *run; /* NULL for the sort */
	int next_block;	  /* or NOT_SOUGHT */
	HmBlock block;	  /* its node's 'memory' is NULL if there is none */
	int next_entry;

	bool has_entry; /* false while 'key' is from the run's header */
	HmEntry entry;
	HmEntry *sorted; /* the memory of an entry from the sort */
	Datum key[FLEXIBLE_ARRAY_MEMBER];
} Source;

struct HmCursor
{
	HmReader *reader;
	HmCursorOptions options;
	HmKey *key;
	MemoryContext context;
	Source **sources;
	int nsources;
	HmTournament *tournament;
	Source *top; /* the one with the next key, or NULL */
	int step;	 /* through blocks and entries: 1 or -1 */
	Size size;

	HmSort *sort; /* of the key columns and a bytea with the entry and its tuple */

	HmBottomScan *bottom;

	HmGroup group;
	bool was_cut;		/* its key has more entries */
	HeapTuple key_copy; /* of the group's key, once it has been thinned */
	List *spent;		/* memory that the group points into, and no source does any more */
};

/* Negative if the key is below the cursor's range, positive if above it, else zero. */
static int
locate(HmCursor *cursor, const Datum *key)
{
	return cursor->options.locate != NULL ? cursor->options.locate(key, cursor->options.locate_arg)
										  : 0;
}

/* The block at which to start reading a run.  It is out of bounds if there is none to read. */
static int
first_block(HmCursor *cursor, const HmRun *run)
{
	const HmCursorOptions *options = &cursor->options;

	if (options->locate == NULL)
		return options->descending ? run->nblocks - 1 : 0;
	return (options->descending ? hm_run_seek_last : hm_run_seek)(
		cursor->reader->table->store, run, options->locate, options->locate_arg);
}

/*
 * Do the options ask for this entry?  For a whole run, pass the fields that its entries share, and
 * whether it has any barrier.
 */
static bool
is_wanted(const HmCursor *cursor, const HmEntry *entry, bool barrier)
{
	if (cursor->options.own_only && !hm_entry_is_own(entry))
		return false;
	return barrier || (entry->stored_at > cursor->options.stored_after &&
					   (cursor->options.stored_before == HM_INSTANT_NONE ||
						entry->stored_at < cursor->options.stored_before));
}

/* Copy an entry into the sort, unless its key is out of range.  The first one starts the sort. */
static void
sort_entry(HmCursor *cursor, HmEntry *entry)
{
	int ncolumns = cursor->key->ncolumns;
	Datum values[INDEX_MAX_KEYS + 1];
	bytea *packed;

	hm_key_extract(cursor->key, &entry->tuple, values);
	if (locate(cursor, values) != 0)
		return;
	if (cursor->sort == NULL)
		cursor->sort =
			hm_key_sort_begin(cursor->key, 1, (Oid[]){BYTEAOID}, 0, cursor->options.descending,
							  cursor->options.sort_kb > 0 ? cursor->options.sort_kb : work_mem);

	packed = hm_entry_pack(entry);
	values[ncolumns] = PointerGetDatum(packed);
	hm_sort_put(cursor->sort, values, NULL);
	pfree(packed);
}

static void
sort_loose_row(HmCursor *cursor, HmDeltaScan *scan)
{
	HmEntry entry = {0};
	void *memory = hm_delta_read_loose(scan, &entry);

	CHECK_FOR_INTERRUPTS();
	hm_reader_count_loose(cursor->reader);
	if (is_wanted(cursor, &entry, entry.flags & HM_ENTRY_BARRIER))
		sort_entry(cursor, &entry);
	pfree(memory);
}

/* Put the wanted loose entries into the sort: they are stored by hash, not in key order. */
static void
sort_loose(HmCursor *cursor)
{
	HmReader *reader = cursor->reader;
	HmDeltaScan scan;

	if (cursor->options.own_only)
	{
		for (int64 i = 0; i < cursor->options.nown_loose; i++)
		{
			if (hm_delta_fetch_loose(&scan, reader->table->store, reader->snapshot,
									 &cursor->options.own_loose[i]))
				sort_loose_row(cursor, &scan);
			hm_delta_end(&scan);
		}
	}
	else if (reader->manifest->loose != HM_LOOSE_NONE)
	{
		int64 left = cursor->options.these_runs ? cursor->options.max_loose : PG_INT64_MAX;

		hm_reader_scan_loose(reader, &scan);
		while (left-- > 0 && hm_delta_next(&scan))
			sort_loose_row(cursor, &scan);
		hm_delta_end(&scan);
	}
}

/*
 * Move to the sort's next entry, or return false.  The group being gathered may point into the
 * previous entry, so that goes on the 'spent' list and is freed later.
 */
static bool
advance_sort(HmCursor *cursor, Source *source)
{
	TupleTableSlot *row;

	if (source->sorted != NULL)
		cursor->spent = lappend(cursor->spent, source->sorted);
	source->sorted = NULL;
	row = hm_sort_next(cursor->sort);
	if (row == NULL)
		return false;

	source->sorted = hm_entry_unpack(row->tts_values[cursor->key->ncolumns]);
	source->entry = *source->sorted;
	source->has_entry = true;
	hm_key_extract(cursor->key, &source->entry.tuple, source->key);
	return true;
}

/* Read the run's next block, or return false.  The one before goes on the 'spent' list. */
static bool
enter_block(HmCursor *cursor, Source *source)
{
	const HmCursorOptions *options = &cursor->options;
	HmNode *node = &source->block.node;
	bool is_first = source->next_block == NOT_SOUGHT;

	if (node->memory != NULL)
		cursor->spent = lappend(cursor->spent, node->memory);
	node->memory = NULL;
	if (is_first)
		source->next_block = first_block(cursor, source->run);
	if (source->next_block < 0 || source->next_block >= source->run->nblocks)
		return false;
	hm_reader_read_block(cursor->reader, source->run, source->next_block, &source->block);
	source->next_block = options->descending ? (int) node->page - 1 : (int) node->end;
	source->next_entry = options->descending ? node->nitems - 1 : 0;
	if (is_first && options->locate != NULL)
		source->next_entry =
			hm_block_search(cursor->reader->table->store, &source->block, options->descending,
							options->locate, options->locate_arg) -
			options->descending;
	return true;
}

/* Move to the run's next entry within the range.  Returns false at the end of either. */
static bool
advance_run(HmCursor *cursor, Source *source)
{
	const HmNode *node = &source->block.node;

	for (;;)
	{
		int side;

		while (source->next_entry < 0 || source->next_entry >= node->nitems)
			if (!enter_block(cursor, source))
				return false;
		hm_block_entry(&source->block, source->next_entry, &source->entry);
		source->has_entry = true;
		source->next_entry += cursor->step;
		if (source->next_entry >= 0 && source->next_entry < node->nitems)
			hm_prefetch_lines(hm_node_item(node, source->next_entry), 2);
		hm_key_extract(cursor->key, &source->entry.tuple, source->key);
		side = locate(cursor, source->key);

		/* A run that is read for its barriers can have records that are not wanted. */
		if (side == 0 && source->run->has_barriers &&
			!is_wanted(cursor, &source->entry, source->entry.flags & HM_ENTRY_BARRIER))
			continue;

		/* Stop at a key in the range or beyond it; skip those that come before it. */
		if (side == 0 || (side > 0) == (cursor->step > 0))
			return side == 0;
	}
}

static bool
advance(HmCursor *cursor, Source *source)
{
	return source->run != NULL ? advance_run(cursor, source) : advance_sort(cursor, source);
}

static void
free_spent(HmCursor *cursor)
{
	if (likely(cursor->spent == NIL))
		return;
	list_free_deep(cursor->spent);
	cursor->spent = NIL;
}

static Source *
make_source(HmCursor *cursor, const HmRun *run)
{
	Source *source = palloc0(offsetof(Source, key) + cursor->key->ncolumns * sizeof(Datum));

	source->run = run;
	source->next_block = NOT_SOUGHT;
	return source;
}

/* Make a run a source without reading a block. */
static void
add_run(HmCursor *cursor, const HmRun *run)
{
	Source *source = make_source(cursor, run);

	memcpy(source->key, cursor->options.descending ? run->last_key : run->first_key,
		   cursor->key->ncolumns * sizeof(Datum));
	cursor->sources[cursor->nsources++] = source;
}

static void
add_sort(HmCursor *cursor)
{
	Source *source = make_source(cursor, NULL);

	if (advance(cursor, source))
		cursor->sources[cursor->nsources++] = source;
}

/* Copy a run's entries into the sort, because there is no memory to make it a source. */
static void
sort_run(HmCursor *cursor, const HmRun *run)
{
	Source *source = make_source(cursor, run);

	while (advance(cursor, source))
	{
		free_spent(cursor);
		sort_entry(cursor, &source->entry);
	}
	if (source->block.node.memory != NULL)
		hm_block_free(&source->block);
	pfree(source);
}

static Source *
set_top(HmCursor *cursor, int winner)
{
	return cursor->top = winner >= 0 ? cursor->sources[winner] : NULL;
}

static void
start_merging(HmCursor *cursor)
{
	cursor->tournament =
		hm_tournament_create(cursor->key, cursor->nsources, cursor->options.descending);
	for (int i = 0; i < cursor->nsources; i++)
		hm_tournament_enter(cursor->tournament, i, cursor->sources[i]->key);
	set_top(cursor, hm_tournament_start(cursor->tournament));
}

/* Advance the source that has the next key, and return the one that has it then, or NULL. */
static Source *
advance_top(HmCursor *cursor)
{
	const Datum *key = advance(cursor, cursor->top) ? cursor->top->key : NULL;

	return set_top(cursor, hm_tournament_replay(cursor->tournament, key));
}

static int
longest_first(const void *a, const void *b)
{
	return (*(HmRun *const *) b)->nblocks - (*(HmRun *const *) a)->nblocks;
}

static bool
wants_run(HmCursor *cursor, const HmRun *run)
{
	return (cursor->options.these_runs ? list_member_ptr(cursor->options.runs, run)
									   : is_wanted(cursor, &run->shared, run->has_barriers)) &&
		   locate(cursor, run->first_key) <= 0 && locate(cursor, run->last_key) >= 0;
}

Size
hm_cursor_bytes_for(const HmRun *run)
{
	return run->block_bytes + BYTES_PER_SOURCE;
}

HmCursor *
hm_cursor_begin(HmReader *reader, const HmCursorOptions *options)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge cursor", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmCursor *cursor = palloc0(sizeof(HmCursor));
	const HmManifest *manifest = reader->manifest;
	HmRun **runs = palloc((manifest->nruns + 1) * sizeof(HmRun *));
	Size room = (Size) (options->runs_kb > 0 ? options->runs_kb : work_mem) * 1024;
	Size needed = 0;
	int nruns = 0;

	cursor->reader = reader;
	cursor->options = *options;
	cursor->key = reader->table->key;
	cursor->context = context;
	cursor->group.may_overflow = options->may_overflow;
	cursor->step = options->descending ? -1 : 1;

	for (int i = 0; i < manifest->nruns; i++)
		if (wants_run(cursor, manifest->runs[i]))
			needed += hm_cursor_bytes_for(runs[nruns++] = manifest->runs[i]);

	/*
	 * If not all runs can be sources, prefer the longest, so that the least goes through the sort.
	 * Otherwise keep the manifest's order: a key's entries then mostly come out in arrival order,
	 * which makes them cheap to sort.
	 */
	if (needed > room)
		qsort(runs, nruns, sizeof(HmRun *), longest_first);

	cursor->sources = palloc((nruns + 1) * sizeof(Source *));
	for (int i = 0; i < nruns; i++)
	{
		if (i < MIN_SOURCES || cursor->size + hm_cursor_bytes_for(runs[i]) <= room)
		{
			add_run(cursor, runs[i]);
			cursor->size += hm_cursor_bytes_for(runs[i]);
		}
		else
			sort_run(cursor, runs[i]);
	}
	sort_loose(cursor);
	if (cursor->sort != NULL)
		add_sort(cursor);
	if (options->these_runs || options->own_only || manifest->nbottom == 0)
		cursor->options.bottom = HM_BOTTOM_NONE;
	if (cursor->options.bottom == HM_BOTTOM_ALL)
		cursor->bottom = hm_bottom_scan_begin(reader->table, manifest, options->locate,
											  options->locate_arg, options->descending);
	cursor->size += MemoryContextMemAllocated(context, true);
	start_merging(cursor);
	MemoryContextSwitchTo(caller);
	return cursor;
}

/* Add a source's entry to the group.  If that is thinned, free the blocks that it came from. */
static void
gather(HmCursor *cursor, const Source *source)
{
	HmGroup *group = &cursor->group;

	hm_group_add(group, &source->entry);
	if (group->nentries == 1 || !hm_group_thin(group, cursor->reader))
		return;
	if (cursor->key_copy == NULL)
	{
		cursor->key_copy = hm_key_tuple(cursor->key, group->key);
		hm_key_extract(cursor->key, cursor->key_copy, group->key);
	}
	free_spent(cursor);
}

/* Open each run whose header has the next key, until an entry does. */
static Source *
next_source(HmCursor *cursor)
{
	while (cursor->top != NULL && !cursor->top->has_entry)
	{
		MemoryContext caller = MemoryContextSwitchTo(cursor->context);

		advance_top(cursor);
		MemoryContextSwitchTo(caller);
	}
	return cursor->top;
}

const Datum *
hm_cursor_peek(HmCursor *cursor)
{
	return next_source(cursor) != NULL ? cursor->top->key : NULL;
}

bool
hm_cursor_take_stretch(HmCursor *cursor, const Datum *limit, HmStretch *stretch)
{
	const Datum *next = hm_cursor_peek(cursor);

	if (next != NULL && (limit == NULL || hm_key_compare(cursor->key, next, limit) < 0))
		limit = next;
	return cursor->bottom != NULL && hm_bottom_scan_take(cursor->bottom, limit, stretch);
}

HmBottomScan *
hm_cursor_bottom(HmCursor *cursor)
{
	return cursor->bottom;
}

/*
 * Start the group with a state of the bottom, if that has the next key.  Returns whether the source
 * has that key.
 */
static bool
gather_state(HmCursor *cursor, const Source *source)
{
	HmBottomScan *bottom = cursor->bottom;
	HmReader *reader = cursor->reader;
	Datum key[INDEX_MAX_KEYS];
	HmEntry state;
	int order = 1;

	if (bottom != NULL && hm_bottom_scan_peek(bottom, key))
		order = source != NULL ? hm_key_compare(cursor->key, key, source->key) : -cursor->step;
	else if (cursor->options.bottom == HM_BOTTOM_BENEATH && source != NULL &&
			 hm_bottom_lookup(reader->table, reader->manifest, source->key, cursor->options.columns,
							  &state))
	{
		hm_group_add(&cursor->group, &state);
		return true;
	}
	else
		return source != NULL;

	if (order != 0 && (order > 0) == (cursor->step > 0))
		return true;
	hm_columns_entry(bottom->block, bottom->row, cursor->options.columns, &state);
	hm_bottom_scan_advance(bottom);
	hm_group_add(&cursor->group, &state);
	return order == 0;
}

static void
gather_key(HmCursor *cursor, Source *source)
{
	HmGroup *group = &cursor->group;
	bool repeats;

	memcpy(group->key, source->key, cursor->key->ncolumns * sizeof(Datum));
	do
	{
		if (source->has_entry)
			gather(cursor, source);
		source = advance_top(cursor);
		repeats = source != NULL && hm_tournament_repeats(cursor->tournament, group->key);
	} while (repeats && !(cursor->options.in_pieces && group->bytes > (Size) work_mem * 1024));
	group->is_piece = repeats || cursor->was_cut;
	cursor->was_cut = repeats;
}

HmGroup *
hm_cursor_next(HmCursor *cursor)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->context);
	HmGroup *group = &cursor->group;
	Source *source;

	free_spent(cursor);
	if (cursor->key_copy != NULL)
		heap_freetuple(cursor->key_copy);
	cursor->key_copy = NULL;
	CHECK_FOR_INTERRUPTS();

	source = next_source(cursor);
	hm_group_reset(group);
	if (gather_state(cursor, source) && source != NULL)
		gather_key(cursor, source);
	else if (group->nentries > 0)
		hm_key_extract(cursor->key, &group->entries[0].tuple, group->key);
	else
		group = NULL;
	if (group != NULL)
		hm_group_finish(group, cursor->reader);
	MemoryContextSwitchTo(caller);
	return group;
}

Size
hm_cursor_size(const HmCursor *cursor)
{
	return cursor->size;
}

void
hm_cursor_end(HmCursor *cursor)
{
	if (cursor->sort != NULL)
		hm_sort_end(cursor->sort);
	MemoryContextDelete(cursor->context);
}
