/*
 * delta.c
 *	  The "delta" relation.
 *
 * loose payload:	an entry; then perhaps a record's sender, or a barrier's HmFirstVersion
 * progress payload:	nothing, or a key tuple and any number of HmRunProgress
 * lock payload:	the key tuple, with the lock mode as its flags
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "storage/added_columns.h"
#include "storage/delta.h"
#include "storage/delta_row.h"
#include "storage/payload.h"
#include "storage/virtual_tid.h"

/*
 * Key locks are written and deleted under the last two valid command ids, so every snapshot of
 * their own transaction sees either both steps or neither.
 */
#define LOCK_COMMAND (InvalidCommandId - 2)

/* The tags that a scan wants in one of its epochs */
static HmTagRange
tags_at(const HmDeltaScan *scan, int position)
{
	int64 epoch = scan->epochs.numbers[position];
	int64 tag = hm_tag_of_hash(epoch, scan->hash);

	return scan->kind == HM_SCAN_HASH ? (HmTagRange){tag, tag}
									  : hm_tags_of_epoch(epoch, scan->kind == HM_SCAN_LOOSE);
}

/* The scan's next range of tags.  Unless it is for a hash, consecutive epochs make one. */
static HmTagRange
next_range(HmDeltaScan *scan)
{
	HmTagRange range = tags_at(scan, scan->next_epoch++);

	while (scan->next_epoch < scan->epochs.count && scan->kind != HM_SCAN_HASH &&
		   range.high == tags_at(scan, scan->next_epoch).low - 1)
		range.high = tags_at(scan, scan->next_epoch++).high;
	return range;
}

static void
begin_range(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, int64 id, HmTagRange range)
{
	scan->store = store;
	scan->snapshot = snapshot;
	hm_side_scan_range(&scan->rows, HM_DELTA, snapshot, 1, &id, range.low, range.high);
}

/* Begin a scan of one range of tags, which does not go by epochs. */
static void
begin_one_range(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, int64 id,
				HmTagRange range)
{
	scan->epochs = (HmEpochs){0};
	scan->next_epoch = 0;
	scan->owns_epochs = false;
	begin_range(scan, store, snapshot, id, range);
}

void
hm_delta_scan(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, HmEpochs epochs,
			  HmScanKind kind, uint64 hash)
{
	scan->epochs = epochs;
	scan->next_epoch = 0;
	scan->owns_epochs = false;
	scan->kind = kind;
	scan->hash = hash;
	begin_range(scan, store, snapshot, store->id, next_range(scan));
}

void
hm_delta_scan_all(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, bool loose)
{
	begin_one_range(scan, store, snapshot, store->id,
					loose ? (HmTagRange){HM_LOOSE_TAG, PG_INT64_MAX}
						  : (HmTagRange){0, HM_LOOSE_TAG - 1});
}

/* Begin a scan of the epochs on the table's list. */
static void
scan_listed(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, HmScanKind kind)
{
	hm_delta_scan(scan, store, snapshot,
				  IsMVCCSnapshot(snapshot) ? hm_epochs_of(store, snapshot) : hm_epochs_now(store),
				  kind, 0);
	scan->owns_epochs = true;
}

void
hm_delta_scan_directory(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot)
{
	scan_listed(scan, store, snapshot, HM_SCAN_DIRECTORY);
}

void
hm_delta_scan_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot)
{
	scan_listed(scan, store, snapshot, HM_SCAN_LOOSE);
}

void
hm_delta_scan_hash(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, Snapshot since,
				   uint64 hash)
{
	hm_delta_scan(scan, store, snapshot,
				  since != NULL ? hm_epochs_since(store, since) : hm_epochs_now(store),
				  HM_SCAN_HASH, hash);
	scan->owns_epochs = true;
}

