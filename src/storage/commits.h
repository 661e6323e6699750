/*
 * commits.h
 *	  Instants, and what every table notes about its pending commits and its compactions.
 */
#ifndef HM_COMMITS_H
#define HM_COMMITS_H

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

/*
 * Make sure that no crash can lead to an instant at or below this one being drawn again.  Call it
 * before telling a user that nothing can still commit there.
 */
extern void hm_make_instant_durable(HmInstant instant);

/* This transaction as the delta names it, assigning it an id if need be. */
extern int64 hm_own_full_xid(void);

/*
 * Give an instant to the rows that this transaction wrote without one.  'ungated' says that it
 * commits outside append mode, so that compaction does not wait for it; it has barriers only.
 */
extern void hm_commits_add_commit(const HmStore *store, HmInstant instant, bool ungated);

/* The instant of a transaction whose rows 'snapshot' sees. */
extern HmInstant hm_commits_instant(const HmStore *store, int64 xid, Snapshot snapshot,
									TimestampTz *committed_at);

/*
 * Drop the commits before an instant, once their rows are gone.  An ungated commit's rows can turn
 * up behind an instant that compaction has passed, so those may be kept.
 */
extern void hm_commits_trim(const HmStore *store, HmInstant before, bool keep_ungated,
							Snapshot snapshot);

/*
 * Note that the current subtransaction compacts the table.  The caller holds the compaction lock.
 * The slices of one round have one instant.
 */
extern void hm_commits_add_compaction(const HmStore *store, HmInstant instant, int64 records);

/*
 * The instant of the compaction that a subtransaction did, or HM_INSTANT_NONE.  'xid' must be
 * recent: the answer is kept only while a snapshot from before it may exist.
 */
extern HmInstant hm_commits_compaction_by(const HmStore *store, TransactionId xid);

static inline bool
hm_commits_was_compaction(const HmStore *store, TransactionId xid)
{
	return hm_commits_compaction_by(store, xid) != HM_INSTANT_NONE;
}

/* Has another transaction compacted the table since 'snapshot'? */
extern bool hm_commits_compacted_since(const HmStore *store, Snapshot snapshot);

typedef struct HmCompaction
{
	HmInstant instant;
	TimestampTz at;
	int64 records;
} HmCompaction;

/* The last one, or zeroes. */
extern HmCompaction hm_commits_compaction(const HmStore *store, Snapshot snapshot);

/* What last went wrong in compacting a table */
typedef struct HmFailure
{
	HmInstant
		round;	   /* that could not fold some keys; HM_INSTANT_NONE if all of an attempt failed */
	int64 records; /* of those keys */
	char *message; /* NULL if nothing did */
	TimestampTz at;
} HmFailure;

extern HmFailure hm_commits_failure(const HmStore *store, Snapshot snapshot);

/* Replace it, as of now, or with NULL clear it.  The caller holds the compaction lock. */
extern void hm_commits_set_failure(const HmStore *store, const HmFailure *failure);

/* Note that this transaction changes how the key is hashed.  It has the table to itself. */
extern void hm_commits_add_key_change(const HmStore *store);

/* Which one last did, if a snapshot from before it may still exist; else InvalidTransactionId. */
extern TransactionId hm_commits_key_change(const HmStore *store);

/* Give another transaction's rows the earliest place in arrival order, if it has lost its own. */
extern bool hm_commits_restore_commit(const HmStore *store, int64 xid);

extern void hm_commits_forget(int64 store_id, Snapshot snapshot);

#endif
