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

/* Does the history log have a start for the table? */
extern bool hm_has_history(Relation rel);

/*
 * Take a snapshot and find the oldest instant.  Raises an error if the table or a leaf has no
 * history.  The caller keeps the relations open and locked until hm_span_close().
 */
extern void hm_span_open(HmSpan *span, Relation rel, List *leaves);
extern void hm_span_close(HmSpan *span);

/* The newest instant up to which 'snapshot' sees every commit that there will ever be. */
extern HmInstant hm_span_current_instant(const HmSpan *span, Snapshot snapshot);

/* The last commit up to an instant, or the oldest instant if there is none. */
extern HmInstant hm_span_last_commit(const HmSpan *span, HmInstant until);

/*
 * The last commit up to a time.  Raises an error if the time is before the history's start.  It may
 * wait, renew the snapshot and fail as hm_span_await() does.
 */
extern HmInstant hm_span_instant_at(HmSpan *span, TimestampTz time);

/*
 * Renew the span's snapshot until it sees every commit up to an instant.  Raises an error after a
 * second of waiting, or if a partition was attached meanwhile.  Clean-up may have moved the oldest
 * instant, so call hm_span_check() afterwards.
 */
extern void hm_span_await(HmSpan *span, HmInstant instant);

/* Raise an error unless the instant is retained, and has been reached. */
extern void hm_span_check(const HmSpan *span, HmInstant instant);

/*
 * Open a reader on a leaf of a span.  Raises an error if 'snapshot' is from before the table's last
 * TRUNCATE or rewrite.
 */
extern void hm_open_history_reader(HmReader *reader, Relation rel, Snapshot snapshot);

/*
 * A registered snapshot of all that is committed now.  Of this transaction's own writes it sees
 * those that the active snapshot does.
 */
extern Snapshot hm_history_snapshot(void);

#endif
