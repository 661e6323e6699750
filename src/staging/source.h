/*
 * source.h
 *	  A table or view, read with the caller's rights, cast to a rule's columns and grouped by key.
 */
#ifndef HM_SOURCE_H
#define HM_SOURCE_H

#include "storage/lockdefs.h"
#include "utils/relcache.h"

#include "staging/record_buffer.h"

/* A source column that is not there is InvalidAttrNumber. */
typedef struct HmSourceSpec
{
	Relation rel;
	const HmRule *rule; /* it has a key */
	HmMerger *merger;
	AttrNumber *from;		/* by the rule's attnum - 1: the column that fills it, else NULL does */
	AttrNumber arrival;		/* without it, input order counts */
	AttrNumber delete_flag; /* a boolean that makes a row a delete event, unknown to the rule */
	bool as_sent;			/* neither check nor precombine the records: a table will do that */
	bool read_only;			/* use the calling query's snapshot */
	Oid rejects_for;		/* the table that bad rows are set aside for; if invalid, they fail */
} HmSourceSpec;

typedef struct HmSource HmSource;

/*
 * Read and sort the whole relation, which the caller has open and locked.  The source lives in the
 * current memory context.  Raises what a SELECT or a cast would, and an error for a NULL arrival
 * value.  With 'rejects_for', a row that has such a fault, or that the rule refuses, is set aside.
 */
extern HmSource *hm_source_open(const HmSourceSpec *spec);

/*
 * Put the next key's records, in key order, into an empty buffer in the current memory context.
 * Returns false at the end.  A record's tuple may have more attributes than the rule's descriptor.
 */
extern bool hm_source_next_key(HmSource *source, HmRecordBuffer *buffer);

/* What to read those buffers with. */
extern HmBuffering *hm_source_buffering(HmSource *source);

/* Set aside the row that a record came from.  The source must have 'rejects_for'. */
extern void hm_source_reject(HmSource *source, HeapTuple record, const ErrorData *error);

/* How many rows have been set aside so far. */
extern int64 hm_source_rejected(const HmSource *source);

extern void hm_source_close(HmSource *source);

#endif
