/*
 * commits.c
 *	  Instants and the "commits" relation.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog_internal.h"
#include "access/xloginsert.h"
#include "access/xlogrecovery.h"
#include "catalog/pg_control.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "storage/commits.h"
#include "storage/payload.h"
#include "storage/side_table.h"

enum
{
	COMMITS_STORE,
	COMMITS_ACTION,
	COMMITS_XID,
	COMMITS_INSTANT,
	COMMITS_COMMITTED_AT,
	COMMITS_RECORDS,
	COMMITS_UNGATED, /* for ACTION_PREPARED, whether it has folded its records */
	COMMITS_MESSAGE,
	COMMITS_COLUMNS
};

/* These values are stored. */
typedef enum Action
{
	ACTION_WRITE = 1,	   /* under the full id of the top-level transaction */
	ACTION_COMPACTION = 2, /* under the id that the rows it wrote have as their xmin */
	ACTION_FAILURE = 3,
	ACTION_KEY_CHANGE = 4, /* under the full id of the top-level transaction */
	ACTION_PREPARED = 5,   /* the same */
	ACTION_HELD = 6		   /* under the full id of a prepared transaction */
} Action;

/*
 * An instant is the WAL position of a record that does nothing.  Positions are unique, and keep
 * growing across crashes, promotions and pg_upgrade.  A sequence would do as much, but drawing from
 * one changes what lastval() tells the user.
 */
HmInstant
hm_draw_instant(void)
{
	char nothing = 0;

	XLogBeginInsert();
	XLogRegisterData(&nothing, sizeof(nothing));
	return (HmInstant) XLogInsert(RM_XLOG_ID, XLOG_NOOP);
}

HmInstant
hm_newest_possible_instant(void)
{
	return (HmInstant) (RecoveryInProgress() ? GetCurrentReplayRecPtr(NULL)
											 : GetXLogInsertRecPtr());
}

/*
 * The instant may be an insert position, which can lie beyond the last WAL record and then cannot
 * be flushed.  So write one more record, and flush up to its end.
 */
void
hm_make_instant_durable(HmInstant instant)
{
	if (!RecoveryInProgress() && (XLogRecPtr) instant > GetFlushRecPtr(NULL))
		XLogFlush((XLogRecPtr) hm_draw_instant());
}

