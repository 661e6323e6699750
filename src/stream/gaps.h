/*
 * gaps.h
 *	  The values that a message lacks, where the stored rows must be asked about them.
 */
#ifndef HM_STREAM_GAPS_H
#define HM_STREAM_GAPS_H

#include "stream/feed.h"

/* Raise an error if one of the record's doubtful NULLs could stand for a value that 'key' has. */
extern void hm_check_doubtful(HmFeed *feed, const HmChangeRow *record, const HmChangeRow *key);

/*
 * Fill the gaps of a record whose key has changed from the old key's row, which must not have been
 * deleted yet.  'old_key' is NULL if that is not known.  Returns false if the record keeps its gaps
 * and can change nothing, so that it need not be sent.  Raises an error if a value would be lost.
 */
extern bool hm_complete_moved(HmFeed *feed, HmChangeRow *record, const HmChangeRow *old_key);

#endif
