/*
 * take_back.c
 *	  Finding cold keys, and making states of them.
 *
 * Rows are found in the heap's order before the gate is taken, and are looked at again after that.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/xlog.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "replication/slot.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"

#include "compact/take_back.h"
#include "index/part.h"
#include "read/group.h"
#include "read/merged.h"
#include "read/probe.h"
#include "read/stream.h"
#include "storage/marks.h"
#include "storage/state.h"
#include "table/cache.h"
#include "table/counters.h"
#include "table/locks.h"
#include "table/record_check.h"
#include "util/delay.h"
#include "util/tuning.h"

/* A step ends after so many keys or bytes, as statements wait for it, or after so many pages. */
#define KEYS_PER_STEP 100000
#define BYTES_PER_STEP (32 << 20)
#define PAGES_PER_STEP 100000

/* A larger row stays in the heap, whose TOAST table has no limit on the sum of its values. */
#define MAX_ROW_BYTES (128 << 20)

typedef struct Step
{
	HmReader reader; /* under a snapshot taken with the gate */
	TransactionId horizon;
	CommandId cid;
	HmRecordCheck *check;
	bool may_have_marks;
	HmSort *sort; /* of the key columns and a bytea with the state */
	int64 keys;
} Step;

/*
 * A decoding plugin would see the deletions.  A physical slot holds back the catalogs only for a
 * standby that decodes.
 */
static bool
may_be_decoded(void)
{
	bool found = false;

	if (!XLogLogicalInfoActive())
		return false;
	LWLockAcquire(ReplicationSlotControlLock, LW_SHARED);
	for (int i = 0; i < max_replication_slots; i++)
	{
		const ReplicationSlot *slot = &ReplicationSlotCtl->replication_slots[i];

		found |=
			slot->in_use && (SlotIsLogical(slot) ? slot->data.database == MyDatabaseId
												 : TransactionIdIsValid(slot->data.catalog_xmin));
	}
	LWLockRelease(ReplicationSlotControlLock);
	return found;
}

bool
hm_may_take_back(HmReader *reader)
{
	return hm_table_is_sorted(reader->table) && !may_be_decoded() &&
		   (!hm_base_is_empty(reader) || hm_reader_may_have_marks(reader));
}

static int64
keys_per_step(void)
{
	return hm_max_slice_keys > 0 ? hm_max_slice_keys : KEYS_PER_STEP;
}

static bool
is_cold(HeapTuple tuple, TransactionId horizon)
{
	return TransactionIdPrecedes(HeapTupleHeaderGetXmin(tuple->t_data), horizon);
}

static int
compare_extents(const void *a, const void *b)
{
	BlockNumber first = ((const HmExtent *) a)->block;
	BlockNumber second = ((const HmExtent *) b)->block;

	return (first > second) - (first < second);
}

/* The blocks of the bottom runs, in order, each extent with its length as its number */
static HmExtent *
extents_of_bottom(const HmManifest *manifest, int *count)
{
	StringInfoData extents;

	initStringInfo(&extents);
	for (int i = 0; i < manifest->nbottom; i++)
	{
		const HmPages *pages = &manifest->bottom[i]->pages;

		for (uint32 n = 0; n < pages->nextents; n++)
		{
			uint32 end = n + 1 < pages->nextents ? pages->extents[n + 1].number : pages->count;
			HmExtent extent = {end - pages->extents[n].number, pages->extents[n].block};

			appendBinaryStringInfo(&extents, (char *) &extent, sizeof(extent));
		}
	}
	*count = extents.len / (int) sizeof(HmExtent);
	qsort(extents.data, *count, sizeof(HmExtent), compare_extents);
	return (HmExtent *) extents.data;
}

/* The bytes of a row with its TOASTed values, which stay compressed */
static Size
flat_size(HeapTuple row, TupleDesc desc)
{
	Size size = row->t_len;

	for (int i = 0; HeapTupleHasExternal(row) && i < desc->natts; i++)
	{
		bool isnull;
		Datum value = heap_getattr(row, i + 1, desc, &isnull);

		if (!isnull && TupleDescAttr(desc, i)->attlen == -1)
			size += toast_datum_size(value);
	}
	return size;
}

/* Append the TIDs of a page's cold rows, and return their bytes. */
static Size
find_on_page(HmReader *reader, Buffer buffer, TransactionId horizon, StringInfo tids)
{
	Page page = BufferGetPage(buffer);
	Size bytes = 0;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= PageGetMaxOffsetNumber(page); offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTupleData row = {ItemIdGetLength(item), .t_tableOid = reader->table->relid};

		if (!ItemIdIsNormal(item))
			continue;
		row.t_data = (HeapTupleHeader) PageGetItem(page, item);
		ItemPointerSet(&row.t_self, BufferGetBlockNumber(buffer), offset);
		if (!HeapTupleSatisfiesVisibility(&row, reader->snapshot, buffer) ||
			!is_cold(&row, horizon))
			continue;
		appendBinaryStringInfo(tids, (char *) &row.t_self, sizeof(ItemPointerData));
		bytes += flat_size(&row, RelationGetDescr(reader->rel));
	}
	UnlockReleaseBuffer(buffer);
	return bytes;
}

