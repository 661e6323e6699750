/*
 * hashed_delta.c
 *	  Entries chained by the hash of their key, with a Bloom filter in front.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/entry_array.h"
#include "read/hashed_delta.h"
#include "read/merged.h"
#include "storage/filter.h"
#include "util/budget.h"
#include "util/prefetch.h"

/* A probe costs about as much as hashing the rows of this many pages. */
#define PAGES_PER_PROBE 3

/* With fewer entries both methods are quick, and an overlay has the advantage of being reusable. */
#define MIN_ENTRIES 256

#define NO_LINK (-1)

/* An entry in a hash chain, under its number in the array.  It is packed into six bytes. */
typedef struct Link
{
	uint16 hash_bits; /* some that do not choose the bucket */
	uint16 next[2];
} Link;

/*
 * A link, the filter's share, and half a bucket.  With room to spare there are four times as many.
 */
#define BYTES_PER_ENTRY (sizeof(Link) + 2 + sizeof(int32) / 2)
#define MAX_BLOCK_BYTES ((Size) 256 * 1024)

/* Entries are chained so many at a time, so that the cache misses overlap. */
#define CHAINED_AT_ONCE 64

struct HmHashedDelta
{
	HmReader *reader;
	HmKey *key;
	MemoryContext context;
	MemoryContext per_key;
	bool may_have_marks;
	bool has_own_barrier;
	HmShare share;

	HmEntryArray *array;
	int32 count;
	int32 capacity;
	Link *links;
	uint32 *met; /* a bit for each link that leads to no row after the base */
	uint32 nbuckets;
	int32 *buckets;
	uint32 filter_words;
	uint64 *filter;
	uint64 unchained[CHAINED_AT_ONCE];

	uint64 suspects[HM_PAGE_WORDS];
	int32 suspect_links[MaxHeapTuplesPerPage + 1]; /* by offset: the first with the row's hash */
	HmGroup group;
};

static bool
was_met(const HmHashedDelta *delta, int32 link)
{
	return (delta->met[link / 32] >> (link % 32) & 1) != 0;
}

static void
set_met(HmHashedDelta *delta, int32 link)
{
	delta->met[link / 32] |= 1U << (link % 32);
}

static inline int32
next_link(const HmHashedDelta *delta, int32 link)
{
	int32 next;

	memcpy(&next, delta->links[link].next, sizeof(next));
	return next;
}

static inline int32 *
bucket_of(const HmHashedDelta *delta, uint64 hash)
{
	return &delta->buckets[(uint64) (uint32) hash * delta->nbuckets >> 32];
}

static inline uint16
hash_bits_of(uint64 hash)
{
	return (uint16) (hash >> 32);
}

/* The first link, from this one on, that has these bits of the hash */
static inline int32
find_link(const HmHashedDelta *delta, int32 link, uint16 hash_bits)
{
	while (link != NO_LINK && delta->links[link].hash_bits != hash_bits)
		link = next_link(delta, link);
	return link;
}

/* Put the last 'count' entries at the heads of their chains. */
static void
chain_links(HmHashedDelta *delta, int count)
{
	for (int i = 0; i < count; i++)
	{
		int32 number = delta->count - count + i;
		uint64 hash = delta->unchained[i];
		int32 *bucket = bucket_of(delta, hash);

		hm_filter_add(delta->filter, delta->filter_words, hash);
		delta->links[number].hash_bits = hash_bits_of(hash);
		memcpy(delta->links[number].next, bucket, sizeof(int32));
		*bucket = number;
	}
}

static void
add_entry(HmEntry *entry, void *arg)
{
	HmHashedDelta *delta = arg;
	uint64 *hash = &delta->unchained[delta->count % CHAINED_AT_ONCE];
	MemoryContext caller = MemoryContextSwitchTo(delta->per_key); /* hashing may allocate */

	if (delta->count++ == delta->capacity)
		elog(ERROR, "pending records changed under one snapshot");
	delta->has_own_barrier |= (entry->flags & HM_ENTRY_BARRIER) && hm_entry_is_own(entry);
	hm_key_quick_hashes(delta->key, &entry->tuple.t_data, 1, hash);
	hm_prefetch(bucket_of(delta, *hash));
	hm_prefetch(&delta->filter[hm_filter_word(*hash, delta->filter_words)]);
	MemoryContextSwitchTo(caller);
	if (delta->count % CHAINED_AT_ONCE != 0)
		return;
	chain_links(delta, CHAINED_AT_ONCE);
	MemoryContextReset(delta->per_key);
}

