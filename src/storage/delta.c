/*
 * delta.c
 *	  The "delta" relation.
 *
 * loose payload:	an entry; then perhaps a record's sender, or a barrier's HmFirstVersion
 * progress payload:	nothing, or a key tuple and any number of HmRunProgress
 * lock payload:	the key tuple, with the lock mode as its flags
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "storage/delta.h"
#include "storage/payload.h"
#include "storage/virtual_tid.h"

enum
{
	DELTA_STORE,
	DELTA_TAG, /* an id in the directory, or HM_LOOSE_TAG plus bits of a key's hash */
	DELTA_XID,
	DELTA_INSTANT,
	DELTA_STEP,
	DELTA_SENT_AT,
	DELTA_WRITTEN_AT,
	DELTA_PAYLOAD,
	DELTA_COLUMNS
};

/*
 * Key locks are written and deleted under the last two valid command ids, so every snapshot of
 * their own transaction sees either both steps or neither.
 */
#define LOCK_COMMAND (InvalidCommandId - 2)

/*
 * Key locks are stored under the table's highest possible generation, so that scans of its entries
 * never have to step over dead locks.
 */
static int64
store_of_locks(const HmStore *store)
{
	return store->id | PG_UINT32_MAX;
}

/* The top 62 bits of the hash, placed above every run id and still positive as an int8. */
static int64
tag_of_hash(uint64 hash)
{
	return HM_LOOSE_TAG | (int64) (hash >> 2);
}

void
hm_delta_scan_directory(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot)
{
	scan->store = store;
	scan->snapshot = snapshot;
	hm_side_scan_range(&scan->rows, HM_DELTA, snapshot, 1, &store->id, 0, HM_LOOSE_TAG - 1);
}

void
hm_delta_scan_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot)
{
	scan->store = store;
	scan->snapshot = snapshot;
	hm_side_scan_range(&scan->rows, HM_DELTA, snapshot, 1, &store->id, HM_LOOSE_TAG, PG_INT64_MAX);
}

bool
hm_delta_other_generation(const HmStore *store, Snapshot snapshot, int64 *store_id)
{
	int64 first = (int64) ((uint64) store->relid << 32);
	const int64 ranges[][2] = {{first, store->id - 1}, {store->id + 1, first + PG_UINT32_MAX}};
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

void
hm_delta_scan_hash(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, uint64 hash)
{
	scan->store = store;
	scan->snapshot = snapshot;
	hm_side_scan(&scan->rows, HM_DELTA, snapshot, 2, (int64[]){store->id, tag_of_hash(hash)});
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
	bool found;

	hm_side_scan(&scan, HM_DELTA, snapshot, 1, &store_id);
	found = hm_side_next(&scan);
	hm_side_end(&scan);
	return found;
}

bool
hm_delta_fetch_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, ItemPointer tid)
{
	scan->store = store;
	scan->snapshot = snapshot;
	return hm_side_fetch(&scan->rows, HM_DELTA, snapshot, tid) &&
		   DatumGetInt64(scan->rows.values[DELTA_STORE]) == store->id &&
		   hm_delta_id(scan) >= HM_LOOSE_TAG;
}

int64
hm_delta_id(const HmDeltaScan *scan)
{
	return DatumGetInt64(scan->rows.values[DELTA_TAG]);
}

bool
hm_delta_is_under_hash(const HmDeltaScan *scan, uint64 hash)
{
	return hm_delta_id(scan) == tag_of_hash(hash);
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

TimestampTz
hm_delta_sent_at(const HmDeltaScan *scan)
{
	return DatumGetTimestampTz(scan->rows.values[DELTA_SENT_AT]);
}

void
hm_delta_describe(const HmDeltaScan *scan, HmEntry *entry)
{
	entry->stored_at = hm_delta_instant(scan);
	entry->arrival.instant = entry->stored_at;
	entry->arrival.step = DatumGetInt64(scan->rows.values[DELTA_STEP]);
	entry->arrival.sent_at = hm_delta_sent_at(scan);
	entry->xmin = HeapTupleHeaderGetXmin(scan->rows.row->t_data);
	entry->cmin = hm_own_command(scan->rows.row);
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

static ItemPointerData
add_row(const HmOrigin *origin, int64 tag, const HmArrival *arrival, Datum payload)
{
	Datum values[DELTA_COLUMNS];

	values[DELTA_STORE] = Int64GetDatum(origin->store->id);
	values[DELTA_TAG] = Int64GetDatum(tag);
	values[DELTA_XID] = Int64GetDatum(hm_own_full_xid());
	values[DELTA_INSTANT] = Int64GetDatum(origin->instant);
	values[DELTA_STEP] = Int64GetDatum(arrival->step);
	values[DELTA_SENT_AT] = TimestampTzGetDatum(arrival->sent_at);
	values[DELTA_WRITTEN_AT] = TimestampTzGetDatum(GetCurrentTimestamp());
	values[DELTA_PAYLOAD] = payload;
	return hm_side_insert(HM_DELTA, values, NULL, origin->cid);
}

/* Store a loose entry, followed by 'size' bytes of 'more' as a last item. */
static ItemPointerData
add_loose(const HmOrigin *origin, const HmEntry *entry, uint64 hash, const void *more, Size size)
{
	StringInfoData payload;
	ItemPointerData tid;

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_entry_put(&payload, entry);
	if (size > 0)
		hm_payload_put(&payload, more, size);
	tid = add_row(origin, tag_of_hash(hash), &entry->arrival,
				  hm_payload_finish(&payload, origin->store, origin->store->rule_stamp));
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
	HmStore locks = *store;
	HmSideScan row;
	StringInfoData payload;
	ItemPointerData tid;

	locks.id = store_of_locks(store);
	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put_tuple(&payload, hm_key_tuple(store->key, key), (uint8) mode);
	tid = add_row(&(HmOrigin){&locks, LOCK_COMMAND}, tag_of_hash(hash), &(HmArrival){0},
				  hm_payload_finish(&payload, store, store->key_stamp));
	pfree(payload.data);
	if (hm_side_fetch(&row, HM_DELTA, SnapshotAny, &tid))
		hm_side_delete(&row, LOCK_COMMAND + 1);
	hm_side_end(&row);
}

void
hm_delta_scan_locks(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot, uint64 hash)
{
	scan->store = store;
	scan->snapshot = snapshot;
	hm_side_scan(&scan->rows, HM_DELTA, snapshot, 2,
				 (int64[]){store_of_locks(store), tag_of_hash(hash)});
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

void
hm_delta_add_to_directory(const HmOrigin *origin, int64 id, const HmArrival *arrival, Datum payload)
{
	Assert(id > HM_PROGRESS_ID && id < HM_LOOSE_TAG);
	add_row(origin, id, arrival, payload);
}

void
hm_delta_add_progress(const HmStore *store, CommandId cid, HmInstant instant,
					  const HmSliceProgress *progress)
{
	HmOrigin origin = {store, cid, instant};
	HmArrival arrival = {.sent_at = GetCurrentTimestamp()};
	StringInfoData payload;

	initStringInfo(&payload);
	hm_payload_start(&payload);
	if (progress->key != NULL)
		hm_payload_put_tuple(&payload, progress->key, 0);
	if (progress->nruns > 0)
		hm_payload_put(&payload, progress->runs, progress->nruns * sizeof(HmRunProgress));
	add_row(&origin, HM_PROGRESS_ID, &arrival,
			hm_payload_finish(&payload, store, store->rule_stamp));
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
