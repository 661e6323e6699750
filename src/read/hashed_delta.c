/*
 * hashed_delta.c
 *	  Entries chained by the hash of their key, with a Bloom filter in front.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/memutils.h"

#include "read/hashed_delta.h"
#include "read/merged.h"
#include "storage/virtual_tid.h"
#include "util/budget.h"
#include "util/prefetch.h"

/* A probe costs about as much as hashing the rows of this many pages. */
#define PAGES_PER_PROBE 3

/* With fewer entries both methods are quick, and an overlay has the advantage of being reusable. */
#define MIN_ENTRIES 256

#define NO_LINK (-1)

/*
 * An entry in a hash chain.  To save memory, the fields that the entries of a block share are kept
 * once, in a full HmEntry called a pattern, and a link holds only what differs from that.
 */
typedef struct Link
{
	HeapTupleHeader data;
	uint32 length;
	uint32 hash_bits; /* those that do not choose the bucket */
	int32 next;
	int32 pattern;
	uint8 distance; /* from the pattern: add it to the arrival step and TID number */
	uint8 flags;
} Link;

#define BYTES_PER_ENTRY (sizeof(Link) + 2 * sizeof(int32) + 3)
#define MAX_BLOCK_BYTES ((Size) 256 * 1024)

struct HmHashedDelta
{
	HmReader *reader;
	HmKey *key;
	MemoryContext context;
	MemoryContext per_key;
	bool may_have_marks;
	Size limit;
	HmShare share;

	int32 count;
	int32 capacity;
	Link *links;
	HmEntry *patterns;
	int32 npatterns;
	int32 max_patterns;
	uint32 *met; /* a bit for each link whose key has been merged */
	uint32 bucket_mask;
	int32 *buckets;
	uint32 filter_words;
	uint64 *filter;

	uint64 suspects[HM_PAGE_WORDS];
	int32 suspect_links[MaxHeapTuplesPerPage + 1]; /* by offset: the first with the row's hash */
	HmGroup group;
};

static bool
was_met(const HmHashedDelta *delta, int32 link)
{
	return (delta->met[link / 32] >> (link % 32) & 1) != 0;
}

/* Rebuild the full entry from a link and its pattern. */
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

/* Start a new pattern.  Returns false if the hashed delta has outgrown its memory limit. */
static bool
add_pattern(HmHashedDelta *delta, const HmEntry *entry)
{
	if (delta->npatterns == delta->max_patterns)
	{
		delta->max_patterns *= 2;
		delta->patterns = repalloc_huge(delta->patterns, delta->max_patterns * sizeof(HmEntry));
	}
	delta->patterns[delta->npatterns++] = *entry;
	return MemoryContextMemAllocated(delta->context, false) <= delta->limit;
}

/*
 * Visitor that adds one entry.  Returns false, which abandons the load, when there is no room or
 * the entry is a barrier of this transaction.  Such a key can have two visible versions in the
 * base, and choosing between them takes the probe that an overlay makes.
 */
static bool
add_entry(HmEntry *entry, void *arg)
{
	HmHashedDelta *delta = arg;
	ItemPointerData row;
	bool is_repacked = (entry->flags & HM_ENTRY_REPACKED) != 0;
	int distance = is_repacked ? 0 : hm_tid_locate_record(&entry->tuple.t_self, &row);
	uint64 hash;

	if (delta->count == delta->capacity ||
		((entry->flags & HM_ENTRY_BARRIER) && hm_entry_is_own(entry)))
		return false;

	/* A block is visited from its first entry on, and is either all repacked or not at all. */
	if (distance == 0 && !add_pattern(delta, entry))
		return false;
	hm_key_quick_hashes(delta->key, &entry->tuple.t_data, 1, &hash);
	hm_filter_add(delta->filter, delta->filter_words, hash);
	delta->links[delta->count++] = (Link){.data = entry->tuple.t_data,
										  .length = entry->tuple.t_len,
										  .hash_bits = (uint32) (hash >> 32),
										  .next = (int32) (hash & delta->bucket_mask),
										  .pattern = delta->npatterns - 1,
										  .distance = distance,
										  .flags = entry->flags};
	return true;
}

