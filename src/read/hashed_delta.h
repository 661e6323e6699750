/*
 * hashed_delta.h
 *	  A whole delta in memory, for merging base rows as a scan comes by them.
 *
 * An overlay costs a probe of the primary key for each pending key.  With many pending, it is
 * cheaper to hash the key of every base row.
 */
#ifndef HM_HASHED_DELTA_H
#define HM_HASHED_DELTA_H

#include "port/atomics.h"

#include "read/overlay.h"

typedef struct HmHashedDelta HmHashedDelta;

/*
 * NULL if an overlay is the better way for a base of this size, or the only one.  It lives in the
 * current memory context.
 */
extern HmHashedDelta *hm_hashed_delta_create(HmReader *reader, BlockNumber base_pages);

/* Another like one that was made under the same snapshot, however much memory is left. */
extern HmHashedDelta *hm_hashed_delta_recreate(HmReader *reader);

/* Which of these visible rows of a pinned page may have pending records?  For hm_page_has(). */
extern const uint64 *hm_hashed_delta_screen(HmHashedDelta *delta, Page page,
											const OffsetNumber *offsets, int count);

/* Replace such a row of the page screened last by its key's row.  False if there is none. */
extern bool hm_hashed_delta_merge(HmHashedDelta *delta, TupleTableSlot *slot);

/* Add the rows of the keys that are not in the base, once the whole base has gone by. */
extern void hm_hashed_delta_rest(HmHashedDelta *delta, HmRowStore *rows);

/*
 * Processes that share out the base pool which keys they have met, in an array of this many words
 * that start as zeroes.
 */
extern int hm_hashed_delta_met_words(const HmHashedDelta *delta);
extern void hm_hashed_delta_tell_met(const HmHashedDelta *delta, pg_atomic_uint32 *words);
extern void hm_hashed_delta_learn_met(HmHashedDelta *delta, pg_atomic_uint32 *words);

extern void hm_hashed_delta_free(HmHashedDelta *delta);

#endif