int
hm_hashed_delta_met_words(const HmHashedDelta *delta)
{
	return delta->capacity / 32 + 1;
}

/* How many entries the array will have, at most: it leaves out the whole blocks that are folded. */
static int64
entries_to_load(HmReader *reader, const HmBacklog *backlog)
{
	int64 count = backlog->loose;

	for (int i = 0; i < reader->manifest->nruns; i++)
	{
		const HmRun *run = reader->manifest->runs[i];
		int first = hm_reader_first_block(reader, run);
		HmBlock block;

		if (first < run->nblocks)
			count += run->nentries;
		if (first == 0 || first == run->nblocks)
			continue;
		hm_run_read_block(reader->table->store, run, first, reader->snapshot, &block);
		count -= block.node.first_item;
		hm_block_free(&block);
	}
	return count;
}

/*
 * Read the delta, with 'spare' bytes beyond the least that it needs, and charge the memory budget.
 */
static HmHashedDelta *
load(HmReader *reader, int64 entries, Size spare)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge hashed delta",
							  ALLOCSET_DEFAULT_MINSIZE, ALLOCSET_DEFAULT_INITSIZE, MAX_BLOCK_BYTES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmHashedDelta *delta = palloc0(sizeof(HmHashedDelta));
	Size more_buckets = Min(spare / sizeof(int32), (Size) entries * 3 / 2);
	Size buckets_size;

	hm_share_begin(&delta->share);
	delta->reader = reader;
	delta->key = reader->table->key;
	delta->context = context;
	delta->per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	delta->may_have_marks = hm_reader_may_have_marks(reader);

	delta->capacity = (int32) entries;
	delta->links = palloc(delta->capacity * sizeof(Link));
	delta->met = palloc0(hm_hashed_delta_met_words(delta) * sizeof(uint32));
	delta->nbuckets = (uint32) (entries / 2 + 1 + more_buckets);
	buckets_size = delta->nbuckets * sizeof(int32);
	delta->buckets = memset(palloc(buckets_size), NO_LINK, buckets_size);
	delta->filter_words = hm_filter_size(delta->capacity);
	delta->filter = palloc0(delta->filter_words * sizeof(uint64));
	delta->group.may_overflow = true;
	delta->group.capacity = 1;
	delta->group.entries = palloc(sizeof(HmEntry));

	delta->array =
		hm_entry_array_load(reader, spare - more_buckets * sizeof(int32), add_entry, delta);
	chain_links(delta, delta->count % CHAINED_AT_ONCE);
	MemoryContextSwitchTo(caller);
	hm_share_add(&delta->share, MemoryContextMemAllocated(context, false));
	return delta;
}

/* The memory that a hashed delta can have beyond what it needs; negative if that is too much. */
static int64
spare_bytes(HmReader *reader, const HmBacklog *backlog, int64 entries)
{
	hm_manifests_make_room();
	return (int64) Min(get_hash_memory_limit(), MaxAllocSize) - (int64) hm_shares_total() -
		   (int64) (hm_entry_array_size(reader, backlog) + entries * BYTES_PER_ENTRY);
}

HmHashedDelta *
hm_hashed_delta_create(HmReader *reader, BlockNumber base_pages)
{
	HmHashedDelta *delta;
	HmBacklog backlog;
	int64 entries;
	int64 spare;

	if (!hm_key_hashes_well(reader->table->key) ||
		!hm_reader_measure(reader, (int64) (get_hash_memory_limit() / sizeof(HmEntry)), &backlog))
		return NULL;
	entries = entries_to_load(reader, &backlog);
	if (entries < Max(base_pages / PAGES_PER_PROBE, MIN_ENTRIES) ||
		(spare = spare_bytes(reader, &backlog, entries)) < 0)
		return NULL;

	/*
	 * A key with a barrier of this transaction can have two visible versions in the base, and
	 * choosing between them takes the probe that an overlay makes.
	 */
	delta = load(reader, entries, spare);
	if (!delta->has_own_barrier)
		return delta;
	hm_hashed_delta_free(delta);
	return NULL;
}

