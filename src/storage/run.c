/*
 * run.c
 *	  Writing and reading runs.
 *
 * header payload:	RunHeader, the filter, nblocks + 1 key tuples
 * block payload:	BlockHeader, entries
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/payload.h"
#include "storage/run.h"
#include "storage/virtual_tid.h"

enum
{
	BLOCKS_RUN,
	BLOCKS_PART,
	BLOCKS_STORE,
	BLOCKS_PAYLOAD,
	BLOCKS_COLUMNS
};

typedef struct RunHeader
{
	int64 nentries;
	int64 nbytes;
	uint32 nblocks;
	uint32 filter_words;
	uint32 entry_flags;	  /* of all its entries together */
	TransactionId sender; /* see HmOrigin */
} RunHeader;

typedef struct BlockHeader
{
	int64 run;
	uint32 number;
	uint32 first_entry; /* its place in the run */
	uint32 nentries;
	uint32 unused;
} BlockHeader;

/* What is left of a heap page beside the row's header and other columns */
#define MAX_BLOCK_BYTES (MaxHeapTupleSize - MAXALIGN(SizeofHeapTupleHeader) - 4 * sizeof(int64))
#define MAX_BLOCK_ENTRIES (1 << HM_TID_INDEX_BITS)

/* These bound the size of a header, and the writer's memory. */
#define MAX_RUN_ENTRIES (1 << 19)
#define MAX_FENCE_BYTES (4 << 20)

struct HmRunWriter
{
	HmOrigin origin;
	MemoryContext context;
	MemoryContext scratch;

	int64 id; /* 0 between runs */
	HmArrival arrival;
	RunHeader header;
	uint64 *hashes;
	int64 max_hashes;
	StringInfoData fences;

	StringInfoData block;
	int block_header_at;
	uint32 block_entries;
	int last_entry_at;
};

HmRunWriter *
hm_run_writer_begin(const HmOrigin *origin)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge run writer", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmRunWriter *writer = palloc0(sizeof(HmRunWriter));

	writer->origin = *origin;
	writer->context = context;
	writer->scratch = AllocSetContextCreate(context, "hudimerge block", ALLOCSET_DEFAULT_SIZES);
	writer->max_hashes = 1024;
	writer->hashes = palloc(writer->max_hashes * sizeof(uint64));
	initStringInfo(&writer->fences);
	initStringInfo(&writer->block);
	MemoryContextSwitchTo(caller);
	return writer;
}

/* Append the tuple's key to the fences of the run being written. */
static void
add_fence(HmRunWriter *writer, HeapTupleData tuple)
{
	HmKey *key = writer->origin.store->key;
	MemoryContext caller = MemoryContextSwitchTo(writer->scratch);
	Datum values[INDEX_MAX_KEYS];

	hm_key_extract(key, &tuple, values);
	hm_payload_put_tuple(&writer->fences, hm_key_tuple(key, values), 0);
	MemoryContextSwitchTo(caller);
}

/* Store the block being filled as a row of "blocks". */
static void
write_block(HmRunWriter *writer)
{
	const HmStore *store = writer->origin.store;
	MemoryContext caller = MemoryContextSwitchTo(writer->scratch);
	BlockHeader *header = (BlockHeader *) (writer->block.data + writer->block_header_at);
	Datum values[BLOCKS_COLUMNS];
	ItemPointerData tid;

	Assert(writer->block_entries > 0);
	header->nentries = writer->block_entries;
	values[BLOCKS_RUN] = Int64GetDatum(writer->id);
	values[BLOCKS_PART] = Int64GetDatum(header->number);
	values[BLOCKS_STORE] = Int64GetDatum(store->id);
	values[BLOCKS_PAYLOAD] = hm_payload_finish(&writer->block, store, store->rule_stamp);
	tid = hm_side_insert(HM_BLOCKS, values, NULL, writer->origin.cid);

	/* A row that no virtual TID can name must fail here, and not when it is read. */
	(void) hm_tid_of_record(HM_TID_IN_RUN, &tid, 0);

	writer->header.nblocks++;
	writer->header.nbytes += writer->block.len;
	writer->block_entries = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
	CHECK_FOR_INTERRUPTS();
}

