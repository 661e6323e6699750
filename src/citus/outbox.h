/*
 * outbox.h
 *	  Sending many strings to the shards that they belong on, in batches.
 */
#ifndef HM_CITUS_OUTBOX_H
#define HM_CITUS_OUTBOX_H

typedef struct HmOutbox HmOutbox;

/*
 * 'query' is that of a writing HmShardCall.  Its second argument is a batch, as the text of an
 * array, in the order of adding.  The outbox lives in the current memory context.
 */
extern HmOutbox *hm_outbox_create(Oid relid, const char *query);

/* The table's distribution column, or InvalidAttrNumber; in that case values are not looked at. */
extern AttrNumber hm_outbox_column(const HmOutbox *outbox);

/* Copy a string, for the shard of this value of that column.  Flushes when work_mem is full. */
extern void hm_outbox_add(HmOutbox *outbox, Datum value, const char *item);

extern void hm_outbox_flush(HmOutbox *outbox);

#endif
