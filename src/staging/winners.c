/*
 * winners.c
 *	  The winning row of each key.
 *
 * Rows lie end to end in blocks, and a winner overwrites the row that it beats if it fits there.
 * They are read back in the order in which they lie, which is much faster than by bucket.
 *
 * Most of the time would go into waiting for memory, first for a bucket and then for its row.  So
 * rows are queued before they are entered, and prefetching lets their cache misses overlap.
 *
 * A full table is emptied into batches, chosen by hash, and fills again.  So all that is left of a
 * key ends up in one batch, in the order of arrival, which settles ties as if nothing had been
 * spilled.  Each batch is then an input by itself, hashed with another seed.
 */
#include "postgres.h"

#include <math.h>

#include "common/hashfn.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplestore.h"
#include "utils/typcache.h"

#include "compat.h"
#include "merge/merge.h"
#include "staging/aggregate.h"
#include "staging/winners.h"
#include "util/prefetch.h"

#define BLOCK_BYTES ((Size) 16 * 1024)
#define QUEUE_ROWS 32
#define NEARBY_BUCKETS 4
#define BATCH_BITS 4
#define BATCHES (1 << BATCH_BITS)
#define BATCH_KILOBYTES 16

/* Keys that are still together at this depth have the same hash, and no seed will part them. */
#define MAX_DEPTH 8

/*
 * The header before each row in a block.  A place is vacated when a longer row takes over its key.
 */
typedef struct Place
{
	uint32 capacity;
	bool is_vacated;
} Place;

#define PLACE_HEADER MAXALIGN(sizeof(Place))

/* The header of a block of rows.  At least one Place follows it. */
typedef struct RowBlock
{
	struct RowBlock *next;
	Size size;
	Size used;
} RowBlock;

#define BLOCK_HEADER MAXALIGN(sizeof(RowBlock))

typedef struct Bucket
{
	MinimalTuple row;
	uint32 hash;
	char status;
} Bucket;

typedef struct Queued
{
	MinimalTuple row;
	uint32 hash;
} Queued;

typedef struct Key
{
	int column; /* from 0 */
	Oid collation;
	FmgrInfo *hash;
	FmgrInfo *equal;
} Key;

typedef struct Batch
{
	Tuplestorestate *rows;
	int depth;
} Batch;

struct HmWinners
{
	int nkeys;
	Key *keys;
	int nordering;
	SortSupport ordering;
	int last_compared; /* the highest column number in those */
	double expected;
	Size limit;

	MemoryContext context;
	MemoryContext table_context;
	MemoryContext queue_context;
	TupleTableSlot *arriving;
	TupleTableSlot *held;
	TupleTableSlot *reread;

	Queued queue[QUEUE_ROWS];
	int nqueued;

	struct buckets_hash *table; /* NULL while it is empty */
	RowBlock *blocks;			/* the newest first */
	RowBlock *shared;			/* the one that short rows go to */
	bool returning;
	Size read_upto; /* in the first block; those that were read are off the list */

	int depth;						   /* how often the current input has been spilled */
	Tuplestorestate *filling[BATCHES]; /* what the current input spills to */
	bool has_spilled;
	List *waiting; /* of Batch */

	Size peak_memory;
	int64 spilled_batches;
};

static inline bool have_same_key(HmWinners *winners, MinimalTuple held_row,
								 MinimalTuple arriving_row);

/* Every call passes the hash in. */
#define SH_PREFIX buckets
#define SH_ELEMENT_TYPE Bucket
#define SH_KEY_TYPE MinimalTuple
#define SH_KEY row
#define SH_HASH_KEY(table, key) (AssertMacro(false), 0)
#define SH_EQUAL(table, a, b) have_same_key((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, bucket) ((bucket)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