/* Add the run's last key as its closing fence, then store its last block and its header. */
static void
finish_run(HmRunWriter *writer)
{
	const HmStore *store = writer->origin.store;
	RunHeader *header = &writer->header;
	HmPayloadReader last = {.next = writer->block.data + writer->last_entry_at,
							.end = writer->block.data + writer->block.len};
	HeapTupleData last_tuple;
	MemoryContext caller;
	StringInfoData payload;
	uint64 *filter;

	Assert(writer->id != 0 && writer->block_entries > 0);
	hm_payload_get_tuple(&last, &last_tuple);
	add_fence(writer, last_tuple);
	write_block(writer);

	caller = MemoryContextSwitchTo(writer->scratch);
	header->sender = writer->origin.sender;
	header->filter_words = hm_filter_size(header->nentries);
	filter = palloc0(header->filter_words * sizeof(uint64));
	for (int64 i = 0; i < header->nentries; i++)
		hm_filter_add(filter, header->filter_words, writer->hashes[i]);

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put(&payload, header, sizeof(RunHeader));
	hm_payload_put(&payload, filter, header->filter_words * sizeof(uint64));
	hm_payload_put(&payload, writer->fences.data, writer->fences.len);
	hm_delta_add_to_directory(&writer->origin, writer->id, &writer->arrival,
							  hm_payload_finish(&payload, store, store->rule_stamp));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
	writer->id = 0;
}

static void
start_block(HmRunWriter *writer, const HmEntry *first)
{
	BlockHeader header = {writer->id, writer->header.nblocks, (uint32) writer->header.nentries};

	hm_payload_start(&writer->block);
	writer->block_header_at = writer->block.len;
	hm_payload_put(&writer->block, &header, sizeof(header));
	add_fence(writer, first->tuple);
}

void
hm_run_writer_add(HmRunWriter *writer, const HmEntry *entry, uint64 hash)
{
	Size size = hm_payload_tuple_size(&entry->tuple) +
				(entry->flags & HM_ENTRY_REPACKED ? sizeof(HmArrival) : 0);

	if (writer->block_entries == MAX_BLOCK_ENTRIES ||
		(writer->block_entries > 0 && writer->block.len + size > MAX_BLOCK_BYTES))
	{
		if (writer->header.nentries >= MAX_RUN_ENTRIES || writer->fences.len >= MAX_FENCE_BYTES)
			finish_run(writer);
		else
			write_block(writer);
	}
	if (writer->id == 0)
	{
		writer->id = hm_draw_instant();
		writer->arrival = entry->arrival;
		memset(&writer->header, 0, sizeof(RunHeader));
		resetStringInfo(&writer->fences);
	}
	if (writer->block_entries == 0)
		start_block(writer, entry);

	writer->last_entry_at = writer->block.len;
	hm_entry_put(&writer->block, entry);
	writer->block_entries++;

	if (writer->header.nentries == writer->max_hashes)
	{
		writer->max_hashes *= 2;
		writer->hashes = repalloc(writer->hashes, writer->max_hashes * sizeof(uint64));
	}
	writer->hashes[writer->header.nentries++] = hash;
	writer->header.entry_flags |= entry->flags;
	writer->arrival.sent_at = Min(writer->arrival.sent_at, entry->arrival.sent_at);
}

void
hm_run_writer_end(HmRunWriter *writer)
{
	if (writer->id != 0)
		finish_run(writer);
	MemoryContextDelete(writer->context);
}

/*
 * Copy the fences' by-reference values into the run's context, so that the payload can be freed.
 * Keeping the tuples would cost a null bit for every column of the table in each fence.
 */
