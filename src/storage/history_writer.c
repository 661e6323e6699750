/*
 * history_writer.c
 *	  Writing blocks of events.
 *
 * Compaction goes by key, and so mixes the events of many instants.  They are sorted by instant
 * before they are packed, so that reading a short range of instants reads little else.  Each block
 * has a Bloom filter of its keys.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "storage/filter.h"
#include "storage/history.h"
#include "storage/history_row.h"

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

static void
add_row(const HmStore *store, HmInstant first, HmInstant last, const uint64 *filter, uint32 nwords,
		StringInfo payload, CommandId cid)
{
	bytea *packed_filter = pack_filter(filter, nwords);
	Datum values[HISTORY_COLUMNS];

	values[HISTORY_RELID] = Int64GetDatum(store->relid);
	values[HISTORY_LAST_INSTANT] = Int64GetDatum(last);
	values[HISTORY_XID] = Int64GetDatum(is_under_xid(last) ? hm_own_full_xid() : 0);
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
	bool has_one_hash = true;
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
	{
		hm_filter_add(filter, nwords, events[i].hash);
		has_one_hash &= events[i].hash == events[0].hash;
	}
	if (own && has_one_hash && hm_side_exists(HM_HISTORY_BY_KEY))
		add_row(writer->store, key_tag(writer->store->relid, events[0].hash), OF_ONE_KEY, filter,
				nwords, payload, writer->cid);
	else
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
