/*
 * mvcc.h
 *	  Transaction ids, command ids and snapshots, for code that writes tuples without the executor.
 */
#ifndef HM_MVCC_H
#define HM_MVCC_H

#include "access/htup.h"
#include "access/transam.h"
#include "utils/snapshot.h"

#include "compat.h"

/* Add the epoch to an id that is less than 2^32 transactions old.  Special ids become invalid. */
extern FullTransactionId hm_full_xid(TransactionId xid);

/* The top-level transaction's 64-bit id, which is assigned if it has none yet. */
extern int64 hm_own_full_xid(void);

/* Is this the top-level transaction's 64-bit id?  It assigns none. */
extern bool hm_is_own_xid(int64 xid);

/*
 * The 64-bit ids of the top-level transactions that an MVCC snapshot lists as running.  Sets
 * '*count' to their number, and '*xmax' to the id from which on it sees no transaction as ended.
 */
extern int64 *hm_running_xids(Snapshot snapshot, int *count, int64 *xmax);

/* The command that wrote a tuple, or InvalidCommandId if another transaction did. */
extern CommandId hm_own_command(HeapTuple tuple);

/* The command that replaced or deleted a tuple, or InvalidCommandId unless this transaction did. */
extern CommandId hm_own_ending_command(HeapTuple tuple);

/* Did another transaction, which 'snapshot' does not see, write this tuple? */
extern bool hm_committed_since(HeapTuple tuple, Snapshot snapshot);

/* Raise heap's serialization failure. */
extern HM_NORETURN void hm_report_concurrent_update(void);

/*
 * Call this before deleting or replacing a tuple.  TOAST values are written and deleted under the
 * current command id, whichever their row has, and a command cannot delete what it wrote.  So if
 * the tuple is our own and has TOAST pointers, this advances the command counter.
 */
extern void hm_age_toast_of(HeapTuple version);

/* Advance the command counter until it is above 'cid', and return it. */
extern CommandId hm_command_above(CommandId cid);

/* A registered snapshot of all that is committed now, and of all that this transaction wrote. */
extern Snapshot hm_latest_snapshot(void);

/* A registered copy of 'snapshot' that sees all that this transaction wrote. */
extern Snapshot hm_snapshot_with_own_writes(Snapshot snapshot);

#endif
