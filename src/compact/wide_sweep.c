/*
 * wide_sweep.c
 *	  Folding a stretch of the base at a time.
 *
 * sweep.c takes a memory load of keys at a time, and each load is spread over the whole base.  That
 * costs a read, a write and a page image in WAL for every few rows.  Reading the runs again costs
 * far less.  So this first looks up all its keys, and keeps only their TIDs.  For each stretch of
 * those it then goes through the runs for the records.  A last pass, in key order, adds the new
 * keys.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compact/progress.h"
#include "compact/sweep.h"
#include "compact/wide_sweep.h"
#include "table/counters.h"
#include "util/prefetch.h"

/* A candidate is a TID from the primary key, above the number of its key. */
#define KEY_BITS 21
#define OFFSET_BITS 11

/* The part of the memory that is for the keys, and what one takes: a slot and candidates */
#define KEYS_SHARE 0.6
#define BYTES_PER_KEY 24

#define CHUNK_OVERHEAD 32
#define PREFETCH_DISTANCE 4

StaticAssertDecl(MaxHeapTuplesPerPage < 1 << OFFSET_BITS, "a candidate has room for any offset");

#define ST_SORT sort_candidates
#define ST_ELEMENT_TYPE uint64
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

typedef struct Slot
{
	/* From 1: its place among a stretch's changes or, once folded, that of its key entry */
	uint32 place;
	uint32 bytes;	/* that its records take in memory */
	uint16 check;	/* a few bits of the key's hash */
	uint8 progress; /* HmBulkProgress */
} Slot;

typedef struct WideSweep
{
	HmBulkFold fold;
	const HmCursorOptions *keys;
	MemoryContext per_key;
	Size bytes;

	Slot *slots;
	int32 nkeys;
	uint64 *candidates;
	int64 ncandidates;
	int64 max_candidates;
	StringInfoData key_entries;
} WideSweep;

static Slot *
slot_of(const WideSweep *sweep, uint64 candidate)
{
	return &sweep->slots[candidate & ((1 << KEY_BITS) - 1)];
}

static int64
tid_of(uint64 candidate)
{
	ItemPointerData tid;

	candidate >>= KEY_BITS;
	ItemPointerSet(&tid, (BlockNumber) (candidate >> OFFSET_BITS),
				   candidate & ((1 << OFFSET_BITS) - 1));
	return itemptr_encode(&tid);
}

static void
add_candidate(ItemPointer tid, void *arg)
{
	WideSweep *sweep = arg;

	if (sweep->ncandidates == sweep->max_candidates)
		sweep->candidates =
			repalloc_huge(sweep->candidates,
						  sizeof(uint64) * (sweep->max_candidates += sweep->max_candidates / 4));
	sweep->candidates[sweep->ncandidates++] =
		((uint64) ItemPointerGetBlockNumber(tid) << OFFSET_BITS | ItemPointerGetOffsetNumber(tid))
			<< KEY_BITS |
		sweep->nkeys;
}

/* The cursor's next key that has records */
static HmGroup *
next_group(HmCursor *cursor)
{
	HmGroup *group;

	while ((group = hm_cursor_next(cursor)) != NULL && group->nrecords == 0)
		;
	return group;
}

static uint16
check_of(const WideSweep *sweep, const HmGroup *group)
{
	return (uint16) hm_key_hash(sweep->fold.reader->table->key, group->key);
}

/* next_group() in a later pass.  What the sweep has written is not among the cursor's entries. */
static HmGroup *
next_again(WideSweep *sweep, HmCursor *cursor, const Slot *slot, bool will_use)
{
	HmGroup *group = next_group(cursor);

	if (group == NULL || (will_use && check_of(sweep, group) != slot->check))
		elog(ERROR, "pending records changed during a sweep");
	return group;
}

static void
note_key(WideSweep *sweep, HmLeafReader *leaves, const HmGroup *group)
{
	const HmTable *table = sweep->fold.reader->table;
	Size bytes = offsetof(HmBulkKey, records) + CHUNK_OVERHEAD;

	for (int i = 0; i < group->nrecords; i++)
		bytes += sizeof(HmEntry) + MAXALIGN(group->records[i].tuple.t_len);
	sweep->slots[sweep->nkeys] =
		(Slot){0, (uint32) Min(bytes, PG_UINT32_MAX), check_of(sweep, group), HM_NOT_MERGED};
	sweep->fold.folded += group->nrecords + group->ndropped;
	if (group->ndropped > 0)
		hm_count_verdicts(table->relid, &group->dropped);
	hm_sweep_look_up(&sweep->fold, leaves, group->key, add_candidate, sweep);
	sweep->nkeys++;
}

