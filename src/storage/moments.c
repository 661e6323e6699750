/*
 * moments.c
 *	  The "moments" relation.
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

#include "storage/moments.h"

enum
{
	MOMENTS_RELID,
	MOMENTS_KIND,
	MOMENTS_INSTANT,
	MOMENTS_XID,
	MOMENTS_AT,
	MOMENTS_RECORDS,
	MOMENTS_ACTION,
	MOMENTS_NAME,
	MOMENTS_COLUMNS
};

void
hm_moment_add(Oid relid, HmMomentKind kind, const HmMoment *moment)
{
	Datum values[MOMENTS_COLUMNS];
	bool isnull[MOMENTS_COLUMNS] = {[MOMENTS_NAME] = moment->name == NULL};

	values[MOMENTS_RELID] = Int64GetDatum(relid);
	values[MOMENTS_KIND] = Int64GetDatum(kind);
	values[MOMENTS_INSTANT] = Int64GetDatum(moment->instant);
	values[MOMENTS_XID] = Int64GetDatum(moment->xid);
	values[MOMENTS_AT] = TimestampTzGetDatum(moment->at);
	values[MOMENTS_RECORDS] = Int64GetDatum(moment->records);
	values[MOMENTS_ACTION] = CharGetDatum((char) moment->action);
	values[MOMENTS_NAME] = moment->name != NULL ? CStringGetTextDatum(moment->name) : (Datum) 0;
	hm_catalog_insert(HM_MOMENTS, values, isnull, GetCurrentCommandId(true));
}

static HmMoment
read_moment(const HmCatalogScan *scan)
{
	return (HmMoment){.instant = DatumGetInt64(scan->values[MOMENTS_INSTANT]),
					  .xid = DatumGetInt64(scan->values[MOMENTS_XID]),
					  .at = DatumGetTimestampTz(scan->values[MOMENTS_AT]),
					  .records = DatumGetInt64(scan->values[MOMENTS_RECORDS]),
					  .action = (HmAction) DatumGetChar(scan->values[MOMENTS_ACTION]),
					  .name = scan->isnull[MOMENTS_NAME]
								  ? NULL
								  : TextDatumGetCString(scan->values[MOMENTS_NAME])};
}

void
hm_moments_scan(HmCatalogScan *scan, Oid relid, HmMomentKind kind, HmInstant after, HmInstant until,
				Snapshot snapshot)
{
	Assert(after < HM_INSTANT_OWN);
	hm_catalog_scan_range(scan, HM_MOMENTS, snapshot, 2, (int64[]){relid, kind}, after + 1, until);
}

bool
hm_moments_next(HmCatalogScan *scan, HmMoment *moment)
{
	CHECK_FOR_INTERRUPTS();
	if (!hm_catalog_next(scan))
		return false;
	*moment = read_moment(scan);
	return true;
}

HmMoment
hm_moment_after(Oid relid, HmMomentKind kind, HmInstant after, Snapshot snapshot)
{
	HmMoment moment = {0};
	HmCatalogScan scan;

	hm_moments_scan(&scan, relid, kind, after, HM_INSTANT_OWN, snapshot);
	hm_moments_next(&scan, &moment);
	hm_catalog_end(&scan);
	return moment;
}

HmMoment
hm_moment_until(Oid relid, HmMomentKind kind, HmInstant until, Snapshot snapshot)
{
	HmMoment moment = {0};
	HmCatalogScan scan;

	hm_moments_scan(&scan, relid, kind, HM_INSTANT_NONE, until, snapshot);
	if (hm_catalog_previous(&scan))
		moment = read_moment(&scan);
	hm_catalog_end(&scan);
	return moment;
}

/* Times are taken under the order lock, so they grow with the instants unless the clock is set. */
HmMoment
hm_commit_until_time(Oid relid, TimestampTz time, Snapshot snapshot)
{
	HmMoment found = {0};
	HmInstant low = HM_INSTANT_NONE;
	HmInstant high = HM_INSTANT_OWN;

	for (HmInstant guess = high; low < high; guess = high - (high - low) / 2)
	{
		HmMoment moment = hm_moment_until(relid, HM_MOMENT_COMMIT, guess, snapshot);

		if (moment.instant != HM_INSTANT_NONE && moment.at > time)
			high = moment.instant - 1;
		else
		{
			found = moment;
			low = guess;
		}
	}
	return found;
}