void
hm_delta_scan_undead_runs(HmDeltaScan *scan, const HmStore *store, SnapshotData *snapshot)
{
	Relation delta = hm_side_open_heap(HM_DELTA);

	InitNonVacuumableSnapshot(*snapshot, GlobalVisTestFor(delta));
	table_close(delta, NoLock);
	begin_one_range(scan, store, snapshot, store->id,
					(HmTagRange){HM_DIRECTORY_TAG, HM_LOOSE_TAG - 1});
}

bool
hm_delta_next(HmDeltaScan *scan)
{
	while (!hm_side_next(&scan->rows))
	{
		HmTagRange range;

		if (scan->next_epoch == scan->epochs.count)
			return false;
		range = next_range(scan);
		hm_side_rescan_range(&scan->rows, range.low, range.high);
	}
	return true;
}

void
hm_delta_end(HmDeltaScan *scan)
{
	hm_side_end(&scan->rows);
	if (scan->owns_epochs)
		pfree(scan->epochs.numbers);
}

bool
hm_delta_other_generation(const HmStore *store, Snapshot snapshot, int64 *store_id)
{
	int64 first = (int64) ((uint64) store->relid << 32);
	const int64 ranges[][2] = {{first, store->id - 1},
							   {store->id + 1, hm_upkeep_id(store->relid) - 1}};
	bool found = false;

	for (int i = 0; i < lengthof(ranges) && !found; i++)
	{
		HmSideScan scan;

		hm_side_scan_range(&scan, HM_DELTA, snapshot, 0, NULL, ranges[i][0], ranges[i][1]);
		found = hm_side_next(&scan);
		if (found)
			*store_id = DatumGetInt64(scan.values[DELTA_STORE]);
		hm_side_end(&scan);
	}
	return found;
}

bool
hm_delta_may_have_rows(const HmStore *store)
{
	return hm_side_may_have(HM_DELTA, store->id);
}

bool
hm_delta_has_rows(int64 store_id, Snapshot snapshot)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_DELTA, snapshot, 1, &store_id);
	return hm_side_any(&scan);
}

bool
hm_delta_fetch_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, ItemPointer tid)
{
	scan->store = store;
	scan->snapshot = snapshot;
	scan->owns_epochs = false;
	return hm_side_fetch(&scan->rows, HM_DELTA, snapshot, tid) &&
		   DatumGetInt64(scan->rows.values[DELTA_STORE]) == store->id &&
		   hm_delta_column(&scan->rows, DELTA_TAG) >= HM_LOOSE_TAG;
}

static int64
epoch_of(const HmDeltaScan *scan)
{
	return hm_epoch_of_tag(hm_delta_column(&scan->rows, DELTA_TAG));
}

bool
hm_delta_is_old(const HmDeltaScan *scan)
{
	return epoch_of(scan) == 0;
}

bool
hm_delta_is_bottom(const HmDeltaScan *scan)
{
	int64 tag = hm_delta_column(&scan->rows, DELTA_TAG);

	return tag >= HM_DIRECTORY_TAG && tag < HM_LOOSE_TAG && (tag & HM_BOTTOM_BIT) != 0;
}

bool
hm_delta_is_live(const HmDeltaScan *scan)
{
	Assert(scan->rows.scan != NULL); /* not from hm_delta_fetch_loose() */
	return table_tuple_satisfies_snapshot(scan->rows.rel, scan->rows.scan->slot, SnapshotSelf);
}

int64
hm_delta_id(const HmDeltaScan *scan)
{
	return hm_delta_column(&scan->rows, hm_delta_is_old(scan) ? DELTA_TAG : DELTA_STEP);
}

bool
hm_delta_is_under_hash(const HmDeltaScan *scan, uint64 hash)
{
	return hm_delta_column(&scan->rows, DELTA_TAG) == hm_tag_of_hash(epoch_of(scan), hash);
}

uint32
hm_short_hash(uint64 hash)
{
	return (uint32) (hash >> (64 - HM_TAG_HASH_BITS));
}

uint32
hm_delta_short_hash(const HmDeltaScan *scan)
{
	uint64 bits = hm_delta_column(&scan->rows, DELTA_TAG) - hm_tag_of_hash(epoch_of(scan), 0);

	return hm_delta_is_old(scan) ? hm_short_hash(bits << 2) : (uint32) bits;
}