HmHashedDelta *
hm_hashed_delta_recreate(HmReader *reader)
{
	HmBacklog backlog;
	int64 entries;
	int64 spare;

	hm_reader_measure(reader, PG_INT64_MAX, &backlog);
	entries = entries_to_load(reader, &backlog);
	spare = spare_bytes(reader, &backlog, entries);
	return load(reader, entries, Max(spare, 0));
}

/* Start on another key, in delta->per_key.  Returns the memory context to go back to. */
static MemoryContext
next_key(HmHashedDelta *delta)
{
	hm_group_reset(&delta->group);
	MemoryContextReset(delta->per_key);
	return MemoryContextSwitchTo(delta->per_key);
}

/*
 * Gather the entries of the key in delta->group.key, following the chain from link 'first', mark
 * them as met, except 'keep', and merge them into 'base', which may be NULL.  No entry of the key
 * may precede 'first'.  Returns false, without setting '*state', if the key has no pending record.
 */
static bool
merge_key(HmHashedDelta *delta, int32 first, int32 keep, HeapTuple base, HmKeyState *state)
{
	HmGroup *group = &delta->group;
	uint16 hash_bits = delta->links[first].hash_bits;
	bool first_time = false;

	for (int32 i = first, next; i != NO_LINK; i = next)
	{
		Datum key[INDEX_MAX_KEYS];
		HmEntry entry;
		bool lasts = hm_entry_array_get(delta->array, i, &entry);

		next = find_link(delta, next_link(delta, i), hash_bits);
		hm_key_extract(delta->key, &entry.tuple, key);
		if (hm_key_compare(delta->key, key, group->key) != 0)
			continue;
		(lasts || next == NO_LINK ? hm_group_add : hm_group_add_copy)(group, &entry);
		if (next != NO_LINK)
			hm_group_thin(group, delta->reader);
		first_time |= !was_met(delta, i);
		if (i != keep)
			set_met(delta, i);
	}
	hm_group_finish(group, delta->reader);
	if (group->nrecords == 0)
		return false;
	hm_merge_group(delta->reader, group, base, delta->may_have_marks, false, state);
	if (first_time)
		hm_reader_count_merge(delta->reader, group, base != NULL && state->row != base);
	return true;
}

/*
 * Each step from a row to its record (filter, bucket, link, tuple) misses the processor's cache.
 * Taking each step for the whole page before the next one lets those misses overlap.
 */
const uint64 *
hm_hashed_delta_screen(HmHashedDelta *delta, Page page, const OffsetNumber *offsets, int count)
{
	HeapTupleHeader rows[MaxHeapTuplesPerPage];
	uint64 hashes[MaxHeapTuplesPerPage];
	OffsetNumber suspects[MaxHeapTuplesPerPage] = {0};
	int32 links[MaxHeapTuplesPerPage];
	int nsuspects = 0;
	MemoryContext caller = next_key(delta); /* hashing may allocate */

	Assert(count <= MaxHeapTuplesPerPage);

	for (int i = 0; i < count; i++)
		rows[i] = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offsets[i]));
	if (count > 0)
		hm_key_quick_hashes(delta->key, rows, count, hashes);
	MemoryContextSwitchTo(caller);

	memset(delta->suspects, 0, sizeof(delta->suspects));
	for (int i = 0; i < count; i++)
		hm_prefetch(&delta->filter[hm_filter_word(hashes[i], delta->filter_words)]);
	for (int i = 0; i < count; i++)
	{
		/* No branch, as it could not be predicted. */
		uint64 hash = hashes[i];

		suspects[nsuspects] = offsets[i];
		hashes[nsuspects] = hash;
		nsuspects += hm_filter_has(delta->filter, delta->filter_words, hash);
	}
	for (int i = 0; i < nsuspects; i++)
		hm_prefetch(bucket_of(delta, hashes[i]));
	for (int i = 0; i < nsuspects; i++)
		if ((links[i] = *bucket_of(delta, hashes[i])) != NO_LINK)
			hm_prefetch(&delta->links[links[i]]);
	for (int i = 0; i < nsuspects; i++)
	{
		int32 first = find_link(delta, links[i], hash_bits_of(hashes[i]));

		if (first == NO_LINK)
			continue;
		hm_page_add(delta->suspects, suspects[i]);
		delta->suspect_links[suspects[i]] = first;
		hm_entry_array_prefetch(delta->array, first);
		if (next_link(delta, first) != NO_LINK)
			hm_prefetch(&delta->links[next_link(delta, first)]);
	}
	return delta->suspects;
}

