/*
 * outcome.c
 *	  Giving the kernel a key's row, marks and records.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "read/outcome.h"
#include "storage/marks.h"
#include "storage/state.h"

#define STRETCH_BYTES ((Size) 256 * 1024)

static inline HmEntry *
record_at(const HmKeyInput *input, int i)
{
	return i < input->npending ? &input->pending[i] : &input->sent[i - input->npending];
}

/*
 * Most keys have a row, and most rules keep no column versions.  The only mark is then a tombstone
 * older than the row, which nothing but another delete event can change, so it need not be looked
 * up.
 */
static bool
needs_marks(const HmTable *table, const HmKeyInput *input)
{
	if (!hm_table_may_have_marks(table))
		return false;
	if (input->base == NULL || input->reread != NULL || hm_merger_keeps_versions(table->merger))
		return true;
	for (int i = 0; i < input->npending + input->nsent; i++)
		if (record_at(input, i)->flags & HM_ENTRY_DELETE)
			return true;
	return false;
}

HmEvent
hm_replay_record(const HmTable *table, HmReplay *state, HmEntry *entry)
{
	HmRecord record = hm_entry_record(entry);
	HmEvent event = {.instant = entry->arrival.instant,
					 .step = entry->arrival.step,
					 .kind = record.is_delete ? HM_EVENT_DELETE_EVENT : HM_EVENT_RECORD,
					 .record = record.tuple};
	HmKeyState merged;

	hm_merge_start(table->merger, &merged, state->row, state->marks);
	hm_merge_record(table->merger, &merged, &record);
	hm_merge_finish(table->merger, &merged);

	event.changes_row = merged.row != state->row;
	if (event.changes_row)
	{
		event.before = state->row;
		event.after = merged.row;
	}
	event.changes_marks = merged.marks_changed;
	if (event.changes_marks)
		event.marks_before = state->marks;
	*state = (HmReplay){merged.row, merged.marks};
	return event;
}

/*
 * An event holds the row as its record left it, which takes a merge that stops after each record.
 */
static void
list_events(const HmTable *table, const HmKeyInput *input, List *marks, HmOutcome *outcome)
{
	HmReplay state = {input->base, marks};

	outcome->nevents = input->npending + input->nsent;
	outcome->events = palloc_extended(outcome->nevents * sizeof(HmEvent), MCXT_ALLOC_HUGE);
	for (int i = 0; i < outcome->nevents; i++)
		outcome->events[i] = hm_replay_record(table, &state, record_at(input, i));
}

/* A merge that is finished, and started again from a copy of its result, whenever it is large */
typedef struct LongMerge
{
	const HmTable *table;
	HeapTuple base;
	HmKeyState state;
	HmKeyState total;
	MemoryContext stretch;
	MemoryContext parent;
} LongMerge;

static List *
copy_marks(List *marks)
{
	List *copies = NIL;
	HmMark *previous = NULL;
	ListCell *cell;

	foreach (cell, marks)
	{
		HmMark *mark = lfirst(cell);
		HmMark *copy = memcpy(palloc(sizeof(HmMark)), mark, sizeof(HmMark));

		copy->values = previous != NULL && previous->values == mark->values
						   ? ((HmMark *) llast(copies))->values
						   : heap_copytuple(mark->values);
		copies = lappend(copies, copy);
		previous = mark;
	}
	return copies;
}

/* Put the result so far in 'total', in a new memory context that takes the place of the last. */
static void
end_stretch(LongMerge *merge)
{
	MemoryContext next =
		AllocSetContextCreate(merge->parent, "hudimerge long merge", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(merge->stretch);
	HmKeyState *state = &merge->state;

	hm_merge_finish(merge->table->merger, state);
	MemoryContextSwitchTo(next);
	merge->total.row = state->row == merge->base ? state->row : heap_copytuple(state->row);
	merge->total.marks = copy_marks(state->marks);
	merge->total.marks_changed |= state->marks_changed;
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		merge->total.tally.records[verdict] += state->tally.records[verdict];
	hm_merge_start(merge->table->merger, state, merge->total.row, merge->total.marks);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(merge->stretch);
	merge->stretch = next;
}

static void
merge_one_more(HmEntry *entry, void *arg)
{
	LongMerge *merge = arg;
	MemoryContext caller = MemoryContextSwitchTo(merge->stretch);
	HmRecord record = hm_entry_record(entry);

	record.tuple = heap_copytuple(record.tuple);
	hm_merge_record(merge->table->merger, &merge->state, &record);
	MemoryContextSwitchTo(caller);
	if (MemoryContextMemAllocated(merge->stretch, false) >
		STRETCH_BYTES + (merge->total.row != NULL ? 8 * (Size) merge->total.row->t_len : 0))
		end_stretch(merge);
}

/* A key's row does not depend on where its records are cut, as a compaction can cut anywhere. */
static HmKeyState
merge_in_stretches(const HmTable *table, const HmKeyInput *input, List *marks)
{
	LongMerge merge = {table, input->base,
					   .stretch = AllocSetContextCreate(
						   CurrentMemoryContext, "hudimerge long merge", ALLOCSET_DEFAULT_SIZES),
					   .parent = CurrentMemoryContext};

	Assert(input->nsent == 0 && !input->with_events);
	hm_merge_start(table->merger, &merge.state, input->base, marks);
	hm_visit_pending(input->reread, input->key, input->reread_before, merge_one_more, &merge);
	end_stretch(&merge);
	return merge.total;
}

static void
merge_records(const HmTable *table, const HmKeyInput *input, List *marks, HmOutcome *outcome)
{
	outcome->nevents = 0;
	if (unlikely(input->reread != NULL))
	{
		outcome->state = merge_in_stretches(table, input, marks);
		return;
	}

	hm_merge_start(table->merger, &outcome->state, input->base, marks);
	for (int i = 0; i < input->npending + input->nsent; i++)
	{
		HmRecord record = hm_entry_record(record_at(input, i));

		hm_merge_record(table->merger, &outcome->state, &record);
	}
	hm_merge_finish(table->merger, &outcome->state);

	if (input->with_events)
		list_events(table, input, marks, outcome);
}

static void
merge_into_state(const HmTable *table, HmKeyInput input, HmOutcome *outcome)
{
	HmEntry *state = input.pending++;

	input.npending--;
	input.base = hm_state_row(state);
	merge_records(table, &input, hm_state_marks(state), outcome);
	outcome->read_marks = true;
	outcome->stored_marks = NIL;
	outcome->state.marks_changed = outcome->state.marks != NIL;
}

void
hm_decide_outcome(const HmTable *table, const HmKeyInput *input, HmOutcome *outcome)
{
	if (input->npending > 0 && hm_entry_is_state(&input->pending[0]))
	{
		merge_into_state(table, *input, outcome);
		return;
	}
	outcome->read_marks =
		input->marks_under != NULL && (input->all_marks || needs_marks(table, input));
	outcome->stored_marks =
		outcome->read_marks ? hm_marks_get(table->store, input->key, input->marks_under) : NIL;
	merge_records(table, input, outcome->stored_marks, outcome);
}