HmWinners *
hm_winners_create(TupleDesc desc, List *keys, List *ordering, double expected)
{
	HmWinners *winners = palloc0(sizeof(HmWinners));
	ListCell *cell;

	winners->keys = palloc(sizeof(Key) * list_length(keys));
	foreach (cell, keys)
	{
		Form_pg_attribute column = TupleDescAttr(desc, lfirst_int(cell) - 1);
		TypeCacheEntry *type =
			lookup_type_cache(column->atttypid, TYPECACHE_HASH_PROC_FINFO | TYPECACHE_EQ_OPR_FINFO);

		winners->keys[winners->nkeys++] = (Key){.column = column->attnum - 1,
												.collation = column->attcollation,
												.hash = &type->hash_proc_finfo,
												.equal = &type->eq_opr_finfo};
		winners->last_compared = Max(winners->last_compared, column->attnum);
	}

	winners->ordering = palloc0(sizeof(SortSupportData) * list_length(ordering));
	foreach (cell, ordering)
	{
		Form_pg_attribute column = TupleDescAttr(desc, lfirst_int(cell) - 1);
		SortSupport sort = &winners->ordering[winners->nordering++];

		hm_prepare_sort(sort, column->atttypid, column->attcollation, false);
		sort->ssup_attno = column->attnum;
		winners->last_compared = Max(winners->last_compared, column->attnum);
	}

	winners->expected = expected;
	winners->limit = get_hash_memory_limit();
	winners->context = CurrentMemoryContext;
	winners->table_context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge winners", ALLOCSET_SMALL_SIZES);
	winners->queue_context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge contenders", ALLOCSET_DEFAULT_SIZES);
	winners->arriving = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	winners->held = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	winners->reread = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	return winners;
}

/*
 * Hash a row's deformed key columns.  The depth is the seed, so a batch splits when it spills
 * again.
 */
static inline uint32
hash_key(HmWinners *winners, TupleTableSlot *row)
{
	uint32 hash = winners->depth;

	for (Key *key = winners->keys; key < winners->keys + winners->nkeys; key++)
	{
		Datum part = row->tts_isnull[key->column] ? 0
												  : FunctionCall1Coll(key->hash, key->collation,
																	  row->tts_values[key->column]);

		hash = murmurhash32(hash_combine(hash, DatumGetUInt32(part)));
	}
	return hash;
}

/*
 * The hash table's equality function.  It leaves the rows, deformed, in the slots 'held' and
 * 'arriving', where arriving_loses_to_held() expects them.
 */
static inline bool
have_same_key(HmWinners *winners, MinimalTuple held_row, MinimalTuple arriving_row)
{
	TupleTableSlot *held = ExecStoreMinimalTuple(held_row, winners->held, false);
	TupleTableSlot *arriving = ExecStoreMinimalTuple(arriving_row, winners->arriving, false);

	slot_getsomeattrs(held, winners->last_compared);
	slot_getsomeattrs(arriving, winners->last_compared);
	for (Key *key = winners->keys; key < winners->keys + winners->nkeys; key++)
	{
		int i = key->column;

		if (held->tts_isnull[i] != arriving->tts_isnull[i])
			return false;
		if (!held->tts_isnull[i] &&
			!DatumGetBool(FunctionCall2Coll(key->equal, key->collation, held->tts_values[i],
											arriving->tts_values[i])))
			return false;
	}
	return true;
}

/*
 * Compare the orderings of the rows that have_same_key() saw last.  On a tie the arriving row wins.
 */
static inline bool
arriving_loses_to_held(HmWinners *winners)
{
	for (int i = 0; i < winners->nordering; i++)
	{
		SortSupport sort = &winners->ordering[i];
		int order =
			ApplySortComparator(winners->arriving->tts_values[sort->ssup_attno - 1], false,
								winners->held->tts_values[sort->ssup_attno - 1], false, sort);

		if (order != 0)
			return order < 0;
	}
	return false;
}

/*
 * Return the hash table, creating it if need be.  However wrong the estimate of the number of keys
 * is, the buckets start with at most a quarter of the memory.
 */
static inline buckets_hash *
get_table(HmWinners *winners)
{
	if (unlikely(winners->table == NULL))
	{
		double expected = ldexp(winners->expected, -winners->depth * BATCH_BITS);
		Size most = Min(winners->limit, MaxAllocSize) / (10 * sizeof(Bucket));

		winners->table =
			buckets_create(winners->table_context, (uint32) Min(expected, most), winners);
	}
	return winners->table;
}

/* Free the hash table and its rows, after noting their size for EXPLAIN. */
static void
drop_table(HmWinners *winners)
{
	winners->peak_memory = hm_winners_peak_memory(winners);
	ExecClearTuple(winners->held);
	MemoryContextReset(winners->table_context);
	winners->table = NULL;
	winners->blocks = winners->shared = NULL;
	winners->read_upto = 0;
}

static inline Place *
place_of(MinimalTuple row)
{
	return (Place *) ((char *) row - PLACE_HEADER);
}

