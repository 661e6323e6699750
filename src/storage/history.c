/*
 * history.c
 *	  Writing and reading blocks of events.
 *
 * A sweep meets the records of many instants mixed up.  They are sorted by instant before they are
 * packed, so that reading a short range of instants reads little else.  Each block has a Bloom
 * filter of its keys.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/filter.h"
#include "storage/history.h"
#include "storage/history_log.h"

enum
{
	HISTORY_RELID,
	HISTORY_LAST_INSTANT, /* or one of the two tags below */
	HISTORY_XID,
	HISTORY_FIRST_INSTANT,
	HISTORY_FILTER,
	HISTORY_PAYLOAD,
	HISTORY_COLUMNS
};

/* Values of last_instant that tag a block under a transaction id, and the row of defaults */
#define UNDER_XID HM_INSTANT_NONE
#define DEFAULTS (HM_INSTANT_NONE - 1)

#define BLOCK_BYTES (4 * BLCKSZ)
#define MAX_BUFFER_BYTES (8 * 1024 * 1024)

/* An event in the writer's buffer; 'offset' and 'length' locate its packed form in 'data'. */
typedef struct Buffered
{
	HmInstant instant;
	uint64 hash;
	int offset;
	int length;
} Buffered;

#define ST_SORT sort_by_instant
#define ST_ELEMENT_TYPE Buffered
#define ST_COMPARE(a, b) (((a)->instant > (b)->instant) - ((a)->instant < (b)->instant))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

struct HmHistoryWriter
{
	const HmStore *store;
	CommandId cid;
	StringInfoData data;
	Buffered *events;
	int count;
	int capacity;
};

HmHistoryWriter *
hm_history_writer_create(const HmStore *store)
{
	HmHistoryWriter *writer = palloc0(sizeof(HmHistoryWriter));

	writer->store = store;
	initStringInfo(&writer->data);
	writer->capacity = 4;
	writer->events = palloc(writer->capacity * sizeof(Buffered));
	return writer;
}

static bytea *
pack_filter(const uint64 *filter, uint32 nwords)
{
	bytea *packed = palloc(VARHDRSZ + nwords * sizeof(uint64));

	SET_VARSIZE(packed, VARHDRSZ + nwords * sizeof(uint64));
	memcpy(VARDATA(packed), filter, nwords * sizeof(uint64));
	return packed;
}

static void
add_row(const HmStore *store, HmInstant first, HmInstant last, const uint64 *filter, uint32 nwords,
		StringInfo payload, CommandId cid)
{
	bytea *packed_filter = pack_filter(filter, nwords);
	Datum values[HISTORY_COLUMNS];
	values[HISTORY_RELID] = Int64GetDatum(store->relid);
	values[HISTORY_LAST_INSTANT] = Int64GetDatum(last);
	values[HISTORY_XID] = Int64GetDatum(last == UNDER_XID ? hm_own_full_xid() : 0);
	values[HISTORY_FIRST_INSTANT] = Int64GetDatum(first);
	values[HISTORY_FILTER] = PointerGetDatum(packed_filter);
	values[HISTORY_PAYLOAD] = hm_payload_finish(payload, store, store->key_stamp);
	hm_side_insert(HM_HISTORY, values, NULL, cid);
	pfree(packed_filter);
}

/*
 * Write as many of these sorted events as fill one block, and return how many.  This transaction's
 * own events never share a block with others, because they are stored under its id.
 */
static int
write_block(HmHistoryWriter *writer, const Buffered *events, int available, StringInfo payload)
{
	bool own = events[0].instant == HM_INSTANT_OWN;
	uint32 nwords;
	uint64 *filter;
	int count;

	Assert(available > 0);
	hm_payload_start(payload);
	for (count = 0; count < available && payload->len < BLOCK_BYTES &&
					(events[count].instant == HM_INSTANT_OWN) == own;
		 count++)
		hm_payload_put(payload, writer->data.data + events[count].offset, events[count].length);

	nwords = hm_filter_size(count);
	filter = palloc0(nwords * sizeof(uint64));
	for (int i = 0; i < count; i++)
		hm_filter_add(filter, nwords, events[i].hash);
	add_row(writer->store, own ? UNDER_XID : events[0].instant,
			own ? UNDER_XID : events[count - 1].instant, filter, nwords, payload, writer->cid);
	pfree(filter);
	return count;
}

/* Sort the buffered events by instant, store them as blocks, and empty the buffer. */
static void
flush(HmHistoryWriter *writer)
{
	StringInfoData payload;

	initStringInfo(&payload);
	sort_by_instant(writer->events, writer->count);
	for (int done = 0; done < writer->count;)
	{
		CHECK_FOR_INTERRUPTS();
		done += write_block(writer, &writer->events[done], writer->count - done, &payload);
	}
	pfree(payload.data);
	resetStringInfo(&writer->data);
	writer->count = 0;
}

