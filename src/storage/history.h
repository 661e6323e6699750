/*
 * history.h
 *	  The "history" side table: a table's events, in blocks that are found by instant.
 *
 * The events of a transaction that had no instant yet are in blocks under its id, and its commit's
 * row in the history log leads to them.  Such a block that is about one key is also found by the
 * key.  One event may be stored twice, if two transactions folded its record.
 */
#ifndef HM_HISTORY_H
#define HM_HISTORY_H

#include "storage/event.h"

typedef struct HmHistoryWriter HmHistoryWriter;

/*
 * The writer lives in the current memory context.  Events may come in any order, and are copied
 * into a buffer; all are stored, each under its 'cid', once hm_history_writer_end() returns.
 */
extern HmHistoryWriter *hm_history_writer_create(const HmStore *store);
extern void hm_history_write(HmHistoryWriter *writer, const HmEvent *event, CommandId cid);
extern void hm_history_writer_end(HmHistoryWriter *writer);

typedef struct HmHistoryRange
{
	HmInstant after;
	HmInstant until;  /* HM_INSTANT_OWN includes this transaction's events */
	const Datum *key; /* NULL for every key */
	int64 more_keys;  /* that follow it in the same array, distinct and in key order */
} HmHistoryRange;

static inline int64
hm_range_key_count(const HmHistoryRange *range)
{
	return range->key != NULL ? 1 + range->more_keys : 0;
}

static inline const Datum *
hm_range_key(const HmHistoryRange *range, const HmKey *key, int64 number)
{
	Assert(number < hm_range_key_count(range));
	return range->key + number * key->ncolumns;
}

/*
 * Visit the stored events with instants in (after, until], in no order and with any duplicates.
 * Their rows have every column.  The visitor runs in a memory context that is reset after each
 * block.
 */
extern void hm_history_read(const HmStore *store, const HmHistoryRange *range, Snapshot snapshot,
							void (*visit)(HmEvent *event, void *arg), void *arg);

/*
 * Get or replace the row of defaults, which gives each column's value in events from before the
 * column was added.  NULL if there is no such row.  PostgreSQL's own missing values cannot serve,
 * because a rewrite of the table discards them.
 */
extern HeapTuple hm_history_defaults(const HmStore *store, Snapshot snapshot);
extern void hm_history_set_defaults(const HmStore *store, HeapTuple defaults);

/*
 * Is there a block whose filter or stamp is from another way of hashing the key?  With 'mend', each
 * is written again, unseen by the snapshot, and the caller keeps writers out.
 */
extern bool hm_history_rehash(const HmStore *store, Snapshot snapshot, bool mend);

/*
 * Remove a key's events from every block that is committed by now or is this transaction's own, and
 * return whether there were any.  The caller keeps out clean-up, and whoever could store an event
 * of the key.  Snapshots of this transaction see the change from the next command on.
 */
extern bool hm_history_erase(const HmStore *store, const Datum *key);

/*
 * Find or delete the blocks whose events are all at or before an instant.  Blocks under a
 * transaction id are left out.
 */
extern bool hm_history_has_blocks_until(Oid relid, HmInstant until, Snapshot snapshot);
extern void hm_history_delete_until(Oid relid, HmInstant until, Snapshot snapshot);

/* Delete the blocks that are stored under a transaction's id. */
extern void hm_history_delete_transaction(Oid relid, int64 xid, Snapshot snapshot);

/* Delete all of a table's blocks, and its row of defaults. */
extern void hm_history_forget(Oid relid);

#endif
