/*
 * joined_events.h
 *	  The events of several leaves that have one key between them, key by key.
 *
 * These are the partitions of a table whose key is global, or else a single table.
 */
#ifndef HM_JOINED_EVENTS_H
#define HM_JOINED_EVENTS_H

#include "read/outcome.h"

/*
 * Are these several leaves with one global key, so that one's key values will do for the others?
 * They will not if a leaf indexes the key's columns in another order.  Such a table takes no
 * records.
 */
extern bool hm_leaves_share_key(List *leaves);

typedef struct HmJoinedEvents HmJoinedEvents;

/*
 * Read all events after an instant, those of this transaction too.  The sorts share work_mem.  The
 * result lives in the current memory context, and the snapshot must stay registered.
 */
extern HmJoinedEvents *hm_joined_begin(List *leaves, HmInstant after, Snapshot snapshot);

/* Move on to the next key, in key order.  It lasts until the next call; NULL at the end. */
extern const Datum *hm_joined_next_key(HmJoinedEvents *joined);

/*
 * That key's next event in arrival order, or NULL.  It lasts until the next call.  It has the
 * columns of the leaf whose place in the list is stored in '*leaf'.
 */
extern const HmEvent *hm_joined_next(HmJoinedEvents *joined, int *leaf);

/*
 * Find the key's row and marks, with its pending records merged in, and return their leaf; or -1 if
 * it has neither.  They last until the next key, or as long as the current memory context.
 */
extern int hm_joined_present(HmJoinedEvents *joined, HmReplay *state);

extern void hm_joined_end(HmJoinedEvents *joined);

#endif
