/*
 * shards.h
 *	  What stands in for a sink, and for stored.h, when the replica is a distributed table.
 *
 * Messages are decoded where the function is called.  Their rows go to the shards in batches, and
 * through a sink there, so a row's error may be raised by any later call.
 */
#ifndef HM_STREAM_SHARDS_H
#define HM_STREAM_SHARDS_H

#include "citus/outbox.h"
#include "stream/stored.h"

/* An outbox for the next two.  The caller flushes it. */
extern HmOutbox *hm_outbox_for_changes(const HmReplica *replica);

extern void hm_send_to_shard(HmOutbox *outbox, const HmReplica *replica, const HmChangeRow *row);
extern void hm_delete_on_shard(HmOutbox *outbox, const HmReplica *replica, const HmChangeRow *row);

/* hm_stored_key(), as of the last flush. */
extern HmStoredKey hm_stored_on_shard(const HmReplica *replica, const HmChangeRow *change);

#endif
