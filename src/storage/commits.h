/*
 * commits.h
 *	  Instants, and the "commits" side table.
 *
 * An instant is a transaction's place in commit order.  The side table has the instants of
 * transactions whose rows in the delta lack their own, a notice of each that is prepared, and each
 * table's last compaction, failure and change of hashing.  Its rows are written under the current
 * command id.
 */
#ifndef HM_COMMITS_H
#define HM_COMMITS_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"
#include "utils/snapshot.h"

#include "storage/store.h"
#include "util/mvcc.h"

typedef int64 HmInstant;

#define HM_INSTANT_NONE ((HmInstant) 0)

/*
 * Two instants below any that is drawn.  The first is that of the barrier that hm_hold_absent_key()
 * writes, and the second that of every state.
 */
#define HM_INSTANT_LOWEST ((HmInstant) 1)
#define HM_INSTANT_OF_STATES ((HmInstant) 2)

/* This transaction's records, which come after everyone else's until it commits. */
#define HM_INSTANT_OWN PG_INT64_MAX

/*
 * Return an instant at least 8 above all that this cluster drew before.  It writes a WAL record, so
 * it cannot be called during recovery.
 */
extern HmInstant hm_draw_instant(void);

/* No instant that this server has drawn, or replayed, is above it. */
extern HmInstant hm_newest_possible_instant(void);

/*
 * Make sure that no crash can lead to an instant at or below this one being drawn again.  Call it
 * before telling a user that nothing can still commit there.
 */
extern void hm_make_instant_durable(HmInstant instant);

/*
 * Give an instant to the rows that this transaction wrote without one.  'ungated' says that it
 * commits outside append mode, so that compaction does not wait for it; it has barriers only.
 */
extern void hm_commits_add_commit(const HmStore *store, HmInstant instant, bool ungated);

/*
 * The instant and commit time of a transaction whose rows 'snapshot' sees.  For the current
 * transaction, return HM_INSTANT_OWN and leave '*committed_at' alone.  A missing row is reported as
 * damage.
 */
extern HmInstant hm_commits_instant(const HmStore *store, int64 xid, Snapshot snapshot,
									TimestampTz *committed_at);

/* A transaction that has records for a table, and is prepared or about to be */
typedef struct HmPrepared
{
	int64 xid;
	HmInstant instant;
	TimestampTz at;
	bool has_folded; /* it found the gate shut, folded its records, and is in row mode */
} HmPrepared;

/*
 * Give notice of this transaction.  The row is deleted as soon as it is written, so it needs no
 * cleaning up, and lasts for as long as any snapshot counts the transaction as running.
 */
extern void hm_commits_add_prepared(const HmStore *store, HmInstant instant, bool has_folded);

/* The HmPrepareds of the other transactions that a registered snapshot does not see as ended */
extern List *hm_commits_prepared(const HmStore *store, Snapshot snapshot);

/* What the last round left pending because the keys were locked or held */
typedef struct HmHeldRecords
{
	int64 xid; /* the first prepared transaction that held one, or 0 */
	int64 entries;
	TimestampTz at;
} HmHeldRecords;

/*
 * Get that, or zeroes if the round left nothing.  Replace it, or clear it if 'held' is NULL; the
 * caller holds the compaction lock.
 */
extern HmHeldRecords hm_commits_held(const HmStore *store, Snapshot snapshot);
extern void hm_commits_set_held(const HmStore *store, const HmHeldRecords *held);

/*
 * Delete the commits before an instant, once their rows have left the delta.  Compaction does not
 * wait for an ungated commit, so its barriers can become visible below an instant that compaction
 * has passed; 'keep_ungated' keeps those commits.
 */
extern void hm_commits_trim(const HmStore *store, HmInstant before, bool keep_ungated,
							Snapshot snapshot);

/* Delete the ungated commits before an instant, once their barriers have been packed. */
extern void hm_commits_trim_ungated(const HmStore *store, HmInstant before, Snapshot snapshot);

/*
 * Record that the current subtransaction compacts the table, replacing the last compaction.  The
 * slices of one round share an instant, and their record counts add up.  The caller holds the
 * compaction lock.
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

typedef struct HmCompaction
{
	HmInstant instant;
	TimestampTz at;
	int64 records;
} HmCompaction;

/* The last compaction that 'snapshot' sees, or zeroes. */
extern HmCompaction hm_commits_compaction(const HmStore *store, Snapshot snapshot);

/* What last went wrong in compacting a table */
typedef struct HmFailure
{
	/* The round that could not fold some keys, or HM_INSTANT_NONE if a whole attempt failed */
	HmInstant round;
	int64 records; /* of those keys */
	char *message; /* NULL if nothing went wrong */
	TimestampTz at;
} HmFailure;

extern HmFailure hm_commits_failure(const HmStore *store, Snapshot snapshot);

/*
 * Replace the stored failure, or clear it if 'failure' is NULL.  Its time is set to now.  The
 * caller holds the compaction lock.
 */
extern void hm_commits_set_failure(const HmStore *store, const HmFailure *failure);

/* Record that this transaction changes the key's order or hash.  The caller keeps others out. */
extern void hm_commits_add_key_change(const HmStore *store);

/*
 * The transaction that last changed the key's order or hash.  InvalidTransactionId if none did, or
 * if its id is too old to compare with current ones.
 */
extern TransactionId hm_commits_key_change(const HmStore *store);

/*
 * For repair: if transaction 'xid' has no commit row, add one that puts its records early in
 * arrival order.  Returns whether it added one.
 */
extern bool hm_commits_restore_commit(const HmStore *store, int64 xid);

/* Delete all rows of one generation of a table.  The caller keeps others out. */
extern void hm_commits_forget(int64 store_id);

#endif