static void
copy_fences(const HmKey *key, HmRun *run)
{
	for (int column = 0; column < key->ncolumns; column++)
	{
		Form_pg_attribute attr = TupleDescAttr(key->desc, key->columns[column].attnum - 1);
		Datum *first = &run->fences[column];
		Datum *end = first + (Size) (run->nblocks + 1) * key->ncolumns;
		Size total = 0;
		char *copy;

		if (attr->attbyval)
			continue;
		for (Datum *value = first; value < end; value += key->ncolumns)
			total += MAXALIGN(datumGetSize(*value, false, attr->attlen));
		copy = MemoryContextAlloc(run->context, total);
		for (Datum *value = first; value < end; value += key->ncolumns)
		{
			Size size = datumGetSize(*value, false, attr->attlen);

			*value = PointerGetDatum(memcpy(copy, DatumGetPointer(*value), size));
			copy += MAXALIGN(size);
		}
	}
}

HmRun *
hm_run_read_header(const HmDeltaScan *scan, MemoryContext context)
{
	HmKey *key = scan->store->key;
	HmEntry shared = {0};
	MemoryContext caller;
	HmPayloadReader reader;
	RunHeader *header;
	Size filter_size;
	HmRun *run;

	hm_delta_describe(scan, &shared);
	hm_payload_open(&reader, hm_delta_payload(scan), scan->store, scan->store->rule_stamp);
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge run", ALLOCSET_SMALL_SIZES));
	run = palloc0(sizeof(HmRun));
	run->context = CurrentMemoryContext;
	run->id = hm_delta_id(scan);
	run->shared = shared;

	header = hm_payload_get(&reader, sizeof(RunHeader));
	if (TransactionIdIsValid(header->sender))
		run->shared.xmin = header->sender;
	run->nentries = header->nentries;
	run->nbytes = header->nbytes + (reader.end - reader.data);
	run->has_barriers = (header->entry_flags & HM_ENTRY_BARRIER) != 0;
	run->repacked = (header->entry_flags & HM_ENTRY_REPACKED) != 0;
	run->nblocks = (int) header->nblocks;
	run->filter_words = header->filter_words;
	filter_size = header->filter_words * sizeof(uint64);
	run->filter = memcpy(palloc(filter_size), hm_payload_get(&reader, filter_size), filter_size);
	run->fences = palloc(sizeof(Datum) * (run->nblocks + 1) * key->ncolumns);
	for (int i = 0; i <= run->nblocks; i++)
	{
		HeapTupleData fence;

		hm_payload_get_tuple(&reader, &fence);
		hm_key_extract(key, &fence, hm_run_fence(scan->store, run, i));
	}
	copy_fences(key, run);
	pfree(reader.data);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(run->context, context);
	return run;
}

void
hm_run_free(HmRun *run)
{
	MemoryContextDelete(run->context);
}

void
hm_run_drop_filter(HmRun *run)
{
	static const uint64 everything = PG_UINT64_MAX;

	Assert(run->filter != &everything);
	pfree(unconstify(uint64 *, run->filter));
	run->filter = &everything;
	run->filter_words = 1;
}

int
hm_run_seek(const HmStore *store, const HmRun *run, HmKeyLocator locate, void *arg)
{
	int low = 0;
	int high = run->nblocks;

	/* A block's keys go up to and including the fence that follows it. */
	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (locate(hm_run_fence(store, run, middle + 1), arg) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low < run->nblocks && locate(hm_run_fence(store, run, low), arg) > 0)
		return run->nblocks;
	return low;
}

int
hm_run_seek_last(const HmStore *store, const HmRun *run, HmKeyLocator locate, void *arg)
{
	int low = 0;
	int high = run->nblocks;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (locate(hm_run_fence(store, run, middle), arg) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low > 0 && locate(hm_run_fence(store, run, low), arg) < 0)
		return -1;
	return low - 1;
}

