/*
 * columns.c
 *	  Building a row column by column, for partial updates and column merges.
 *
 * A column's supplier is the record that its value came from.  One supplier per column is enough:
 * a delete event that hides it also hides every record that it had displaced.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "merge/columns.h"
#include "merge/combine.h"
#include "merge/kernel.h"
#include "merge/left_out.h"
#include "merge/missing.h"
#include "merge/ordering.h"
#include "merge/values.h"

typedef struct ColumnState
{
	HeapTuple supplier;		/* read for its ordering columns only; NULL if there is none */
	NullableDatum supplied; /* the supplier's value */
	NullableDatum own;		/* the last record's */
	HmCombined combined;
} ColumnState;

/* A key's state for each column.  It is made when the first record needs it. */
typedef struct HmMergeWork
{
	/* Room for one deformed tuple. */
	Datum *values;
	bool *nulls;
	bool *missing;
	bool *wins_group; /* by the column that orders it */

	ColumnState columns[FLEXIBLE_ARRAY_MEMBER];
} HmMergeWork;

static HmMergeWork *
create_work(int natts)
{
	Size head = MAXALIGN(offsetof(HmMergeWork, columns) + sizeof(ColumnState) * natts);
	char *space = palloc0(head + (sizeof(Datum) + 3 * sizeof(bool)) * natts);
	HmMergeWork *work = (HmMergeWork *) space;

	work->values = (Datum *) (space + head);
	work->nulls = (bool *) (work->values + natts);
	work->missing = work->nulls + natts;
	work->wins_group = work->missing + natts;
	return work;
}

/* Where a tuple stands when its values are taken */
typedef enum Place
{
	STORED_ROW,
	FIRST_RECORD, /* of a key that has no row */
	LAST_RECORD,  /* in the line so far */
	LATE_RECORD
} Place;

/* Take the groups in which the deformed tuple has the greatest ordering value so far. */
static void
take_groups(HmMerger *merger, HmMergeWork *work, HeapTuple tuple, Place place)
{
	const AttrNumber *groups = merger->rule->column_group;

	for (int i = 0; i < merger->desc->natts; i++)
	{
		NullableDatum best = work->columns[i].supplied;

		if (groups[i] == i + 1)
			work->wins_group[i] =
				place == STORED_ROW ||
				(!work->nulls[i] &&
				 (place == FIRST_RECORD ||
				  ApplySortComparator(work->values[i], false, best.value, best.isnull,
									  &merger->group_order[i]) >= 0));
	}
	for (int i = 0; i < merger->desc->natts; i++)
	{
		ColumnState *column = &work->columns[i];

		if (groups[i] == InvalidAttrNumber)
			continue;
		if (work->wins_group[groups[i] - 1])
		{
			column->supplier = tuple;
			column->supplied = (NullableDatum){work->values[i], work->nulls[i]};
		}
		else if (place == FIRST_RECORD)
			column->supplied = merger->group_defaults[i];
	}
}

/* Offer each of a tuple's values to its column, which takes or combines it as its role says. */
static void
take_values(HmMerger *merger, HmMergeWork *work, HeapTuple tuple, Place place)
{
	bool is_last = place != LATE_RECORD;
	bool has_left_out = merger->missing != NULL && hm_has_left_out(tuple);

	heap_deform_tuple(tuple, merger->desc, work->values, work->nulls);
	if (merger->missing != NULL)
		hm_find_missing(merger, work->values, work->nulls, work->missing);
	if (merger->group_order != NULL)
		take_groups(merger, work, tuple, place);

	for (int i = 0; i < merger->desc->natts; i++)
	{
		ColumnState *column = &work->columns[i];
		NullableDatum value = {.value = work->values[i], .isnull = work->nulls[i]};
		HmColumnRole role = merger->roles[i];
		bool is_left_out =
			has_left_out && role == HM_ROLE_PARTIAL && hm_is_left_out(tuple, (AttrNumber) (i + 1));
		bool supplies = false;

		/* A column that no record has supplied keeps its first default, such as now() gave. */
		if (is_last && !(is_left_out && place == LAST_RECORD && column->supplier == NULL))
			column->own = value;
		if (role == HM_ROLE_INSERT_ONLY && place <= FIRST_RECORD)
		{
			column->supplier = tuple;
			column->supplied = value;
		}
		if (is_left_out)
			continue;
		if (role == HM_ROLE_PARTIAL ? work->missing[i] : value.isnull)
			continue;
		if (role == HM_ROLE_PARTIAL || role == HM_ROLE_LAST_VALUE)
			supplies = column->supplier == NULL || is_last ||
					   hm_lines_up_after(merger, tuple, column->supplier);
		else if (role == HM_ROLE_FIRST_VALUE)
			supplies = column->supplier == NULL ||
					   (!is_last && !hm_lines_up_after(merger, tuple, column->supplier));
		else if (role == HM_ROLE_COMBINED)
			hm_combine(merger->combiners[i], &column->combined, value.value);

		if (supplies)
		{
			column->supplier = tuple;
			column->supplied = value;
		}
	}
}

