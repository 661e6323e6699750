/*
 * holdup.h
 *	  What a round leaves pending for prepared transactions and row locks.
 */
#ifndef HM_HOLDUP_H
#define HM_HOLDUP_H

#include "read/reader.h"

/* The keys that a round must leave pending for prepared transactions */
typedef struct HmHoldup
{
	struct HmHeldKeys *keys;
	int64 entries; /* that it has carried forward for them */
} HmHoldup;

/*
 * For a round with this reader and watermark, in the current memory context.  NULL if its snapshot
 * sees every transaction below the watermark as ended.
 */
extern HmHoldup *hm_holdup_begin(const HmReader *reader, HmInstant before);

/* Is it one of them?  'holdup' may be NULL, here and below. */
extern bool hm_is_held_up(HmHoldup *holdup, const HmReader *reader, const Datum *key);

/*
 * Store how many entries the round has carried forward, for these keys and for locked ones, in
 * place of the last round's count.
 */
extern void hm_holdup_end(const HmHoldup *holdup, int64 carried, const HmStore *store);

/* Does another transaction that is now prepared, with records for the table, pass the test? */
typedef bool (*HmPreparedTest)(const HmPrepared *xact, const void *arg);
extern bool hm_any_prepared(const HmTable *table, HmPreparedTest test, const void *arg);

/*
 * Give the transactions that were prepared below a watermark a moment to end.  Returns false if the
 * round had better be put off, as one that has not may well do so soon.
 */
extern bool hm_outwait_prepared(HmTable *table, HmInstant before);

/*
 * The entries that the last round left and that are not worth trying again yet, and when it ended.
 * Both are zero if it left none, or only for a prepared transaction that has ended.
 */
extern HmHeldRecords hm_still_held_up(const HmReader *reader);

#endif
