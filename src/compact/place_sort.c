/*
 * place_sort.c
 *	  A sort of an int8 and a bytea.
 */
#include "postgres.h"

#include "catalog/pg_type.h"

#include "compact/place_sort.h"
#include "compat.h"
#include "util/sort.h"

struct HmPlaceSort
{
	HmSort *rows;
	StringInfoData piece;
};

HmPlaceSort *
hm_place_sort_begin(int kilobytes)
{
	HmPlaceSort *sort = palloc(sizeof(HmPlaceSort));

	sort->rows = hm_sort_begin(hm_sort_desc(NULL, 2, (Oid[]){INT8OID, BYTEAOID}), 1, false,
							   Max(kilobytes, 64));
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
	SET_VARSIZE(sort->piece.data, sort->piece.len);
	hm_sort_put(sort->rows, (Datum[]){Int64GetDatum(place), PointerGetDatum(sort->piece.data)},
				NULL);
}

void *
hm_place_sort_next(HmPlaceSort *sort, Size *size)
{
	TupleTableSlot *row = hm_sort_next(sort->rows);
	char *piece;

	if (row == NULL)
		return NULL;
	piece = DatumGetPointer(row->tts_values[1]);
	*size = VARSIZE_ANY_EXHDR(piece);
	return memcpy(palloc(*size), VARDATA_ANY(piece), *size);
}

void
hm_place_sort_end(HmPlaceSort *sort)
{
	hm_sort_end(sort->rows);
}
