/*
 * pending.c
 *	  Reading the whole delta, or only the runs of a range and then their keys.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "history/pending.h"
#include "read/cursor.h"

/* Looking a key up in the delta costs about as much as reading past this many entries. */
#define ENTRIES_PER_LOOKUP 16

struct HmPendingKeys
{
	MemoryContext context;
	MemoryContext per_key;
	HmReader *reader;
	HmHistoryRange range;

	/* A copy of the reader that keeps its last blocks, since keys are looked up in order */
	HmReader for_lookups;
	HmKeptBlocks kept;

	HmCursor *cursor; /* NULL if the range names keys */
	bool looks_up;	  /* the cursor reads only some of a key's entries */
	int64 next_key;
};

/* A repacked run can have records of any instant up to the one that it was stored at. */
static bool
may_have_record_in_range(const HmRun *run, const HmHistoryRange *range)
{
	return run->shared.stored_at > range->after &&
		   (run->repacked || run->shared.stored_at <= range->until);
}

/* Read only the runs of the range, if they are so small that looking up their keys is cheaper. */
static void
begin_cursor(HmPendingKeys *pending)
{
	const HmManifest *manifest = pending->reader->manifest;
	HmCursorOptions some = {
		.stored_after = pending->range.after, .these_runs = true, .max_loose = PG_INT64_MAX};
	int64 entries = 0;

	for (int i = 0; i < manifest->nruns; i++)
		if (may_have_record_in_range(manifest->runs[i], &pending->range))
		{
			some.runs = lappend(some.runs, manifest->runs[i]);
			entries += manifest->runs[i]->nentries;
		}
	pending->looks_up =
		entries * ENTRIES_PER_LOOKUP <= hm_manifest_entries_in_runs(manifest) - entries;
	pending->cursor = hm_cursor_begin(
		pending->reader,
		pending->looks_up ? &some : &(HmCursorOptions){.bottom = HM_BOTTOM_BENEATH});
}

HmPendingKeys *
hm_pending_keys_begin(HmReader *reader, const HmHistoryRange *range)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge pending", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmPendingKeys *pending = palloc0(sizeof(HmPendingKeys));

	pending->context = context;
	pending->per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	pending->reader = reader;
	pending->range = *range;
	pending->kept.context = context;
	pending->for_lookups = *reader;
	pending->for_lookups.kept = &pending->kept;
	if (range->key == NULL)
		begin_cursor(pending);
	MemoryContextSwitchTo(caller);
	return pending;
}

/* A group's records are in arrival order, so the first one after the range's start decides. */
static bool
has_record_in_range(const HmGroup *group, const HmHistoryRange *range)
{
	for (int i = hm_group_has_state(group); i < group->nrecords; i++)
		if (group->records[i].arrival.instant > range->after)
			return group->records[i].arrival.instant <= range->until;
	return false;
}

static HmGroup *
look_up(HmPendingKeys *pending, const Datum *key)
{
	MemoryContext caller = MemoryContextSwitchTo(pending->per_key);
	HmGroup *group;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(pending->per_key);
	group = palloc(sizeof(HmGroup));
	hm_reader_lookup(&pending->for_lookups, key, group);
	MemoryContextSwitchTo(caller);
	return group;
}

HmGroup *
hm_pending_keys_next(HmPendingKeys *pending)
{
	const HmHistoryRange *range = &pending->range;
	HmGroup *group;

	if (pending->cursor == NULL)
	{
		if (pending->next_key == hm_range_key_count(range))
			return NULL;
		return look_up(pending,
					   hm_range_key(range, pending->reader->table->key, pending->next_key++));
	}
	while ((group = hm_cursor_next(pending->cursor)) != NULL)
	{
		if (pending->looks_up && has_record_in_range(group, range))
			group = look_up(pending, group->key);
		if (has_record_in_range(group, range))
			break;
	}
	return group;
}

void
hm_pending_keys_end(HmPendingKeys *pending)
{
	if (pending->cursor != NULL)
		hm_cursor_end(pending->cursor);
	MemoryContextDelete(pending->context);
}
