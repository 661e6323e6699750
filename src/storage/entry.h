/*
 * entry.h
 *	  One item of the delta: a record, a barrier or a state, with its place in arrival order.
 */
#ifndef HM_ENTRY_H
#define HM_ENTRY_H

#include "access/htup.h"

#include "storage/commits.h"

/* These values are stored. */
#define HM_ENTRY_DELETE 0x01	 /* a delete event */
#define HM_ENTRY_BARRIER 0x02	 /* no record: the base accounts for the key's earlier entries */
#define HM_ENTRY_REPACKED 0x04	 /* moved here by compaction, with its original arrival */
#define HM_ENTRY_UNFOLDABLE 0x08 /* ... because folding its key raised an error */
#define HM_ENTRY_STATE 0x10		 /* no record: the key's row, or none if DELETE is set; state.h */
#define HM_ENTRY_MARKS 0x20		 /* the state has marks */

/* This struct is stored, behind a repacked entry. */
typedef struct HmArrival
{
	HmInstant instant;
	int64 step; /* within the transaction */
	TimestampTz sent_at;
} HmArrival;

typedef struct HmEntry
{
	HeapTupleData tuple; /* t_self is its virtual TID; a barrier has the key columns only */
	HmArrival arrival;
	uint8 flags;
	bool is_copy; /* the tuple's data is a palloc'd chunk, and not part of a block */

	/* About the row of the delta that it was read from */
	HmInstant stored_at; /* arrival.instant, unless it was repacked */
	TransactionId xmin;	 /* only ever shown to users */
	CommandId cmin;		 /* InvalidCommandId unless this transaction wrote it */
} HmEntry;

static inline bool
hm_entry_is_state(const HmEntry *entry)
{
	return (entry->flags & HM_ENTRY_STATE) != 0;
}

/* Of some entries in arrival order, after any barrier: how many are not a state? */
static inline int
hm_count_records(const HmEntry *entries, int count)
{
	return count - (count > 0 && hm_entry_is_state(&entries[0]));
}

static inline int
hm_arrival_compare(const HmArrival *a, const HmArrival *b)
{
	if (a->instant != b->instant)
		return a->instant < b->instant ? -1 : 1;
	return (a->step > b->step) - (a->step < b->step);
}

#endif
