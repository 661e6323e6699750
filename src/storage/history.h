/*
 * history.h
 *	  The "history" relation: a table's events, in blocks that are found by instant.
 *
 * The events of a transaction that had no instant yet are in blocks under its id, and the moment of
 * its commit leads to them.  One event may be stored twice, if two transactions folded its record.
 */
#ifndef HM_HISTORY_H
#define HM_HISTORY_H

#include "storage/event.h"

typedef struct HmHistoryWriter HmHistoryWriter;

/* It lives in the current memory context.  Events come in any order, and are copied. */
extern HmHistoryWriter *hm_history_writer_create(const HmStore *store);
extern void hm_history_write(HmHistoryWriter *writer, const HmEvent *event, CommandId cid);
extern void hm_history_writer_end(HmHistoryWriter *writer);

typedef struct HmHistoryRange
{
	HmInstant after;
	HmInstant until;  /* HM_INSTANT_OWN includes this transaction's events */
	const Datum *key; /* NULL for every key */
} HmHistoryRange;

/*
 * Visit the events in a range, in no order.  Their rows have every column.  The visitor runs in a
 * memory context that is reset afterwards.
 */
extern void hm_history_read(const HmStore *store, const HmHistoryRange *range, Snapshot snapshot,
							void (*visit)(HmEvent *event, void *arg), void *arg);

/*
 * A row with the value that each column has in events from before it was added, or NULL. PostgreSQL
 * keeps such values only until it rewrites the table.
 */
extern HeapTuple hm_history_defaults(const HmStore *store, Snapshot snapshot);
extern void hm_history_set_defaults(const HmStore *store, HeapTuple defaults);

/*
 * Is there a block whose filter or stamp is from another way of hashing the key?  With 'mend', each
 * is written again, unseen by the snapshot, and the caller keeps writers out.
 */
extern bool hm_history_rehash(const HmStore *store, Snapshot snapshot, bool mend);

/* Is there a block with nothing after an instant?  These two leave out blocks under an id. */
extern bool hm_history_has_blocks_until(Oid relid, HmInstant until, Snapshot snapshot);
extern void hm_history_delete_until(Oid relid, HmInstant until, Snapshot snapshot);
extern void hm_history_delete_transaction(Oid relid, int64 xid, Snapshot snapshot);

extern void hm_history_forget(Oid relid);

#endif