Datum
hm_delta_payload(const HmDeltaScan *scan)
{
	if (scan->rows.isnull[DELTA_PAYLOAD])
		hm_report_damage(scan->store, "A row of the delta has no payload.");
	return scan->rows.values[DELTA_PAYLOAD];
}

HmInstant
hm_delta_commit(const HmDeltaScan *scan, TimestampTz *committed_at)
{
	HmInstant instant = DatumGetInt64(scan->rows.values[DELTA_INSTANT]);

	*committed_at = DatumGetTimestampTz(scan->rows.values[DELTA_WRITTEN_AT]);
	if (instant != HM_INSTANT_NONE)
		return instant;
	return hm_commits_instant(scan->store, DatumGetInt64(scan->rows.values[DELTA_XID]),
							  scan->snapshot, committed_at);
}

HmInstant
hm_delta_instant(const HmDeltaScan *scan)
{
	TimestampTz unused;

	return hm_delta_commit(scan, &unused);
}

int64
hm_delta_awaited_xid(const HmDeltaScan *scan)
{
	return DatumGetInt64(scan->rows.values[DELTA_INSTANT]) == HM_INSTANT_NONE
			   ? DatumGetInt64(scan->rows.values[DELTA_XID])
			   : 0;
}

int64
hm_delta_writer(const HmDeltaScan *scan)
{
	return hm_delta_column(&scan->rows, DELTA_XID);
}

TimestampTz
hm_delta_sent_at(const HmDeltaScan *scan)
{
	return DatumGetTimestampTz(scan->rows.values[DELTA_SENT_AT]);
}

void
hm_delta_describe(const HmDeltaScan *scan, HmEntry *entry)
{
	entry->is_copy = false;
	entry->stored_at = hm_delta_instant(scan);
	entry->arrival.instant = entry->stored_at;
	entry->arrival.step = DatumGetInt64(scan->rows.values[DELTA_STEP]);
	entry->arrival.sent_at = hm_delta_sent_at(scan);
	entry->xmin = HeapTupleHeaderGetXmin(scan->rows.row->t_data);
	entry->cmin = hm_own_command(scan->rows.row);

	/* A header that this transaction only moved keeps its sender's id. */
	if (entry->cmin != InvalidCommandId &&
		hm_delta_column(&scan->rows, DELTA_XID) != hm_own_full_xid())
		entry->cmin = InvalidCommandId;
}

void
hm_entry_put(StringInfo payload, const HmEntry *entry)
{
	hm_payload_put_tuple(payload, &entry->tuple, entry->flags);
	if (entry->flags & HM_ENTRY_REPACKED)
		hm_payload_put(payload, &entry->arrival, sizeof(HmArrival));
}

void
hm_entry_get(HmPayloadReader *reader, HmEntry *entry)
{
	entry->flags = hm_payload_get_tuple(reader, &entry->tuple);
	if (entry->flags & HM_ENTRY_REPACKED)
		entry->arrival = *(HmArrival *) hm_payload_get(reader, sizeof(HmArrival));
}

void *
hm_delta_read_tuple(const HmDeltaScan *scan, HmEntry *entry)
{
	HmPayloadReader reader;

	hm_payload_open(&reader, hm_delta_payload(scan), scan->store, scan->store->rule_stamp);
	hm_check_added_columns(scan->store, reader.natts, scan->snapshot);
	hm_entry_get(&reader, entry);
	if (!(entry->flags & HM_ENTRY_BARRIER) && hm_payload_has_more(&reader))
		entry->xmin = *(TransactionId *) hm_payload_get(&reader, sizeof(TransactionId));
	entry->tuple.t_self = hm_tid_of_record(HM_TID_LOOSE, &scan->rows.row->t_self, 0);
	return reader.data;
}

void *
hm_delta_read_loose(const HmDeltaScan *scan, HmEntry *entry)
{
	hm_delta_describe(scan, entry);
	return hm_delta_read_tuple(scan, entry);
}

