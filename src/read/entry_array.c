/*
 * entry_array.c
 *	  Finding entries by number.
 */
#include "postgres.h"

#include "read/entry_array.h"
#include "util/prefetch.h"

/* The block of every so many entries is noted, as the place to start searching for the next few. */
#define ENTRIES_PER_HINT 32

/* What the memory allocator makes of a block */
#define BLOCK_OVERHEAD 256

typedef struct Slot
{
	int32 first; /* the number of its first entry */
	int32 run;
	int32 block;
	HmBlock *kept; /* or NULL */
} Slot;

struct HmEntryArray
{
	HmReader *reader;
	MemoryContext context;
	HmEntryVisitor visit;
	void *arg;

	Slot *slots; /* and one more, whose 'first' is where the loose entries begin */
	int32 nslots;
	int32 *hints;
	HmBlock *last_read; /* by run */

	HmEntry *loose;
	int32 nloose;
	int32 max_loose;
};

Size
hm_entry_array_size(const HmReader *reader, const HmBacklog *backlog)
{
	Size size = backlog->loose_bytes * 2 + backlog->loose * sizeof(HmEntry) * 2 +
				backlog->entries / ENTRIES_PER_HINT * sizeof(int32);

	for (int i = 0; i < reader->manifest->nruns; i++)
		size += reader->manifest->runs[i]->block_bytes + sizeof(HmBlock) +
				reader->manifest->runs[i]->nblocks * sizeof(Slot);
	return size;
}

static int32
load_run(HmEntryArray *array, int place, int32 count, Size *spare)
{
	const HmRun *run = array->reader->manifest->runs[place];
	HmBlock block;

	for (int number = hm_reader_first_block(array->reader, run); number < run->nblocks;
		 number = (int) block.node.end)
	{
		Slot *slot = &array->slots[array->nslots];
		Size size;

		hm_reader_read_block(array->reader, run, number, &block);
		*slot = (Slot){count, place, number};
		for (int i = 0; i < block.node.nitems; i++, count++)
		{
			HmEntry entry;

			if (count % ENTRIES_PER_HINT == 0)
				array->hints[count / ENTRIES_PER_HINT] = array->nslots;
			hm_block_entry(&block, i, &entry);
			array->visit(&entry, array->arg);
		}
		array->nslots++;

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
	HmEntryArray *array = arg;
	HmEntry *copy;

	if (array->nloose == array->max_loose)
		array->loose = repalloc_huge(array->loose, sizeof(HmEntry) * (array->max_loose *= 2));
	copy = &array->loose[array->nloose++];
	*copy = *entry;
	copy->tuple.t_data =
		memcpy(palloc(entry->tuple.t_len), entry->tuple.t_data, entry->tuple.t_len);
	array->visit(copy, array->arg);
}

HmEntryArray *
hm_entry_array_load(HmReader *reader, Size spare, HmEntryVisitor visit, void *arg)
{
	const HmManifest *manifest = reader->manifest;
	HmEntryArray *array = palloc(sizeof(HmEntryArray));
	Size nblocks = 0;
	int32 count = 0;

	for (int i = 0; i < manifest->nruns; i++)
		nblocks += manifest->runs[i]->nblocks;
	*array = (HmEntryArray){
		reader,
		CurrentMemoryContext,
		visit,
		arg,
		.slots = palloc((nblocks + 1) * sizeof(Slot)),
		.hints =
			palloc((hm_manifest_entries_in_runs(manifest) / ENTRIES_PER_HINT + 1) * sizeof(int32)),
		.last_read = palloc0(manifest->nruns * sizeof(HmBlock)),
		.loose = palloc(16 * sizeof(HmEntry)),
		.max_loose = 16};
	for (int i = 0; i < manifest->nruns; i++)
		count = load_run(array, i, count, &spare);
	array->slots[array->nslots].first = count;
	hm_reader_visit_loose(reader, add_loose, array);
	return array;
}

/* NULL for a loose entry */
static inline const Slot *
slot_of(const HmEntryArray *array, int32 number)
{
	const Slot *slot;

	if (number >= array->slots[array->nslots].first)
		return NULL;
	for (slot = &array->slots[array->hints[number / ENTRIES_PER_HINT]]; slot[1].first <= number;)
		slot++;
	return slot;
}

static const HmBlock *
read_again(HmEntryArray *array, const Slot *slot)
{
	HmReader *reader = array->reader;
	HmBlock *block = &array->last_read[slot->run];
	MemoryContext caller;

	if (block->node.memory != NULL && (int32) block->node.page == slot->block)
		return block;
	if (block->node.memory != NULL)
		hm_block_free(block);
	block->node.memory = NULL;
	caller = MemoryContextSwitchTo(array->context);
	hm_run_read_block(reader->table->store, reader->manifest->runs[slot->run], slot->block,
					  reader->snapshot, block);
	MemoryContextSwitchTo(caller);
	return block;
}

bool
hm_entry_array_get(HmEntryArray *array, int32 number, HmEntry *entry)
{
	const Slot *slot = slot_of(array, number);

	if (slot == NULL)
		*entry = array->loose[number - array->slots[array->nslots].first];
	else
		hm_block_entry(slot->kept != NULL ? slot->kept : read_again(array, slot),
					   number - slot->first, entry);
	return slot == NULL || slot->kept != NULL;
}

void
hm_entry_array_prefetch(HmEntryArray *array, int32 number)
{
	const Slot *slot = slot_of(array, number);

	if (slot != NULL && slot->kept != NULL)
		hm_prefetch_lines(hm_node_item(&slot->kept->node, number - slot->first), 2);
}
