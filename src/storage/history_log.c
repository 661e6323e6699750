/*
 * history_log.c
 *	  The history log, stored in hudimerge.moments.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "storage/history_log.h"

enum
{
	LOG_RELID,
	LOG_KIND,
	LOG_INSTANT,
	LOG_XID,
	LOG_AT,
	LOG_RECORDS,
	LOG_ACTION,
	LOG_NAME,
	LOG_COLUMNS
};

void
hm_history_log_add(Oid relid, HmLogKind kind, const HmLogRow *log_row)
{
	Datum values[LOG_COLUMNS];
	bool isnull[LOG_COLUMNS] = {[LOG_NAME] = log_row->name == NULL};

	values[LOG_RELID] = Int64GetDatum(relid);
	values[LOG_KIND] = Int64GetDatum(kind);
	values[LOG_INSTANT] = Int64GetDatum(log_row->instant);
	values[LOG_XID] = Int64GetDatum(log_row->xid);
	values[LOG_AT] = TimestampTzGetDatum(log_row->at);
	values[LOG_RECORDS] = Int64GetDatum(log_row->records);
	values[LOG_ACTION] = CharGetDatum((char) log_row->action);
	values[LOG_NAME] = log_row->name != NULL ? CStringGetTextDatum(log_row->name) : (Datum) 0;
	hm_side_insert(HM_HISTORY_LOG, values, isnull, GetCurrentCommandId(true));
}

static HmLogRow
read_log_row(const HmSideScan *scan)
{
	return (HmLogRow){.instant = DatumGetInt64(scan->values[LOG_INSTANT]),
					  .xid = DatumGetInt64(scan->values[LOG_XID]),
					  .at = DatumGetTimestampTz(scan->values[LOG_AT]),
					  .records = DatumGetInt64(scan->values[LOG_RECORDS]),
					  .action = (HmAction) DatumGetChar(scan->values[LOG_ACTION]),
					  .name = scan->isnull[LOG_NAME] ? NULL
													 : TextDatumGetCString(scan->values[LOG_NAME])};
}

void
hm_history_log_scan(HmSideScan *scan, Oid relid, HmLogKind kind, HmInstant after, HmInstant until,
					Snapshot snapshot)
{
	Assert(after < HM_INSTANT_OWN);
	hm_side_scan_range(scan, HM_HISTORY_LOG, snapshot, 2, (int64[]){relid, kind}, after + 1, until);
}

bool
hm_history_log_next(HmSideScan *scan, HmLogRow *log_row)
{
	CHECK_FOR_INTERRUPTS();
	if (!hm_side_next(scan))
		return false;
	*log_row = read_log_row(scan);
	return true;
}

bool
hm_history_log_previous(HmSideScan *scan, HmLogRow *log_row)
{
	CHECK_FOR_INTERRUPTS();
	if (!hm_side_previous(scan))
		return false;
	*log_row = read_log_row(scan);
	return true;
}

HmLogRow
hm_history_log_after(Oid relid, HmLogKind kind, HmInstant after, Snapshot snapshot)
{
	HmLogRow log_row = {0};
	HmSideScan scan;

	hm_history_log_scan(&scan, relid, kind, after, HM_INSTANT_OWN, snapshot);
	hm_history_log_next(&scan, &log_row);
	hm_side_end(&scan);
	return log_row;
}

HmLogRow
hm_history_log_until(Oid relid, HmLogKind kind, HmInstant until, Snapshot snapshot)
{
	HmLogRow log_row = {0};
	HmSideScan scan;

	hm_history_log_scan(&scan, relid, kind, HM_INSTANT_NONE, until, snapshot);
	hm_history_log_previous(&scan, &log_row);
	hm_side_end(&scan);
	return log_row;
}

HmInstant
hm_instant_of_transaction(Oid relid, int64 xid, Snapshot snapshot)
{
	HmInstant instant = HM_INSTANT_NONE;
	HmSideScan scan;

	if (hm_is_own_xid(xid))
		return HM_INSTANT_OWN;

	hm_side_scan(&scan, HM_HISTORY_LOG_BY_XID, snapshot, 1, &xid);
	while (instant == HM_INSTANT_NONE && hm_side_next(&scan))
		if (DatumGetInt64(scan.values[LOG_RELID]) == relid &&
			DatumGetInt64(scan.values[LOG_KIND]) == HM_LOG_COMMIT)
			instant = read_log_row(&scan).instant;
	hm_side_end(&scan);
	return instant;
}

/*
 * The log has no index on time, so bisect the instants.  Times are taken under the order lock, and
 * so grow with the instants unless the clock is set back.
 */
HmLogRow
hm_commit_until_time(Oid relid, TimestampTz time, Snapshot snapshot)
{
	HmLogRow found = {0};
	HmInstant low = HM_INSTANT_NONE;
	HmInstant high = HM_INSTANT_OWN;

	for (HmInstant guess = high; low < high; guess = high - (high - low) / 2)
	{
		HmLogRow log_row = hm_history_log_until(relid, HM_LOG_COMMIT, guess, snapshot);

		if (log_row.instant != HM_INSTANT_NONE && log_row.at > time)
			high = log_row.instant - 1;
		else
		{
			found = log_row;
			low = guess;
		}
	}
	return found;
}

