/*
 * hashed_delta.c
 *	  Entries chained by the hash of their key, with a Bloom filter in front.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "storage/virtual_tid.h"
#include "table/hashed_delta.h"
#include "table/merged.h"

/* A probe costs about as much as hashing the rows of this many pages. */
#define PAGES_PER_PROBE 3

/* Below this either is quick, and an overlay can be used again. */
#define MIN_ENTRIES 256

#define NO_LINK (-1)

/* An entry, as its difference from a pattern that it shares with its neighbours in a block. */
typedef struct Link
{
	HeapTupleHeader data;
	uint32 length;
	uint32 hash_bits; /* those that do not choose the bucket */
	int32 next;
	int32 pattern;
	uint8 distance; /* in steps and in TID numbers */
	uint8 flags;
	bool met; /* its key has been merged */
} Link;

#define BYTES_PER_ENTRY (sizeof(Link) + 2 * sizeof(int32) + 2)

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
	HmEntry *patterns;
	int32 npatterns;
	uint32 bucket_mask;
	int32 *buckets;
	uint32 filter_words;
	uint64 *filter;

	uint64 suspects[HM_PAGE_WORDS];
	HmGroup group;
	HmRowStore *rest;
	int64 records_merged;
};

static HmEntry
entry_of(const HmHashedDelta *delta, const Link *link)
{
	HmEntry entry = delta->patterns[link->pattern];

	entry.tuple.t_data = link->data;
	entry.tuple.t_len = link->length;
	entry.tuple.t_self = hm_tid_make(hm_tid_kind(&entry.tuple.t_self),
									 hm_tid_number(&entry.tuple.t_self) + link->distance);
	entry.arrival.step += link->distance;
	entry.flags = link->flags;
	return entry;
}

static Link
link_of(HmHashedDelta *delta, const HmEntry *entry)
{
	ItemPointerData row;
	bool is_repacked = (entry->flags & HM_ENTRY_REPACKED) != 0;
	int distance = is_repacked ? 0 : hm_tid_locate_record(&entry->tuple.t_self, &row);

	/* A block is visited from its first entry on, and is either all repacked or not at all. */
	if (distance == 0)
		delta->patterns[delta->npatterns++] = *entry;
	return (Link){.data = entry->tuple.t_data,
				  .length = entry->tuple.t_len,
				  .pattern = delta->npatterns - 1,
				  .distance = distance,
				  .flags = entry->flags};
}

/* Own barriers call for a look at all of a key's versions in the base. */
static bool
add_entry(HmEntry *entry, void *arg)
{
	HmHashedDelta *delta = arg;
	Datum key[INDEX_MAX_KEYS];
	int32 *bucket;
	uint64 hash;

	if (delta->count == delta->capacity ||
		(Size) delta->npatterns * sizeof(HmEntry) > get_hash_memory_limit() ||
		((entry->flags & HM_ENTRY_BARRIER) && hm_entry_is_own(entry)))
		return false;
	hm_key_extract(delta->key, &entry->tuple, key);
	hash = hm_key_hash(delta->key, key);
	hm_filter_add(delta->filter, delta->filter_words, hash);
	bucket = &delta->buckets[hash & delta->bucket_mask];
	delta->links[delta->count] = link_of(delta, entry);
	delta->links[delta->count].hash_bits = (uint32) (hash >> 32);
	delta->links[delta->count].next = *bucket;
	*bucket = delta->count++;
	return true;
}

