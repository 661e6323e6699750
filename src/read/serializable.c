/*
 * serializable.c
 *	  Predicate locks on keys.
 */
#include "postgres.h"

#include "access/subtrans.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/predicate.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "read/probe.h"
#include "read/serializable.h"
#include "table/cache.h"

/* Long before this, PostgreSQL has made the locks on keys into one on the table. */
#define MAX_KEYS_NOTED 1000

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

/* Note the writers of a key or, with NULL, of any. */
static void
note_writers(const HmReader *reader, const Datum *key)
{
	const HmTable *table = reader->table;
	HmDeltaScan scan;
	HmProbe probe;

	if (key != NULL)
		hm_probe_begin(&probe, reader->rel, table, SnapshotAny);
	else
		hm_probe_begin_range(&probe, reader->rel, table, SnapshotAny, NULL, 0);
	for (HeapTuple version = key != NULL ? hm_probe_first(&probe, key) : hm_probe_next(&probe);
		 version != NULL; version = hm_probe_next(&probe))
	{
		ItemPointerData unused;

		CHECK_FOR_INTERRUPTS();
		note_writer(reader, HeapTupleHeaderGetXmin(version->t_data));
		note_writer(reader, hm_probe_updater(&probe, &unused));
	}
	hm_probe_end(&probe);

	/* A delete event for a key with no version leaves nothing but its barrier. */
	hm_delta_scan(&scan, table->store, SnapshotAny, hm_epochs_since(table->store, reader->snapshot),
				  key != NULL ? HM_SCAN_HASH : HM_SCAN_LOOSE,
				  key != NULL ? hm_key_hash(table->key, key) : 0);
	while (hm_delta_next(&scan))
		if (hm_committed_since(scan.rows.row, reader->snapshot))
			note_writer(reader, HeapTupleHeaderGetXmin(scan.rows.row->t_data));
	hm_delta_end(&scan);
	pfree(scan.epochs.numbers);
}

bool
hm_reads_need_no_noting(const HmReader *reader)
{
	return !reads_for_query(reader) ||
		   (reader->manifest != NULL && reader->manifest->keys_noted > MAX_KEYS_NOTED) ||
		   !CheckForSerializableConflictOutNeeded(reader->rel, reader->snapshot);
}

/*
 * Lock first and look for writers second.  A writer does the opposite, so at least one of the two
 * notices the other.
 */
void
hm_note_read_of_key(const HmReader *reader, const Datum *key)
{
	HmManifest *manifest = reader->manifest;

	if (hm_reads_need_no_noting(reader))
		return;
	if (manifest != NULL && manifest->keys_noted == MAX_KEYS_NOTED)
	{
		PredicateLockRelation(reader->rel, reader->snapshot);
		key = NULL;
	}
	else
		hm_predicate_lock_key(reader, key);
	note_writers(reader, key);
	if (manifest != NULL && manifest->nbottom > 0)
		manifest->keys_noted++;
}

void
hm_note_read_of_row(Relation rel, Snapshot snapshot, TupleTableSlot *slot)
{
	HmReader reader = {rel, .snapshot = snapshot};
	Datum key[INDEX_MAX_KEYS];

	if (!IsolationIsSerializable() || !IsMVCCSnapshot(snapshot) ||
		hm_tid_is_virtual(&slot->tts_tid) || !hm_table_is_sorted(reader.table = hm_table_get(rel)))
		return;
	hm_key_extract(reader.table->key, ExecFetchSlotHeapTuple(slot, false, NULL), key);
	hm_note_read_of_key(&reader, key);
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