/*
 * Is this a column's mark that the rule has a use for? Marks can outlive the rule that made them.
 */
static bool
mark_applies(const HmMerger *merger, const HmMark *mark)
{
	HmColumnRole role;

	if (mark->kind == HM_MARK_TOMBSTONE || !merger->keeps_versions || mark->attnum < 1 ||
		mark->attnum > merger->desc->natts)
		return false;

	role = merger->roles[mark->attnum - 1];
	if (mark->kind != HM_MARK_VERSION)
		return role == HM_ROLE_PARTIAL;
	return merger->rule->mode == HM_EVENT_TIME &&
		   (role == HM_ROLE_PARTIAL || role == HM_ROLE_FIRST_VALUE || role == HM_ROLE_LAST_VALUE);
}

/*
 * Set up state->work from the stored row: take the row as one record, then correct each column's
 * supplier and own value from the marks.
 */
static void
load_stored_row(HmMerger *merger, HmKeyState *state)
{
	ListCell *cell;

	state->work = create_work(merger->desc->natts);
	take_values(merger, state->work, state->row, STORED_ROW);

	foreach (cell, state->marks)
	{
		HmMark *mark = lfirst(cell);
		ColumnState *column;

		if (!mark_applies(merger, mark))
			continue;
		column = &state->work->columns[mark->attnum - 1];
		column->supplied = column->own;

		if (mark->kind == HM_MARK_MISSING)
			column->supplier = NULL;
		else if (mark->kind == HM_MARK_PRESENT)
			column->supplier = state->row;
		else if (merger->roles[mark->attnum - 1] == HM_ROLE_PARTIAL || !column->own.isnull)
		{
			column->supplier = mark->values;
			column->own.value =
				heap_getattr(mark->values, mark->attnum, merger->desc, &column->own.isnull);
		}
	}
}

void
hm_columns_restore(HmMerger *merger, HmKeyState *state, HeapTuple tuple)
{
	Assert(state->row == NULL && state->work == NULL);
	state->row = tuple;
	load_stored_row(merger, state);
}

void
hm_columns_add(HmMerger *merger, HmKeyState *state, HeapTuple tuple)
{
	Place place = state->row == NULL							 ? FIRST_RECORD
				  : hm_lines_up_after(merger, tuple, state->row) ? LAST_RECORD
																 : LATE_RECORD;

	Assert(!merger->picks_a_record && merger->custom == NULL);
	if (state->row == NULL)
		state->work = create_work(merger->desc->natts);
	else if (state->work == NULL)
		load_stored_row(merger, state);

	take_values(merger, state->work, tuple, place);
	if (place != LATE_RECORD)
		state->row = tuple;
}

/* Is the column's value found by the places of records in the line? */
static bool
follows_line(HmColumnRole role)
{
	return role != HM_ROLE_INSERT_ONLY && role != HM_ROLE_IN_GROUP;
}

HeapTuple
hm_keep_insert_only(HmMerger *merger, HeapTuple stored, HeapTuple row)
{
	HmMergeWork *work = create_work(merger->desc->natts);

	heap_deform_tuple(row, merger->desc, work->values, work->nulls);
	for (int i = 0; i < merger->desc->natts; i++)
		if (merger->roles[i] == HM_ROLE_INSERT_ONLY)
			work->values[i] = heap_getattr(stored, i + 1, merger->desc, &work->nulls[i]);
	row = heap_form_tuple(merger->desc, work->values, work->nulls);
	return hm_rows_are_identical(merger, stored, row) ? stored : row;
}

void
hm_columns_hide(HmMerger *merger, HmKeyState *state, HeapTuple delete_event)
{
	Assert(state->row != NULL);
	if (state->work == NULL)
		load_stored_row(merger, state);

	for (int i = 0; i < merger->desc->natts; i++)
	{
		ColumnState *column = &state->work->columns[i];

		if (column->supplier != NULL && follows_line(merger->roles[i]) &&
			hm_lines_up_after(merger, delete_event, column->supplier))
			column->supplier = NULL;
	}
}

