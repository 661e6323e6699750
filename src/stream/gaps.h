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
 * Raise an error if a gap would leave NULL in a domain that refuses it, as the key has no row to
 * fill the gap from.  The table's own constraints are checked on the merged row, but a domain's are
 * not.
 */
extern void hm_check_gaps_in_domains(HmFeed *feed, const HmChangeRow *record);

/*
 * Fill the gaps of a record whose key has changed from the old key's row, which must not have been
 * deleted yet.  'old_key' is NULL if that is not known.  Returns false if the record keeps its gaps
 * and can change nothing, so that it need not be sent.  Raises an error if a value would be lost.
 */
extern bool hm_complete_moved(HmFeed *feed, HmChangeRow *record, const HmChangeRow *old_key);

#endif
