/*
 * serializable.c
 *	  Predicate locks on keys.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "read/probe.h"
#include "read/serializable.h"

/*
 * The TID that stands for a key in predicate locks.  Its block number is at least 0xC0000000.  Keys
 * whose hashes collide share one, which can cause a needless conflict but cannot hide one.
 */
static ItemPointerData
target_of(const HmTable *table, const Datum *key)
{
	uint64 hash = hm_key_hash(table->key, key);
	ItemPointerData tid;

	ItemPointerSet(&tid, (BlockNumber) 0xC0000000 | (BlockNumber) (hash >> 35),
				   FirstOffsetNumber + (hash & 0xFF));
	return tid;
}

/*
 * Is this a serializable transaction reading for a query?  The extension's internal snapshots,
 * which need no predicate locks, are recognized by seeing all of the transaction's commands.
 */
static bool
reads_for_query(const HmReader *reader)
{
	return IsolationIsSerializable() && reader->snapshot->curcid != InvalidCommandId;
}

void
hm_predicate_lock_key(const HmReader *reader, const Datum *key)
{
	ItemPointerData target;

	if (!reads_for_query(reader))
		return;
	target = target_of(reader->table, key);
	PredicateLockTID(reader->rel, &target, reader->snapshot, InvalidTransactionId);
}

/*
 * Record a read-write conflict with 'xid' if it is another transaction that the snapshot does not
 * see and that has not aborted.  May raise a serialization failure.
 */
static void
note_writer(const HmReader *reader, TransactionId xid)
{
	if (TransactionIdIsNormal(xid) && !TransactionIdIsCurrentTransactionId(xid) &&
		XidInMVCCSnapshot(xid, reader->snapshot) &&
		(TransactionIdIsInProgress(xid) || TransactionIdDidCommit(xid)))
		CheckForSerializableConflictOut(reader->rel, SubTransGetTopmostTransaction(xid),
										reader->snapshot);
}

/*
 * Lock first and look for writers second.  A writer does the opposite, so at least one of the two
 * notices the other.
 */
void
hm_note_read_of_key(const HmReader *reader, const Datum *key)
{
	const HmTable *table = reader->table;
	HmDeltaScan scan;
	HmProbe probe;

	if (!reads_for_query(reader) ||
		!CheckForSerializableConflictOutNeeded(reader->rel, reader->snapshot))
		return;
	hm_predicate_lock_key(reader, key);

	hm_probe_begin(&probe, reader->rel, table, SnapshotAny);
	for (HeapTuple version = hm_probe_first(&probe, key); version; version = hm_probe_next(&probe))
	{
		ItemPointerData unused;

		note_writer(reader, HeapTupleHeaderGetXmin(version->t_data));
		note_writer(reader, hm_probe_updater(&probe, &unused));
	}
	hm_probe_end(&probe);

	/* A delete event for a key with no version leaves nothing but its barrier. */
	hm_delta_scan_hash(&scan, table->store, SnapshotAny, reader->snapshot,
					   hm_key_hash(table->key, key));
	while (hm_delta_next(&scan))
		if (hm_committed_since(scan.rows.row, reader->snapshot))
			note_writer(reader, HeapTupleHeaderGetXmin(scan.rows.row->t_data));
	hm_delta_end(&scan);
}

void
hm_note_write_of_key(Relation rel, const HmTable *table, const Datum *key)
{
	ItemPointerData target;

	if (!IsolationIsSerializable())
		return;
	target = target_of(table, key);
	CheckForSerializableConflictIn(rel, &target, ItemPointerGetBlockNumber(&target));
}
