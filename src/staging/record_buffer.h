/*
 * record_buffer.h
 *	  One key's records, kept until they can be merged.  Past work_mem they go to a file.
 */
#ifndef HM_RECORD_BUFFER_H
#define HM_RECORD_BUFFER_H

#include "utils/tuplestore.h"

#include "merge/merge.h"

/* What all the buffers of one call share. */
typedef struct HmBuffering
{
	HmMerger *merger;
	TupleDesc desc;
	bool precombine;	/* may records that cannot matter be dropped? */
	bool condense;		/* may they be replaced?  See merge/condense.h */
	bool spill;			/* is hm_buffer_clear() sure to be called? */
	AttrNumber arrival; /* the column to read them in order of; if invalid, as they were added */

	SortSupportData arrival_order; /* private */
	TupleDesc file_desc;
} HmBuffering;

/* It starts as all zeroes. */
typedef struct HmRecordBuffer
{
	HmRecord *records; /* those in memory */
	int nrecords;
	int capacity;
	Size bytes;
	Size condensed_bytes;  /* what the last condensing left of them */
	Tuplestorestate *file; /* those added before them; NULL if there are none */
} HmRecordBuffer;

/* Takes some of a key's records.  They, and what it allocates, may vanish when it returns. */
typedef void (*HmRecordConsumer)(const HmRecord *records, int nrecords, void *arg);

/*
 * May records be precombined that are not neighbours in arrival order?  A delete event that turns
 * up between two can make the loser of a column group, or of an insert-only column, count after
 * all.
 */
extern bool hm_may_precombine_any_records(const HmRule *rule);

/* May records be condensed, wherever they are in arrival order? */
extern bool hm_may_condense(const HmRule *rule);

/* Call this once the public fields are set. */
extern void hm_buffering_prepare(HmBuffering *buffering);

/* The buffer takes over the record's tuple.  It grows in the current memory context. */
extern void hm_buffer_add(HmBuffering *buffering, HmRecordBuffer *buffer, HmRecord record);

/* Precombine or condense the records in memory, if allowed.  The context is the one it grew in. */
extern void hm_buffer_shrink(HmBuffering *buffering, HmRecordBuffer *buffer);

/* Give the records to 'consume' in arrival order.  They stay in the buffer. */
extern void hm_buffer_read(HmBuffering *buffering, HmRecordBuffer *buffer, HmRecordConsumer consume,
						   void *arg);

/* Free the records and close the file. */
extern void hm_buffer_clear(HmRecordBuffer *buffer);

/* Raise an error if a row has no value in the column that gives arrival order. */
extern void hm_check_arrival(bool isnull, const char *column);

#endif