/*
 * Build the hash chains, each in the order in which its links were added.  On entry a link's 'next'
 * holds its bucket number.  This is a separate pass because in so short a loop the cache misses
 * overlap.
 */
static void
chain_links(HmHashedDelta *delta)
{
	for (int32 i = delta->count - 1; i >= 0; i--)
	{
		int32 *bucket = &delta->buckets[delta->links[i].next];

		delta->links[i].next = *bucket;
		*bucket = i;
	}
}

int
hm_hashed_delta_met_words(const HmHashedDelta *delta)
{
	return delta->capacity / 32 + 1;
}

/*
 * Read at most 'entries' entries into 'limit' bytes, and charge them to the memory budget.  Returns
 * NULL if add_entry() gives up.
 */
static HmHashedDelta *
load(HmReader *reader, int64 entries, Size limit)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge hashed delta",
							  ALLOCSET_DEFAULT_MINSIZE, ALLOCSET_DEFAULT_INITSIZE, MAX_BLOCK_BYTES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmHashedDelta *delta = palloc0(sizeof(HmHashedDelta));
	Size buckets_size;
	bool loaded;

	hm_share_begin(&delta->share);
	delta->reader = reader;
	delta->key = reader->table->key;
	delta->context = context;
	delta->per_key = AllocSetContextCreate(context, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	delta->may_have_marks = hm_reader_may_have_marks(reader);
	delta->limit = limit;

	delta->capacity = (int32) entries;
	delta->links = palloc(delta->capacity * sizeof(Link));
	delta->max_patterns = 16;
	delta->patterns = palloc(delta->max_patterns * sizeof(HmEntry));
	delta->met = palloc0(hm_hashed_delta_met_words(delta) * sizeof(uint32));
	delta->bucket_mask = pg_nextpower2_32(delta->capacity + 1) - 1;
	buckets_size = (delta->bucket_mask + 1) * sizeof(int32);
	delta->buckets = memset(palloc(buckets_size), NO_LINK, buckets_size);
	delta->filter_words = hm_filter_size(delta->capacity);
	delta->filter = palloc0(delta->filter_words * sizeof(uint64));
	delta->group.capacity = 1;
	delta->group.entries = palloc(sizeof(HmEntry));

	loaded = hm_reader_visit(reader, true, add_entry, delta);
	MemoryContextSwitchTo(caller);
	if (!loaded)
	{
		MemoryContextDelete(context);
		return NULL;
	}
	chain_links(delta);
	hm_share_add(&delta->share, MemoryContextMemAllocated(context, false));
	return delta;
}

HmHashedDelta *
hm_hashed_delta_create(HmReader *reader, BlockNumber base_pages)
{
	Size limit = Min(get_hash_memory_limit(), MaxAllocSize);
	HmBacklog backlog;

	if (!hm_key_hashes_well(reader->table->key) ||
		!hm_reader_measure(reader, (int64) (limit / BYTES_PER_ENTRY), &backlog) ||
		backlog.entries < Max(base_pages / PAGES_PER_PROBE, MIN_ENTRIES))
		return NULL;
	hm_manifests_make_room();
	if (hm_shares_total() + backlog.bytes + backlog.entries * BYTES_PER_ENTRY > limit)
		return NULL;
	return load(reader, backlog.entries, limit - hm_shares_total());
}

HmHashedDelta *
hm_hashed_delta_recreate(HmReader *reader)
{
	HmHashedDelta *delta;
	HmBacklog backlog;

	hm_reader_measure(reader, PG_INT64_MAX, &backlog);
	delta = load(reader, backlog.entries, SIZE_MAX);
	if (delta == NULL)
		elog(ERROR, "pending records changed under one snapshot");
	return delta;
}

/*
 * Gather the entries of the key in delta->group.key, following the chain from link 'first', mark
 * them as met, and merge them into 'base', which may be NULL.  No entry of the key may precede
 * 'first'.
 *
 * Returns false, without setting '*state', if the key has no pending record.  The result is valid
 * until delta->per_key is next reset.
 */