static bool
is_worthwhile(HmReader *reader, BlockNumber base_pages, HmBacklog *backlog)
{
	Size limit = Min(get_hash_memory_limit(), MaxAllocSize);

	return reader->view->overlay == NULL && hm_key_hashes_well(reader->table->key) &&
		   hm_reader_measure(reader, (int64) (limit / BYTES_PER_ENTRY), backlog) &&
		   backlog->entries >= Max(base_pages / PAGES_PER_PROBE, MIN_ENTRIES) &&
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

	context = AllocSetContextCreate(CurrentMemoryContext, "hudimerge hashed delta",
									ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(context);
	delta = palloc0(sizeof(HmHashedDelta));
	delta->reader = reader;
	delta->key = reader->table->key;
	delta->context = context;
	delta->per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	delta->may_have_marks = hm_reader_may_have_marks(reader);

	delta->capacity = (int32) backlog.entries;
	delta->links = palloc(delta->capacity * sizeof(Link));
	delta->patterns = MemoryContextAllocHuge(
		context, delta->capacity * sizeof(HmEntry)); /* mostly never touched */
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
merge_key(HmHashedDelta *delta, HeapTuple base, HmKeyState *state)
{
	HmGroup *group = &delta->group;
	uint64 hash;
	MemoryContext caller;
	bool first_time = false;

	MemoryContextReset(delta->per_key);
	caller = MemoryContextSwitchTo(delta->per_key);
	hash = hm_key_hash(delta->key, group->key);
	group->nentries = group->capacity = 0;
	for (int32 i = delta->buckets[hash & delta->bucket_mask]; i != NO_LINK;
		 i = delta->links[i].next)
	{
		Link *link = &delta->links[i];
		Datum key[INDEX_MAX_KEYS];
		HmEntry entry;

		if (link->hash_bits != (uint32) (hash >> 32))
			continue;
		entry = entry_of(delta, link);
		hm_key_extract(delta->key, &entry.tuple, key);
		if (hm_key_compare(delta->key, key, group->key) != 0)
			continue;
		hm_group_add(group, &entry);
		first_time = !link->met;
		link->met = true;
	}
	hm_group_finish(group, delta->reader);
	if (group->nrecords > 0)
		hm_merge_group(delta->reader, group, base, delta->may_have_marks, false, state);
	delta->records_merged += first_time ? group->nrecords : 0;
	MemoryContextSwitchTo(caller);
	return group->nrecords > 0;
}

/*
 * Every step from a row to its record misses the cache.  Taking each step for the whole page before
 * the next lets those misses overlap.
 */
const uint64 *
hm_hashed_delta_screen(HmHashedDelta *delta, Page page, const OffsetNumber *offsets, int count)
{
	uint64 hashes[MaxHeapTuplesPerPage];
	int32 links[MaxHeapTuplesPerPage];
	int nsuspects = 0;
	MemoryContext caller = MemoryContextSwitchTo(delta->per_key); /* hashing may allocate */

	for (int i = 0; i < count; i++)
		hm_prefetch(PageGetItem(page, PageGetItemId(page, offsets[i])) + SizeofHeapTupleHeader);
	for (int i = 0; i < count; i++)
	{
		ItemId item = PageGetItemId(page, offsets[i]);
		HeapTupleData row = {.t_len = ItemIdGetLength(item),
							 .t_data = (HeapTupleHeader) PageGetItem(page, item)};

		hm_key_extract(delta->key, &row, delta->group.key);
		hashes[i] = hm_key_hash(delta->key, delta->group.key);
		hm_prefetch(&delta->filter[hm_filter_word(hashes[i], delta->filter_words)]);
	}

	MemoryContextSwitchTo(caller);
	MemoryContextReset(delta->per_key);

	memset(delta->suspects, 0, sizeof(delta->suspects));
	for (int i = 0; i < count; i++)
	{
		if (!hm_filter_has(delta->filter, delta->filter_words, hashes[i]))
			continue;
		hm_page_add(delta->suspects, offsets[i]);
		hm_prefetch(&delta->buckets[hashes[i] & delta->bucket_mask]);
		hashes[nsuspects++] = hashes[i];
	}
	for (int i = 0; i < nsuspects; i++)
		if ((links[i] = delta->buckets[hashes[i] & delta->bucket_mask]) != NO_LINK)
			hm_prefetch(&delta->links[links[i]]);
	for (int i = 0; i < nsuspects; i++)
		for (int32 next = links[i]; next != NO_LINK; next = delta->links[next].next)
		{
			const Link *link = &delta->links[next];

			hm_prefetch((char *) link->data + SizeofHeapTupleHeader);
			hm_prefetch((char *) link->data + link->length - 1);
			hm_prefetch(&delta->patterns[link->pattern]);
		}
	return delta->suspects;
}

bool
hm_hashed_delta_merge(HmHashedDelta *delta, TupleTableSlot *slot)
{
	HeapTuple base = ((BufferHeapTupleTableSlot *) slot)->base.tuple;
	HeapTupleData row;
	HmKeyState state;

	hm_key_extract(delta->key, base, delta->group.key);
	if (!merge_key(delta, base, &state) || state.row == base)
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
		HmEntry entry;

		if (delta->links[i].met)
			continue;
		CHECK_FOR_INTERRUPTS();
		entry = entry_of(delta, &delta->links[i]);
		hm_key_extract(delta->key, &entry.tuple, delta->group.key);
		if (merge_key(delta, NULL, &state) && state.row != NULL)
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
