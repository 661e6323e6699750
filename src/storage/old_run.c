/*
 * old_run.c
 *	  Reading runs of format 1.
 *
 * header payload:	RunHeader, the filter, nblocks + 1 key tuples
 * block payload:	BlockHeader, entries
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "storage/old_run.h"

enum
{
	BLOCKS_RUN,
	BLOCKS_PART,
	BLOCKS_STORE,
	BLOCKS_PAYLOAD
};

typedef struct RunHeader
{
	int64 nentries;
	int64 nbytes;
	uint32 nblocks;
	uint32 filter_words;
	uint32 entry_flags;
	TransactionId sender;
} RunHeader;

typedef struct BlockHeader
{
	int64 run;
	uint32 number;
	uint32 first_entry;
	uint32 nentries;
	uint32 unused;
} BlockHeader;

static Datum *
fence(const HmStore *store, const HmRun *run, int number)
{
	return &run->fences[(Size) number * store->key->ncolumns];
}

void
hm_old_run_decode(const HmStore *store, HmPayloadReader *reader, HmRun *run)
{
	RunHeader *header = hm_payload_get(reader, sizeof(RunHeader));

	if (TransactionIdIsValid(header->sender))
		run->shared.xmin = header->sender;
	run->nentries = header->nentries;
	run->nbytes = header->nbytes + (reader->end - reader->data);
	run->block_bytes = Max(run->nbytes / header->nblocks, BLCKSZ);
	run->has_barriers = (header->entry_flags & HM_ENTRY_BARRIER) != 0;
	run->repacked = (header->entry_flags & HM_ENTRY_REPACKED) != 0;
	run->nblocks = (int) header->nblocks;
	run->filter_words = header->filter_words;
	run->filter = hm_payload_get(reader, header->filter_words * sizeof(uint64));
	run->fences = palloc(sizeof(Datum) * (run->nblocks + 1) * store->key->ncolumns);
	for (int i = 0; i <= run->nblocks; i++)
	{
		HeapTupleData key;

		hm_payload_get_tuple(reader, &key);
		hm_key_extract(store->key, &key, fence(store, run, i));
	}
	run->first_key = fence(store, run, 0);
	run->last_key = fence(store, run, run->nblocks);
}

int
hm_old_run_seek(const HmStore *store, const HmRun *run, bool last, HmKeyLocator locate, void *arg)
{
	int low = 0;
	int high = run->nblocks - 1;

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		int side = locate(fence(store, run, middle + 1), arg);

		if (side < 0 || (side == 0 && last))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Make a node of the current row of "blocks", by adding the offsets that it lacks. */
static HmNode
decode_block(const HmStore *store, HmSideScan *scan)
{
	HmPayloadReader reader;
	BlockHeader header;
	HmEntry unused;
	uint32 *offsets;
	char *memory;
	Size size;

	if (scan->isnull[BLOCKS_PAYLOAD])
		hm_report_damage(store, "A block has no payload.");
	hm_payload_open(&reader, scan->values[BLOCKS_PAYLOAD], store, store->rule_stamp);
	header = *(BlockHeader *) hm_payload_get(&reader, sizeof(BlockHeader));
	if (header.run != DatumGetInt64(scan->values[BLOCKS_RUN]) ||
		header.number != DatumGetInt64(scan->values[BLOCKS_PART]))
		hm_report_damage(store, "A block is not where it belongs.");

	size = reader.end - reader.data;
	memory = memcpy(palloc(MAXALIGN(size) + header.nentries * sizeof(uint32)), reader.data, size);
	offsets = (uint32 *) (memory + MAXALIGN(size));
	for (uint32 i = 0; i < header.nentries; i++)
	{
		offsets[i] = reader.next - reader.data;
		hm_entry_get(&reader, &unused);
	}
	pfree(reader.data);
	return (HmNode){memory,		   offsets,			 (int) header.nentries, header.first_entry,
					header.number, header.number + 1};
}

void
hm_old_run_read_block(const HmStore *store, int number, Snapshot snapshot, HmBlock *block)
{
	ItemPointerData first;
	HmSideScan scan;

	hm_side_scan(&scan, HM_BLOCKS, snapshot, 2, (int64[]){block->run->id, number});
	if (!hm_side_next(&scan))
		hm_report_damage(store, "A block of a run is missing.");
	block->node = decode_block(store, &scan);
	first = hm_tid_of_record(HM_TID_IN_RUN, &scan.row->t_self, 0);
	block->first_tid = hm_tid_number(&first);
	hm_side_end(&scan);
}

HeapTuple
hm_old_run_fetch_tuple(const HmStore *store, ItemPointer tid)
{
	ItemPointerData row;
	int index = hm_tid_locate_record(tid, &row);
	HeapTuple copy = NULL;
	HmSideScan scan;

	if (hm_side_fetch(&scan, HM_BLOCKS, SnapshotAny, &row) &&
		DatumGetInt64(scan.values[BLOCKS_STORE]) == store->id)
	{
		HmNode node = decode_block(store, &scan);

		if (index < node.nitems)
			copy = hm_payload_copy_tuple(hm_node_item(&node, index));
		pfree(node.memory);
	}
	hm_side_end(&scan);
	return copy;
}

void
hm_old_run_delete_blocks(int64 id, Snapshot snapshot, CommandId cid)
{
	HmSideScan blocks;

	hm_side_scan(&blocks, HM_BLOCKS, snapshot, 1, &id);
	hm_side_delete_all(&blocks, cid);
}
