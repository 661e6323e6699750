/*
 * place_sort.c
 *	  A tuplesort of an int8 and a bytea.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "utils/tuplesort.h"

#include "compat.h"
#include "table/place_sort.h"

struct HmPlaceSort
{
	Tuplesortstate *state;
	TupleTableSlot *in;
	TupleTableSlot *out;
	StringInfoData piece;
	bool sorted;
};

HmPlaceSort *
hm_place_sort_begin(int kilobytes)
{
	HmPlaceSort *sort = palloc0(sizeof(HmPlaceSort));
	TupleDesc desc = CreateTemplateTupleDesc(2);

	TupleDescInitEntry(desc, 1, "place", INT8OID, -1, 0);
	TupleDescInitEntry(desc, 2, "piece", BYTEAOID, -1, 0);
	sort->in = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	sort->out = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	sort->state = tuplesort_begin_heap(desc, 1, (AttrNumber[]){1}, (Oid[]){Int8LessOperator},
									   (Oid[]){InvalidOid}, (bool[]){false}, Max(kilobytes, 64),
									   NULL, TUPLESORT_NONE);
	initStringInfo(&sort->piece);
	return sort;
}

StringInfo
hm_place_sort_buffer(HmPlaceSort *sort)
{
	sort->piece.len = VARHDRSZ;
	return &sort->piece;
}

void
hm_place_sort_put(HmPlaceSort *sort, int64 place)
{
	TupleTableSlot *slot = ExecClearTuple(sort->in);

	SET_VARSIZE(sort->piece.data, sort->piece.len);
	slot->tts_values[0] = Int64GetDatum(place);
	slot->tts_values[1] = PointerGetDatum(sort->piece.data);
	slot->tts_isnull[0] = slot->tts_isnull[1] = false;
	tuplesort_puttupleslot(sort->state, ExecStoreVirtualTuple(slot));
}

void *
hm_place_sort_next(HmPlaceSort *sort, Size *size)
{
	bool isnull;
	char *piece;

	if (!sort->sorted)
		tuplesort_performsort(sort->state);
	sort->sorted = true;
	if (!tuplesort_gettupleslot(sort->state, true, false, sort->out, NULL))
		return NULL;
	piece = DatumGetPointer(slot_getattr(sort->out, 2, &isnull));
	*size = VARSIZE_ANY_EXHDR(piece);
	return memcpy(palloc(*size), VARDATA_ANY(piece), *size);
}

void
hm_place_sort_end(HmPlaceSort *sort)
{
	tuplesort_end(sort->state);
}
