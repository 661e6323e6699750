/*
 * sieve.h
 *	  Merging only the keys whose rows can meet a scan's condition.
 *
 * Whatever values a merged row has in one index, its base row or one of its records has too.  So a
 * row that meets the condition belongs to a key that has a matching record, or to one whose base
 * row the index returns.  A scan merges the first kind beforehand, and the second as it meets them.
 */
#ifndef HM_INDEX_SIEVE_H
#define HM_INDEX_SIEVE_H

#include "index/condition.h"
#include "utils/hsearch.h"

typedef struct HmSieve
{
	/* For the whole scan */
	HmReader *reader;
	MemoryContext context;
	MemoryContext per_row;
	int64 misses; /* lookups that found nothing pending */
	int64 pages_missed;
	int64 work;		/* on base rows, in entries read */
	uint64 *filter; /* of the keys in the delta, once that has been read whole */
	uint32 filter_words;
	HmOverlay *whole; /* the table's, once the scan has used it */

	/* For one pass */
	HmIndexCondition *condition;
	MemoryContext pass;
	HTAB *meetings;
} HmSieve;

/* In the current memory context.  It needs no ending. */
extern HmSieve *hm_sieve_create(HmReader *reader);

/*
 * Start a pass, whose memory is the current context.  Returns false if it should use the whole
 * table's overlay: because that exists, or would by now have cost less, or records cannot be
 * tested.
 */
extern bool hm_sieve_begin_pass(HmSieve *sieve, HmIndexCondition *condition);

/* The overlay of the whole table, counted once as the scan's work. */
extern HmOverlay *hm_sieve_whole(HmSieve *sieve);

/*
 * An overlay of the keys that have a matching record; not all of its rows need match.  Returns NULL
 * if they are so many that the whole table's is cheaper.
 */
extern HmOverlay *hm_sieve_overlay(HmSieve *sieve);

/*
 * For a scan by distance, which may stop early: an overlay whose rows are the matching records, not
 * yet merged.  NULL if there may be too many.  Pass each to hm_sieve_row() when its turn comes.
 */
extern HmOverlay *hm_sieve_records(HmSieve *sieve);

/* False if nothing is pending for the key.  It needs no pass, and leaves garbage. */
extern bool hm_sieve_may_be_pending(HmSieve *sieve, const Datum *key);

typedef enum HmSieved
{
	HM_SIEVED_UNKNOWN,
	HM_SIEVED_STANDS,
	HM_SIEVED_DROPPED,
	HM_SIEVED_REPLACED
} HmSieved;

/* What becomes of a base row, as far as its TID tells. */
extern HmSieved hm_sieve_tid(HmSieve *sieve, ItemPointer tid);

/*
 * What becomes of a base row that the pass's overlay does not supersede, or of a record.  'tid' is
 * where the scan met it.  'may_not_match' says that the index has not tested it.  The replacement
 * is put in '*merged', meets the condition, and lasts until the next call.
 */
extern HmSieved hm_sieve_row(HmSieve *sieve, HeapTuple row, ItemPointer tid, bool may_not_match,
							 HeapTuple *merged);

#endif
