/*
 * record_set.c
 *	  Buffering, sorting and precombining records.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"

#include "compat.h"
#include "merge/prefix.h"
#include "table/xact.h"
#include "util/prefetch.h"
#include "write/record_set.h"

#define MAX_ARENA_BYTES (256 * 1024)
#define PREFETCH_DISTANCE 8

#define MIN_ITEMS_FOR_BUCKETS 32
#define MAX_BUCKET_BITS 14

typedef struct HmSetRecord
{
	HmPrefix prefix;
	int64 number;
	uint32 length;
	bool is_delete;
	/* the tuple follows, MAXALIGNed */
} Record;

typedef Record *RecordRef;

static HeapTupleData
tuple_of(const Record *record)
{
	return (HeapTupleData){.t_len = record->length,
						   .t_data =
							   (HeapTupleHeader) ((char *) record + MAXALIGN(sizeof(Record)))};
}

static int
compare_full_keys(const Record *a, const Record *b, HmKey *key)
{
	HeapTupleData tuples[] = {tuple_of(a), tuple_of(b)};
	Datum left[INDEX_MAX_KEYS];
	Datum right[INDEX_MAX_KEYS];

	hm_key_extract(key, &tuples[0], left);
	hm_key_extract(key, &tuples[1], right);
	return hm_key_compare(key, left, right);
}

static inline int
compare_keys(const Record *a, const Record *b, HmKey *key)
{
	int result = hm_prefix_compare(key, &a->prefix, &b->prefix);

	return result != 0 || key->prefix_decides ? result : compare_full_keys(a, b, key);
}