/* Returns whether it has come to the end of the heap. */
static bool
find_rows(HmReader *reader, HmTakeBack *pass, TransactionId horizon, StringInfo tids)
{
	BlockNumber nblocks = hm_base_is_empty(reader) ? 0 : RelationGetNumberOfBlocks(reader->rel);
	int nextents;
	HmExtent *extent = extents_of_bottom(reader->manifest, &nextents);
	HmExtent *last = extent + nextents;
	Size bytes = 0;

	for (int pages = 0; pass->next_block < nblocks;)
	{
		if (pages == PAGES_PER_STEP || bytes >= BYTES_PER_STEP ||
			tids->len / (int64) sizeof(ItemPointerData) >= keys_per_step())
			return false;
		if (extent < last && extent->block <= pass->next_block)
		{
			pass->next_block = Max(pass->next_block, extent->block + extent->number);
			extent++;
			continue;
		}
		CHECK_FOR_INTERRUPTS();
		hm_delay_point();
		bytes += find_on_page(reader, ReadBuffer(reader->rel, pass->next_block++), horizon, tids);
		pages++;
	}
	return true;
}

/* Copies of the next keys that have cold marks and no row.  Returns whether there are no more. */
static bool
find_tombstones(HmReader *reader, HmTakeBack *pass, TransactionId horizon, List **keys)
{
	const HmTable *table = reader->table;
	HmMarksScan scan;
	HmProbe probe;
	bool more;

	if (!hm_reader_may_have_marks(reader))
		return true;
	hm_probe_begin(&probe, reader->rel, table, reader->snapshot);
	hm_marks_scan_from(&scan, table->store, reader->snapshot, pass->next_marks);
	for (int64 left = keys_per_step(); (more = hm_marks_next(&scan)) && left > 0; left--)
	{
		Datum key[INDEX_MAX_KEYS];
		HeapTuple key_tuple;

		CHECK_FOR_INTERRUPTS();
		if (!is_cold(scan.rows.row, horizon))
			continue;
		hm_marks_read(&scan, &key_tuple);
		hm_key_extract(table->key, key_tuple, key);
		if (hm_probe_first(&probe, key) == NULL)
			*keys = lappend(*keys, key_tuple);
	}

	/* Keys of a type with no hash function share one, and the next step goes past them all. */
	if (more)
		pass->next_marks = Max(hm_marks_position(&scan), pass->next_marks + 1);
	hm_marks_end(&scan);
	hm_probe_end(&probe);
	return !more;
}

static void
note_barrier(HmEntry *entry, void *found)
{
	*(bool *) found |= (entry->flags & HM_ENTRY_BARRIER) != 0;
}

static bool
has_barrier(Step *step, const Datum *key)
{
	bool found = false;

	hm_reader_visit_key(&step->reader, key, true, note_barrier, &found);
	return found;
}

/* Make the key's state, and delete its marks.  'row' has no TOAST pointer, and may be NULL. */
static void
add_state(Step *step, const Datum *key, HeapTuple row, List *marks)
{
	const HmTable *table = step->reader.table;
	TupleDesc desc = table->key->desc;
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));
	Datum sorted[INDEX_MAX_KEYS + 1];
	HmEntry state;

	heap_deform_tuple(row != NULL ? row : hm_key_tuple(table->key, key), desc, values, isnull);
	hm_state_form(&state, desc, values, isnull, row != NULL, hm_state_pack_marks(marks));
	state.xmin = row != NULL ? HeapTupleHeaderGetRawXmin(row->t_data) : InvalidTransactionId;
	state.is_copy = false;
	memcpy(sorted, key, table->key->ncolumns * sizeof(Datum));
	sorted[table->key->ncolumns] = PointerGetDatum(hm_entry_pack(&state));
	hm_sort_put(step->sort, sorted, NULL);
	if (marks != NIL)
		hm_marks_set(table->store, key, NIL, step->cid);
	step->keys++;
}

