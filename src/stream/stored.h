/*
 * stored.h
 *	  What a replica already has for a key.
 */
#ifndef HM_STREAM_STORED_H
#define HM_STREAM_STORED_H

#include "stream/sink.h"

typedef struct HmStoredKey
{
	/* Does it have a row or a tombstone at the change's position, or later? */
	bool is_past_change;

	/*
	 * Its row if that is older than the change, or else NULL.  The row's 'missing' has the columns
	 * that no record has supplied.
	 */
	HmChangeRow *row;
} HmStoredKey;

/*
 * Look up the key of a record or a delete event, as it stood when the sink was opened.  Row
 * security hides a row from this too.  The result is in the current memory context, and may have
 * TOAST pointers.
 */
extern HmStoredKey hm_stored_key(HmSink *sink, const HmReplica *replica, const HmChangeRow *change);

#endif