static RowBlock *
add_block(HmWinners *winners, Size size)
{
	RowBlock *block = MemoryContextAllocHuge(winners->table_context, BLOCK_HEADER + size);

	*block = (RowBlock){.next = winners->blocks, .size = size};
	winners->blocks = block;
	return block;
}

static inline MinimalTuple
row_at(RowBlock *block, Size offset)
{
	return (MinimalTuple) ((char *) block + BLOCK_HEADER + offset + PLACE_HEADER);
}

/* Reserve a place of 'capacity' bytes, which is MAXALIGNed.  A long row gets a block of its own. */
static MinimalTuple
allocate_row(HmWinners *winners, Size capacity)
{
	Size needed = PLACE_HEADER + capacity;
	RowBlock *block = winners->shared;
	MinimalTuple row;

	Assert(capacity == MAXALIGN(capacity));

	if (needed > BLOCK_BYTES / 8)
		block = add_block(winners, needed);
	else if (block == NULL || block->size - block->used < needed)
		block = winners->shared = add_block(winners, BLOCK_BYTES);
	row = row_at(block, block->used);
	*place_of(row) = (Place){.capacity = (uint32) capacity};
	block->used += needed;
	return row;
}

/* Return the table's next winner, taking finished blocks off the list, or NULL after the last. */
static MinimalTuple
read_row(HmWinners *winners)
{
	while (winners->blocks != NULL)
	{
		MinimalTuple row = row_at(winners->blocks, winners->read_upto);

		winners->read_upto += PLACE_HEADER + place_of(row)->capacity;
		if (winners->read_upto == winners->blocks->used)
		{
			winners->blocks = winners->blocks->next;
			winners->read_upto = 0;
		}
		if (!place_of(row)->is_vacated)
			return row;
	}
	return NULL;
}

/* Write each row of the table to the batch that its hash's top bits choose, and empty the table. */
static void
spill_table(HmWinners *winners)
{
	MemoryContext caller = MemoryContextSwitchTo(winners->context);
	buckets_iterator iterator;
	Bucket *bucket;

	buckets_start_iterate(get_table(winners), &iterator);
	while ((bucket = buckets_iterate(winners->table, &iterator)) != NULL)
	{
		Tuplestorestate **batch = &winners->filling[bucket->hash >> (32 - BATCH_BITS)];

		CHECK_FOR_INTERRUPTS();
		if (*batch == NULL)
			*batch = tuplestore_begin_heap(false, false, BATCH_KILOBYTES);
		tuplestore_puttupleslot(*batch, ExecStoreMinimalTuple(bucket->row, winners->held, false));
	}
	drop_table(winners);
	winners->has_spilled = true;
	MemoryContextSwitchTo(caller);
}

/* Keep a copy of the row if its key is new or it beats the key's winner.  May spill the table. */
static void
enter_row(HmWinners *winners, MinimalTuple row, uint32 hash)
{
	bool found;
	Bucket *bucket = buckets_insert_hash(get_table(winners), row, hash, &found);
	Size capacity = found ? place_of(bucket->row)->capacity : 0;

	if (found && arriving_loses_to_held(winners))
		return;
	if (row->t_len <= capacity)
	{
		memcpy(bucket->row, row, row->t_len);
		return;
	}

	if (found)
		place_of(bucket->row)->is_vacated = true;

	/* The old place is lost, so leave room: a row that keeps growing must not move each time. */
	capacity = MAXALIGN(Max(row->t_len, capacity + capacity / 4));
	bucket->row = memcpy(allocate_row(winners, capacity), row, row->t_len);
	if (MemoryContextMemAllocated(winners->table_context, false) > winners->limit &&
		winners->table->members > 1 && winners->depth < MAX_DEPTH)
		spill_table(winners);
}

/*
 * Prefetch the row that has this hash, if it is in one of the first buckets that a search would
 * try.  This must be inlined: gcc drops the calls of a function that only prefetches.
 */
static pg_attribute_always_inline void
prefetch_rival(buckets_hash *table, uint32 hash)
{
	for (uint32 i = 0; i < NEARBY_BUCKETS; i++)
	{
		Bucket *bucket = &table->data[(hash + i) & table->sizemask];

		if (bucket->hash == hash && bucket->status == buckets_SH_IN_USE)
		{
			hm_prefetch(place_of(bucket->row));
			hm_prefetch((char *) place_of(bucket->row) + HM_CACHE_LINE_BYTES);
		}
	}
}