/* The first pass.  Returns the last key, unless the cursor ran out. */
static HeapTuple
look_up_keys(WideSweep *sweep, int64 limit)
{
	HmReader *reader = sweep->fold.reader;
	HmLeafReader *leaves = hm_leaf_reader_create_for(reader->rel, sweep->fold.probe.index,
													 reader->table->key->ncolumns);
	HmCursor *cursor = hm_cursor_begin(reader, sweep->keys);
	HeapTuple last_key = NULL;
	HmGroup *group;

	hm_progress_set_phase(HM_PHASE_LOOKING_UP);
	while (last_key == NULL && (group = next_group(cursor)) != NULL)
	{
		MemoryContext caller;

		hm_sweep_tick(&sweep->fold, sweep->per_key);
		caller = MemoryContextSwitchTo(sweep->per_key);
		note_key(sweep, leaves, group);
		MemoryContextSwitchTo(caller);
		if (sweep->nkeys == limit)
			last_key = hm_key_tuple(reader->table->key, group->key);
	}
	hm_cursor_end(cursor);
	return last_key;
}

/* Number the keys of the candidates from 'first' on that fit in memory.  Returns where they end. */
static int64
choose_stretch(WideSweep *sweep, int64 first, uint32 *nchanges)
{
	int64 room = Max((int64) sweep->bytes - (int64) (sweep->nkeys * sizeof(Slot)) -
						 sweep->max_candidates * (int64) sizeof(uint64) - sweep->key_entries.maxlen,
					 (int64) sweep->bytes / 8);
	int64 end;

	*nchanges = 0;
	for (end = first; end < sweep->ncandidates && room > 0; end++)
	{
		Slot *slot = slot_of(sweep, sweep->candidates[end]);

		if (slot->progress != HM_NOT_MERGED || slot->place != 0)
			continue;
		slot->place = ++*nchanges;
		room -= slot->bytes;
	}
	return end;
}

static bool
is_in_stretch(const Slot *slot)
{
	return slot->progress == HM_NOT_MERGED && slot->place != 0;
}

static void
copy_records(WideSweep *sweep, HmBulkKey **changes)
{
	HmCursor *cursor = hm_cursor_begin(sweep->fold.reader, sweep->keys);

	for (Slot *slot = sweep->slots; slot < sweep->slots + sweep->nkeys; slot++)
	{
		HmGroup *group = next_again(sweep, cursor, slot, is_in_stretch(slot));
		MemoryContext caller;

		if (!is_in_stretch(slot))
			continue;
		hm_sweep_tick(&sweep->fold, sweep->per_key);
		caller = MemoryContextSwitchTo(sweep->per_key);
		changes[slot->place] =
			hm_bulk_key_create(sweep->fold.reader->table, group, false, sweep->fold.changes_in);
		MemoryContextSwitchTo(caller);
	}
	hm_cursor_end(cursor);
}

/* Keep what has become of the stretch's keys, so that their records can be freed. */
static void
keep_progress(WideSweep *sweep, HmBulkKey **changes)
{
	for (Slot *slot = sweep->slots; slot < sweep->slots + sweep->nkeys; slot++)
	{
		const HmBulkKey *change = is_in_stretch(slot) ? changes[slot->place] : NULL;

		if (change == NULL)
			continue;
		slot->progress = change->progress;
		slot->place = change->key_entry != NULL ? sweep->key_entries.len + 1 : 0;
		if (change->key_entry != NULL)
			hm_payload_put(&sweep->key_entries, change->key_entry,
						   IndexTupleSize(change->key_entry));
	}
	MemoryContextReset(sweep->fold.changes_in);
}

