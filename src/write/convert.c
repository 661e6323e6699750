/*
 * convert.c
 *	  Mapping columns by name.
 */
#include "postgres.h"

#include "access/attmap.h"

#include "compat.h"
#include "merge/left_out.h"
#include "merge/types.h"
#include "write/convert.h"

/*
 * Form the tuple again for 'to'.  That is needed even if the columns are in the same order, as each
 * table has its own values for the columns that were added after a tuple was stored.
 */
static HeapTuple
map_tuple(HeapTuple tuple, TupleDesc from, TupleDesc to, const AttrMap *map)
{
	Datum *values = palloc0((from->natts + to->natts) * sizeof(Datum));
	bool *isnull = palloc((from->natts + to->natts) * sizeof(bool));
	Bitmapset *left_out = NULL;
	HeapTuple mapped;

	heap_deform_tuple(tuple, from, values + to->natts, isnull + to->natts);
	for (int i = 0; i < to->natts; i++)
	{
		AttrNumber source = map->attnums[i];

		isnull[i] = source == InvalidAttrNumber || isnull[to->natts + source - 1];
		if (!isnull[i])
			values[i] = values[to->natts + source - 1];
		if (source != InvalidAttrNumber && hm_is_left_out(tuple, source))
			left_out = bms_add_member(left_out, i + 1);
	}
	mapped = heap_form_tuple(to, values, isnull);
	return left_out != NULL ? hm_leave_out(mapped, left_out) : mapped;
}

HeapTuple
hm_convert_row(HeapTuple row, TupleDesc from, TupleDesc to)
{
	return row == NULL || from == to ? row : map_tuple(row, from, to, hm_attribute_map(from, to));
}

List *
hm_convert_marks(List *marks, TupleDesc from, TupleDesc to)
{
	List *converted = NIL;
	AttrMap *map;
	AttrMap *places;
	ListCell *cell;

	if (marks == NIL || from == to)
		return marks;
	map = hm_attribute_map(from, to);
	places = hm_attribute_map(to, from);
	foreach (cell, marks)
	{
		HmMark *mark = memcpy(palloc(sizeof(HmMark)), lfirst(cell), sizeof(HmMark));

		if (mark->kind != HM_MARK_TOMBSTONE)
		{
			mark->attnum = places->attnums[mark->attnum - 1];
			if (mark->attnum == InvalidAttrNumber)
				continue;
		}
		if (mark->values != NULL)
			mark->values = map_tuple(mark->values, from, to, map);
		converted = lappend(converted, mark);
	}
	return converted;
}