/* By key, and within a key by order of arrival. */
static inline int
compare_items(const Record *a, const Record *b, HmKey *key)
{
	int result = compare_keys(a, b, key);

	return result != 0 ? result : (a->number > b->number) - (a->number < b->number);
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE RecordRef
#define ST_COMPARE(a, b, key) compare_items(*(a), *(b), key)
#define ST_COMPARE_ARG_TYPE HmKey
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
hm_record_set_init(HmRecordSet *set, const HmTable *table, MemoryContext context)
{
	*set = (HmRecordSet){.table = table, .context = context, .capacity = 16};
	set->items = MemoryContextAlloc(context, set->capacity * sizeof(RecordRef));
	set->entry.arrival.sent_at = GetCurrentTransactionStartTimestamp();
}

/* Take space from the current arena.  Arenas grow with the set, so a small set stays small. */
static Record *
allocate_record(HmRecordSet *set, Size size)
{
	if (size > set->arena_left)
	{
		Size arena_size = Max(size, Min(set->bytes, MAX_ARENA_BYTES));

		set->arena = MemoryContextAlloc(set->context, arena_size);
		set->arena_left = arena_size;
	}
	set->arena += size;
	set->arena_left -= size;
	return (Record *) (set->arena - size);
}

Size
hm_record_set_add(HmRecordSet *set, const HmRecord *record)
{
	Size size = MAXALIGN(sizeof(Record)) + MAXALIGN(record->tuple->t_len);
	RecordRef item = allocate_record(set, size);
	Datum key[INDEX_MAX_KEYS];
	HeapTupleData copy;

	item->number = set->count;
	item->length = record->tuple->t_len;
	item->is_delete = record->is_delete;
	copy = tuple_of(item);
	memcpy(copy.t_data, record->tuple->t_data, copy.t_len);
	hm_key_extract(set->table->key, &copy, key);
	item->prefix = hm_prefix_of(set->table->key, key);

	if (set->count == set->capacity)
	{
		set->items = repalloc_huge(set->items, sizeof(RecordRef) * 2 * set->capacity);
		set->capacity *= 2;
	}
	set->items[set->count++] = item;

	size += 3 * sizeof(RecordRef); /* with room to grow and to sort */
	set->bytes += size;
	return size;
}

int64
hm_record_set_end_of_key(const HmRecordSet *set, int64 start)
{
	int64 end = start + 1;

	while (end < set->count &&
		   compare_keys(set->items[start], set->items[end], set->table->key) == 0)
		end++;
	return end;
}

/* Copy to 'kept' those of one key's items that matter, and return how many. */
static int
precombine_key(HmRecordSet *set, const RecordRef *items, int count, RecordRef *kept)
{
	HeapTupleData *tuples = palloc_extended(count * sizeof(HeapTupleData), MCXT_ALLOC_HUGE);
	HmRecord *records = palloc_extended(count * sizeof(HmRecord), MCXT_ALLOC_HUGE);

	for (int i = 0; i < count; i++)
	{
		tuples[i] = tuple_of(items[i]);
		records[i] = (HmRecord){&tuples[i], items[i]->is_delete};
	}
	count = hm_precombine_and_tally(set->table->merger, records, count, &set->dropped);
	for (int i = 0; i < count; i++)
		kept[i] = items[records[i].tuple - tuples];
	pfree(tuples);
	pfree(records);
	return count;
}

/* Drop from a sorted set the records that cannot affect their key's row. */
static void
precombine(HmRecordSet *set)
{
	int64 kept = 0;

	for (int64 start = 0, end; start < set->count; start = end)
	{
		end = hm_record_set_end_of_key(set, start);
		if (end - start == 1)
			set->items[kept++] = set->items[start];
		else
			kept += precombine_key(set, &set->items[start], (int) (end - start), &set->items[kept]);
	}
	set->count = kept;
}

/* Deals the items into buckets by their first word, which leaves few comparisons to make. */
static void
sort_through_buckets(const RecordRef *items, int64 count, RecordRef *sorted, HmKey *key)
{
	int bits = Min(pg_leftmost_one_pos64(count) + 1, MAX_BUCKET_BITS);
	int64 *ends = palloc0(sizeof(int64) << bits);
	uint64 least = PG_UINT64_MAX;
	uint64 greatest = 0;
	int64 start = 0;
	int shift;

	for (int64 i = 0; i < count; i++)
	{
		least = Min(least, items[i]->prefix.words[0]);
		greatest = Max(greatest, items[i]->prefix.words[0]);
	}
	shift = Max(pg_leftmost_one_pos64((greatest - least) | 1) + 1 - bits, 0);

	for (int64 i = 0; i < count; i++)
		ends[(items[i]->prefix.words[0] - least) >> shift]++;
	for (int bucket = 0; bucket < 1 << bits; bucket++)
	{
		start += ends[bucket];
		ends[bucket] = start - ends[bucket];
	}
	for (int64 i = 0; i < count; i++)
		sorted[ends[(items[i]->prefix.words[0] - least) >> shift]++] = items[i];

	start = 0;
	for (int bucket = 0; bucket < 1 << bits; start = ends[bucket++])
		if (ends[bucket] - start > 1)
			sort_items(&sorted[start], ends[bucket] - start, key);
	pfree(ends);
}

static RecordRef *
sorted_copy(const RecordRef *items, int64 count, HmKey *key)
{
	RecordRef *sorted = palloc_extended(count * sizeof(RecordRef), MCXT_ALLOC_HUGE);

	if (key->prefix_is_number && count >= MIN_ITEMS_FOR_BUCKETS)
		sort_through_buckets(items, count, sorted, key);
	else
		sort_items(memcpy(sorted, items, count * sizeof(RecordRef)), count, key);
	return sorted;
}

/*
 * This works on a copy of the set.  A deeper subtransaction may catch an error raised here, and the
 * set must then still be whole, to be flushed again.
 */
void
hm_record_set_close(HmRecordSet *set)
{
	MemoryContext caller = MemoryContextSwitchTo(set->context);
	HmRecordSet work = *set;

	Assert(!set->closed);

	work.received = work.count;
	work.items = sorted_copy(set->items, work.count, work.table->key);

	/* History keeps the records that lose, too. */
	if (!hm_table_keeps_history(work.table))
		precombine(&work);
	MemoryContextSwitchTo(caller);

	pfree(set->items);
	work.first_step = hm_take_steps(work.count);
	work.closed = true;
	*set = work;
}

HmEntry *
hm_record_set_entry(HmRecordSet *set, int64 i)
{
	HmEntry *entry = &set->entry;

	Assert(set->closed);
	Assert(i >= 0 && i < set->count);

	if (i + PREFETCH_DISTANCE < set->count)
		hm_prefetch_lines(set->items[i + PREFETCH_DISTANCE], 3);
	entry->tuple = tuple_of(set->items[i]);
	entry->flags = set->items[i]->is_delete ? HM_ENTRY_DELETE : 0;
	entry->arrival.step = set->first_step + i;
	return entry;
}