/* Enter the queued rows in order of arrival, after prefetching the rows that they compete with. */
static void
enter_queue(HmWinners *winners)
{
	MemoryContext caller = MemoryContextSwitchTo(winners->queue_context);

	for (int i = 0; i < winners->nqueued; i++)
		prefetch_rival(get_table(winners), winners->queue[i].hash);
	for (int i = 0; i < winners->nqueued; i++)
		enter_row(winners, winners->queue[i].row, winners->queue[i].hash);
	winners->nqueued = 0;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(winners->queue_context);
}

void
hm_winners_add(HmWinners *winners, TupleTableSlot *row)
{
	buckets_hash *table = get_table(winners);
	Queued *queued = &winners->queue[winners->nqueued];
	MemoryContext caller;

	Assert(!winners->returning);
	slot_getsomeattrs(row, winners->last_compared);
	for (int i = 0; i < winners->nordering; i++)
		if (row->tts_isnull[winners->ordering[i].ssup_attno - 1])
			hm_reject_null_ordering(i + 1);

	caller = MemoryContextSwitchTo(winners->queue_context);
	queued->hash = hash_key(winners, row);
	queued->row = ExecCopySlotMinimalTuple(row);
	MemoryContextSwitchTo(caller);
	hm_prefetch(&table->data[queued->hash & table->sizemask]);
	hm_prefetch(&table->data[(queued->hash + NEARBY_BUCKETS - 1) & table->sizemask]);

	/* The context also holds what was detoasted to be hashed. */
	if (++winners->nqueued == QUEUE_ROWS ||
		MemoryContextMemAllocated(winners->queue_context, false) > BLOCK_BYTES)
		enter_queue(winners);
}

/*
 * Finish the current input.  Afterwards its winners are all in the table, or all in waiting
 * batches.
 */
static void
end_input(HmWinners *winners)
{
	enter_queue(winners);
	if (winners->has_spilled)
		spill_table(winners);
	for (int i = 0; i < BATCHES; i++)
		if (winners->filling[i] != NULL)
		{
			Batch *batch = palloc(sizeof(Batch));

			*batch = (Batch){.rows = winners->filling[i], .depth = winners->depth + 1};
			winners->waiting = lappend(winners->waiting, batch);
			winners->filling[i] = NULL;
			winners->spilled_batches++;
		}
	winners->has_spilled = false;
	winners->returning = true;
}

/*
 * Make a waiting batch the current input, and read it.  The newest goes first, so that few are open
 * at a time.
 */
static void
read_batch(HmWinners *winners)
{
	Batch *batch = llast(winners->waiting);

	drop_table(winners);
	winners->returning = false;
	winners->depth = batch->depth;
	while (tuplestore_gettupleslot(batch->rows, true, false, winners->reread))
	{
		CHECK_FOR_INTERRUPTS();
		hm_winners_add(winners, winners->reread);
	}
	winners->waiting = list_delete_last(winners->waiting);
	tuplestore_end(batch->rows);
	pfree(batch);
}

TupleTableSlot *
hm_winners_next(HmWinners *winners)
{
	MinimalTuple row;

	while (!winners->returning || (row = read_row(winners)) == NULL)
	{
		MemoryContext caller;

		if (winners->returning && winners->waiting == NIL)
			return NULL;
		caller = MemoryContextSwitchTo(winners->context);
		if (winners->returning)
			read_batch(winners);
		end_input(winners);
		MemoryContextSwitchTo(caller);
	}
	return ExecStoreMinimalTuple(row, winners->held, false);
}

void
hm_winners_reset(HmWinners *winners)
{
	ListCell *cell;

	/* Only an error leaves an input half read, and then the files go with their resource owner. */
	Assert(!winners->has_spilled);
	foreach (cell, winners->waiting)
		tuplestore_end(((Batch *) lfirst(cell))->rows);
	list_free_deep(winners->waiting);
	winners->waiting = NIL;
	drop_table(winners);
	winners->returning = false;
	winners->depth = 0;
}

Size
hm_winners_peak_memory(const HmWinners *winners)
{
	Size now = MemoryContextMemAllocated(winners->table_context, false);

	return Max(winners->peak_memory, now);
}

int64
hm_winners_spilled_batches(const HmWinners *winners)
{
	return winners->spilled_batches;
}
