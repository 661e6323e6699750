/*
 * past.c
 *	  Undoing events, key by key.
 *
 * A key's stored events all come before its pending records.  So at any instant it has either later
 * events to undo or earlier records to merge, never both.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "history/events.h"
#include "history/past.h"
#include "history/pending.h"
#include "storage/state.h"

/* It merges three streams of keys. */
struct HmPastWalk
{
	HmKeyReader keys;
	HmInstant instant;
	MemoryContext per_key;

	/* Each stream's next key, or NULL at its end */
	HmEvents *events;
	const Datum *undone;
	HmPendingKeys *pending;
	HmGroup *group;
	HmRowStore *except;
	int64 next_excepted;
	Datum excepted_values[INDEX_MAX_KEYS];
	const Datum *excepted;

	/* Which of them have the current key */
	bool at_undone;
	bool at_group;
	bool at_excepted;
};

/* Set the row and the marks to what the first later event that changed each had replaced. */
static void
undo_events(HmEvents *events, HmPastKey *past)
{
	const HmEvent *event;

	while (!(past->changed_at != HM_INSTANT_NONE && past->has_other_marks) &&
		   (event = hm_events_next(events)) != NULL)
	{
		if (event->changes_row && past->changed_at == HM_INSTANT_NONE)
		{
			past->row = heap_copytuple(event->before);
			past->changed_at = event->instant;
		}
		if (event->changes_marks && !past->has_other_marks)
			past->marks = hm_copy_marks(event->marks_before);
		past->has_other_marks |= event->changes_marks;
	}
}

/* Merge the key's pending records up to the instant into its row.  This cuts off the later ones. */
static void
merge_earlier_records(HmPastWalk *walk, HmPastKey *past)
{
	HmGroup *group = walk->group;
	HmKeyState state;

	while (hm_group_count(group) > 0 &&
		   group->records[group->nrecords - 1].arrival.instant > walk->instant)
		group->nrecords--;
	if (hm_group_count(group) == 0)
		return;
	hm_merge_group(walk->keys.reader, group, past->row, walk->keys.may_have_marks, false, &state);
	past->row = state.row;
}

/*
 * Set the key's version in the heap, and return the row that is stored for it.  A state is not
 * looked up if its group is not at hand: that would decode a block of a bottom run for each undone
 * key.
 */
static HeapTuple
find_stored_row(HmPastWalk *walk, HmPastKey *past)
{
	past->base = hm_probe_first(&walk->keys.probe, past->key);
	past->base_root = walk->keys.probe.root;
	if (past->base == NULL && walk->at_group && hm_group_has_state(walk->group))
		return hm_state_row(&walk->group->records[0]);
	return past->base;
}

HmPastWalk *
hm_past_walk_begin(HmReader *reader, const HmHistoryRange *range, HmRowStore *except)
{
	HmPastWalk *walk = palloc0(sizeof(HmPastWalk));
	HmHistoryRange later = {range->until, HM_INSTANT_OWN, range->key, range->more_keys};
	HmHistoryRange earlier = {HM_INSTANT_NONE, range->until, range->key, range->more_keys};

	walk->instant = range->until;
	walk->per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	walk->events = hm_events_begin(reader, &later, HM_STORED_CHANGES);
	walk->pending = hm_pending_keys_begin(reader, &earlier, false);
	walk->except = except;
	walk->at_undone = walk->at_group = walk->at_excepted = true;
	hm_key_reader_begin(&walk->keys, reader, range->key == NULL);
	return walk;
}

static const Datum *
next_excepted_key(HmPastWalk *walk)
{
	HeapTupleData tuple;

	if (walk->except == NULL || walk->next_excepted == hm_row_store_count(walk->except))
		return NULL;
	hm_row_store_get(walk->except, walk->next_excepted++, &tuple);
	hm_key_extract(walk->keys.reader->table->key, &tuple, walk->excepted_values);
	return walk->excepted_values;
}

/* The lower of two keys, of which NULL is the highest */
static const Datum *
lower_key(HmKey *definition, const Datum *a, const Datum *b)
{
	return a == NULL || (b != NULL && hm_key_compare(definition, b, a) < 0) ? b : a;
}

static bool
is_at_key(HmKey *definition, const Datum *next, const Datum *key)
{
	return next != NULL && (next == key || hm_key_compare(definition, next, key) == 0);
}

/* Move the streams past the current key, and return the next, or NULL. */
static const Datum *
walk_to_next_key(HmPastWalk *walk)
{
	HmKey *definition = walk->keys.reader->table->key;
	const Datum *of_group;
	const Datum *key;

	if (walk->at_undone)
		walk->undone = hm_events_next_key(walk->events);
	if (walk->at_group)
		walk->group = hm_pending_keys_next(walk->pending);
	if (walk->at_excepted)
		walk->excepted = next_excepted_key(walk);

	of_group = walk->group != NULL ? walk->group->key : NULL;
	key = lower_key(definition, lower_key(definition, walk->undone, of_group), walk->excepted);
	walk->at_undone = is_at_key(definition, walk->undone, key);
	walk->at_group = is_at_key(definition, of_group, key);
	walk->at_excepted = is_at_key(definition, walk->excepted, key);
	return key;
}

bool
hm_past_walk_next(HmPastWalk *walk, HmPastKey *past)
{
	MemoryContext caller;
	HeapTuple stored;

	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(walk->per_key);
	*past = (HmPastKey){.key = walk_to_next_key(walk)};
	if (past->key == NULL)
		return false;

	caller = MemoryContextSwitchTo(walk->per_key);
	past->row = stored = find_stored_row(walk, past);
	if (walk->at_excepted)
		past->row = NULL;
	else if (walk->at_undone)
		undo_events(walk->events, past);
	else
		merge_earlier_records(walk, past);
	past->is_unchanged =
		!walk->at_excepted && past->changed_at == HM_INSTANT_NONE && past->row == stored;
	MemoryContextSwitchTo(caller);
	return true;
}

void
hm_past_walk_end(HmPastWalk *walk)
{
	hm_key_reader_end(&walk->keys);
	hm_pending_keys_end(walk->pending);
	hm_events_end(walk->events);
	MemoryContextDelete(walk->per_key);
	pfree(walk);
}

void
hm_visit_past(HmReader *reader, HmInstant instant, void (*visit)(const HmPastKey *past, void *arg),
			  void *arg)
{
	HmPastWalk *walk = hm_past_walk_begin(reader, &(HmHistoryRange){.until = instant}, NULL);
	HmPastKey past;

	while (hm_past_walk_next(walk, &past))
	{
		MemoryContext caller = MemoryContextSwitchTo(walk->per_key);

		visit(&past, arg);
		MemoryContextSwitchTo(caller);
	}
	hm_past_walk_end(walk);
}