static bool
has_key(const HmStore *store, HeapTuple tuple, const Datum *key)
{
	Datum found[INDEX_MAX_KEYS];

	hm_key_extract(store->key, tuple, found);
	return hm_key_compare(store->key, found, key) == 0;
}

bool
hm_delta_read_barrier(const HmDeltaScan *scan, const Datum *key, HmFirstVersion *first)
{
	HmPayloadReader reader;
	HmEntry entry;
	bool found;

	hm_payload_open(&reader, hm_delta_payload(scan), scan->store, scan->store->rule_stamp);
	hm_entry_get(&reader, &entry);
	found = (entry.flags & HM_ENTRY_BARRIER) && has_key(scan->store, &entry.tuple, key);
	*first = found && hm_payload_has_more(&reader)
				 ? *(HmFirstVersion *) hm_payload_get(&reader, sizeof(HmFirstVersion))
				 : (HmFirstVersion){0};
	pfree(reader.data);
	return found;
}

/* Store a loose entry, followed by 'size' bytes of 'more' as a last item. */
static ItemPointerData
add_loose(const HmOrigin *origin, const HmEntry *entry, uint64 hash, const void *more, Size size)
{
	const HmStore *store = origin->store;
	int64 tag = hm_tag_of_hash(origin->private_epoch != 0 ? origin->private_epoch
														  : hm_epoch_to_write(store, origin->cid),
							   hash);
	StringInfoData payload;
	ItemPointerData tid;

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_entry_put(&payload, entry);
	if (size > 0)
		hm_payload_put(&payload, more, size);
	tid = hm_delta_insert(&(HmDeltaRow){store->id, tag, origin->instant, entry->arrival.step,
										entry->arrival.sent_at,
										hm_payload_finish_paged(&payload, store)},
						  origin->cid);
	pfree(payload.data);

	/* A row that no virtual TID can name must fail here, and not when it is read. */
	(void) hm_tid_of_record(HM_TID_LOOSE, &tid, 0);
	return tid;
}

ItemPointerData
hm_delta_add_loose(const HmOrigin *origin, const HmEntry *entry, uint64 hash)
{
	return add_loose(origin, entry, hash, &origin->sender,
					 TransactionIdIsValid(origin->sender) ? sizeof(TransactionId) : 0);
}

ItemPointerData
hm_delta_add_barrier(const HmOrigin *origin, const Datum *key, int64 step,
					 const HmFirstVersion *first)
{
	HmEntry barrier = {.tuple = *hm_key_tuple(origin->store->key, key),
					   .arrival = {.step = step, .sent_at = GetCurrentTransactionStartTimestamp()},
					   .flags = HM_ENTRY_BARRIER};

	return add_loose(origin, &barrier, hm_key_hash(origin->store->key, key), first,
					 first != NULL ? sizeof(HmFirstVersion) : 0);
}

void
hm_delta_add_lock(const HmStore *store, const Datum *key, uint64 hash, LockTupleMode mode)
{
	HmSideScan row;
	StringInfoData payload;
	ItemPointerData tid;

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put_tuple(&payload, hm_key_tuple(store->key, key), (uint8) mode);
	tid = hm_delta_insert(
		&(HmDeltaRow){hm_upkeep_id(store->relid), hm_tag_of_hash(0, hash),
					  .payload = hm_payload_finish(&payload, store, store->key_stamp)},
		LOCK_COMMAND);
	pfree(payload.data);

	/*
	 * hm_side_delete() needs the row read back, but only for its TOAST pointers.  A short row has
	 * none.
	 */
	if (payload.len < TOAST_TUPLE_THRESHOLD / 2)
	{
		Relation delta = hm_side_open_heap(HM_DELTA);
		TM_FailureData failure;

		if (heap_delete(delta, &tid, LOCK_COMMAND + 1, InvalidSnapshot, true, &failure, false) !=
			TM_Ok)
			hm_report_concurrent_update();
		table_close(delta, NoLock);
		return;
	}
	if (hm_side_fetch(&row, HM_DELTA, SnapshotAny, &tid))
		hm_side_delete(&row, LOCK_COMMAND + 1);
	hm_side_end(&row);
}

