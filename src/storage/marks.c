/*
 * marks.c
 *	  The "marks" relations.
 *
 * payload: the key tuple, then for each mark a StoredMark and, if it has one, its tuple.
 *
 * A crash empties an unlogged table, and its marks must go with it; hence the second relation.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "storage/index_loader.h"
#include "storage/marks.h"

enum
{
	MARKS_RELID,
	MARKS_HASH,
	MARKS_DELETED_AT,
	MARKS_PAYLOAD,
	MARKS_COLUMNS
};

enum
{
	NO_VALUES,
	OWN_VALUES, /* its tuple follows */
	SAME_VALUES /* as the last mark that had its own */
};

typedef struct StoredMark
{
	TimestampTz sent_at;
	int16 attnum;
	int16 kind;
	int32 values;
} StoredMark;

struct HmMarksLoader
{
	const HmStore *store;
	CommandId cid;
	Relation rel;
	List *indexes;
	List *entries; /* an HmIndexLoader for each */
};

static HmSideTable
side_table_for(bool logged)
{
	return logged ? HM_MARKS : HM_UNLOGGED_MARKS;
}

bool
hm_marks_exist(Oid relid, bool logged, Snapshot snapshot)
{
	HmSideScan scan;

	hm_side_scan(&scan, side_table_for(logged), snapshot, 1, (int64[]){relid});
	return hm_side_any(&scan);
}

void
hm_marks_scan(HmMarksScan *scan, const HmStore *store, Snapshot snapshot)
{
	scan->store = store;
	hm_side_scan(&scan->rows, side_table_for(store->logged), snapshot, 1, (int64[]){store->relid});
}

void
hm_marks_scan_from(HmMarksScan *scan, const HmStore *store, Snapshot snapshot, uint64 position)
{
	scan->store = store;
	hm_side_scan_range(&scan->rows, side_table_for(store->logged), snapshot, 1,
					   (int64[]){store->relid}, (int64) (position ^ PG_INT64_MIN), PG_INT64_MAX);
}

uint64
hm_marks_position(const HmMarksScan *scan)
{
	return (uint64) DatumGetInt64(scan->rows.values[MARKS_HASH]) ^ PG_INT64_MIN;
}

bool
hm_marks_next(HmMarksScan *scan)
{
	return hm_side_next(&scan->rows);
}

void
hm_marks_end(HmMarksScan *scan)
{
	hm_side_end(&scan->rows);
}

bool
hm_marks_deleted_at(const HmMarksScan *scan, TimestampTz *sent_at)
{
	if (scan->rows.isnull[MARKS_DELETED_AT])
		return false;
	*sent_at = DatumGetTimestampTz(scan->rows.values[MARKS_DELETED_AT]);
	return true;
}

Datum
hm_marks_payload(const HmMarksScan *scan)
{
	if (scan->rows.isnull[MARKS_PAYLOAD])
		hm_report_damage(scan->store, "A row of marks has no payload.");
	return scan->rows.values[MARKS_PAYLOAD];
}

static HeapTuple
get_tuple(HmPayloadReader *reader)
{
	HeapTupleData tuple;

	hm_payload_get_tuple(reader, &tuple);
	return heap_copytuple(&tuple);
}

void
hm_marks_put(StringInfo payload, List *marks)
{
	HeapTuple last = NULL;
	ListCell *cell;

	foreach (cell, marks)
	{
		HmMark *mark = lfirst(cell);
		StoredMark stored = {mark->sent_at, mark->attnum, mark->kind, NO_VALUES};

		if (mark->values != NULL)
			stored.values = mark->values == last ? SAME_VALUES : OWN_VALUES;
		hm_payload_put(payload, &stored, sizeof(stored));
		if (stored.values != OWN_VALUES)
			continue;
		hm_payload_put_tuple(payload, mark->values, 0);
		last = mark->values;
	}
}

List *
hm_marks_take(HmPayloadReader *reader, int count)
{
	HeapTuple last = NULL;
	List *marks = NIL;

	while (list_length(marks) < count && hm_payload_has_more(reader))
	{
		StoredMark *stored = hm_payload_get(reader, sizeof(StoredMark));
		HmMark *mark = palloc(sizeof(HmMark));

		if (stored->values == OWN_VALUES)
			last = get_tuple(reader);
		*mark = (HmMark){(HmMarkKind) stored->kind, stored->attnum, stored->sent_at,
						 stored->values != NO_VALUES ? last : NULL};
		marks = lappend(marks, mark);
	}
	return marks;
}

List *
hm_marks_decode(const HmStore *store, Datum payload, HeapTuple *key)
{
	HmPayloadReader reader;
	List *marks;

	hm_payload_open(&reader, payload, store, store->key_stamp);
	*key = get_tuple(&reader);
	marks = hm_marks_take(&reader, PG_INT32_MAX);
	pfree(reader.data);
	return marks;
}

