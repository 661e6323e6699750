/*
 * batch.c
 *	  Buffering, sorting and precombining records.
 *
 * Rows can only be written in the current subtransaction.  If a batch has to be flushed from inside
 * a deeper one than its own, such as a function's EXCEPTION block, it is kept until that has
 * committed, and flushed again if it rolls back.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "table/batch.h"
#include "table/counters.h"
#include "table/fold.h"
#include "table/involvement.h"

/* Up to this size, a batch that is bound for the delta outlasts its statement. */
#define SMALL_BATCH_BYTES (2 * BLCKSZ)

#define MAX_ARENA_BYTES (256 * 1024)
#define PREFETCH_DISTANCE 8

/* Fresh memory costs a page fault for every few dozen records, so this much is used again. */
#define KEPT_BYTES (4 * 1024 * 1024)

typedef struct Record
{
	uint32 length;
	bool is_delete;
	/* the tuple follows, MAXALIGNed */
} Record;

typedef struct Sortable
{
	Datum first_key; /* abbreviated, where the type can be */
	Record *record;
	int64 number;
} Sortable;

typedef struct Batch
{
	dlist_node node;
	MemoryContext context;
	HmTable *table;
	CommandId cid;
	Oid user;
	int security_context;

	int level;		/* of the subtransaction that it belongs to */
	int flushed_at; /* the level of the one that it was flushed in, or 0 */
	bool closed;	/* sorted and precombined, with its steps taken */
	int64 first_step;
	HmTally dropped; /* by precombining */

	Sortable *items;
	int64 count;
	int64 received; /* the count before precombining */
	int64 capacity;
	Size bytes;
	char *arena;
	Size arena_left;

	HmEntry entry; /* for entry_at() */
} Batch;

static dlist_head batches = DLIST_STATIC_INIT(batches); /* the oldest first */
static Size open_bytes = 0;

static MemoryContext spare_context = NULL;
static Batch *last_added = NULL;
static Oid interrupted_relid = InvalidOid;
static CommandId interrupted_cid = InvalidCommandId;

static HeapTupleData
tuple_of(const Sortable *item)
{
	return (HeapTupleData){
		.t_len = item->record->length,
		.t_data = (HeapTupleHeader) ((char *) item->record + MAXALIGN(sizeof(Record)))};
}

static int
compare_full_keys(const Sortable *a, const Sortable *b, HmKey *key)
{
	HeapTupleData tuples[] = {tuple_of(a), tuple_of(b)};
	Datum left[INDEX_MAX_KEYS];
	Datum right[INDEX_MAX_KEYS];

	hm_key_extract(key, &tuples[0], left);
	hm_key_extract(key, &tuples[1], right);
	return hm_key_compare(key, left, right);
}

static inline int
compare_keys(const Sortable *a, const Sortable *b, HmKey *key)
{
	int result = hm_key_compare_abbreviated(key, a->first_key, b->first_key);

	if (result != 0 || (key->ncolumns == 1 && key->abbreviated.abbrev_converter == NULL))
		return result;
	return compare_full_keys(a, b, key);
}

static inline int
compare_items(const Sortable *a, const Sortable *b, HmKey *key)
{
	int result = compare_keys(a, b, key);

	return result != 0 ? result : (a->number > b->number) - (a->number < b->number);
}

#define ST_SORT sort_items
#define ST_ELEMENT_TYPE Sortable
#define ST_COMPARE(a, b, key) compare_items(a, b, key)
#define ST_COMPARE_ARG_TYPE HmKey
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Where the items of the key at 'start' end */
static int64
end_of_key(const Batch *batch, int64 start)
{
	int64 end = start + 1;

	while (end < batch->count &&
		   compare_keys(&batch->items[start], &batch->items[end], batch->table->key) == 0)
		end++;
	return end;
}