/* Open the payload of the current row of "blocks", and check that it belongs to that row. */
static BlockHeader *
open_block(const HmStore *store, HmSideScan *scan, HmPayloadReader *reader)
{
	BlockHeader *header;

	if (scan->isnull[BLOCKS_PAYLOAD])
		hm_report_damage(store, "A block has no payload.");
	hm_payload_open(reader, scan->values[BLOCKS_PAYLOAD], store, store->rule_stamp);
	header = hm_payload_get(reader, sizeof(BlockHeader));
	if (header->run != DatumGetInt64(scan->values[BLOCKS_RUN]) ||
		header->number != DatumGetInt64(scan->values[BLOCKS_PART]))
		hm_report_damage(store, "A block is not where it belongs.");
	return header;
}

void
hm_run_read_block(const HmStore *store, const HmRun *run, int number, Snapshot snapshot,
				  HmBlock *block)
{
	HmSideScan scan;
	HmPayloadReader reader;
	BlockHeader *header;

	Assert(number >= 0 && number < run->nblocks);
	hm_side_scan(&scan, HM_BLOCKS, snapshot, 2, (int64[]){run->id, number});
	if (!hm_side_next(&scan))
		hm_report_damage(store, "A block of a run is missing.");
	header = open_block(store, &scan, &reader);

	block->memory = reader.data;
	block->first_entry = header->first_entry;
	block->nentries = (int) header->nentries;
	block->entries = palloc(block->nentries * sizeof(HmEntry));
	for (int i = 0; i < block->nentries; i++)
	{
		HmEntry *entry = &block->entries[i];

		*entry = run->shared;
		entry->arrival.step += header->first_entry + i;
		hm_entry_get(&reader, entry);
		entry->tuple.t_self = hm_tid_of_record(HM_TID_IN_RUN, &scan.row->t_self, i);
	}
	hm_side_end(&scan);
}

void
hm_block_free(HmBlock *block)
{
	pfree(block->memory);
	pfree(block->entries);
}

typedef struct Bound
{
	HmKey *definition;
	const Datum *key;
} Bound;

/* An HmKeyLocator for the range of all keys above the bound. */
static int
locate_above(const Datum *values, void *arg)
{
	Bound *bound = arg;

	return hm_key_compare(bound->definition, values, bound->key) > 0 ? 0 : -1;
}

int64
hm_run_count_through(const HmStore *store, const HmRun *run, const Datum *key, Snapshot snapshot)
{
	Bound bound = {store->key, key};
	int number = hm_run_seek(store, run, locate_above, &bound);
	HmBlock block;
	int count = 0;

	if (number == run->nblocks)
		return run->nentries;
	hm_run_read_block(store, run, number, snapshot, &block);
	for (; count < block.nentries; count++)
	{
		Datum values[INDEX_MAX_KEYS];

		hm_key_extract(store->key, &block.entries[count].tuple, values);
		if (locate_above(values, &bound) == 0)
			break;
	}
	hm_block_free(&block);
	return block.first_entry + count;
}

HeapTuple
hm_run_fetch_tuple(const HmStore *store, ItemPointer tid)
{
	ItemPointerData row;
	uint32 index = hm_tid_locate_record(tid, &row);
	HmSideScan scan;
	HeapTuple tuple = NULL;

	if (hm_side_fetch(&scan, HM_BLOCKS, SnapshotAny, &row) &&
		DatumGetInt64(scan.values[BLOCKS_STORE]) == store->id)
	{
		HmPayloadReader reader;
		HmEntry entry;

		if (index < open_block(store, &scan, &reader)->nentries)
		{
			for (uint32 i = 0; i <= index; i++)
				hm_entry_get(&reader, &entry);
			tuple = heap_copytuple(&entry.tuple);
		}
		pfree(reader.data);
	}
	hm_side_end(&scan);
	return tuple;
}

void
hm_run_delete(HmDeltaScan *scan, CommandId cid)
{
	HmSideScan blocks;

	hm_side_scan(&blocks, HM_BLOCKS, scan->snapshot, 1, (int64[]){hm_delta_id(scan)});
	hm_side_delete_all(&blocks, cid);
	hm_side_delete(&scan->rows, cid);
}
