/*
 * state.c
 *	  Making and reading state entries.
 *
 * tuple with marks:	header and data, MAXALIGNed; the marks; a Trailer
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "compat.h"
#include "storage/marks.h"
#include "storage/state.h"

typedef struct Trailer
{
	uint64 row_length;
} Trailer;

bytea *
hm_state_pack_marks(List *marks)
{
	StringInfoData items;
	bytea *packed;

	if (marks == NIL)
		return NULL;
	initStringInfo(&items);
	hm_marks_put(&items, marks);
	packed = palloc(VARHDRSZ + items.len);
	SET_VARSIZE(packed, VARHDRSZ + items.len);
	memcpy(VARDATA(packed), items.data, items.len);
	pfree(items.data);
	return packed;
}

static List *
take_marks(char *items, Size size)
{
	return hm_marks_take(&(HmPayloadReader){items, items, items + size}, PG_INT32_MAX);
}

List *
hm_state_unpack_marks(const bytea *packed)
{
	Size size = VARSIZE(packed) - VARHDRSZ;

	return take_marks(memcpy(palloc(size), VARDATA(packed), size), size);
}

/* heap_form_tuple() would put the data behind a HeapTupleData, where it cannot be freed alone. */
void
hm_state_form(HmEntry *entry, TupleDesc desc, Datum *values, bool *isnull, bool has_row,
			  const bytea *marks)
{
	bool has_nulls = memchr(isnull, true, desc->natts) != NULL;
	Size header_size = MAXALIGN(SizeofHeapTupleHeader + (has_nulls ? BITMAPLEN(desc->natts) : 0));
	Size data_size = heap_compute_data_size(desc, values, isnull);
	Trailer trailer = {header_size + data_size};
	Size size = marks != NULL
					? MAXALIGN(trailer.row_length) + VARSIZE(marks) - VARHDRSZ + sizeof(Trailer)
					: trailer.row_length;
	HeapTupleHeader tuple = palloc0(size);

	HeapTupleHeaderSetNatts(tuple, desc->natts);
	tuple->t_hoff = header_size;
	heap_fill_tuple(desc, values, isnull, (char *) tuple + header_size, data_size,
					&tuple->t_infomask, has_nulls ? tuple->t_bits : NULL);
	*entry =
		(HmEntry){.tuple = {.t_len = size, .t_data = tuple},
				  .arrival = {HM_INSTANT_OF_STATES},
				  .flags = HM_ENTRY_STATE | HM_ENTRY_REPACKED | (has_row ? 0 : HM_ENTRY_DELETE),
				  .is_copy = true,
				  .stored_at = HM_INSTANT_OF_STATES,
				  .cmin = InvalidCommandId};
	if (marks == NULL)
		return;
	entry->flags |= HM_ENTRY_MARKS;
	memcpy((char *) tuple + MAXALIGN(trailer.row_length), VARDATA(marks),
		   VARSIZE(marks) - VARHDRSZ);
	memcpy((char *) tuple + size - sizeof(Trailer), &trailer, sizeof(Trailer));
}

static Trailer *
trailer_of(const HmEntry *entry)
{
	return (Trailer *) ((char *) entry->tuple.t_data + entry->tuple.t_len) - 1;
}

HeapTuple
hm_state_row(HmEntry *entry)
{
	HeapTuple row;

	if (entry->flags & HM_ENTRY_DELETE)
		return NULL;
	if (!(entry->flags & HM_ENTRY_MARKS))
		return &entry->tuple;
	row = palloc(sizeof(HeapTupleData));
	*row = entry->tuple;
	row->t_len = trailer_of(entry)->row_length;
	return row;
}

List *
hm_state_marks(const HmEntry *entry)
{
	char *items;

	if (!(entry->flags & HM_ENTRY_MARKS))
		return NIL;
	items = (char *) entry->tuple.t_data + MAXALIGN(trailer_of(entry)->row_length);
	return take_marks(items, (char *) trailer_of(entry) - items);
}
