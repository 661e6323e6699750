/*
 * shelf.c
 *	  Finding entries by number.
 */
#include "postgres.h"

#include "read/shelf.h"
#include "util/prefetch.h"

/* There is a signpost to the right block for every so many entries. */
#define SIGNPOST_EVERY 32

/* What the memory allocator makes of a block */
#define BLOCK_OVERHEAD 256

typedef struct Slot
{
	int32 first; /* the number of its first entry */
	int32 run;
	int32 block;
	HmBlock *kept; /* or NULL */
} Slot;

struct HmShelf
{
	HmReader *reader;
	MemoryContext context;
	HmEntryVisitor visit;
	void *arg;

	Slot *slots; /* and one more, whose 'first' is where the loose entries begin */
	int32 nslots;
	int32 *signposts;
	HmBlock *last_read; /* by run */

	HmEntry *loose;
	int32 nloose;
	int32 max_loose;
};

Size
hm_shelf_size(const HmReader *reader, const HmBacklog *backlog)
{
	Size size = backlog->loose_bytes * 2 + backlog->loose * sizeof(HmEntry) * 2 +
				backlog->entries / SIGNPOST_EVERY * sizeof(int32);

	for (int i = 0; i < reader->manifest->nruns; i++)
		size += reader->manifest->runs[i]->block_bytes + sizeof(HmBlock) +
				reader->manifest->runs[i]->nblocks * sizeof(Slot);
	return size;
}

static int32
load_run(HmShelf *shelf, int place, int32 count, Size *spare)
{
	const HmRun *run = shelf->reader->manifest->runs[place];
	HmBlock block;

	for (int number = hm_reader_first_block(shelf->reader, run); number < run->nblocks;
		 number = (int) block.node.end)
	{
		Slot *slot = &shelf->slots[shelf->nslots];
		Size size;

		hm_reader_read_block(shelf->reader, run, number, &block);
		*slot = (Slot){count, place, number};
		for (int i = 0; i < block.node.nitems; i++, count++)
		{
			HmEntry entry;

			if (count % SIGNPOST_EVERY == 0)
				shelf->signposts[count / SIGNPOST_EVERY] = shelf->nslots;
			hm_block_entry(&block, i, &entry);
			shelf->visit(&entry, shelf->arg);
		}
		shelf->nslots++;

		size = GetMemoryChunkSpace(block.node.memory) + BLOCK_OVERHEAD;
		if (size > *spare)
		{
			hm_block_free(&block);
			continue;
		}
		*spare -= size;
		slot->kept = memcpy(palloc(sizeof(HmBlock)), &block, sizeof(HmBlock));
	}
	return count;
}

static void
add_loose(HmEntry *entry, void *arg)
{
	HmShelf *shelf = arg;
	HmEntry *copy;

	if (shelf->nloose == shelf->max_loose)
		shelf->loose = repalloc_huge(shelf->loose, sizeof(HmEntry) * (shelf->max_loose *= 2));
	copy = &shelf->loose[shelf->nloose++];
	*copy = *entry;
	copy->tuple.t_data =
		memcpy(palloc(entry->tuple.t_len), entry->tuple.t_data, entry->tuple.t_len);
	shelf->visit(copy, shelf->arg);
}

HmShelf *
hm_shelf_load(HmReader *reader, Size spare, HmEntryVisitor visit, void *arg)
{
	const HmManifest *manifest = reader->manifest;
	HmShelf *shelf = palloc(sizeof(HmShelf));
	Size nblocks = 0;
	int32 count = 0;

	for (int i = 0; i < manifest->nruns; i++)
		nblocks += manifest->runs[i]->nblocks;
	*shelf =
		(HmShelf){reader,
				  CurrentMemoryContext,
				  visit,
				  arg,
				  .slots = palloc((nblocks + 1) * sizeof(Slot)),
				  .signposts = palloc((hm_manifest_entries_in_runs(manifest) / SIGNPOST_EVERY + 1) *
									  sizeof(int32)),
				  .last_read = palloc0(manifest->nruns * sizeof(HmBlock)),
				  .loose = palloc(16 * sizeof(HmEntry)),
				  .max_loose = 16};
	for (int i = 0; i < manifest->nruns; i++)
		count = load_run(shelf, i, count, &spare);
	shelf->slots[shelf->nslots].first = count;
	hm_reader_visit_loose(reader, add_loose, shelf);
	return shelf;
}

/* NULL for a loose entry */
static inline const Slot *
slot_of(const HmShelf *shelf, int32 number)
{
	const Slot *slot;

	if (number >= shelf->slots[shelf->nslots].first)
		return NULL;
	for (slot = &shelf->slots[shelf->signposts[number / SIGNPOST_EVERY]]; slot[1].first <= number;)
		slot++;
	return slot;
}

static const HmBlock *
read_again(HmShelf *shelf, const Slot *slot)
{
	HmReader *reader = shelf->reader;
	HmBlock *block = &shelf->last_read[slot->run];
	MemoryContext caller;

	if (block->node.memory != NULL && (int32) block->node.page == slot->block)
		return block;
	if (block->node.memory != NULL)
		hm_block_free(block);
	block->node.memory = NULL;
	caller = MemoryContextSwitchTo(shelf->context);
	hm_run_read_block(reader->table->store, reader->manifest->runs[slot->run], slot->block,
					  reader->snapshot, block);
	MemoryContextSwitchTo(caller);
	return block;
}

bool
hm_shelf_get(HmShelf *shelf, int32 number, HmEntry *entry)
{
	const Slot *slot = slot_of(shelf, number);

	if (slot == NULL)
		*entry = shelf->loose[number - shelf->slots[shelf->nslots].first];
	else
		hm_block_entry(slot->kept != NULL ? slot->kept : read_again(shelf, slot),
					   number - slot->first, entry);
	return slot == NULL || slot->kept != NULL;
}

void
hm_shelf_prefetch(HmShelf *shelf, int32 number)
{
	const Slot *slot = slot_of(shelf, number);

	if (slot != NULL && slot->kept != NULL)
		hm_prefetch_lines(hm_node_item(&slot->kept->node, number - slot->first), 2);
}