/* Copy to 'kept' those of one key's items that matter, and return how many. */
static int
precombine(Batch *batch, const Sortable *items, int count, Sortable *kept)
{
	HeapTupleData *tuples = palloc_extended(count * sizeof(HeapTupleData), MCXT_ALLOC_HUGE);
	HmRecord *records = palloc_extended(count * sizeof(HmRecord), MCXT_ALLOC_HUGE);

	for (int i = 0; i < count; i++)
	{
		tuples[i] = tuple_of(&items[i]);
		records[i] = (HmRecord){&tuples[i], items[i].record->is_delete};
	}
	count = hm_precombine_and_tally(batch->table->merger, records, count, &batch->dropped);
	for (int i = 0; i < count; i++)
		kept[i] = items[records[i].tuple - tuples];
	pfree(tuples);
	pfree(records);
	return count;
}

/* The work is done on a copy, so that an error in a deeper subtransaction harms nothing. */
static void
close_batch(Batch *batch)
{
	MemoryContext caller = MemoryContextSwitchTo(batch->context);
	Batch work = *batch;
	int64 kept = 0;

	work.items = palloc_extended(work.count * sizeof(Sortable), MCXT_ALLOC_HUGE);
	memcpy(work.items, batch->items, work.count * sizeof(Sortable));
	sort_items(work.items, work.count, work.table->key);

	/* History keeps the records that lose, too. */
	if (hm_table_keeps_history(work.table))
		kept = work.count;
	for (int64 start = kept, end; start < work.count; start = end)
	{
		end = end_of_key(&work, start);
		if (end - start == 1)
			work.items[kept++] = work.items[start];
		else
			kept += precombine(&work, &work.items[start], (int) (end - start), &work.items[kept]);
	}
	MemoryContextSwitchTo(caller);

	pfree(batch->items);
	batch->items = work.items;
	batch->received = batch->count;
	batch->count = kept;
	batch->dropped = work.dropped;
	batch->first_step = hm_take_steps(kept);
	batch->closed = true;
	open_bytes -= batch->bytes;
}

static HmEntry *
entry_at(void *arg, int64 i)
{
	Batch *batch = arg;
	HmEntry *entry = &batch->entry;

	if (i + PREFETCH_DISTANCE < batch->count)
	{
		hm_prefetch(batch->items[i + PREFETCH_DISTANCE].record);
		hm_prefetch((char *) batch->items[i + PREFETCH_DISTANCE].record + 64);
	}
	entry->tuple = tuple_of(&batch->items[i]);
	entry->flags = batch->items[i].record->is_delete ? HM_ENTRY_DELETE : 0;
	entry->arrival.step = batch->first_step + i;
	return entry;
}

static ItemPointerData
look_ahead(HmFold *fold, Batch *batch, int64 i)
{
	Datum key[INDEX_MAX_KEYS];

	hm_key_extract(batch->table->key, &entry_at(batch, i)->tuple, key);
	return hm_claim_look_ahead(&fold->claim, key);
}

/* In key order, so that two batches cannot deadlock. */
static void
fold_batch(Batch *batch)
{
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	Relation rel = table_open(batch->table->relid, NoLock);
	Oid user;
	int security_context;
	HmFold fold;
	ItemPointerData lead = {0};

	/* Whatever set off the flush, the rights at work are the sender's. */
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(batch->user, batch->security_context | security_context);

	hm_fold_begin(&fold, rel, false, false);
	for (int64 start = 0, end; start < batch->count; start = end)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		Datum key[INDEX_MAX_KEYS];
		HmEntry *records;

		end = end_of_key(batch, start);
		records = palloc_extended((end - start) * sizeof(HmEntry), MCXT_ALLOC_HUGE);
		for (int64 i = start; i < end; i++)
			records[i - start] = *entry_at(batch, i);
		hm_key_extract(batch->table->key, &records[0].tuple, key);
		hm_claim_follow(&fold.claim, lead);
		if (end < batch->count)
			lead = look_ahead(&fold, batch, end);
		hm_fold_records(&fold, key, records, (int) (end - start), batch->cid);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_fold_end(&fold);

	SetUserIdAndSecContext(user, security_context);
	table_close(rel, NoLock);
}