static ItemPointerData
add_row(const HmStore *store, Action action, int64 xid, HmInstant instant, int64 records,
		bool ungated, const char *message)
{
	Datum values[COMMITS_COLUMNS];
	bool isnull[COMMITS_COLUMNS] = {[COMMITS_MESSAGE] = message == NULL};

	values[COMMITS_STORE] = Int64GetDatum(store->id);
	values[COMMITS_ACTION] = Int64GetDatum(action);
	values[COMMITS_XID] = Int64GetDatum(xid);
	values[COMMITS_INSTANT] = Int64GetDatum(instant);
	values[COMMITS_COMMITTED_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	values[COMMITS_RECORDS] = Int64GetDatum(records);
	values[COMMITS_UNGATED] = BoolGetDatum(ungated);
	values[COMMITS_MESSAGE] = message != NULL ? CStringGetTextDatum(message) : (Datum) 0;
	return hm_side_insert(HM_COMMITS, values, isnull, GetCurrentCommandId(true));
}

static void
scan_action(HmSideScan *scan, const HmStore *store, Action action, Snapshot snapshot)
{
	hm_side_scan(scan, HM_COMMITS, snapshot, 2, (int64[]){store->id, action});
}

/*
 * Position the scan on the table's one row of a kind.  It scans backward, so as not to step over
 * the dead rows that this one replaced.  End the scan either way.
 */
static bool
find_action(HmSideScan *scan, const HmStore *store, Action action, Snapshot snapshot)
{
	scan_action(scan, store, action, snapshot);
	return hm_side_previous(scan);
}

void
hm_commits_add_commit(const HmStore *store, HmInstant instant, bool ungated)
{
	add_row(store, ACTION_WRITE, hm_own_full_xid(), instant, 0, ungated, NULL);
}

HmInstant
hm_commits_instant(const HmStore *store, int64 xid, Snapshot snapshot, TimestampTz *committed_at)
{
	HmSideScan scan;
	HmInstant instant;

	if (hm_is_own_xid(xid))
		return HM_INSTANT_OWN;
	hm_side_scan(&scan, HM_COMMITS, snapshot, 3, (int64[]){store->id, ACTION_WRITE, xid});
	if (!hm_side_next(&scan))
		hm_report_damage(store, "A committed transaction is missing from the timeline.");
	instant = DatumGetInt64(scan.values[COMMITS_INSTANT]);
	*committed_at = DatumGetTimestampTz(scan.values[COMMITS_COMMITTED_AT]);
	hm_side_end(&scan);
	return instant;
}

void
hm_commits_add_prepared(const HmStore *store, HmInstant instant, bool has_folded)
{
	ItemPointerData tid =
		add_row(store, ACTION_PREPARED, hm_own_full_xid(), instant, 0, has_folded, NULL);
	HmSideScan row;

	if (hm_side_fetch(&row, HM_COMMITS, SnapshotSelf, &tid))
		hm_side_delete(&row, GetCurrentCommandId(true));
	hm_side_end(&row);
}

/* Append the notices of the transactions from 'first' to 'last'. */
static List *
find_prepared(List *found, const HmStore *store, int64 first, int64 last)
{
	HmSideScan scan;

	hm_side_scan_range(&scan, HM_COMMITS, SnapshotAny, 2, (int64[]){store->id, ACTION_PREPARED},
					   first, last);
	while (hm_side_next(&scan))
	{
		HmPrepared xact = {DatumGetInt64(scan.values[COMMITS_XID]),
						   DatumGetInt64(scan.values[COMMITS_INSTANT]),
						   DatumGetTimestampTz(scan.values[COMMITS_COMMITTED_AT]),
						   DatumGetBool(scan.values[COMMITS_UNGATED])};

		if (hm_own_command(scan.row) == InvalidCommandId)
			found = lappend(found, memcpy(palloc(sizeof(xact)), &xact, sizeof(xact)));
	}
	hm_side_end(&scan);
	return found;
}

/*
 * A transaction that stays prepared keeps all later notices from being vacuumed.  So look up each
 * running transaction, rather than scan from the oldest.
 */
List *
hm_commits_prepared(const HmStore *store, Snapshot snapshot)
{
	int count;
	int64 xmax;
	int64 *running = hm_running_xids(snapshot, &count, &xmax);
	List *found = NIL;

	for (int i = 0; i < count; i++)
		found = find_prepared(found, store, running[i], running[i]);
	pfree(running);
	return find_prepared(found, store, xmax, PG_INT64_MAX);
}

/* Delete the commits before an instant: the gated ones, the ungated ones, or both. */
static void
trim(const HmStore *store, HmInstant before, bool gated, bool ungated, Snapshot snapshot)
{
	HmSideScan scan;

	scan_action(&scan, store, ACTION_WRITE, snapshot);
	while (hm_side_next(&scan))
		if (DatumGetInt64(scan.values[COMMITS_INSTANT]) < before &&
			(DatumGetBool(scan.values[COMMITS_UNGATED]) ? ungated : gated))
			hm_side_delete(&scan, GetCurrentCommandId(true));
	hm_side_end(&scan);
}

void
hm_commits_trim(const HmStore *store, HmInstant before, bool keep_ungated, Snapshot snapshot)
{
	trim(store, before, true, !keep_ungated, snapshot);
}

void
hm_commits_trim_ungated(const HmStore *store, HmInstant before, Snapshot snapshot)
{
	trim(store, before, false, true, snapshot);
}

/* Delete the table's row of this kind, whether committed or our own. */
static void
delete_action(const HmStore *store, Action action)
{
	HmSideScan scan;

	if (find_action(&scan, store, action, SnapshotSelf))
		hm_side_delete(&scan, GetCurrentCommandId(true));
	hm_side_end(&scan);
}

void
hm_commits_add_compaction(const HmStore *store, HmInstant instant, int64 records)
{
	HmCompaction last = hm_commits_compaction(store, SnapshotSelf);

	if (last.instant == instant)
		records += last.records;
	delete_action(store, ACTION_COMPACTION);
	add_row(store, ACTION_COMPACTION, GetCurrentTransactionId(), instant, records, false, NULL);
}

void
hm_commits_set_failure(const HmStore *store, const HmFailure *failure)
{
	delete_action(store, ACTION_FAILURE);
	if (failure != NULL)
		add_row(store, ACTION_FAILURE, GetCurrentTransactionId(), failure->round, failure->records,
				false, failure->message);
}

HmInstant
hm_commits_compaction_by(const HmStore *store, TransactionId xid)
{
	HmInstant instant = HM_INSTANT_NONE;
	HmSideScan scan;

	/* The next compaction deletes the row, but older snapshots keep it from being vacuumed. */
	hm_side_scan(&scan, HM_COMMITS, SnapshotAny, 3, (int64[]){store->id, ACTION_COMPACTION, xid});
	if (hm_side_next(&scan))
		instant = DatumGetInt64(scan.values[COMMITS_INSTANT]);
	hm_side_end(&scan);
	return instant;
}

HmCompaction
hm_commits_compaction(const HmStore *store, Snapshot snapshot)
{
	HmSideScan scan;
	HmCompaction last = {0};

	if (find_action(&scan, store, ACTION_COMPACTION, snapshot))
		last = (HmCompaction){DatumGetInt64(scan.values[COMMITS_INSTANT]),
							  DatumGetTimestampTz(scan.values[COMMITS_COMMITTED_AT]),
							  DatumGetInt64(scan.values[COMMITS_RECORDS])};
	hm_side_end(&scan);
	return last;
}

HmFailure
hm_commits_failure(const HmStore *store, Snapshot snapshot)
{
	HmFailure failure = {HM_INSTANT_NONE};
	HmSideScan scan;

	if (find_action(&scan, store, ACTION_FAILURE, snapshot) && !scan.isnull[COMMITS_MESSAGE])
		failure = (HmFailure){DatumGetInt64(scan.values[COMMITS_INSTANT]),
							  DatumGetInt64(scan.values[COMMITS_RECORDS]),
							  TextDatumGetCString(scan.values[COMMITS_MESSAGE]),
							  DatumGetTimestampTz(scan.values[COMMITS_COMMITTED_AT])};
	hm_side_end(&scan);
	return failure;
}

void
hm_commits_set_held(const HmStore *store, const HmHeldRecords *held)
{
	delete_action(store, ACTION_HELD);
	if (held != NULL)
		add_row(store, ACTION_HELD, held->xid, HM_INSTANT_NONE, held->entries, false, NULL);
}

HmHeldRecords
hm_commits_held(const HmStore *store, Snapshot snapshot)
{
	HmHeldRecords held = {0};
	HmSideScan scan;

	if (find_action(&scan, store, ACTION_HELD, snapshot))
		held = (HmHeldRecords){DatumGetInt64(scan.values[COMMITS_XID]),
							   DatumGetInt64(scan.values[COMMITS_RECORDS]),
							   DatumGetTimestampTz(scan.values[COMMITS_COMMITTED_AT])};
	hm_side_end(&scan);
	return held;
}

void
hm_commits_add_key_change(const HmStore *store)
{
	delete_action(store, ACTION_KEY_CHANGE);
	add_row(store, ACTION_KEY_CHANGE, hm_own_full_xid(), HM_INSTANT_NONE, 0, false, NULL);
}

TransactionId
hm_commits_key_change(const HmStore *store)
{
	int64 next = (int64) U64FromFullTransactionId(ReadNextFullTransactionId());
	TransactionId xid = InvalidTransactionId;
	HmSideScan scan;

	scan_action(&scan, store, ACTION_KEY_CHANGE, SnapshotSelf);
	if (hm_side_next(&scan) && next - DatumGetInt64(scan.values[COMMITS_XID]) < PG_INT32_MAX / 2)
		xid = (TransactionId) DatumGetInt64(scan.values[COMMITS_XID]);
	hm_side_end(&scan);
	return xid;
}

/*
 * The transaction id serves as the instant.  Ids grow far more slowly than WAL positions, so it is
 * long past.
 */
bool
hm_commits_restore_commit(const HmStore *store, int64 xid)
{
	HmSideScan scan;
	bool found;

	hm_side_scan(&scan, HM_COMMITS, SnapshotSelf, 3, (int64[]){store->id, ACTION_WRITE, xid});
	found = hm_side_any(&scan);
	if (!found)
		add_row(store, ACTION_WRITE, xid, xid, 0, false, NULL);
	return !found;
}

void
hm_commits_forget(int64 store_id)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_COMMITS, SnapshotSelf, 1, &store_id);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}
