/*
 * merge.c
 *	  Merging one key's records: the line, delete events and tombstones.
 *
 * Of the line itself two places matter: the last delete event, and the last record after it.  Until
 * the state is finished, its 'row' is that last record, and its 'marks' are the stored ones.
 */
#include "postgres.h"

#include "merge/columns.h"
#include "merge/custom.h"
#include "merge/kernel.h"
#include "merge/merge.h"

/* The mark of this kind for this column, or NULL.  'attnum' is ignored for a tombstone. */
static HmMark *
find_mark(List *marks, HmMarkKind kind, AttrNumber attnum)
{
	ListCell *cell;

	foreach (cell, marks)
	{
		HmMark *mark = lfirst(cell);

		if (mark->kind == kind && (kind == HM_MARK_TOMBSTONE || mark->attnum == attnum))
			return mark;
	}
	return NULL;
}

/*
 * A dump that is restored into a table with a key brings its rows as records, and can bring their
 * column versions first.  Those then wait for the key's next record, and are that row's.
 */
void
hm_merge_start(HmMerger *merger, HmKeyState *state, HeapTuple row, List *marks)
{
	*state = (HmKeyState){.row = row, .marks = marks};
	if (row == NULL && marks != NIL && merger->keeps_versions)
		state->awaits_row =
			list_length(marks) > (find_mark(marks, HM_MARK_TOMBSTONE, InvalidAttrNumber) != NULL);

	if (marks != NIL && merger->rule->mode == HM_EVENT_TIME)
	{
		HmMark *tombstone = find_mark(marks, HM_MARK_TOMBSTONE, InvalidAttrNumber);

		if (tombstone != NULL)
		{
			state->tombstone = tombstone->values;
			state->tombstone_sent_at = tombstone->sent_at;
		}
	}
}

/*
 * Merge a delete event that lines up after the tombstone, if there is one.  Under event time it
 * becomes the tombstone, and if it lines up before the last record, it hides only the column values
 * that came from records before it.  In every other case the row goes.
 */
static HmVerdict
merge_delete_event(HmMerger *merger, HmKeyState *state, const HmRecord *record)
{
	if (merger->rule->mode == HM_EVENT_TIME)
	{
		state->tombstone = record->tuple;
		state->tombstone_sent_at = record->sent_at;

		if (state->row != NULL && !hm_lines_up_after(merger, record->tuple, state->row))
		{
			if (!merger->picks_a_record)
				hm_columns_hide(merger, state, record->tuple);
			return HM_LATE;
		}
	}
	state->row = NULL;
	return HM_DELETED;
}

/* Is the record an awaited row that ties with the tombstone, and so arrived before it? */
static bool
is_tied_restored_row(HmMerger *merger, const HmKeyState *state, const HmRecord *record)
{
	return state->awaits_row && !record->is_delete &&
		   hm_compare_ordering(merger, record->tuple, state->tombstone) == 0;
}

/* Merge one record, by the path for the rule's kind, and say what became of it. */
static inline HmVerdict
merge_record(HmMerger *merger, HmKeyState *state, const HmRecord *record)
{
	HeapTuple tuple = record->tuple;

	if (state->tombstone != NULL && !hm_lines_up_after(merger, tuple, state->tombstone) &&
		!is_tied_restored_row(merger, state, record))
		return HM_LATE;
	if (record->is_delete)
		return merge_delete_event(merger, state, record);

	if (merger->picks_a_record)
	{
		if (state->row == NULL || hm_lines_up_after(merger, tuple, state->row))
			state->row = tuple;
	}
	else if (merger->custom != NULL)
	{
		HeapTuple stored = state->row;

		state->row = stored == NULL ? tuple : hm_custom_merge(merger, stored, tuple);
		if (merger->rule->insert_only != NULL && stored != NULL && state->row != NULL)
			state->row = hm_keep_insert_only(merger, stored, state->row);
		return state->row != NULL ? HM_WON : HM_DELETED;
	}
	else if (state->awaits_row)
		hm_columns_restore(merger, state, tuple);
	else
		hm_columns_add(merger, state, tuple);
	return state->row == tuple ? HM_WON : HM_LATE;
}

void
hm_merge_record(HmMerger *merger, HmKeyState *state, const HmRecord *record)
{
	HmVerdict verdict = merge_record(merger, state, record);

	state->tally.records[verdict]++;
	state->awaits_row = false;
}

/* The mark for the state's tombstone: the stored one, unless a delete event has replaced that. */
static HmMark *
tombstone_mark(HmMerger *merger, const HmKeyState *state)
{
	HmMark *mark = find_mark(state->marks, HM_MARK_TOMBSTONE, InvalidAttrNumber);

	if (mark != NULL && mark->values == state->tombstone)
		return mark;

	mark = palloc0(sizeof(HmMark));
	mark->kind = HM_MARK_TOMBSTONE;
	mark->sent_at = state->tombstone_sent_at;
	mark->values = hm_ordering_tuple(merger, state->tombstone, InvalidAttrNumber,
									 (NullableDatum){.isnull = true});
	return mark;
}

/*
 * Compare two marks' tuples, either of which may be NULL, byte by byte.  Equal values that are laid
 * out differently count as different, which only costs a needless write.
 */
static bool
same_contents(HeapTuple a, HeapTuple b)
{
	if (a == b)
		return true;
	return a != NULL && b != NULL && a->t_len == b->t_len &&
		   HeapTupleHeaderGetNatts(a->t_data) == HeapTupleHeaderGetNatts(b->t_data) &&
		   HeapTupleHasNulls(a) == HeapTupleHasNulls(b) &&
		   memcmp(a->t_data->t_bits, b->t_data->t_bits, a->t_len - SizeofHeapTupleHeader) == 0;
}

/* Do the lists have the same marks, in any order? */
static bool
same_marks(List *before, List *after)
{
	ListCell *cell;

	if (list_length(before) != list_length(after))
		return false;
	foreach (cell, after)
	{
		HmMark *mark = lfirst(cell);
		HmMark *old = find_mark(before, mark->kind, mark->attnum);

		if (old == NULL || !same_contents(old->values, mark->values) ||
			(mark->kind == HM_MARK_TOMBSTONE && old->sent_at != mark->sent_at))
			return false;
	}
	return true;
}

void
hm_merge_finish(HmMerger *merger, HmKeyState *state)
{
	List *marks = NIL;

	if (state->awaits_row)
		return;
	if (state->row != NULL && !merger->picks_a_record && merger->custom == NULL)
		marks = hm_columns_finish(merger, state);
	if (state->tombstone != NULL)
		marks = lcons(tombstone_mark(merger, state), marks);

	state->marks_changed = !same_marks(state->marks, marks);
	state->marks = marks;
}

List *
hm_copy_marks(List *marks)
{
	List *copies = NIL;
	HeapTuple last = NULL;
	HeapTuple last_copy = NULL;
	ListCell *cell;

	foreach (cell, marks)
	{
		HmMark *copy = palloc(sizeof(HmMark));

		*copy = *(HmMark *) lfirst(cell);
		if (copy->values != last)
			last_copy = heap_copytuple(last = copy->values);
		copy->values = last_copy;
		copies = lappend(copies, copy);
	}
	return copies;
}

void
hm_free_marks(List *copies)
{
	HeapTuple freed = NULL;
	ListCell *cell;

	foreach (cell, copies)
	{
		HeapTuple values = ((HmMark *) lfirst(cell))->values;

		if (values != NULL && values != freed)
			heap_freetuple(freed = values);
	}
	list_free_deep(copies);
}
