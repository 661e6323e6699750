/*
 * history.c
 *	  Reading, rewriting and deleting blocks of events.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "merge/left_out.h"
#include "storage/filter.h"
#include "storage/history.h"
#include "storage/history_log.h"
#include "storage/history_row.h"

typedef struct Reading
{
	const HmStore *store;
	const HmHistoryRange *range;
	Snapshot snapshot;
	uint64 *hashes; /* of the range's keys */
	HeapTuple defaults;
	MemoryContext per_block;
	void (*visit)(HmEvent *event, void *arg);
	void *arg;
} Reading;

/* Extend a row that is older than some columns with their values from the row of defaults. */
static HeapTuple
with_every_column(const Reading *reading, HeapTuple row)
{
	TupleDesc desc = reading->store->key->desc;
	Datum *values;
	bool *isnull;

	if (row == NULL || HeapTupleHeaderGetNatts(row->t_data) >= desc->natts)
		return row;
	if (reading->defaults == NULL)
		hm_report_damage(reading->store, "Its history lacks the values of added columns.");
	values = palloc(desc->natts * sizeof(Datum));
	isnull = palloc(desc->natts * sizeof(bool));
	heap_deform_tuple(row, desc, values, isnull);
	for (int i = HeapTupleHeaderGetNatts(row->t_data); i < desc->natts; i++)
		values[i] = heap_getattr(reading->defaults, i + 1, desc, &isnull[i]);
	return hm_keep_left_out(heap_form_tuple(desc, values, isnull), row);
}

static uint64 *
hashes_of_keys(const HmStore *store, const HmHistoryRange *range)
{
	uint64 *hashes = palloc(hm_range_key_count(range) * sizeof(uint64));

	for (int64 i = 0; i < hm_range_key_count(range); i++)
		hashes[i] = hm_key_hash(store->key, hm_range_key(range, store->key, i));
	return hashes;
}

static int
compare_keys(const void *a, const void *b, void *key)
{
	return hm_key_compare(key, a, b);
}

static bool
is_in_range(const Reading *reading, const HmEvent *event)
{
	const HmHistoryRange *range = reading->range;
	Datum key[INDEX_MAX_KEYS];

	if (event->instant <= range->after || event->instant > range->until)
		return false;
	if (range->key == NULL)
		return true;
	hm_event_key(reading->store, event, key);
	return bsearch_arg(key, range->key, hm_range_key_count(range),
					   reading->store->key->ncolumns * sizeof(Datum), compare_keys,
					   reading->store->key) != NULL;
}

/* Test the current block's filter.  It is copied first, since a stored bytea may be unaligned. */
static bool
may_have_key(const Reading *reading, const HmSideScan *scan)
{
	bytea *packed = DatumGetByteaPP(scan->values[HISTORY_FILTER]);
	Size size = VARSIZE_ANY_EXHDR(packed);
	uint64 *filter;

	if (size < sizeof(uint64))
		hm_report_damage(reading->store, "A block of its history has no filter.");
	filter = memcpy(palloc(size), VARDATA_ANY(packed), size);
	for (int64 i = 0; i < hm_range_key_count(reading->range); i++)
		if (hm_filter_has(filter, size / sizeof(uint64), reading->hashes[i]))
			return true;
	return false;
}

/*
 * Visit the current block's events that are in range.  Those stored with HM_INSTANT_OWN get
 * 'own_instant', the instant at which their transaction committed.  If that is HM_INSTANT_NONE, it
 * is looked up.
 */
static void
read_block(const Reading *reading, const HmSideScan *scan, HmInstant own_instant)
{
	HmPayloadReader reader;

	if (DatumGetInt64(scan->values[HISTORY_FIRST_INSTANT]) > reading->range->until ||
		(reading->range->key != NULL && !may_have_key(reading, scan)))
		return;
	if (own_instant == HM_INSTANT_NONE &&
		DatumGetInt64(scan->values[HISTORY_LAST_INSTANT]) == UNDER_XID)
	{
		own_instant =
			hm_commit_of_transaction(reading->store->relid,
									 DatumGetInt64(scan->values[HISTORY_XID]), reading->snapshot)
				.instant;
		if (own_instant <= reading->range->after || own_instant > reading->range->until)
			return;
	}
	hm_payload_open(&reader, scan->values[HISTORY_PAYLOAD], reading->store,
					reading->store->key_stamp);
	while (hm_payload_has_more(&reader))
	{
		HmEvent event;
		bool after_is_record;

		hm_event_get(&reader, reading->store, &event);
		if (event.instant == HM_INSTANT_OWN)
			event.instant = own_instant;
		if (!is_in_range(reading, &event))
			continue;
		after_is_record = event.after == event.record;
		event.record = with_every_column(reading, event.record);
		event.before = with_every_column(reading, event.before);
		event.after = after_is_record ? event.record : with_every_column(reading, event.after);
		reading->visit(&event, reading->arg);
	}
}