bool
hm_columns_use(HmMerger *merger, const HmKeyState *state, HeapTuple tuple)
{
	if (state->row == NULL)
		return false;
	if (state->row == tuple)
		return true;
	for (int i = 0; i < merger->desc->natts; i++)
		if (state->work->columns[i].supplier == tuple)
			return true;
	return false;
}

bool
hm_column_comes_from(HmMerger *merger, const HmKeyState *state, AttrNumber attnum, HeapTuple tuple)
{
	Assert(state->work != NULL);
	if (merger->roles[attnum - 1] == HM_ROLE_COMBINED)
		return !heap_attisnull(tuple, attnum, merger->desc);
	return state->work->columns[attnum - 1].supplier == tuple;
}

/* Put the merged row in work->values and work->nulls.  Returns whether it differs from 'last'. */
static bool
assemble_row(HmMerger *merger, HmMergeWork *work, HeapTuple last)
{
	bool differs = hm_has_left_out(last);

	heap_deform_tuple(last, merger->desc, work->values, work->nulls);
	for (int i = 0; i < merger->desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(merger->desc, i);
		ColumnState *column = &work->columns[i];
		NullableDatum value = column->supplier != NULL || !follows_line(merger->roles[i])
								  ? column->supplied
								  : column->own;

		if (merger->roles[i] == HM_ROLE_DROPPED)
			work->nulls[i] = true;
		if (merger->roles[i] == HM_ROLE_DROPPED || merger->roles[i] == HM_ROLE_LAST_RECORD)
			continue;
		if (merger->roles[i] == HM_ROLE_COMBINED)
			value = hm_combined_value(merger->combiners[i], &column->combined);

		if (!differs)
			differs = value.isnull != work->nulls[i] ||
					  (!value.isnull && !datumIsEqual(value.value, work->values[i],
													  attribute->attbyval, attribute->attlen));
		work->values[i] = value.value;
		work->nulls[i] = value.isnull;
	}
	return differs;
}

static List *
add_mark(List *marks, HmMarkKind kind, AttrNumber attnum, HeapTuple values)
{
	HmMark *mark = palloc0(sizeof(HmMark));

	mark->kind = kind;
	mark->attnum = attnum;
	mark->values = values;
	return lappend(marks, mark);
}

/*
 * Make the marks that load_stored_row() will need to rebuild this state from the merged row, which
 * assemble_row() must have left in 'work'.
 */
static List *
column_marks(HmMerger *merger, HmMergeWork *work, HeapTuple last)
{
	List *marks = NIL;

	/* Most columns of a wide row have one supplier and no value of their own, and share a tuple. */
	HeapTuple shared_supplier = NULL;
	HeapTuple shared = NULL;

	if (merger->missing != NULL)
		hm_find_missing(merger, work->values, work->nulls, work->missing);

	for (int i = 0; i < merger->desc->natts; i++)
	{
		ColumnState *column = &work->columns[i];
		bool partial = merger->roles[i] == HM_ROLE_PARTIAL;
		bool supplied = column->supplier != NULL && follows_line(merger->roles[i]);

		/* No record can come between two that tie, so such a supplier needs no version. */
		if (supplied && column->supplier != last &&
			hm_compare_ordering(merger, column->supplier, last) != 0)
		{
			NullableDatum own = partial ? column->own : (NullableDatum){.isnull = true};

			if (!own.isnull || column->supplier != shared_supplier)
				shared = hm_ordering_tuple(merger, column->supplier, i + 1, own);
			shared_supplier = own.isnull ? column->supplier : NULL;
			marks = add_mark(marks, HM_MARK_VERSION, i + 1, shared);
		}
		else if (partial && supplied == work->missing[i])
			marks = add_mark(marks, supplied ? HM_MARK_PRESENT : HM_MARK_MISSING, i + 1, NULL);
	}
	return marks;
}

List *
hm_columns_finish(HmMerger *merger, HmKeyState *state)
{
	HmMergeWork *work = state->work;
	HeapTuple last = state->row;
	List *marks = NIL;
	ListCell *cell;

	Assert(last != NULL);
	if (work == NULL)
	{
		/* No record reached the stored row. */
		foreach (cell, state->marks)
			if (mark_applies(merger, lfirst(cell)))
				marks = lappend(marks, lfirst(cell));
		return marks;
	}

	if (assemble_row(merger, work, last))
		state->row = heap_form_tuple(merger->desc, work->values, work->nulls);
	return merger->keeps_versions ? column_marks(merger, work, last) : NIL;
}
