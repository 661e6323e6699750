/*
 * span.h
 *	  Which instants of a table can be read: from the oldest that is retained to the last that is
 *	  final.
 *
 * The past does not change, so it is read under the latest snapshot at every isolation level.
 * Instants here are without the offset that users see.
 */
#ifndef HM_SPAN_H
#define HM_SPAN_H

#include "read/reader.h"
#include "storage/history_log.h"

typedef struct HmSpan
{
	Relation rel;
	List *leaves;	   /* the open tables that hold its rows */
	Snapshot snapshot; /* of own writes, it sees those that the running statement does */
	HmLogRow oldest;
} HmSpan;

extern bool hm_has_history(Relation rel);

/* Raises an error if the table has no history.  The caller keeps the relations open. */
extern void hm_span_open(HmSpan *span, Relation rel, List *leaves);
extern void hm_span_close(HmSpan *span);

/* The newest instant up to which 'snapshot' sees every commit that there will ever be. */
extern HmInstant hm_span_current_instant(const HmSpan *span, Snapshot snapshot);

/* The last commit up to an instant, or the oldest instant if there is none. */
extern HmInstant hm_span_last_commit(const HmSpan *span, HmInstant until);

/* The same for a time.  This and the next may wait for a commit, and then renew the snapshot. */
extern HmInstant hm_span_instant_at(HmSpan *span, TimestampTz time);

/* Make the snapshot see every commit up to an instant. */
extern void hm_span_await(HmSpan *span, HmInstant instant);

/* Raise an error unless the instant is retained, and has been reached. */
extern void hm_span_check(const HmSpan *span, HmInstant instant);

/* For a leaf of a span */
extern void hm_open_history_reader(HmReader *reader, Relation rel, Snapshot snapshot);

/* hm_latest_snapshot(), without the writes that the running statement does not see */
extern Snapshot hm_history_snapshot(void);

#endif
