/*
 * history_log.h
 *	  The history log: where each table's history starts, its commits, its savepoints, its dropped
 *	  columns, and what was reverted or restored.  Its SQL table is hudimerge.moments.
 *
 * Log rows are kept under the table's OID, and so outlast TRUNCATE.  A partitioned table has starts
 * and savepoints of its own, but only the commits that add or drop a partition.
 */
#ifndef HM_HISTORY_LOG_H
#define HM_HISTORY_LOG_H

#include "storage/commits.h"
#include "storage/side_table.h"

/* The values of both enums are stored. */
typedef enum HmLogKind
{
	HM_LOG_START = 1, /* the last one counts */
	HM_LOG_COMMIT,
	HM_LOG_SAVEPOINT,
	HM_LOG_DROPPED_COLUMN, /* 'records' is its number */

	/* See HmUndo.  'records' is the id of the transaction that did it. */
	HM_LOG_REVERT,
	HM_LOG_RESTORE
} HmLogKind;

/* A transaction that did several of these is logged with the greatest. */
typedef enum HmAction
{
	HM_ACTION_NONE,
	HM_ACTION_COMPACTION,
	HM_ACTION_WRITE,
	HM_ACTION_TRUNCATE,
	HM_ACTION_RESTORE, /* or a revert; see HmUndo */
	HM_ACTION_START,   /* what came before is unknown */
	HM_ACTION_CREATION /* a start with nothing before it */
} HmAction;

typedef struct HmLogRow
{
	HmInstant instant;
	int64 xid; /* 0 unless the instant is that transaction's own */
	TimestampTz at;
	int64 records;
	HmAction action;
	char *name; /* of a savepoint */
} HmLogRow;

extern void hm_history_log_add(Oid relid, HmLogKind kind, const HmLogRow *log_row);

/* Scan the log rows of one kind in (after, until], in order.  hm_side_end() ends the scan. */
extern void hm_history_log_scan(HmSideScan *scan, Oid relid, HmLogKind kind, HmInstant after,
								HmInstant until, Snapshot snapshot);
extern bool hm_history_log_next(HmSideScan *scan, HmLogRow *log_row);
extern bool hm_history_log_previous(HmSideScan *scan, HmLogRow *log_row);

/*
 * The first log row after an instant, the last one up to an instant, and the last commit up to a
 * time.  Each returns zeroes if there is none.
 */
extern HmLogRow hm_history_log_after(Oid relid, HmLogKind kind, HmInstant after, Snapshot snapshot);
extern HmLogRow hm_history_log_until(Oid relid, HmLogKind kind, HmInstant until, Snapshot snapshot);
extern HmLogRow hm_commit_until_time(Oid relid, TimestampTz time, Snapshot snapshot);

/* When a transaction committed to the table: HM_INSTANT_NONE if never, HM_INSTANT_OWN for ours. */
extern HmInstant hm_instant_of_transaction(Oid relid, int64 xid, Snapshot snapshot);

static inline HmLogRow
hm_history_start(Oid relid, Snapshot snapshot)
{
	return hm_history_log_until(relid, HM_LOG_START, HM_INSTANT_OWN, snapshot);
}

/*
 * The first commit to any of these tables that is in the log and has not aborted, but that the MVCC
 * snapshot does not see.  If there is none, the result has HM_INSTANT_OWN and DT_NOEND.  It does
 * not wait, and works on a standby.
 */
extern HmLogRow hm_first_unseen_commit(List *relids, Snapshot snapshot);

/* For each of a table's columns, the instant at which it was dropped, or HM_INSTANT_NONE. */
extern HmInstant *hm_column_drops(Oid relid, TupleDesc desc, Snapshot snapshot);

/* A revert or a restore */
typedef struct HmUndo
{
	HmInstant instant; /* the commit that was reverted, or the instant that was restored */
	HmInstant by;	   /* the commit that did it, or HM_INSTANT_OWN */
} HmUndo;

/*
 * Log that this transaction reverts the commit at an instant, or restores the instant.  The caller
 * also notes activity, so that its own commit is logged.
 */
extern void hm_undo_log(Oid relid, HmLogKind kind, HmInstant instant);

/* The HmUndos of one kind whose commit 'by' is still in the log, in order of 'instant' */
extern List *hm_undo_list(Oid relid, HmLogKind kind, Snapshot snapshot);

/* Search such a list for an instant, and return its 'by', or HM_INSTANT_NONE. */
extern HmInstant hm_undo_find(List *undos, HmInstant instant);

/* Is this commit the 'by' of one in the list? */
extern bool hm_undo_is_by(List *undos, HmInstant commit);

/* Delete those whose commit 'by' has left the log.  The caller holds the history lock. */
extern void hm_undo_trim(Oid relid, HmLogKind kind, Snapshot snapshot);

/* Delete all of a table's log rows, including its savepoints. */
extern void hm_history_log_forget(Oid relid);

/*
 * What is added to an instant for users.  It makes instants start at the time, in nanoseconds, when
 * the extension was created.  WAL grows more slowly than that, so a database that is restored from
 * a dump starts above every instant of the one that was dumped.
 */
extern int64 hm_instant_offset(void);

/* Fix the offset.  Called once, by the install script. */
extern void hm_choose_instant_offset(void);

#endif