static bool
merge_key(HmHashedDelta *delta, int32 first, HeapTuple base, HmKeyState *state)
{
	HmGroup *group = &delta->group;
	uint32 hash_bits = delta->links[first].hash_bits;
	MemoryContext caller;
	bool first_time = false;

	MemoryContextReset(delta->per_key);
	caller = MemoryContextSwitchTo(delta->per_key);
	group->nentries = 0;
	for (int32 i = first; i != NO_LINK; i = delta->links[i].next)
	{
		Datum key[INDEX_MAX_KEYS];
		HmEntry entry;

		if (delta->links[i].hash_bits != hash_bits)
			continue;
		entry = entry_of(delta, &delta->links[i]);
		hm_key_extract(delta->key, &entry.tuple, key);
		if (hm_key_compare(delta->key, key, group->key) != 0)
			continue;
		hm_group_add(group, &entry);
		first_time = !was_met(delta, i);
		delta->met[i / 32] |= 1U << (i % 32);
	}
	hm_group_finish(group, delta->reader);
	if (group->nrecords > 0)
	{
		hm_merge_group(delta->reader, group, base, delta->may_have_marks, false, state);
		if (first_time)
			hm_reader_count_merge(delta->reader, group, base != NULL && state->row != base);
	}
	MemoryContextSwitchTo(caller);
	return group->nrecords > 0;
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
	MemoryContext caller = MemoryContextSwitchTo(delta->per_key); /* hashing may allocate */

	Assert(count <= MaxHeapTuplesPerPage);

	for (int i = 0; i < count; i++)
		rows[i] = (HeapTupleHeader) PageGetItem(page, PageGetItemId(page, offsets[i]));
	if (count > 0)
		hm_key_quick_hashes(delta->key, rows, count, hashes);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(delta->per_key);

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
		hm_prefetch(&delta->buckets[hashes[i] & delta->bucket_mask]);
	for (int i = 0; i < nsuspects; i++)
		if ((links[i] = delta->buckets[hashes[i] & delta->bucket_mask]) != NO_LINK)
			hm_prefetch(&delta->links[links[i]]);
	for (int i = 0; i < nsuspects; i++)
	{
		int32 first = links[i];
		const Link *link;

		while (first != NO_LINK && delta->links[first].hash_bits != (uint32) (hashes[i] >> 32))
			first = delta->links[first].next;
		if (first == NO_LINK)
			continue;
		hm_page_add(delta->suspects, suspects[i]);
		delta->suspect_links[suspects[i]] = first;
		link = &delta->links[first];
		hm_prefetch((char *) link->data + SizeofHeapTupleHeader);
		hm_prefetch((char *) link->data + link->length - 1);
		hm_prefetch(&delta->patterns[link->pattern]);
		if (link->next != NO_LINK)
			hm_prefetch(&delta->links[link->next]);
	}
	return delta->suspects;
}

bool
hm_hashed_delta_merge(HmHashedDelta *delta, TupleTableSlot *slot)
{
	HeapTuple base = ((BufferHeapTupleTableSlot *) slot)->base.tuple;
	int32 first = delta->suspect_links[ItemPointerGetOffsetNumber(&base->t_self)];
	HeapTupleData row;
	HmKeyState state;

	Assert(TTS_IS_BUFFERTUPLE(slot));

	hm_key_extract(delta->key, base, delta->group.key);
	if (!merge_key(delta, first, base, &state) || state.row == base)
		return true;
	if (state.row == NULL)
		return false;

	row = *state.row;
	row.t_self = hm_merged_tid(&delta->group);
	hm_store_row(slot, &row, delta->reader->table->relid);
	hm_merged_set_header(((BufferHeapTupleTableSlot *) slot)->base.tuple->t_data, &delta->group);
	return true;
}

void
hm_hashed_delta_rest(HmHashedDelta *delta, HmRowStore *rows)
{
	for (int32 i = 0; i < delta->count; i++)
	{
		HmKeyState state;
		HmEntry entry;

		if (was_met(delta, i))
			continue;
		CHECK_FOR_INTERRUPTS();
		entry = entry_of(delta, &delta->links[i]);
		hm_key_extract(delta->key, &entry.tuple, delta->group.key);
		if (merge_key(delta, i, NULL, &state) && state.row != NULL)
			hm_add_merged_row(rows, state.row, &delta->group);
	}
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

void
hm_hashed_delta_free(HmHashedDelta *delta)
{
	MemoryContextDelete(delta->context);
}