/* Fold the keys that have a row, in the order of those rows in the base. */
static void
replace_rows(WideSweep *sweep)
{
	hm_progress_set_phase(HM_PHASE_REPLACING);
	sort_candidates(sweep->candidates, sweep->ncandidates);
	for (int64 next = 0; next < sweep->ncandidates;)
	{
		uint32 nchanges;
		int64 end = choose_stretch(sweep, next, &nchanges);
		HmBulkKey **changes =
			MemoryContextAllocHuge(sweep->fold.changes_in, (nchanges + 1) * sizeof(HmBulkKey *));
		MemoryContext caller;

		copy_records(sweep, changes);
		caller = MemoryContextSwitchTo(sweep->per_key);
		for (; next < end; next++)
		{
			const Slot *slot = slot_of(sweep, sweep->candidates[next]);

			if (next + PREFETCH_DISTANCE < end)
				hm_prefetch(slot_of(sweep, sweep->candidates[next + PREFETCH_DISTANCE]));
			hm_sweep_tick(&sweep->fold, sweep->per_key);
			if (is_in_stretch(slot))
				hm_bulk_fold_try(&sweep->fold, changes[slot->place],
								 tid_of(sweep->candidates[next]));
		}
		MemoryContextSwitchTo(caller);
		keep_progress(sweep, changes);
	}
}

/* The last pass: create the keys that had no row, and enter all in the primary key. */
static void
finish_keys(WideSweep *sweep)
{
	HmCursor *cursor = hm_cursor_begin(sweep->fold.reader, sweep->keys);
	MemoryContext changes_in = sweep->fold.changes_in;

	hm_progress_set_phase(HM_PHASE_ADDING);
	sweep->fold.changes_in = sweep->per_key;
	for (Slot *slot = sweep->slots; slot < sweep->slots + sweep->nkeys; slot++)
	{
		HmGroup *group = next_again(sweep, cursor, slot, true);
		HmBulkKey *change = &(HmBulkKey){0};
		MemoryContext caller;

		hm_sweep_tick(&sweep->fold, sweep->per_key);
		caller = MemoryContextSwitchTo(sweep->per_key);
		if (slot->progress != HM_FOLDED)
			change = hm_bulk_key_create(sweep->fold.reader->table, group, false, sweep->per_key);
		else if (slot->place != 0)
			change->key_entry = (IndexTuple) (sweep->key_entries.data + slot->place - 1);
		change->progress = slot->progress;
		hm_bulk_fold_finish(&sweep->fold, change);
		MemoryContextSwitchTo(caller);
	}
	sweep->fold.changes_in = changes_in;
	hm_cursor_end(cursor);
}

/*
 * How many keys the memory has room for.  This assumes that a third need a new entry in the primary
 * key, and that keys are as long as the first one of the first run.
 */
static int64
keys_that_fit(const WideSweep *sweep)
{
	const HmManifest *manifest = sweep->fold.reader->manifest;
	HeapTuple key = hm_key_tuple(sweep->fold.reader->table->key, manifest->runs[0]->first_key);
	Size entry = sizeof(IndexTupleData) + key->t_len - key->t_data->t_hoff;

	return (int64) ((double) Min(sweep->bytes, MaxAllocSize / 8) * KEYS_SHARE /
					(BYTES_PER_KEY + (double) entry / 3));
}

HeapTuple
hm_wide_sweep(HmReader *reader, const HmSweepOptions *options, const HmCursorOptions *keys,
			  int64 limit, int64 *folded)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge wide sweep", ALLOCSET_DEFAULT_SIZES);
	WideSweep sweep = {.keys = keys};
	HeapTuple last_key;

	sweep.bytes = hm_sweep_begin_fold(&sweep.fold, reader, options);
	sweep.per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	sweep.fold.changes_in =
		GenerationContextCreate(context, "hudimerge sweep", 0, 8 * 1024, 256 * 1024);
	limit = Max(Min(Min(limit, keys_that_fit(&sweep)), (1 << KEY_BITS) - 1), 1);
	sweep.slots = MemoryContextAlloc(context, limit * sizeof(Slot));
	sweep.max_candidates = limit + 4;
	sweep.candidates = MemoryContextAlloc(context, sweep.max_candidates * sizeof(uint64));
	initStringInfo(&sweep.key_entries);

	last_key = look_up_keys(&sweep, limit);
	hm_sweep_note_found(&sweep.fold, sweep.ncandidates, sweep.nkeys);
	replace_rows(&sweep);
	pfree(sweep.candidates);
	finish_keys(&sweep);

	pfree(sweep.key_entries.data);
	hm_bulk_fold_release_gate(&sweep.fold);
	MemoryContextDelete(context);
	hm_bulk_fold_end(&sweep.fold);
	hm_progress_set_phase(HM_PHASE_CLEANING);
	*folded += sweep.fold.folded;
	return last_key;
}
