/*
 * hashed_delta.c
 *	  Entries chained by the hash of their key, with a Bloom filter in front.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "table/hashed_delta.h"
#include "table/merged.h"

/* A probe costs about as much as hashing the rows of a page. */
#define MIN_ENTRIES_PER_PAGE 1

/* Below this either is quick, and an overlay can be used again. */
#define MIN_ENTRIES 256

#define NO_LINK (-1)

typedef struct Link
{
	HmEntry *entry;
	uint32 hash_bits; /* those that do not choose the bucket */
	int32 next;
} Link;

#define BYTES_PER_ENTRY (sizeof(HmEntry) + sizeof(Link) + 2 * sizeof(int32) + 3)

struct HmHashedDelta
{
	HmReader *reader;
	HmKey *key;
	MemoryContext context;
	MemoryContext per_key;
	bool may_have_marks;

	int32 count;
	int32 capacity;
	Link *links;
	bool *met; /* by link: its key has been merged */
	uint32 bucket_mask;
	int32 *buckets;
	uint32 filter_words;
	uint64 *filter;

	HmGroup group;
	HmRowStore *rest;
	int64 records_merged;
};

/* Own barriers call for a look at all of a key's versions in the base. */
static bool
add_entry(HmEntry *entry, void *arg)
{
	HmHashedDelta *delta = arg;
	Datum key[INDEX_MAX_KEYS];
	int32 *bucket;
	uint64 hash;

	if (delta->count == delta->capacity ||
		((entry->flags & HM_ENTRY_BARRIER) && hm_entry_is_own(entry)))
		return false;
	hm_key_extract(delta->key, &entry->tuple, key);
	hash = hm_key_hash(delta->key, key);
	hm_filter_add(delta->filter, delta->filter_words, hash);
	bucket = &delta->buckets[hash & delta->bucket_mask];
	delta->links[delta->count] = (Link){entry, (uint32) (hash >> 32), *bucket};
	*bucket = delta->count++;
	return true;
}

static bool
is_worthwhile(HmReader *reader, BlockNumber base_pages, HmBacklog *backlog)
{
	Size limit = Min(get_hash_memory_limit(), MaxAllocSize);

	return reader->view->overlay == NULL && hm_key_hashes_well(reader->table->key) &&
		   hm_reader_measure(reader, (int64) (limit / BYTES_PER_ENTRY), backlog) &&
		   backlog->entries >= Max((int64) base_pages * MIN_ENTRIES_PER_PAGE, MIN_ENTRIES) &&
		   backlog->bytes + backlog->entries * BYTES_PER_ENTRY <= limit;
}

HmHashedDelta *
hm_hashed_delta_create(HmReader *reader, BlockNumber base_pages)
{
	HmHashedDelta *delta;
	MemoryContext context;
	MemoryContext caller;
	HmBacklog backlog;
	Size buckets_size;
	bool loaded;

	if (!is_worthwhile(reader, base_pages, &backlog))
		return NULL;

	/* Nothing is freed singly, and blocks would be rounded up to twice their size. */
	context = GenerationContextCreate(CurrentMemoryContext, "hudimerge hashed delta", 0, 8 * 1024,
									  1024 * 1024);
	caller = MemoryContextSwitchTo(context);
	delta = palloc0(sizeof(HmHashedDelta));
	delta->reader = reader;
	delta->key = reader->table->key;
	delta->context = context;
	delta->per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	delta->may_have_marks = hm_reader_may_have_marks(reader);

	delta->capacity = (int32) backlog.entries;
	delta->links = palloc(delta->capacity * sizeof(Link));
	delta->met = palloc0(delta->capacity * sizeof(bool));
	delta->bucket_mask = pg_nextpower2_32(delta->capacity + 1) - 1;
	buckets_size = (delta->bucket_mask + 1) * sizeof(int32);
	delta->buckets = memset(palloc(buckets_size), NO_LINK, buckets_size);
	delta->filter_words = hm_filter_size(delta->capacity);
	delta->filter = palloc0(delta->filter_words * sizeof(uint64));

	loaded = hm_reader_visit(reader, true, add_entry, delta);
	MemoryContextSwitchTo(caller);
	if (loaded)
		return delta;
	MemoryContextDelete(context);
	return NULL;
}

/* Gather the entries of the key in 'delta->group', and merge them.  False if none is pending. */
static bool
merge_key(HmHashedDelta *delta, uint64 hash, HeapTuple base, HmKeyState *state)
{
	HmGroup *group = &delta->group;
	MemoryContext caller;
	bool first_time = false;

	MemoryContextReset(delta->per_key);
	caller = MemoryContextSwitchTo(delta->per_key);
	group->nentries = group->capacity = 0;
	for (int32 i = delta->buckets[hash & delta->bucket_mask]; i != NO_LINK;
		 i = delta->links[i].next)
	{
		Datum key[INDEX_MAX_KEYS];

		if (delta->links[i].hash_bits != (uint32) (hash >> 32))
			continue;
		hm_key_extract(delta->key, &delta->links[i].entry->tuple, key);
		if (hm_key_compare(delta->key, key, group->key) != 0)
			continue;
		hm_group_add(group, delta->links[i].entry);
		first_time = !delta->met[i];
		delta->met[i] = true;
	}
	hm_group_finish(group, delta->reader);
	if (group->nrecords > 0)
		hm_merge_group(delta->reader, group, base, delta->may_have_marks, false, state);
	delta->records_merged += first_time ? group->nrecords : 0;
	MemoryContextSwitchTo(caller);
	return group->nrecords > 0;
}

bool
hm_hashed_delta_merge(HmHashedDelta *delta, TupleTableSlot *slot)
{
	HeapTuple base = ((BufferHeapTupleTableSlot *) slot)->base.tuple;
	HeapTupleData row;
	HmKeyState state;
	uint64 hash;

	hm_key_extract(delta->key, base, delta->group.key);
	hash = hm_key_hash(delta->key, delta->group.key);
	if (!hm_filter_has(delta->filter, delta->filter_words, hash) ||
		!merge_key(delta, hash, base, &state) || state.row == base)
		return true;
	if (state.row == NULL)
		return false;

	row = *state.row;
	row.t_self = hm_merged_tid(&delta->group);
	hm_store_row(slot, &row, delta->reader->table->relid);
	hm_merged_set_header(((BufferHeapTupleTableSlot *) slot)->base.tuple->t_data, &delta->group);
	return true;
}

HmRowStore *
hm_hashed_delta_rest(HmHashedDelta *delta)
{
	MemoryContext caller;

	if (delta->rest != NULL)
		return delta->rest;
	caller = MemoryContextSwitchTo(delta->context);
	delta->rest = hm_row_store_create();
	MemoryContextSwitchTo(caller);

	for (int32 i = 0; i < delta->count; i++)
	{
		HmKeyState state;

		if (delta->met[i])
			continue;
		CHECK_FOR_INTERRUPTS();
		hm_key_extract(delta->key, &delta->links[i].entry->tuple, delta->group.key);
		if (merge_key(delta, hm_key_hash(delta->key, delta->group.key), NULL, &state) &&
			state.row != NULL)
			hm_add_merged_row(delta->rest, state.row, &delta->group);
	}
	return delta->rest;
}

int64
hm_hashed_delta_records_merged(const HmHashedDelta *delta)
{
	return delta->records_merged;
}

void
hm_hashed_delta_free(HmHashedDelta *delta)
{
	MemoryContextDelete(delta->context);
}