void
hm_history_write(HmHistoryWriter *writer, const HmEvent *event, CommandId cid)
{
	Size room =
		Min(Max((Size) maintenance_work_mem * 1024 / 16, 2 * BLOCK_BYTES), MAX_BUFFER_BYTES) -
		BLOCK_BYTES;
	Datum key[INDEX_MAX_KEYS];
	int offset;

	if (writer->count > 0 && (cid != writer->cid || (Size) writer->data.len >= room))
		flush(writer);
	if (writer->count == writer->capacity)
		writer->events = repalloc(writer->events, sizeof(Buffered) * (writer->capacity *= 2));

	offset = writer->data.len;
	hm_event_put(&writer->data, writer->store, event);
	hm_event_key(writer->store, event, key);
	writer->events[writer->count++] = (Buffered){
		event->instant, hm_key_hash(writer->store->key, key), offset, writer->data.len - offset};
	writer->cid = cid;
}

void
hm_history_writer_end(HmHistoryWriter *writer)
{
	flush(writer);
	pfree(writer->data.data);
	pfree(writer->events);
	pfree(writer);
}

typedef struct Reading
{
	const HmStore *store;
	const HmHistoryRange *range;
	Snapshot snapshot;
	uint64 hash; /* of the range's key */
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
	return heap_form_tuple(desc, values, isnull);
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
	return hm_key_compare(reading->store->key, key, range->key) == 0;
}

/* Test the current block's filter.  It is copied first, since a stored bytea may be unaligned. */
static bool
may_have_key(const Reading *reading, const HmSideScan *scan)
{
	bytea *packed = DatumGetByteaPP(scan->values[HISTORY_FILTER]);
	Size size = VARSIZE_ANY_EXHDR(packed);

	if (size < sizeof(uint64))
		hm_report_damage(reading->store, "A block of its history has no filter.");
	return hm_filter_has(memcpy(palloc(size), VARDATA_ANY(packed), size), size / sizeof(uint64),
						 reading->hash);
}

/*
 * Visit the current block's events that are in range.  Those stored with HM_INSTANT_OWN get
 * 'own_instant', the instant at which their transaction committed.
 */
static void
read_block(const Reading *reading, const HmSideScan *scan, HmInstant own_instant)
{
	HmPayloadReader reader;

	if (DatumGetInt64(scan->values[HISTORY_FIRST_INSTANT]) > reading->range->until ||
		(reading->range->key != NULL && !may_have_key(reading, scan)))
		return;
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

static void
scan_tag(HmSideScan *scan, Oid relid, int64 tag, int64 xid, Snapshot snapshot)
{
	hm_side_scan(scan, HM_HISTORY, snapshot, 3, (int64[]){relid, tag, xid});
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

void
hm_history_read(const HmStore *store, const HmHistoryRange *range, Snapshot snapshot,
				void (*visit)(HmEvent *event, void *arg), void *arg)
{
	Reading reading = {store, range, snapshot, .visit = visit, .arg = arg};
	HmSideScan scan;
	HmLogRow commit;

	reading.hash = range->key != NULL ? hm_key_hash(store->key, range->key) : 0;
	reading.defaults = hm_history_defaults(store, snapshot);
	reading.per_block =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge block", ALLOCSET_DEFAULT_SIZES);

	scan_instants(&scan, store->relid, range->after, HM_INSTANT_OWN, snapshot);
	read_blocks(&reading, &scan, HM_INSTANT_NONE);

	hm_history_log_scan(&scan, store->relid, HM_LOG_COMMIT, range->after, range->until, snapshot);
	while (hm_history_log_next(&scan, &commit))
		read_transaction(&reading, commit.xid, commit.instant);
	hm_side_end(&scan);

	if (range->until == HM_INSTANT_OWN && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		read_transaction(&reading, hm_own_full_xid(), HM_INSTANT_OWN);
	MemoryContextDelete(reading.per_block);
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

void
hm_history_set_defaults(const HmStore *store, HeapTuple defaults)
{
	StringInfoData payload;
	HmSideScan scan;

	scan_tag(&scan, store->relid, DEFAULTS, 0, SnapshotSelf);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put_tuple(&payload, defaults, 0);
	add_row(store, DEFAULTS, DEFAULTS, (uint64[]){0}, 1, &payload, GetCurrentCommandId(true));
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
					   hm_key_hash(store->key, key)};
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
