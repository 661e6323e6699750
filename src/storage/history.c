/*
 * history.c
 *	  Reading blocks of events.
 */
#include "postgres.h"

#include "access/xact.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "merge/left_out.h"
#include "storage/history.h"
#include "storage/history_log.h"
#include "storage/history_row.h"

#define FEW_RECORDS 64

typedef struct Reading
{
	const HmStore *store;
	const HmHistoryRange *range;
	Snapshot snapshot;
	uint64 *hashes; /* of the range's keys, each once */
	int64 nhashes;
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

static int
compare_hashes(const void *a, const void *b)
{
	return (*(const uint64 *) a > *(const uint64 *) b) -
		   (*(const uint64 *) a < *(const uint64 *) b);
}

static void
hash_keys(Reading *reading)
{
	HmKey *key = reading->store->key;
	int64 count = hm_range_key_count(reading->range);

	reading->hashes = palloc(count * sizeof(uint64));
	for (int64 i = 0; i < count; i++)
		reading->hashes[i] = hm_key_hash(key, hm_range_key(reading->range, key, i));
	qsort(reading->hashes, count, sizeof(uint64), compare_hashes);
	reading->nhashes = (int64) qunique(reading->hashes, count, sizeof(uint64), compare_hashes);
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

/*
 * Visit the current block's events that are in range.  Those stored with HM_INSTANT_OWN get
 * 'own_instant', the instant at which their transaction committed.  If that is HM_INSTANT_NONE, it
 * is looked up.
 */
static void
read_block(const Reading *reading, const HmSideScan *scan, HmInstant own_instant)
{
	HmPayloadReader reader;

	if (DatumGetInt64(scan->values[HISTORY_RELID]) != reading->store->relid ||
		DatumGetInt64(scan->values[HISTORY_FIRST_INSTANT]) > reading->range->until ||
		(reading->range->key != NULL &&
		 !may_have_key(reading->store, scan, reading->hashes, reading->nhashes)))
		return;
	if (own_instant == HM_INSTANT_NONE &&
		is_under_xid(DatumGetInt64(scan->values[HISTORY_LAST_INSTANT])))
	{
		own_instant = hm_instant_of_transaction(
			reading->store->relid, DatumGetInt64(scan->values[HISTORY_XID]), reading->snapshot);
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

static bool
has_tag(const Reading *reading, int64 tag)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_HISTORY, reading->snapshot, 2, (int64[]){reading->store->relid, tag});
	return hm_side_any(&scan);
}

/* Read the blocks with that tag of each commit in the range, and of this transaction if it is. */
static void
read_each_transaction(const Reading *reading, int64 tag)
{
	const HmHistoryRange *range = reading->range;
	Oid relid = reading->store->relid;
	HmSideScan commits;
	HmSideScan scan;
	HmLogRow commit;

	hm_history_log_scan(&commits, relid, HM_LOG_COMMIT, range->after, range->until,
						reading->snapshot);
	while (hm_history_log_next(&commits, &commit))
	{
		scan_tag(&scan, relid, tag, commit.xid, reading->snapshot);
		read_blocks(reading, &scan, commit.instant);
	}
	hm_side_end(&commits);

	if (range->until != HM_INSTANT_OWN || !TransactionIdIsValid(GetTopTransactionIdIfAny()))
		return;
	scan_tag(&scan, relid, tag, hm_own_full_xid(), reading->snapshot);
	read_blocks(reading, &scan, HM_INSTANT_OWN);
}

/* Few blocks pass the filter for given keys, so scan all from the range's lowest id in one go. */
static void
read_keys_under_xids(const Reading *reading)
{
	const HmHistoryRange *range = reading->range;
	Oid relid = reading->store->relid;
	int64 lowest = PG_INT64_MAX;
	int64 highest = 0;
	HmSideScan scan;
	HmLogRow commit;

	if (range->until == HM_INSTANT_OWN && TransactionIdIsValid(GetTopTransactionIdIfAny()))
		lowest = highest = hm_own_full_xid();
	hm_history_log_scan(&scan, relid, HM_LOG_COMMIT, range->after, range->until, reading->snapshot);
	while (hm_history_log_next(&scan, &commit))
	{
		lowest = Min(lowest, commit.xid);
		highest = Max(highest, commit.xid);
	}
	hm_side_end(&scan);

	hm_side_scan_range(&scan, HM_HISTORY, reading->snapshot, 2, (int64[]){relid, UNDER_XID}, lowest,
					   highest);
	read_blocks(reading, &scan, HM_INSTANT_NONE);
}

/* Read the blocks that are of one of the range's keys alone.  The hashes are distinct. */
static void
read_keys_by_hash(const Reading *reading)
{
	for (int64 i = 0; i < reading->nhashes; i++)
	{
		HmSideScan scan;

		hm_side_scan(&scan, HM_HISTORY_BY_KEY, reading->snapshot, 1,
					 (int64[]){key_tag(reading->store->relid, reading->hashes[i])});
		read_blocks(reading, &scan, HM_INSTANT_NONE);
	}
}

/* Do the range's commits have so few records that reading them all beats searching for the keys? */
static bool
is_short(const Reading *reading)
{
	int64 records = 0;
	HmSideScan scan;
	HmLogRow commit;

	hm_history_log_scan(&scan, reading->store->relid, HM_LOG_COMMIT, reading->range->after,
						reading->range->until, reading->snapshot);
	while (records <= FEW_RECORDS && hm_history_log_next(&scan, &commit))
		records += Max(commit.records, 1);
	hm_side_end(&scan);
	return records <= FEW_RECORDS;
}

void
hm_history_read(const HmStore *store, const HmHistoryRange *range, Snapshot snapshot,
				void (*visit)(HmEvent *event, void *arg), void *arg)
{
	Reading reading = {store, range, snapshot, .visit = visit, .arg = arg};
	HmSideScan scan;
	bool by_key;

	hash_keys(&reading);
	reading.defaults = hm_history_defaults(store, snapshot);
	reading.per_block =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge block", ALLOCSET_DEFAULT_SIZES);

	scan_instants(&scan, store->relid, range->after, HM_INSTANT_OWN, snapshot);
	read_blocks(&reading, &scan, HM_INSTANT_NONE);

	/* This transaction's own writes are not in the log, and may be many. */
	by_key = range->key != NULL && (range->until == HM_INSTANT_OWN || !is_short(&reading));
	if (has_tag(&reading, UNDER_XID))
	{
		if (by_key)
			read_keys_under_xids(&reading);
		else
			read_each_transaction(&reading, UNDER_XID);
	}
	if (has_tag(&reading, OF_ONE_KEY))
	{
		if (by_key)
			read_keys_by_hash(&reading);
		else
			read_each_transaction(&reading, OF_ONE_KEY);
	}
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