void
hm_delta_scan_locks(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, uint64 hash)
{
	int64 tag = hm_tag_of_hash(0, hash);

	begin_one_range(scan, store, snapshot, hm_upkeep_id(store->relid), (HmTagRange){tag, tag});
}

/*
 * A lock with other stamps is ignored.  It dates from before this transaction's own DDL, whose
 * table lock now covers the key.
 */
bool
hm_delta_read_lock(const HmDeltaScan *scan, const Datum *key, LockTupleMode *mode)
{
	HmPayloadReader reader;
	HeapTupleData tuple;
	bool found =
		hm_payload_try_open(&reader, hm_delta_payload(scan), scan->store, scan->store->key_stamp);

	if (found)
	{
		*mode = (LockTupleMode) hm_payload_get_tuple(&reader, &tuple);
		found = has_key(scan->store, &tuple, key);
	}
	pfree(reader.data);
	return found;
}

static int64
directory_tag(const HmStore *store, bool is_bottom, CommandId cid)
{
	return hm_tags_of_epoch(hm_epoch_to_write(store, cid), false).low +
		   (is_bottom ? HM_BOTTOM_BIT : 0);
}

void
hm_delta_add_to_directory(const HmOrigin *origin, int64 id, TimestampTz sent_at, Datum payload)
{
	hm_delta_insert(&(HmDeltaRow){origin->store->id,
								  directory_tag(origin->store, false, origin->cid), origin->instant,
								  id, sent_at, payload},
					origin->cid);
}

void
hm_delta_add_to_bottom(const HmStore *store, int64 id, Datum payload, CommandId cid)
{
	hm_delta_insert(&(HmDeltaRow){store->id, directory_tag(store, true, cid), HM_INSTANT_OF_STATES,
								  id, GetCurrentTimestamp(), payload},
					cid);
}

void
hm_delta_add_like(const HmDeltaScan *scan, int64 id, Datum payload, CommandId cid)
{
	Datum values[DELTA_COLUMNS];

	memcpy(values, scan->rows.values, sizeof(values));
	values[DELTA_TAG] = Int64GetDatum(directory_tag(scan->store, hm_delta_is_bottom(scan), cid));
	values[DELTA_STEP] = Int64GetDatum(id);
	values[DELTA_PAYLOAD] = payload;
	hm_side_insert(HM_DELTA, values, NULL, cid);
}

void
hm_delta_add_progress(const HmStore *store, CommandId cid, HmInstant instant,
					  const HmSliceProgress *progress)
{
	HmOrigin origin = {store, cid, instant};
	StringInfoData payload;

	initStringInfo(&payload);
	hm_payload_start(&payload);
	if (progress->key != NULL)
		hm_payload_put_tuple(&payload, progress->key, 0);
	if (progress->nruns > 0)
		hm_payload_put(&payload, progress->runs, progress->nruns * sizeof(HmRunProgress));
	hm_delta_add_to_directory(&origin, HM_PROGRESS_ID, GetCurrentTimestamp(),
							  hm_payload_finish_paged(&payload, store));
	pfree(payload.data);
}

HmSliceProgress
hm_delta_read_progress(const HmDeltaScan *scan)
{
	HmSliceProgress progress = {0};
	HmPayloadReader reader;

	hm_payload_open(&reader, hm_delta_payload(scan), scan->store, scan->store->rule_stamp);
	if (!hm_payload_has_more(&reader))
		return progress;
	progress.key = palloc(sizeof(HeapTupleData));
	hm_payload_get_tuple(&reader, progress.key);
	progress.nruns = (int) ((reader.end - reader.next) / sizeof(HmRunProgress));
	progress.runs = hm_payload_get(&reader, progress.nruns * sizeof(HmRunProgress));
	return progress;
}