List *
hm_marks_read(const HmMarksScan *scan, HeapTuple *key)
{
	return hm_marks_decode(scan->store, hm_marks_payload(scan), key);
}

static void
scan_hash(HmMarksScan *scan, const HmStore *store, uint64 hash, Snapshot snapshot)
{
	scan->store = store;
	hm_side_scan(&scan->rows, side_table_for(store->logged), snapshot, 2,
				 (int64[]){store->relid, (int64) hash});
}

/* Advance a scan of one hash to the row of 'key', and return its marks; NIL if it has none. */
static List *
find_key(HmMarksScan *scan, const Datum *key)
{
	while (hm_marks_next(scan))
	{
		HeapTuple tuple;
		List *marks = hm_marks_read(scan, &tuple);
		Datum found[INDEX_MAX_KEYS];

		hm_key_extract(scan->store->key, tuple, found);
		if (hm_key_compare(scan->store->key, found, key) == 0)
			return marks;
	}
	return NIL;
}

List *
hm_marks_get(const HmStore *store, const Datum *key, Snapshot snapshot)
{
	HmMarksScan scan;
	List *marks;

	scan_hash(&scan, store, hm_key_hash(store->key, key), snapshot);
	marks = find_key(&scan, key);
	hm_marks_end(&scan);
	return marks;
}

TransactionId
hm_marks_written_since(const HmStore *store, const Datum *key, Snapshot snapshot)
{
	TransactionId xid = InvalidTransactionId;
	HmMarksScan scan;

	scan_hash(&scan, store, hm_key_hash(store->key, key), SnapshotSelf);
	if (find_key(&scan, key) != NIL && hm_committed_since(scan.rows.row, snapshot))
		xid = HeapTupleHeaderGetXmin(scan.rows.row->t_data);
	hm_marks_end(&scan);
	return xid;
}

HmMark *
hm_marks_tombstone(List *marks)
{
	ListCell *cell;

	foreach (cell, marks)
		if (((HmMark *) lfirst(cell))->kind == HM_MARK_TOMBSTONE)
			return lfirst(cell);
	return NULL;
}

/* Fill in the columns of a key's row.  The payload is allocated in the current memory context. */
static void
form_row(const HmStore *store, const Datum *key, uint64 hash, List *marks, Datum *values,
		 bool *isnull)
{
	HmMark *tombstone = hm_marks_tombstone(marks);
	StringInfoData payload;

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put_tuple(&payload, hm_key_tuple(store->key, key), 0);
	hm_marks_put(&payload, marks);

	values[MARKS_RELID] = Int64GetDatum(store->relid);
	values[MARKS_HASH] = Int64GetDatum((int64) hash);
	values[MARKS_DELETED_AT] = TimestampTzGetDatum(tombstone != NULL ? tombstone->sent_at : 0);
	values[MARKS_PAYLOAD] = hm_payload_finish(&payload, store, store->key_stamp);
	memset(isnull, false, MARKS_COLUMNS * sizeof(bool));
	isnull[MARKS_DELETED_AT] = tombstone == NULL;
}

/*
 * Delete the key's row, if it has one.  Returns the command id to write its replacement under,
 * which is above 'cid' if the old row was written by 'cid' or later.
 */
static CommandId
delete_row(const HmStore *store, const Datum *key, uint64 hash, CommandId cid)
{
	HmMarksScan scan;

	/* The caller's lock on the key keeps others from changing the row, so SnapshotSelf is safe. */
	scan_hash(&scan, store, hash, SnapshotSelf);
	if (find_key(&scan, key) != NIL)
		cid = hm_side_delete(&scan.rows, cid);
	hm_marks_end(&scan);
	return cid;
}

void
hm_marks_set(const HmStore *store, const Datum *key, List *marks, CommandId cid)
{
	uint64 hash = hm_key_hash(store->key, key);
	Datum values[MARKS_COLUMNS];
	bool isnull[MARKS_COLUMNS];

	cid = delete_row(store, key, hash, cid);
	if (marks == NIL)
		return;
	form_row(store, key, hash, marks, values, isnull);
	hm_side_insert(side_table_for(store->logged), values, isnull, cid);
	pfree(DatumGetPointer(values[MARKS_PAYLOAD]));
}

bool
hm_marks_are_in_place(const HmMarksScan *scan, Snapshot snapshot)
{
	const HmStore *store = scan->store;
	Datum key[INDEX_MAX_KEYS];
	HeapTuple key_tuple;
	HmMarksScan lookup;
	bool in_place;

	if (!hm_payload_has_stamp(hm_marks_payload(scan), store, store->key_stamp))
		return false;
	hm_marks_read(scan, &key_tuple);
	hm_key_extract(store->key, key_tuple, key);
	scan_hash(&lookup, store, hm_key_hash(store->key, key), snapshot);
	in_place = find_key(&lookup, key) != NIL &&
			   ItemPointerEquals(&lookup.rows.row->t_self, &scan->rows.row->t_self);
	hm_marks_end(&lookup);
	return in_place;
}

