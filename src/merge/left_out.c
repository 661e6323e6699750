/*
 * left_out.c
 *	  Adding the bitmap of left-out columns to a record.
 */
#include "postgres.h"

#include "merge/left_out.h"

HeapTuple
hm_leave_out(HeapTuple record, const Bitmapset *columns)
{
	int natts = HeapTupleHeaderGetNatts(record->t_data);
	HeapTuple copy = palloc0(HEAPTUPLESIZE + record->t_len + BITMAPLEN(natts));
	uint8 *bitmap = (uint8 *) copy + HEAPTUPLESIZE + record->t_len;

	*copy = *record;
	copy->t_data = memcpy((char *) copy + HEAPTUPLESIZE, record->t_data, record->t_len);
	copy->t_len += BITMAPLEN(natts);
	copy->t_data->t_infomask2 |= HM_HAS_LEFT_OUT;
	for (int attnum = 0; (attnum = bms_next_member(columns, attnum)) > 0 && attnum <= natts;)
		bitmap[(attnum - 1) / BITS_PER_BYTE] |= 1 << (attnum - 1) % BITS_PER_BYTE;
	return copy;
}

HeapTuple
hm_keep_left_out(HeapTuple formed, HeapTuple original)
{
	Bitmapset *columns = NULL;

	if (formed == original || !hm_has_left_out(original))
		return formed;
	for (AttrNumber attnum = 1; attnum <= HeapTupleHeaderGetNatts(original->t_data); attnum++)
		if (hm_is_left_out(original, attnum))
			columns = bms_add_member(columns, attnum);
	return hm_leave_out(formed, columns);
}
