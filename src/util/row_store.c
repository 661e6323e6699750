/*
 * row_store.c
 *	  An array of tuples that spills.
 *
 * Tuples are packed into chunks.  A chunk's tuples grow from its start, and its index of them from
 * its end.  The last chunk is always in memory, and so are those that work_mem had room for.
 */
#include "postgres.h"

#include "access/htup_details.h"

#include "util/budget.h"
#include "util/row_store.h"
#include "util/spill_file.h"

/*
 * The last chunk and the read buffer are outside the memory budget, so chunks start small.  Their
 * size doubles after each CHUNKS_OF_A_SIZE.
 */
#define MIN_CHUNK_BYTES 1024
#define MAX_CHUNK_BYTES (2 * BLCKSZ)
#define CHUNKS_OF_A_SIZE 16

typedef struct Locator
{
	uint32 offset;
	uint32 length;
	ItemPointerData tid;
} Locator;

typedef struct Chunk
{
	int64 first;
	uint32 count;
	uint32 used;
	uint32 size;
	char *data; /* NULL once it is in the file */
	off_t offset;
} Chunk;

struct HmRowStore
{
	MemoryContext context;
	int64 count;
	Chunk *chunks;
	int nchunks;
	int max_chunks;
	int last_read;
	HmShare share;

	HmSpillFile *file;
	off_t file_size;
	int loaded; /* the spilled chunk that is in 'buffer', or -1 */
	char *buffer;
};

HmRowStore *
hm_row_store_create(void)
{
	HmRowStore *store = palloc0(sizeof(HmRowStore));

	store->context = CurrentMemoryContext;
	store->max_chunks = 4;
	store->chunks = palloc(store->max_chunks * sizeof(Chunk));
	store->loaded = -1;
	hm_share_begin(&store->share);
	return store;
}

/* The Locator of a chunk's tuple.  'data' is the chunk's own memory, or the read buffer. */
static Locator *
item_at(const Chunk *chunk, char *data, uint32 number)
{
	return (Locator *) (data + chunk->size) - 1 - number;
}

/* Append a chunk to the file, and free its memory. */
static void
spill(HmRowStore *store, Chunk *chunk)
{
	if (store->file == NULL)
		store->file = hm_spill_file_create(store->context);
	hm_spill_file_write(store->file, chunk->data, (int) chunk->size, store->file_size);
	chunk->offset = store->file_size;
	store->file_size += chunk->size;
	pfree(chunk->data);
	chunk->data = NULL;
}

static Size
next_chunk_size(const HmRowStore *store)
{
	return Min((Size) MIN_CHUNK_BYTES << Min(store->nchunks / CHUNKS_OF_A_SIZE, 16),
			   MAX_CHUNK_BYTES);
}

/*
 * Start a chunk of at least 'needed' bytes.  The previous one is spilled unless the budget has room
 * for it.
 */
static Chunk *
add_chunk(HmRowStore *store, Size needed)
{
	Size size = Max(MAXALIGN(needed), next_chunk_size(store));
	char *data = MemoryContextAllocZero(store->context, size);

	if (store->nchunks == store->max_chunks)
	{
		store->chunks = repalloc_huge(store->chunks, sizeof(Chunk) * 2 * store->max_chunks);
		store->max_chunks *= 2;
	}
	if (store->nchunks > 0)
	{
		Chunk *full = &store->chunks[store->nchunks - 1];

		if (!hm_share_try_add(&store->share, full->size))
			spill(store, full);
	}
	store->chunks[store->nchunks] = (Chunk){.first = store->count, .size = size, .data = data};
	return &store->chunks[store->nchunks++];
}

HeapTupleHeader
hm_row_store_add(HmRowStore *store, HeapTuple tuple)
{
	Size length = MAXALIGN(tuple->t_len);
	Chunk *chunk = &store->chunks[Max(store->nchunks - 1, 0)];
	char *copy;

	if (store->nchunks == 0 ||
		chunk->used + length + (chunk->count + 1) * sizeof(Locator) > chunk->size)
		chunk = add_chunk(store, length + sizeof(Locator));

	copy = chunk->data + chunk->used;
	memcpy(copy, tuple->t_data, tuple->t_len);
	*item_at(chunk, chunk->data, chunk->count++) =
		(Locator){chunk->used, tuple->t_len, tuple->t_self};
	chunk->used += length;
	store->count++;
	return (HeapTupleHeader) copy;
}

/* The chunk that has the tuple at 'position'.  Tries the last one read before searching. */
static int
find_chunk(const HmRowStore *store, int64 position)
{
	const Chunk *guess = &store->chunks[store->last_read];
	int low = 0;
	int high = store->nchunks - 1;

	if (position >= guess->first && position < guess->first + guess->count)
		return store->last_read;
	while (low < high)
	{
		int middle = low + (high - low + 1) / 2;

		if (store->chunks[middle].first <= position)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

/* Read a spilled chunk into the store's one buffer, unless it is there already. */
static char *
load(HmRowStore *store, int number)
{
	const Chunk *chunk = &store->chunks[number];

	if (store->loaded == number)
		return store->buffer;
	store->loaded = -1;
	store->buffer = store->buffer != NULL ? repalloc(store->buffer, chunk->size)
										  : MemoryContextAlloc(store->context, chunk->size);
	hm_spill_file_read(store->file, store->buffer, (int) chunk->size, chunk->offset);
	store->loaded = number;
	return store->buffer;
}

void
hm_row_store_get(HmRowStore *store, int64 position, HeapTuple tuple)
{
	const Chunk *chunk;
	char *data;
	Locator *item;

	Assert(position >= 0 && position < store->count);
	store->last_read = find_chunk(store, position);
	chunk = &store->chunks[store->last_read];
	data = chunk->data != NULL ? chunk->data : load(store, store->last_read);
	item = item_at(chunk, data, (uint32) (position - chunk->first));

	tuple->t_data = (HeapTupleHeader) (data + item->offset);
	tuple->t_len = item->length;
	tuple->t_self = item->tid;
	tuple->t_tableOid = InvalidOid;
}

int64
hm_row_store_count(const HmRowStore *store)
{
	return store->count;
}

bool
hm_row_store_spilled(const HmRowStore *store)
{
	return store->file != NULL;
}
