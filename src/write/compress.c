/*
 * compress.c
 *	  Compressing a record's large values.
 *
 * Merges copy them as they are, and so does the fold.  Key columns are left alone, as every search
 * compares them.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/toast_internals.h"

#include "compat.h"
#include "merge/left_out.h"
#include "write/compress.h"

/* Smaller values gain too little for the time. */
#define MIN_VALUE_BYTES 512

static bool
is_key_column(const HmKey *key, AttrNumber attnum)
{
	for (int i = 0; i < key->ncolumns; i++)
		if (key->columns[i].attnum == attnum)
			return true;
	return false;
}

static bool
is_worth_trying(Form_pg_attribute column, Datum value)
{
	return column->attlen == -1 &&
		   (column->attstorage == TYPSTORAGE_EXTENDED || column->attstorage == TYPSTORAGE_MAIN) &&
		   !VARATT_IS_EXTENDED(DatumGetPointer(value)) &&
		   VARSIZE(DatumGetPointer(value)) >= MIN_VALUE_BYTES;
}

HeapTuple
hm_compress_record(const HmTable *table, HeapTuple record)
{
	TupleDesc desc = table->key->desc;
	bool changed = false;
	Datum *values;
	bool *isnull;

	if (record->t_len <= TOAST_TUPLE_THRESHOLD)
		return record;
	values = palloc(desc->natts * sizeof(Datum));
	isnull = palloc(desc->natts * sizeof(bool));
	heap_deform_tuple(record, desc, values, isnull);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		Datum compressed;

		if (isnull[i] || !is_worth_trying(column, values[i]) ||
			is_key_column(table->key, column->attnum))
			continue;
		compressed = toast_compress_datum(values[i], column->attcompression);
		if (DatumGetPointer(compressed) == NULL)
			continue;
		values[i] = compressed;
		changed = true;
	}
	return changed ? hm_keep_left_out(heap_form_tuple(desc, values, isnull), record) : record;
}