void
hm_marks_put_in_place(HmMarksScan *scan, HmCombineMarks combine, void *arg, CommandId cid)
{
	const HmStore *store = scan->store;
	Datum key[INDEX_MAX_KEYS];
	HmMarksScan other;
	HeapTuple key_tuple;
	List *others;
	List *marks;

	/* An earlier call may have combined this row with another of its key, and deleted it. */
	if (!table_tuple_satisfies_snapshot(scan->rows.rel, scan->rows.scan->slot, SnapshotSelf))
		return;
	marks = hm_marks_read(scan, &key_tuple);
	hm_key_extract(store->key, key_tuple, key);
	cid = hm_side_delete(&scan->rows, cid);

	scan_hash(&other, store, hm_key_hash(store->key, key), SnapshotSelf);
	others = find_key(&other, key);
	if (others != NIL)
		marks = TransactionIdPrecedes(HeapTupleHeaderGetXmin(other.rows.row->t_data),
									  HeapTupleHeaderGetXmin(scan->rows.row->t_data))
					? combine(others, marks, arg)
					: combine(marks, others, arg);
	hm_marks_end(&other);
	hm_marks_set(store, key, marks, cid);
}

HmMarksLoader *
hm_marks_loader_begin(const HmStore *store, CommandId cid, int kilobytes)
{
	HmMarksLoader *loader = palloc(sizeof(HmMarksLoader));
	ListCell *cell;

	*loader = (HmMarksLoader){store, cid};
	loader->rel = hm_side_open_to_write(side_table_for(store->logged), &loader->indexes);
	foreach (cell, loader->indexes)
		loader->entries = lappend(loader->entries,
								  hm_index_loader_create(loader->rel, lfirst(cell),
														 kilobytes / list_length(loader->indexes)));
	return loader;
}

void
hm_marks_load(HmMarksLoader *loader, const Datum *key, List *marks, bool may_have_old)
{
	const HmStore *store = loader->store;
	uint64 hash = hm_key_hash(store->key, key);
	CommandId cid = may_have_old ? delete_row(store, key, hash, loader->cid) : loader->cid;
	Datum values[MARKS_COLUMNS];
	bool isnull[MARKS_COLUMNS];
	HeapTuple row;
	ListCell *index;
	ListCell *entries;

	if (marks == NIL)
		return;
	form_row(store, key, hash, marks, values, isnull);
	row = heap_form_tuple(RelationGetDescr(loader->rel), values, isnull);
	heap_insert(loader->rel, row, cid, HEAP_INSERT_NO_LOGICAL, NULL);
	forboth (index, loader->indexes, entries, loader->entries)
	{
		Datum index_values[INDEX_MAX_KEYS];
		bool index_isnull[INDEX_MAX_KEYS];

		hm_side_index_values(lfirst(index), values, isnull, index_values, index_isnull);
		hm_index_loader_add(lfirst(entries), index_values, index_isnull, &row->t_self);
	}
}

void
hm_marks_loader_end(HmMarksLoader *loader)
{
	ListCell *index;
	ListCell *entries;

	forboth (index, loader->indexes, entries, loader->entries)
	{
		hm_index_loader_flush(lfirst(entries));
		index_close(lfirst(index), NoLock);
	}
	table_close(loader->rel, NoLock);
}

void
hm_marks_keep_tombstones(const HmStore *store)
{
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmMarksScan scan;

	hm_marks_scan(&scan, store, SnapshotSelf);
	while (hm_marks_next(&scan))
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		Datum key[INDEX_MAX_KEYS];
		HeapTuple key_tuple;
		List *marks = hm_marks_read(&scan, &key_tuple);
		HmMark *tombstone = hm_marks_tombstone(marks);

		CHECK_FOR_INTERRUPTS();
		hm_key_extract(store->key, key_tuple, key);
		if (list_length(marks) > (tombstone != NULL))
			hm_marks_set(store, key, tombstone != NULL ? list_make1(tombstone) : NIL,
						 GetCurrentCommandId(true));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_marks_end(&scan);
	MemoryContextDelete(per_key);
}

void
hm_marks_forget(Oid relid)
{
	for (int logged = 0; logged <= 1; logged++)
	{
		HmSideScan scan;

		hm_side_scan(&scan, side_table_for(logged), SnapshotSelf, 1, (int64[]){relid});
		hm_side_delete_all(&scan, GetCurrentCommandId(true));
	}
}