/*
 * Test for in progress first, as a visibility check does.  In the other order, a transaction that
 * commits between the two tests would look aborted.
 */
static bool
has_aborted(TransactionId xid)
{
	return !TransactionIdIsInProgress(xid) && !TransactionIdDidCommit(xid);
}

/*
 * Lower '*first' to the earliest log row of these tables that has a transaction id in the range and
 * is not aborted.  SnapshotAny is used because the rows sought may be uncommitted.
 */
static void
find_unseen(List *relids, int64 low_xid, int64 high_xid, HmLogRow *first)
{
	HmSideScan scan;
	HmLogRow log_row;

	hm_side_scan_range(&scan, HM_HISTORY_LOG_BY_XID, SnapshotAny, 0, NULL, low_xid, high_xid);
	while (hm_history_log_next(&scan, &log_row))
		if (log_row.instant < first->instant &&
			list_member_oid(relids, (Oid) DatumGetInt64(scan.values[LOG_RELID])) &&
			!has_aborted((TransactionId) log_row.xid))
			*first = log_row;
	hm_side_end(&scan);
}

HmLogRow
hm_first_unseen_commit(List *relids, Snapshot snapshot)
{
	HmLogRow first = {.instant = HM_INSTANT_OWN, .at = DT_NOEND};
	int count;
	int64 xmax;
	int64 *running = hm_running_xids(snapshot, &count, &xmax);

	for (int i = 0; i < count; i++)
		find_unseen(relids, running[i], running[i], &first);
	find_unseen(relids, xmax, PG_INT64_MAX, &first);
	pfree(running);
	return first;
}

HmInstant *
hm_column_drops(Oid relid, TupleDesc desc, Snapshot snapshot)
{
	HmInstant *drops = palloc0(desc->natts * sizeof(HmInstant));
	HmSideScan scan;
	HmLogRow drop;

	hm_history_log_scan(&scan, relid, HM_LOG_DROPPED_COLUMN, HM_INSTANT_NONE, HM_INSTANT_OWN,
						snapshot);
	while (hm_history_log_next(&scan, &drop))
		if (drop.records >= 1 && drop.records <= desc->natts)
			drops[drop.records - 1] = drop.instant;
	hm_side_end(&scan);
	return drops;
}

/*
 * The transaction has no instant yet, so the row names it by its id.  That cannot go in 'xid',
 * where hm_first_unseen_commit() would take the row for a commit at 'instant'.
 */
void
hm_undo_log(Oid relid, HmLogKind kind, HmInstant instant)
{
	Assert(kind == HM_LOG_REVERT || kind == HM_LOG_RESTORE);
	hm_history_log_add(relid, kind, &(HmLogRow){.instant = instant, .records = hm_own_full_xid()});
}

List *
hm_undo_list(Oid relid, HmLogKind kind, Snapshot snapshot)
{
	List *undos = NIL;
	HmSideScan scan;
	HmLogRow log_row;

	hm_history_log_scan(&scan, relid, kind, HM_INSTANT_NONE, HM_INSTANT_OWN, snapshot);
	while (hm_history_log_next(&scan, &log_row))
	{
		HmUndo undo = {log_row.instant,
					   hm_instant_of_transaction(relid, log_row.records, snapshot)};

		if (undo.by != HM_INSTANT_NONE)
			undos = lappend(undos, memcpy(palloc(sizeof(undo)), &undo, sizeof(undo)));
	}
	hm_side_end(&scan);
	return undos;
}

HmInstant
hm_undo_find(List *undos, HmInstant instant)
{
	int low = 0;
	int high = list_length(undos);

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		const HmUndo *undo = list_nth(undos, middle);

		if (undo->instant == instant)
			return undo->by;
		if (undo->instant < instant)
			low = middle + 1;
		else
			high = middle;
	}
	return HM_INSTANT_NONE;
}

bool
hm_undo_is_by(List *undos, HmInstant commit)
{
	ListCell *cell;

	foreach (cell, undos)
		if (((HmUndo *) lfirst(cell))->by == commit)
			return true;
	return false;
}

void
hm_undo_trim(Oid relid, HmLogKind kind, Snapshot snapshot)
{
	HmSideScan scan;
	HmLogRow log_row;

	hm_history_log_scan(&scan, relid, kind, HM_INSTANT_NONE, HM_INSTANT_OWN, snapshot);
	while (hm_history_log_next(&scan, &log_row))
		if (hm_instant_of_transaction(relid, log_row.records, snapshot) == HM_INSTANT_NONE)
			hm_side_delete(&scan, GetCurrentCommandId(true));
	hm_side_end(&scan);
}

void
hm_history_log_forget(Oid relid)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_HISTORY_LOG, SnapshotSelf, 1, (int64[]){relid});
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}

/* The instant and time of CREATE EXTENSION are logged as a start under InvalidOid. */
int64
hm_instant_offset(void)
{
	HmLogRow start = hm_history_start(InvalidOid, SnapshotSelf);

	if (start.instant == HM_INSTANT_NONE)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("extension \"hudimerge\" has lost the offset of its instants")));
	return start.at * 1000 - start.instant;
}

void
hm_choose_instant_offset(void)
{
	HmLogRow start = {.instant = hm_draw_instant(), .at = GetCurrentTimestamp()};

	hm_history_log_add(InvalidOid, HM_LOG_START, &start);
}