static void
free_batch(Batch *batch)
{
	if (!batch->closed)
		open_bytes -= batch->bytes;
	if (last_added == batch)
		last_added = NULL;
	dlist_delete(&batch->node);
	if (spare_context != NULL || !IsA(batch->context, GenerationContext))
	{
		MemoryContextDelete(batch->context);
		return;
	}
	spare_context = batch->context;
	MemoryContextSetParent(spare_context, TopMemoryContext);
	MemoryContextReset(spare_context);
}

static void
flush_batch(Batch *batch, HmInstant instant)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge flush", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);

	/* Set first: a fold runs users' functions, and they may read the table. */
	batch->flushed_at = GetCurrentTransactionNestLevel();
	if (!batch->closed)
		close_batch(batch);
	hm_count_received(batch->table->relid, batch->received);
	hm_count_verdicts(batch->table->relid, &batch->dropped);
	if (hm_table_defers(batch->table))
		hm_append_entries(batch->table, entry_at, batch, batch->count, batch->cid, instant);
	else
		fold_batch(batch);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	if (batch->flushed_at <= batch->level)
		free_batch(batch);
}

static bool
is_before(const Batch *batch, CommandId cid)
{
	return batch->cid < cid;
}

static bool
is_due_after(const Batch *batch, CommandId cid)
{
	return (batch->cid == cid || cid == InvalidCommandId) &&
		   (!hm_table_defers(batch->table) || batch->bytes > SMALL_BATCH_BYTES);
}

/* The list can change in any way during a flush, so each search starts afresh. */
static Batch *
first_unflushed(Oid relid, bool (*matches)(const Batch *batch, CommandId cid), CommandId cid)
{
	dlist_iter iter;

	dlist_foreach (iter, &batches)
	{
		Batch *batch = dlist_container(Batch, node, iter.cur);

		if (batch->flushed_at == 0 && (!OidIsValid(relid) || batch->table->relid == relid) &&
			matches(batch, cid))
			return batch;
	}
	return NULL;
}

void
hm_batches_flush_at_instant(Oid relid, HmInstant instant)
{
	Batch *batch;

	while ((batch = first_unflushed(relid, is_before, InvalidCommandId)) != NULL)
		flush_batch(batch, instant);
}

void
hm_batches_flush(Oid relid)
{
	hm_batches_flush_for_read(relid, NULL);
}

static void
flush_early(Batch *batch)
{
	if (!batch->closed && batch->level < GetCurrentTransactionNestLevel())
	{
		interrupted_relid = batch->table->relid;
		interrupted_cid = batch->cid;
	}
	flush_batch(batch, HM_INSTANT_NONE);
}

void
hm_batches_flush_for_read(Oid relid, Snapshot snapshot)
{
	CommandId cid = snapshot != NULL ? snapshot->curcid : InvalidCommandId;
	Batch *batch;

	while ((batch = first_unflushed(relid, is_before, cid)) != NULL)
		flush_early(batch);
}

bool
hm_batch_was_interrupted(Oid relid, CommandId cid)
{
	return relid == interrupted_relid && cid == interrupted_cid;
}

bool
hm_batches_exist(void)
{
	return !dlist_is_empty(&batches);
}

void
hm_batches_at_statement_end(Oid relid, CommandId cid)
{
	Batch *batch;

	while ((batch = first_unflushed(relid, is_due_after, cid)) != NULL)
		hm_batches_flush_at_instant(batch->table->relid, HM_INSTANT_NONE);
}

static bool
can_take(const Batch *batch, const HmTable *table, CommandId cid)
{
	return batch->table == table && batch->cid == cid && !batch->closed && batch->flushed_at == 0 &&
		   batch->level == GetCurrentTransactionNestLevel();
}

