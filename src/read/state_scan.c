/*
 * state_scan.c
 *	  Reading states, by column where they lie in a bottom run.
 *
 * Most rows come in stretches of a block, between the keys that the delta has an entry for or that
 * are left out.  Only the state of such a key is made into a tuple.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "read/cursor.h"
#include "read/state_scan.h"

struct HmStateScan
{
	MemoryContext context;
	HmKey *key;
	HmCursor *cursor;
	TupleTableSlot *of_tuple;
	TupleTableSlot *of_columns;

	HmRowStore *except;
	int64 next_excepted;
	Datum excepted_values[INDEX_MAX_KEYS];
	const Datum *excepted; /* the next key to leave out, or NULL */

	/* The wanted attributes, and their values in the stretch's block */
	int ncolumns;
	AttrNumber *attnums;
	HmColumn *columns;
	HmStretch stretch;
	const bool *has_no_row; /* NULL if each key of the block has one */
};

static void
advance_excepted(HmStateScan *scan)
{
	HeapTupleData tuple;

	scan->excepted = NULL;
	if (scan->except == NULL || scan->next_excepted == hm_row_store_count(scan->except))
		return;
	hm_row_store_get(scan->except, scan->next_excepted++, &tuple);
	hm_key_extract(scan->key, &tuple, scan->excepted_values);
	scan->excepted = scan->excepted_values;
}

/* A table without states is spared reading the runs that have only records. */
static HmCursor *
begin_cursor(HmReader *reader, const bool *columns)
{
	const HmManifest *manifest = reader->manifest;
	HmCursorOptions options = {.columns = columns, .may_overflow = true, .max_loose = PG_INT64_MAX};
	bool has_states = manifest->nbottom > 0;

	for (int i = 0; i < manifest->nruns; i++)
	{
		has_states |= manifest->runs[i]->has_states;
		if (manifest->runs[i]->has_barriers)
			options.runs = lappend(options.runs, manifest->runs[i]);
	}
	options.these_runs = !has_states;
	return hm_cursor_begin(reader, &options);
}

HmStateScan *
hm_state_scan_begin(HmReader *reader, const bool *columns, HmRowStore *except)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge states", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmStateScan *scan = palloc0(sizeof(HmStateScan));
	const HmRule *rule = reader->table->rule;
	bool *with_key = palloc(rule->desc->natts * sizeof(bool));

	scan->context = context;
	scan->key = reader->table->key;
	scan->of_tuple = MakeSingleTupleTableSlot(rule->desc, &TTSOpsHeapTuple);
	scan->of_columns = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(rule->desc, &TTSOpsVirtual));
	scan->attnums = palloc(rule->desc->natts * sizeof(AttrNumber));
	scan->columns = palloc(rule->desc->natts * sizeof(HmColumn));
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		bool is_wanted = columns == NULL || columns[attnum - 1];

		if (is_wanted)
			scan->attnums[scan->ncolumns++] = attnum;
		with_key[attnum - 1] = is_wanted || hm_rule_is_key(rule, attnum);
	}
	scan->cursor = begin_cursor(reader, with_key);
	scan->except = except;
	advance_excepted(scan);
	MemoryContextSwitchTo(caller);
	return scan;
}

static bool
take_stretch(HmStateScan *scan)
{
	HmColumnBlock *block;

	if (!hm_cursor_take_stretch(scan->cursor, scan->excepted, &scan->stretch))
		return false;
	block = scan->stretch.block;
	scan->has_no_row = hm_column_chunk(block, HM_COLUMN_XMIN)->flags != 0
						   ? hm_column(block, HM_COLUMN_XMIN)->isnull
						   : NULL;
	for (int i = 0; i < scan->ncolumns; i++)
		scan->columns[i] = *hm_column(block, scan->attnums[i]);
	return true;
}

/* Is this key left out?  Keys must be asked about in order. */
static bool
is_excepted(HmStateScan *scan, const Datum *key)
{
	int order = -1;

	while (order < 0 && scan->excepted != NULL &&
		   (order = hm_key_compare(scan->key, scan->excepted, key)) <= 0)
		advance_excepted(scan);
	return order == 0;
}

/*
 * Return the next row as a tuple, unless a stretch comes first, which is then taken.  At the end,
 * returns NULL and leaves the stretch empty.
 */
static pg_noinline HeapTuple
next_tuple_or_stretch(HmStateScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(scan->context);
	HeapTuple row = NULL;
	HmGroup *group;

	while (row == NULL && !take_stretch(scan) && (group = hm_cursor_next(scan->cursor)) != NULL)
		if (!is_excepted(scan, group->key) && hm_group_has_state(group) &&
			!(group->records[0].flags & HM_ENTRY_DELETE))
			row = &group->records[0].tuple;
	MemoryContextSwitchTo(caller);
	return row;
}

TupleTableSlot *
hm_state_scan_next(HmStateScan *scan)
{
	TupleTableSlot *slot = scan->of_columns;
	int row;

	do
	{
		if (scan->stretch.row == scan->stretch.end)
		{
			HeapTuple tuple = next_tuple_or_stretch(scan);

			if (tuple != NULL)
				return ExecStoreHeapTuple(tuple, scan->of_tuple, false);
			if (scan->stretch.row == scan->stretch.end)
				return NULL;
		}
		row = scan->stretch.row++;
	} while (unlikely(scan->has_no_row != NULL) && scan->has_no_row[row]);

	for (int i = 0; i < scan->ncolumns; i++)
	{
		slot->tts_values[scan->attnums[i] - 1] = scan->columns[i].values[row];
		slot->tts_isnull[scan->attnums[i] - 1] = scan->columns[i].isnull[row];
	}
	return slot;
}

void
hm_state_scan_end(HmStateScan *scan)
{
	hm_cursor_end(scan->cursor);
	MemoryContextDelete(scan->context);
}
