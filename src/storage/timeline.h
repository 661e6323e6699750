/*
 * timeline.h
 *	  Instants, and what every table notes about its pending commits and its compactions.
 */
#ifndef HM_TIMELINE_H
#define HM_TIMELINE_H

#include "datatype/timestamp.h"
#include "utils/snapshot.h"

#include "storage/store.h"

typedef int64 HmInstant;

#define HM_INSTANT_NONE ((HmInstant) 0)

/* This transaction's records, which come after everyone else's until it commits. */
#define HM_INSTANT_OWN PG_INT64_MAX

/* A number above all that were drawn before in this cluster, by a step of at least 8. */
extern HmInstant hm_draw_instant(void);

/* No instant that this server has drawn, or replayed, is above it. */
extern HmInstant hm_newest_possible_instant(void);

/* This transaction as the delta names it, assigning it an id if need be. */
extern int64 hm_timeline_own_xid(void);

/*
 * Give an instant to the rows that this transaction wrote without one.  'ungated' says that it
 * commits outside append mode, so that compaction does not wait for it; it has barriers only.
 */
extern void hm_timeline_add_commit(const HmStore *store, HmInstant instant, bool ungated);

/* The instant of a transaction whose rows 'snapshot' sees. */
extern HmInstant hm_timeline_instant(const HmStore *store, int64 xid, Snapshot snapshot,
									 TimestampTz *committed_at);

/*
 * Drop the commits before an instant, once their rows are gone.  An ungated commit's rows can turn
 * up behind an instant that compaction has passed, so those may be kept.
 */
extern void hm_timeline_trim(const HmStore *store, HmInstant before, bool keep_ungated,
							 Snapshot snapshot);

/*
 * Note that the current subtransaction compacts the table or, given a message, that an attempt
 * failed.  The caller holds the compaction lock.  The slices of one round have one instant.
 */
extern void hm_timeline_add_compaction(const HmStore *store, HmInstant instant, int64 records);
extern void hm_timeline_add_failure(const HmStore *store, const char *message);

/* 'xid' must be recent: the answer is kept only while a snapshot from before it may exist. */
extern bool hm_timeline_was_compaction(const HmStore *store, TransactionId xid);

/* Has another transaction compacted the table since 'snapshot'? */
extern bool hm_timeline_compacted_since(const HmStore *store, Snapshot snapshot);

typedef struct HmCompaction
{
	HmInstant instant;
	TimestampTz at;
	int64 records;
} HmCompaction;

/*
 * The last one.  Zeroes and NULL if there was none.  A failure stays until a compaction
 * succeeds.
 */
extern HmCompaction hm_timeline_compaction(const HmStore *store, Snapshot snapshot);
extern char *hm_timeline_last_failure(const HmStore *store, Snapshot snapshot, TimestampTz *at);

extern void hm_timeline_forget(int64 store_id, Snapshot snapshot);

#endif