static int64
full_xid(TransactionId xid, FullTransactionId next)
{
	return (int64) U64FromFullTransactionId(next) - (uint32) (XidFromFullTransactionId(next) - xid);
}

/* The order of the two tests is that of a visibility check. */
static bool
has_aborted(TransactionId xid)
{
	return !TransactionIdIsInProgress(xid) && !TransactionIdDidCommit(xid);
}

static void
find_unseen(List *relids, int64 low_xid, int64 high_xid, HmMoment *first)
{
	HmCatalogScan scan;
	HmMoment moment;

	hm_catalog_scan_range(&scan, HM_MOMENTS_BY_XID, SnapshotAny, 0, NULL, low_xid, high_xid);
	while (hm_moments_next(&scan, &moment))
		if (moment.instant < first->instant &&
			list_member_oid(relids, (Oid) DatumGetInt64(scan.values[MOMENTS_RELID])) &&
			!has_aborted((TransactionId) moment.xid))
			*first = moment;
	hm_catalog_end(&scan);
}

HmMoment
hm_first_unseen_commit(List *relids, Snapshot snapshot)
{
	FullTransactionId next = ReadNextFullTransactionId();
	HmMoment first = {.instant = HM_INSTANT_OWN, .at = DT_NOEND};

	/* A standby lists top-level transactions among the subtransactions. */
	TransactionId *running = snapshot->takenDuringRecovery ? snapshot->subxip : snapshot->xip;
	uint32 nrunning = snapshot->takenDuringRecovery ? snapshot->subxcnt : snapshot->xcnt;

	for (uint32 i = 0; i < nrunning; i++)
		find_unseen(relids, full_xid(running[i], next), full_xid(running[i], next), &first);
	find_unseen(relids, full_xid(snapshot->xmax, next), PG_INT64_MAX, &first);
	return first;
}

HmInstant *
hm_column_drops(Oid relid, TupleDesc desc, Snapshot snapshot)
{
	HmInstant *drops = palloc0(desc->natts * sizeof(HmInstant));
	HmCatalogScan scan;
	HmMoment drop;

	hm_moments_scan(&scan, relid, HM_MOMENT_DROPPED_COLUMN, HM_INSTANT_NONE, HM_INSTANT_OWN,
					snapshot);
	while (hm_moments_next(&scan, &drop))
		if (drop.records >= 1 && drop.records <= desc->natts)
			drops[drop.records - 1] = drop.instant;
	hm_catalog_end(&scan);
	return drops;
}

void
hm_moments_forget(Oid relid)
{
	HmCatalogScan scan;

	hm_catalog_scan(&scan, HM_MOMENTS, SnapshotSelf, 1, (int64[]){relid});
	hm_catalog_delete_all(&scan, GetCurrentCommandId(true));
}

/* The instant and time of the extension's creation are kept as the start of no table. */
int64
hm_instant_offset(void)
{
	HmMoment start = hm_history_start(InvalidOid, SnapshotSelf);

	if (start.instant == HM_INSTANT_NONE)
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED),
						errmsg("extension \"hudimerge\" has lost the offset of its instants")));
	return start.at * 1000 - start.instant;
}

void
hm_choose_instant_offset(void)
{
	HmMoment start = {.instant = hm_draw_instant(), .at = GetCurrentTimestamp()};

	hm_moment_add(InvalidOid, HM_MOMENT_START, &start);
}