/* Read all the blocks of a scan, and end it. */
static void
read_blocks(const Reading *reading, HmSideScan *scan, HmInstant own_instant)
{
	while (hm_side_next(scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(reading->per_block);

		CHECK_FOR_INTERRUPTS();
		read_block(reading, scan, own_instant);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(reading->per_block);
	}
	hm_side_end(scan);
}

/* Scan the blocks whose last instant is in (after, until].  Tagged rows are never among them. */
static void
scan_instants(HmSideScan *scan, Oid relid, HmInstant after, HmInstant until, Snapshot snapshot)
{
	hm_side_scan_range(scan, HM_HISTORY, snapshot, 1, (int64[]){relid},
					   Max(after, HM_INSTANT_NONE) + 1, until);
}

static void
read_transaction(const Reading *reading, int64 xid, HmInstant instant)
{
	HmSideScan scan;

	scan_tag(&scan, reading->store->relid, UNDER_XID, xid, reading->snapshot);
	read_blocks(reading, &scan, instant);
}

static bool
has_blocks_under_xids(const Reading *reading)
{
	HmSideScan scan;
	bool found;

	hm_side_scan(&scan, HM_HISTORY, reading->snapshot, 2,
				 (int64[]){reading->store->relid, UNDER_XID});
	found = hm_side_next(&scan);
	hm_side_end(&scan);
	return found;
}

/*
 * Read the blocks that are under the ids of the range's commits.  Few of them pass the filter for
 * given keys, so one scan of all those ids is then cheaper than a search for each.
 */
static void
read_commits(const Reading *reading)
{
	const HmHistoryRange *range = reading->range;
	Oid relid = reading->store->relid;
	int64 lowest_xid = PG_INT64_MAX;
	int64 highest_xid = 0;
	HmSideScan scan;
	HmLogRow commit;

	hm_history_log_scan(&scan, relid, HM_LOG_COMMIT, range->after, range->until, reading->snapshot);
	while (hm_history_log_next(&scan, &commit))
	{
		if (range->key == NULL)
			read_transaction(reading, commit.xid, commit.instant);
		lowest_xid = Min(lowest_xid, commit.xid);
		highest_xid = Max(highest_xid, commit.xid);
	}
	hm_side_end(&scan);

	if (range->key == NULL)
		return;
	hm_side_scan_range(&scan, HM_HISTORY, reading->snapshot, 2, (int64[]){relid, UNDER_XID},
					   lowest_xid, highest_xid);
	read_blocks(reading, &scan, HM_INSTANT_NONE);
}

void
hm_history_read(const HmStore *store, const HmHistoryRange *range, Snapshot snapshot,
				void (*visit)(HmEvent *event, void *arg), void *arg)
{
	Reading reading = {store, range, snapshot, .visit = visit, .arg = arg};
	HmSideScan scan;

	reading.hashes = hashes_of_keys(store, range);
	reading.defaults = hm_history_defaults(store, snapshot);
	reading.per_block =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge block", ALLOCSET_DEFAULT_SIZES);

	scan_instants(&scan, store->relid, range->after, HM_INSTANT_OWN, snapshot);
	read_blocks(&reading, &scan, HM_INSTANT_NONE);

	if (has_blocks_under_xids(&reading))
		read_commits(&reading);
	if (range->until == HM_INSTANT_OWN && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		read_transaction(&reading, hm_own_full_xid(), HM_INSTANT_OWN);
	MemoryContextDelete(reading.per_block);
	pfree(reading.hashes);
}

HeapTuple
hm_history_defaults(const HmStore *store, Snapshot snapshot)
{
	HeapTuple defaults = NULL;
	HmSideScan scan;

	scan_tag(&scan, store->relid, DEFAULTS, 0, snapshot);
	if (hm_side_next(&scan))
	{
		HmPayloadReader reader;

		hm_payload_open(&reader, scan.values[HISTORY_PAYLOAD], store, store->key_stamp);
		defaults = palloc(sizeof(HeapTupleData));
		hm_payload_get_tuple(&reader, defaults);
	}
	hm_side_end(&scan);
	return defaults;
}

/* Compute the current block's filter from its events, with as many words as the stored one. */
static bytea *
filter_of_events(const HmStore *store, const HmSideScan *scan, HmPayloadReader events)
{
	uint32 nwords =
		Max(VARSIZE_ANY_EXHDR(DatumGetByteaPP(scan->values[HISTORY_FILTER])) / sizeof(uint64), 1);
	uint64 *filter = palloc0(nwords * sizeof(uint64));

	while (DatumGetInt64(scan->values[HISTORY_LAST_INSTANT]) != DEFAULTS &&
		   hm_payload_has_more(&events))
	{
		Datum key[INDEX_MAX_KEYS];
		HmEvent event;

		hm_event_get(&events, store, &event);
		hm_event_key(store, &event, key);
		hm_filter_add(filter, nwords, hm_key_hash(store->key, key));
	}
	return pack_filter(filter, nwords);
}

/* Is the current block's filter or stamp out of date?  If so and 'mend' is set, replace it. */
static bool
rehash_block(const HmStore *store, HmSideScan *scan, bool mend)
{
	Datum values[HISTORY_COLUMNS];
	HmPayloadReader events;
	StringInfoData payload;

	memcpy(values, scan->values, sizeof(values));
	hm_payload_open(&events, scan->values[HISTORY_PAYLOAD], store, store->key_stamp);
	values[HISTORY_FILTER] = PointerGetDatum(filter_of_events(store, scan, events));
	if (datum_image_eq(values[HISTORY_FILTER], scan->values[HISTORY_FILTER], false, -1) &&
		hm_payload_has_stamp(PointerGetDatum(events.data), store, store->key_stamp))
		return false;

	if (mend)
	{
		initStringInfo(&payload);
		hm_payload_start(&payload);
		hm_payload_put(&payload, events.next, events.end - events.next);
		values[HISTORY_PAYLOAD] = hm_payload_finish(&payload, store, store->key_stamp);
		hm_side_insert(HM_HISTORY, values, NULL, hm_side_delete(scan, GetCurrentCommandId(true)));
	}
	return true;
}

bool
hm_history_rehash(const HmStore *store, Snapshot snapshot, bool mend)
{
	MemoryContext per_block =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge block", ALLOCSET_DEFAULT_SIZES);
	HmSideScan scan;
	bool found = false;

	hm_side_scan(&scan, HM_HISTORY, snapshot, 1, (int64[]){store->relid});
	while ((mend || !found) && hm_side_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_block);

		CHECK_FOR_INTERRUPTS();
		found |= rehash_block(store, &scan, mend);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_block);
	}
	hm_side_end(&scan);
	MemoryContextDelete(per_block);
	return found;
}