bool
hm_hashed_delta_merge(HmHashedDelta *delta, TupleTableSlot *slot)
{
	HeapTuple base = ((BufferHeapTupleTableSlot *) slot)->base.tuple;
	int32 first = delta->suspect_links[ItemPointerGetOffsetNumber(&base->t_self)];
	MemoryContext caller = next_key(delta);
	HmKeyState state;
	bool pending;

	Assert(TTS_IS_BUFFERTUPLE(slot));

	hm_key_extract(delta->key, base, delta->group.key);
	pending = merge_key(delta, first, NO_LINK, base, &state);
	MemoryContextSwitchTo(caller);
	if (!pending || state.row == base)
		return true;
	if (state.row != NULL)
		hm_store_merged_row(slot, state.row, &delta->group, delta->reader->table->relid);
	return state.row != NULL;
}

/*
 * Merging a key leaves unmet only the entry by which it was found, and that only if it has a row.
 * So the same entries lead to the same rows when the scan turns back, or is repeated.
 */
bool
hm_hashed_delta_rest(HmHashedDelta *delta, int64 *position, ScanDirection direction,
					 TupleTableSlot *slot)
{
	while ((*position = Min(*position + direction, delta->count)) >= 0 && *position < delta->count)
	{
		int32 link = (int32) *position;
		MemoryContext caller;
		HmKeyState state;
		HmEntry entry;
		uint64 hash;
		bool found;

		if (was_met(delta, link))
			continue;
		CHECK_FOR_INTERRUPTS();
		caller = next_key(delta);
		if (!hm_entry_array_get(delta->array, link, &entry))
			entry.tuple = *heap_copytuple(&entry.tuple);
		hm_key_extract(delta->key, &entry.tuple, delta->group.key);
		hm_key_quick_hashes(delta->key, &entry.tuple.t_data, 1, &hash);
		found = merge_key(delta, find_link(delta, *bucket_of(delta, hash), hash_bits_of(hash)),
						  link, NULL, &state) &&
				state.row != NULL;
		MemoryContextSwitchTo(caller);
		if (found)
		{
			hm_store_merged_row(slot, state.row, &delta->group, delta->reader->table->relid);
			return true;
		}
		set_met(delta, link);
	}
	return false;
}

void
hm_hashed_delta_tell_met(const HmHashedDelta *delta, pg_atomic_uint32 *words)
{
	for (int i = 0; i < hm_hashed_delta_met_words(delta); i++)
		pg_atomic_fetch_or_u32(&words[i], delta->met[i]);
}

void
hm_hashed_delta_learn_met(HmHashedDelta *delta, pg_atomic_uint32 *words)
{
	for (int i = 0; i < hm_hashed_delta_met_words(delta); i++)
		delta->met[i] |= pg_atomic_read_u32(&words[i]);
}

uint32 *
hm_hashed_delta_save_met(const HmHashedDelta *delta, MemoryContext context)
{
	Size size = hm_hashed_delta_met_words(delta) * sizeof(uint32);

	return memcpy(MemoryContextAlloc(context, size), delta->met, size);
}

void
hm_hashed_delta_restore_met(HmHashedDelta *delta, uint32 *met)
{
	memcpy(delta->met, met, hm_hashed_delta_met_words(delta) * sizeof(uint32));
	pfree(met);
}

void
hm_hashed_delta_free(HmHashedDelta *delta)
{
	MemoryContextDelete(delta->context);
}
