/*
 * fold.h
 *	  Moving one key's pending records, and any new ones, into the base under the key's lock.
 *
 * Merge on write, row-locking statements and commits that find the gate shut all come here.
 * Beginning a fold stores the transaction's batches for the table, and enters row mode.
 */
#ifndef HM_FOLD_H
#define HM_FOLD_H

#include "read/group.h"
#include "write/claim.h"
#include "write/journal.h"
#include "write/key_lock.h"
#include "write/policy.h"
#include "write/writer.h"

typedef struct HmFold
{
	Relation rel;
	HmTable *table;
	HmClaim claim;
	HmKeyLock key_lock;
	HmWriter writer;
	HmHistoryWriter *history; /* NULL if the table keeps none */
	bool may_be_pending;
	uint16 barrier_lock; /* see HmFirstVersion */

	/* The caller may set these */
	HmPolicy *policy;	/* row security for new records */
	bool ending;		/* the transaction reads no more, and will delete its own records */
	bool needs_barrier; /* for this key, even if nothing is pending */
	bool all_marks;		/* read the key's marks even where the merge has no need of them */
	bool validates_all; /* the new records have met no constraint */
	bool key_only;		/* index the version by its key only; the caller does the rest */

	/* Of the last key */
	HmGroup group;
	HmOutcome outcome;
	int nnew_records;
	bool row_is_validated;
	HmNewVersion version; /* once it is written, if it has a row */
} HmFold;

/*
 * Can the table have a pending record, a prepared one, or a key lock?  This flushes the table's
 * batches and enters row mode, so it can wait.  A false answer holds until this transaction appends
 * or compacts.
 */
extern bool hm_may_be_pending(Relation rel, bool committing);

/* For 'queue_triggers' see HmWriter.  'committing' is for a commit that folds its own records. */
extern void hm_fold_begin(HmFold *fold, Relation rel, bool queue_triggers, bool committing);

/*
 * The two steps of a fold, after hm_claim_key().  They allocate in the current memory context.
 *
 * The merge computes 'outcome' from the claimed row, the records pending under the latest snapshot,
 * and 'records'.  The write stores it and leaves the key locked.  It returns false if the key has
 * changed since the claim or it had to wait for a key lock; the caller then claims the key again.
 */
extern void hm_fold_merge(HmFold *fold, const Datum *key, HmEntry *records, int nrecords);
extern bool hm_fold_write(HmFold *fold, const Datum *key, CommandId cid);

/* Between those two: store this row and these marks instead, as if new records had led to them. */
extern void hm_fold_override(HmFold *fold, HeapTuple row, List *marks);

/*
 * The steps of hm_fold_records() that come before the write: the merge, with row security for the
 * old row; constraints and row security for the new one; and the command to write under.
 */
extern void hm_fold_merge_new(HmFold *fold, const Datum *key, HmEntry *records, int nrecords);
extern void hm_fold_check_row(HmFold *fold);
extern CommandId hm_fold_command_for(const HmFold *fold, CommandId cid);

/*
 * Claim, merge, check and write a key, retrying until that succeeds.  'records' are new ones of
 * command 'cid'.  Raises the errors of constraints, policies and the isolation level.
 */
extern void hm_fold_records(HmFold *fold, const Datum *key, HmEntry *records, int nrecords,
							CommandId cid);

extern void hm_fold_end(HmFold *fold);

/*
 * A whole fold, for a caller that knows the key's pending records and base row to be current, and
 * keeps everyone else from the key meanwhile.  The barrier is a key lock in 'mode'.  The version is
 * indexed by its key only.  Returns false, with nothing written, if heap refuses to replace 'base'.
 */
extern bool hm_fold_unchanged(Relation rel, const HmGroup *group, HeapTuple base,
							  LockTupleMode mode, CommandId cid, HmNewVersion *version);

/*
 * Under REPEATABLE READ or SERIALIZABLE, does the transaction's snapshot see a record pending for
 * the key?  Compaction may since have dropped that record, as a loser, without a trace in the base.
 * Our reads would still merge it into whatever we write there, unless we leave a barrier.
 */
extern bool hm_transaction_sees_pending(Relation rel, const Datum *key);

/* Is a version newer than the snapshot that this transaction reads with throughout? */
extern bool hm_is_newer_than_transaction(HeapTuple version);
/* Did a compaction write this version? */
extern bool hm_is_by_compaction(const HmTable *table, HeapTuple version);

#endif