/* Delete a row from the heap and make its state, if it is still cold and may stay outside. */
static void
take_row(Step *step, ItemPointer tid)
{
	HmReader *reader = &step->reader;
	TupleDesc desc = RelationGetDescr(reader->rel);
	HeapTupleData found = {.t_self = *tid};
	Datum key[INDEX_MAX_KEYS];
	TM_FailureData failure;
	Buffer buffer;
	HeapTuple row;

	if (!heap_fetch(reader->rel, reader->snapshot, &found, &buffer, false))
		return;
	row = heap_copytuple(&found);
	ReleaseBuffer(buffer);
	if (!is_cold(row, step->horizon) || flat_size(row, desc) > MAX_ROW_BYTES)
		return;
	if (HeapTupleHasExternal(row))
		row = toast_flatten_tuple(row, desc);
	hm_key_extract(reader->table->key, row, key);
	if (has_barrier(step, key) || !hm_record_can_wait(step->check, row) ||
		heap_delete(reader->rel, tid, step->cid, InvalidSnapshot, false, &failure, false) != TM_Ok)
		return;
	hm_count_changes(reader->table->relid, -1);
	add_state(step, key, row,
			  step->may_have_marks ? hm_marks_get(reader->table->store, key, reader->snapshot)
								   : NIL);
}

/* Whoever has changed the key since it was found has given it a row, or other marks. */
static void
take_tombstone(Step *step, HeapTuple key_tuple, Snapshot found_under)
{
	HmReader *reader = &step->reader;
	const HmTable *table = reader->table;
	Datum key[INDEX_MAX_KEYS];
	List *marks;

	hm_key_extract(table->key, key_tuple, key);
	marks = hm_marks_get(table->store, key, reader->snapshot);
	if (marks != NIL && !has_barrier(step, key) &&
		!TransactionIdIsValid(hm_marks_written_since(table->store, key, found_under)) &&
		!hm_probe_once(reader->rel, table, key, RegisterSnapshot(reader->snapshot)))
		add_state(step, key, NULL, marks);
}

static void
write_run(Step *step, HmInstant instant)
{
	const HmTable *table = step->reader.table;
	HmPartMaker *parts =
		hm_part_maker_begin(step->reader.rel, table, maintenance_work_mem / 4, false);
	HmRunWriter *writer =
		hm_run_writer_begin(&(HmOrigin){table->store, step->cid, instant}, 0, parts);
	TupleTableSlot *row;

	while ((row = hm_sort_next(step->sort)) != NULL)
	{
		HmEntry *state = hm_entry_unpack(row->tts_values[table->key->ncolumns]);

		hm_run_writer_add(writer, state, hm_key_hash(table->key, row->tts_values));
		pfree(state);
	}
	hm_count_work(table->relid, HM_BYTES_MERGED, hm_run_writer_end(writer));
	hm_part_maker_end(parts);
}

static void
take_keys(Step *step, StringInfo tids, List *tombstones, Snapshot found_under)
{
	MemoryContext caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES));
	ListCell *cell;

	for (int at = 0; at < tids->len; at += sizeof(ItemPointerData))
	{
		CHECK_FOR_INTERRUPTS();
		take_row(step, (ItemPointer) (tids->data + at));
		MemoryContextReset(CurrentMemoryContext);
	}
	foreach (cell, tombstones)
	{
		CHECK_FOR_INTERRUPTS();
		take_tombstone(step, lfirst(cell), found_under);
		MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextDelete(MemoryContextSwitchTo(caller));
}

void
hm_take_back(HmReader *reader, HmTakeBack *pass, HmInstant instant, CommandId cid)
{
	const HmTable *table = reader->table;
	Step step = {.horizon = GetOldestNonRemovableTransactionId(reader->rel), .cid = cid};
	List *tombstones = NIL;
	StringInfoData tids;

	if (TransactionIdIsValid(pass->written_before) &&
		TransactionIdPrecedes(pass->written_before, step.horizon))
		step.horizon = pass->written_before;
	initStringInfo(&tids);
	if (find_rows(reader, pass, step.horizon, &tids) && tids.len == 0)
		pass->is_done = find_tombstones(reader, pass, step.horizon, &tombstones);

	/* A slot that is made from here on waits for this transaction, and so does not decode it. */
	(void) GetCurrentTransactionId();
	pass->is_done |= may_be_decoded();
	if ((tids.len == 0 && tombstones == NIL) || may_be_decoded())
		return;

	hm_gate_await_append_mode(table->relid);
	if (!hm_reader_open_latest(&step.reader, reader->rel))
		return;
	step.check = hm_record_check_create(reader->table);
	step.may_have_marks = hm_reader_may_have_marks(&step.reader);
	step.sort =
		hm_key_sort_begin(table->key, 1, (Oid[]){BYTEAOID}, 0, false, maintenance_work_mem / 2);
	hm_note_write(table->relid, cid, false);
	take_keys(&step, &tids, tombstones, reader->snapshot);
	write_run(&step, instant);
	hm_sort_end(step.sort);
	hm_reader_close_latest(&step.reader);
	if (step.keys == 0)
		hm_gate_leave_append_mode(table->relid);
	pass->keys += step.keys;
}