/*
 * If the current block has events of the key, replace it with one that has only the others.  Its
 * range of instants stays as it is.
 */
static bool
erase_in_block(const Reading *reading, HmSideScan *scan)
{
	const HmStore *store = reading->store;
	Datum values[HISTORY_COLUMNS];
	HmPayloadReader events;
	StringInfoData kept;
	bool found = false;
	bool has_others = false;
	CommandId cid;

	if (DatumGetInt64(scan->values[HISTORY_LAST_INSTANT]) == DEFAULTS ||
		!may_have_key(reading, scan))
		return false;

	hm_payload_open(&events, scan->values[HISTORY_PAYLOAD], store, store->key_stamp);
	initStringInfo(&kept);
	hm_payload_start(&kept);
	while (hm_payload_has_more(&events))
	{
		char *start = events.next;
		Datum key[INDEX_MAX_KEYS];
		HmEvent event;

		hm_event_get(&events, store, &event);
		hm_event_key(store, &event, key);
		if (hm_key_compare(store->key, key, reading->range->key) == 0)
			found = true;
		else
		{
			hm_payload_put(&kept, start, events.next - start);
			has_others = true;
		}
	}
	if (!found)
		return false;

	memcpy(values, scan->values, sizeof(values));
	values[HISTORY_PAYLOAD] = hm_payload_finish(&kept, store, store->key_stamp);
	hm_payload_open(&events, values[HISTORY_PAYLOAD], store, store->key_stamp);
	values[HISTORY_FILTER] = PointerGetDatum(filter_of_events(store, scan, events));
	cid = hm_side_delete(scan, GetCurrentCommandId(true));
	if (has_others)
		hm_side_insert(HM_HISTORY, values, NULL, cid);
	return true;
}

bool
hm_history_erase(const HmStore *store, const Datum *key)
{
	Reading reading = {store, &(HmHistoryRange){.key = key}, hm_latest_snapshot(),
					   (uint64[]){hm_key_hash(store->key, key)}};
	MemoryContext per_block =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge block", ALLOCSET_DEFAULT_SIZES);
	HmSideScan scan;
	bool found = false;

	hm_side_scan(&scan, HM_HISTORY, reading.snapshot, 1, (int64[]){store->relid});
	while (hm_side_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_block);

		CHECK_FOR_INTERRUPTS();
		found |= erase_in_block(&reading, &scan);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_block);
	}
	hm_side_end(&scan);
	MemoryContextDelete(per_block);
	UnregisterSnapshot(reading.snapshot);
	return found;
}

bool
hm_history_has_blocks_until(Oid relid, HmInstant until, Snapshot snapshot)
{
	HmSideScan scan;
	bool found;

	scan_instants(&scan, relid, HM_INSTANT_NONE, until, snapshot);
	found = hm_side_next(&scan);
	hm_side_end(&scan);
	return found;
}

void
hm_history_delete_until(Oid relid, HmInstant until, Snapshot snapshot)
{
	HmSideScan scan;

	scan_instants(&scan, relid, HM_INSTANT_NONE, until, snapshot);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}

void
hm_history_delete_transaction(Oid relid, int64 xid, Snapshot snapshot)
{
	HmSideScan scan;

	scan_tag(&scan, relid, UNDER_XID, xid, snapshot);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}

void
hm_history_forget(Oid relid)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_HISTORY, SnapshotSelf, 1, (int64[]){relid});
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}