static MemoryContext
batch_context(void)
{
	MemoryContext context = spare_context;

	spare_context = NULL;
	if (context != NULL)
		MemoryContextSetParent(context, TopTransactionContext);
	else if (dlist_is_empty(&batches))
		context = GenerationContextCreate(TopTransactionContext, "hudimerge batch", KEPT_BYTES,
										  KEPT_BYTES, KEPT_BYTES);
	else
		context =
			AllocSetContextCreate(TopTransactionContext, "hudimerge batch", ALLOCSET_DEFAULT_SIZES);
	return context;
}

static Batch *
open_batch(HmTable *table, CommandId cid)
{
	MemoryContext context;
	Batch *batch;
	dlist_iter iter;

	dlist_foreach (iter, &batches)
		if (can_take(dlist_container(Batch, node, iter.cur), table, cid))
			return dlist_container(Batch, node, iter.cur);

	/* The table's earlier records take their steps first. */
	hm_batches_flush(table->relid);

	context = batch_context();
	batch = MemoryContextAllocZero(context, sizeof(Batch));
	batch->context = context;
	batch->table = table;
	batch->cid = cid;
	batch->level = GetCurrentTransactionNestLevel();
	batch->capacity = 16;
	batch->items = MemoryContextAlloc(context, batch->capacity * sizeof(Sortable));
	batch->entry.arrival.sent_at = GetCurrentTransactionStartTimestamp();
	GetUserIdAndSecContext(&batch->user, &batch->security_context);
	dlist_push_tail(&batches, &batch->node);
	return batch;
}

static Record *
allocate_record(Batch *batch, Size size)
{
	if (size > batch->arena_left)
	{
		Size arena_size = Max(size, Min(batch->bytes, MAX_ARENA_BYTES));

		batch->arena = MemoryContextAlloc(batch->context, arena_size);
		batch->arena_left = arena_size;
	}
	batch->arena += size;
	batch->arena_left -= size;
	return (Record *) (batch->arena - size);
}

void
hm_batch_add(HmTable *table, const HmRecord *record, CommandId cid)
{
	Batch *batch = last_added != NULL && can_take(last_added, table, cid) ? last_added
																		  : open_batch(table, cid);

	Size size = MAXALIGN(sizeof(Record)) + MAXALIGN(record->tuple->t_len);
	Sortable item = {.record = allocate_record(batch, size), .number = batch->count};
	Datum key[INDEX_MAX_KEYS];
	HeapTupleData copy;

	*item.record = (Record){record->tuple->t_len, record->is_delete};
	copy = tuple_of(&item);
	memcpy(copy.t_data, record->tuple->t_data, copy.t_len);
	hm_key_extract(table->key, &copy, key);
	item.first_key = hm_key_abbreviate(table->key, key);

	if (batch->count == batch->capacity)
	{
		batch->items = repalloc_huge(batch->items, sizeof(Sortable) * 2 * batch->capacity);
		batch->capacity *= 2;
	}
	batch->items[batch->count++] = item;
	last_added = batch;

	size += 3 * sizeof(Sortable); /* with room to grow and to sort */
	batch->bytes += size;
	open_bytes += size;
	if (open_bytes > (Size) work_mem * 1024)
		hm_batches_flush(InvalidOid);
}

void
hm_batches_at_subtransaction_end(bool commit)
{
	int level = GetCurrentTransactionNestLevel();
	dlist_mutable_iter iter;

	dlist_foreach_modify (iter, &batches)
	{
		Batch *batch = dlist_container(Batch, node, iter.cur);

		if (batch->level >= level && !commit)
		{
			free_batch(batch);
			continue;
		}
		batch->level = Min(batch->level, level - 1);
		if (batch->flushed_at < level)
			continue;
		batch->flushed_at = commit ? level - 1 : 0;
		if (commit && batch->flushed_at <= batch->level)
			free_batch(batch);
	}
}

void
hm_batches_at_transaction_end(void)
{
	dlist_init(&batches);
	open_bytes = 0;
	last_added = NULL;
	interrupted_relid = InvalidOid;
}
