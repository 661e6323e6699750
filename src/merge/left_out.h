/*
 * left_out.h
 *	  The columns that a record's sender left out, whatever values stand in them.
 *
 * They are a bitmap behind the tuple's data, announced by a spare bit of its header, and so go
 * wherever a copy of the tuple goes.  This is a stored format.  Only records of a partial rule have
 * it; the kernel never returns such a tuple as a row.
 */
#ifndef HM_LEFT_OUT_H
#define HM_LEFT_OUT_H

#include "access/htup_details.h"
#include "nodes/bitmapset.h"

#define HM_HAS_LEFT_OUT 0x0800 /* in t_infomask2 */

static inline bool
hm_has_left_out(const HeapTupleData *record)
{
	return (record->t_data->t_infomask2 & HM_HAS_LEFT_OUT) != 0;
}

static inline bool
hm_is_left_out(const HeapTupleData *record, AttrNumber attnum)
{
	int natts = HeapTupleHeaderGetNatts(record->t_data);
	const uint8 *bitmap = (const uint8 *) record->t_data + record->t_len - BITMAPLEN(natts);

	return hm_has_left_out(record) && attnum <= natts &&
		   (bitmap[(attnum - 1) / BITS_PER_BYTE] >> (attnum - 1) % BITS_PER_BYTE & 1) != 0;
}

/* A copy of a record that has no bitmap yet, with one of these column numbers */
extern HeapTuple hm_leave_out(HeapTuple record, const Bitmapset *columns);

/* For a record that was formed again from 'original': itself, or a copy with that one's bitmap */
extern HeapTuple hm_keep_left_out(HeapTuple formed, HeapTuple original);

#endif
