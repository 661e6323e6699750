/*
 * row.h
 *	  A change's rows, as values of the replica's columns.
 *
 * Rows are made in the current memory context.  'fields' are from hm_replica_match().
 */
#ifndef HM_STREAM_ROW_H
#define HM_STREAM_ROW_H

#include "stream/replica.h"

/* The sets have column numbers, and are empty for a delete event. */
typedef struct HmChangeRow
{
	Datum *values;
	bool *nulls;
	Bitmapset *missing;	  /* the message has no value for them; they are NULL here */
	Bitmapset *withheld;  /* those of them that are, or may be, unchanged TOASTed values */
	Bitmapset *doubtful;  /* NULLs that may be such values too, under on_null_array = error */
	bool has_large_array; /* that a later message could send such a NULL for */
} HmChangeRow;

/* What is being decoded */
typedef struct HmDecoding
{
	HmReplica *replica;
	const HmChange *change;
	const HmField **current; /* set while a field is decoded, for the errors' context */
} HmDecoding;

/*
 * The record of an insert, an update or a snapshot row.  'old_fields' is NULL if the change has no
 * row before it.  'is_update' is for an update, and for an insert that ends a change of key.
 */
extern HmChangeRow *hm_decode_record(const HmDecoding *decoding, HmField **fields,
									 HmField **old_fields, bool is_update);

/* The key and the ordering columns of a delete */
extern HmChangeRow *hm_decode_delete(const HmDecoding *decoding, HmField **old_fields);

/* The delete event for an update's old key.  NULL if that is the same, or not in the message. */
extern HmChangeRow *hm_decode_old_key(const HmDecoding *decoding, HmField **old_fields,
									  const HmChangeRow *record);

/* A row that points into a tuple of the replica, which may lack columns that were added since. */
extern HmChangeRow *hm_row_of_tuple(const HmReplica *replica, HeapTuple tuple);

/* Is a varlena large enough that its source may have stored it out of line? */
extern bool hm_may_be_toasted(Datum value);

#endif
