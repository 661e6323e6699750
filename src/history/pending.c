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
	bool *columns;	  /* that it reads of states in the bottom runs; NULL for all */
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
		pending->reader, pending->looks_up ? &some
										   : &(HmCursorOptions){.bottom = HM_BOTTOM_BENEATH,
																.columns = pending->columns});
}

/*
 * The columns by which records are judged against a row, or NULL for all.  Decoding only those of a
 * block is several times faster, and scattered keys need a block each.
 */
static bool *
columns_to_judge_by(const HmRule *rule)
{
	bool *columns;

	if (rule->mode != HM_EVENT_TIME || !hm_rule_picks_a_record(rule))
		return NULL;
	columns = palloc(rule->desc->natts * sizeof(bool));
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
		columns[attnum - 1] = hm_rule_is_key(rule, attnum) || hm_rule_is_ordering(rule, attnum);
	return columns;
}

HmPendingKeys *
hm_pending_keys_begin(HmReader *reader, const HmHistoryRange *range, bool only_to_compare)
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
	if (only_to_compare)
		pending->columns = columns_to_judge_by(reader->table->rule);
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

/* Only the state's other columns can tell whether a record with its ordering changes the row. */
static bool
needs_whole_state(const HmPendingKeys *pending, HmGroup *group)
{
	if (pending->columns == NULL || !hm_group_has_state(group) ||
		(group->records[0].flags & HM_ENTRY_DELETE))
		return false;
	for (int i = 1; i < group->nrecords; i++)
		if (hm_compare_ordering(pending->reader->table->merger, &group->records[0].tuple,
								&group->records[i].tuple) == 0)
			return true;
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
		if (has_record_in_range(group, range) &&
			(pending->looks_up || needs_whole_state(pending, group)))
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
