/*
 * index_loader.c
 *	  Sorting and batching index entries.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/tuplesort.h"

#include "storage/index_loader.h"
#include "storage/leaves.h"

#define BATCH_ENTRIES 512
#define BATCH_BYTES (32 * 1024)
#define MIN_SORT_KILOBYTES 64

struct HmIndexLoader
{
	Relation heap;
	Relation index;
	int sort_kilobytes;
	Tuplesortstate *sort; /* NULL while it would be empty */

	MemoryContext batch_context;
	Size batch_bytes;
	int count;
	IndexTuple batch[BATCH_ENTRIES];
};

HmIndexLoader *
hm_index_loader_create(Relation heap, Relation index, int sort_kilobytes)
{
	HmIndexLoader *loader = palloc0(sizeof(HmIndexLoader));

	loader->heap = heap;
	loader->index = index;
	loader->sort_kilobytes = sort_kilobytes;
	loader->batch_context = AllocSetContextCreate(CurrentMemoryContext, "hudimerge index entries",
												  ALLOCSET_DEFAULT_SIZES);
	return loader;
}

static void
insert_batch(HmIndexLoader *loader)
{
	MemoryContext caller;

	if (loader->count == 0)
		return;
	caller = MemoryContextSwitchTo(loader->batch_context);
	hm_leaves_insert(loader->heap, loader->index, loader->batch, loader->count);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(loader->batch_context);
	loader->batch_bytes = 0;
	loader->count = 0;
}

void
hm_index_loader_add_next(HmIndexLoader *loader, IndexTuple entry)
{
	Size size = IndexTupleSize(entry);

	loader->batch[loader->count++] =
		memcpy(MemoryContextAlloc(loader->batch_context, size), entry, size);
	loader->batch_bytes += size;
	if (loader->count == BATCH_ENTRIES || loader->batch_bytes >= BATCH_BYTES)
		insert_batch(loader);
}

static void
begin_sort(HmIndexLoader *loader)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(loader));

	loader->sort = tuplesort_begin_index_btree(loader->heap, loader->index, false, false,
											   Max(loader->sort_kilobytes, MIN_SORT_KILOBYTES),
											   NULL, TUPLESORT_NONE);
	MemoryContextSwitchTo(caller);
}

void
hm_index_loader_add(HmIndexLoader *loader, Datum *values, bool *isnull, ItemPointer tid)
{
	if (loader->sort == NULL)
		begin_sort(loader);
	tuplesort_putindextuplevalues(loader->sort, loader->index, tid, values, isnull);
}

void
hm_index_loader_flush(HmIndexLoader *loader)
{
	if (loader->sort != NULL)
	{
		IndexTuple entry;

		tuplesort_performsort(loader->sort);
		while ((entry = tuplesort_getindextuple(loader->sort, true)) != NULL)
			hm_index_loader_add_next(loader, entry);
		tuplesort_end(loader->sort);
		loader->sort = NULL;
	}
	insert_batch(loader);
}
