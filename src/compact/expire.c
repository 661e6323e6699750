/*
 * expire.c
 *	  Expiry of tombstones.
 *
 * This is the one change of marks that does not replace the key's row.  A fold that has already
 * read the tombstone may write it back, and it then expires the next time.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "compact/expire.h"
#include "storage/marks.h"
#include "table/cache.h"
#include "table/xact.h"
#include "write/append.h"
#include "write/fold.h"
#include "write/writer.h"

typedef struct ExpiryScan
{
	Snapshot snapshot;
	HmMarksScan marks;
	TimestampTz cutoff;
} ExpiryScan;

/* A bottom run is written again for a tombstone that has outlived its retention by this part. */
#define PATIENCE_SHARE 8

/* The tombstones that were sent by then have expired.  DT_NOBEGIN if they never do. */
static TimestampTz
cutoff_of(const HmTable *table)
{
	if (table->rule->tombstone_retention == NULL)
		return DT_NOBEGIN;
	return DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_mi_interval, TimestampTzGetDatum(GetCurrentTimestamp()),
							IntervalPGetDatum(table->rule->tombstone_retention)));
}

static bool
bottom_has_tombstone_by(Relation rel, TimestampTz cutoff)
{
	bool found = false;
	HmReader reader;

	if (cutoff == DT_NOBEGIN || !hm_reader_open_latest(&reader, rel))
		return false;
	for (int i = 0; i < reader.manifest->nbottom; i++)
		found |= reader.manifest->bottom[i]->oldest_tombstone <= cutoff;
	hm_reader_close_latest(&reader);
	return found;
}

TimestampTz
hm_begin_expiry_in_bottom(Relation rel)
{
	const HmTable *table = hm_table_get(rel);
	TimestampTz cutoff = cutoff_of(table);

	if (!hm_table_keeps_history(table))
		return cutoff;
	if (!bottom_has_tombstone_by(rel, cutoff))
		return DT_NOBEGIN;
	hm_enter_row_mode(hm_table_xact(table->relid), true);
	return cutoff;
}

/* Scan the marks under the latest snapshot.  Returns false if tombstones never expire. */
static bool
begin_scan(ExpiryScan *scan, const HmTable *table)
{
	scan->cutoff = cutoff_of(table);
	if (scan->cutoff == DT_NOBEGIN)
		return false;
	scan->snapshot = hm_latest_snapshot();
	hm_marks_scan(&scan->marks, table->store, scan->snapshot);
	return true;
}

static bool
next_expired(ExpiryScan *scan)
{
	TimestampTz sent_at;

	while (hm_marks_next(&scan->marks))
		if (hm_marks_deleted_at(&scan->marks, &sent_at) && sent_at <= scan->cutoff)
			return true;
	return false;
}

static void
end_scan(ExpiryScan *scan)
{
	hm_marks_end(&scan->marks);
	UnregisterSnapshot(scan->snapshot);
}

bool
hm_has_expired_tombstones(Relation rel)
{
	ExpiryScan scan;
	bool found;

	if (!begin_scan(&scan, hm_table_get(rel)))
		return false;
	found = next_expired(&scan);
	end_scan(&scan);
	return found || bottom_has_tombstone_by(
						rel, scan.cutoff - (GetCurrentTimestamp() - scan.cutoff) / PATIENCE_SHARE);
}

/*
 * In a table with history, does the key have pending records?  Its tombstone must then stay: a
 * record that it hides would come to win, at an instant that readers of the history have passed.
 * Row mode keeps more records from arriving after this check.
 */
static bool
would_change_history(HmClaim *claim, const Datum *key)
{
	HmReader reader;
	HmGroup group;

	if (!hm_table_keeps_history(claim->table) || !hm_may_be_pending(claim->rel, true) ||
		!hm_reader_open_latest(&reader, claim->rel))
		return false;
	hm_reader_lookup(&reader, key, &group);
	hm_reader_close_latest(&reader);
	return group.nrecords > 0;
}

/*
 * Lock the scan's current key without waiting, and drop its tombstone if that is still expired.
 * Returns false if the key was passed over.
 */
static bool
expire_key(ExpiryScan *scan, HmClaim *claim, CommandId cid)
{
	const HmTable *table = claim->table;
	Datum key[INDEX_MAX_KEYS];
	HeapTuple key_tuple;
	HmMark *tombstone;
	List *marks;

	hm_marks_read(&scan->marks, &key_tuple);
	hm_key_extract(table->key, key_tuple, key);
	if (would_change_history(claim, key) || !hm_claim_key(claim, key, LockWaitSkip))
		return false;
	if (claim->base == NULL)
		hm_hold_absent_key(table, key, cid);
	else if (hm_lock_version(claim->rel, &claim->base->t_self, cid, LockTupleNoKeyExclusive,
							 LockWaitSkip) != TM_Ok)
		return false;

	marks = hm_marks_get(table->store, key, SnapshotSelf);
	tombstone = hm_marks_tombstone(marks);
	if (tombstone != NULL && tombstone->sent_at <= scan->cutoff)
		hm_marks_set(table->store, key, list_delete_ptr(marks, tombstone), cid);
	hm_claim_release(claim);
	return true;
}

bool
hm_expire_tombstones(Relation rel, int64 limit)
{
	HmTable *table = hm_table_get(rel);
	MemoryContext per_key;
	ExpiryScan scan;
	HmClaim claim;
	CommandId cid;

	if (!begin_scan(&scan, table))
		return false;
	cid = hm_command_above(GetCurrentCommandId(true));
	per_key = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	hm_claim_begin(&claim, rel, table);
	while (limit > 0 && next_expired(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);

		CHECK_FOR_INTERRUPTS();
		limit -= expire_key(&scan, &claim, cid);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_claim_end(&claim);
	end_scan(&scan);
	MemoryContextDelete(per_key);
	CommandCounterIncrement();
	return limit == 0;
}
