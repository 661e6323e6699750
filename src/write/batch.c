/*
 * batch.c
 *	  When batches are opened and flushed.
 *
 * Rows can only be written in the current subtransaction.  If a batch has to be flushed from inside
 * a deeper one than its own, such as a function's EXCEPTION block, it is kept until that has
 * committed, and flushed again if it rolls back.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "table/counters.h"
#include "util/setting.h"
#include "write/batch.h"
#include "write/fold_set.h"
#include "write/xact.h"
#include "write/record_set.h"

/* Up to this size, a batch that is bound for the delta outlasts its statement. */
#define SMALL_BATCH_BYTES (2 * BLCKSZ)

/* Fresh memory costs a page fault for every few dozen records, so this much is used again. */
#define KEPT_BYTES (4 * 1024 * 1024)

typedef struct Batch
{
	dlist_node node;
	dlist_node in_table;
	MemoryContext context;
	HmTable *table;
	CommandId cid;
	Oid user;
	int security_context;
	char *search_path; /* if it is to be folded */
	TransactionId xid;
	int level;		/* of the subtransaction that it belongs to */
	int flushed_at; /* the level of the one that it was flushed in, or 0 */
	HmRecordSet records;
} Batch;

static dlist_head batches = DLIST_STATIC_INIT(batches); /* the oldest first */
static Size open_bytes = 0;

static MemoryContext spare_context = NULL;
static Batch *last_added = NULL;
static Oid interrupted_relid = InvalidOid;
static CommandId interrupted_cid = InvalidCommandId;

/*
 * Whatever set off the flush, the rights at work are the sender's.  So is the search_path, which
 * may have been changed by another role's function that reads the table.
 */
static void
fold_batch(Batch *batch)
{
	Relation rel = table_open(batch->table->relid, NoLock);
	int guc_level = 0;
	Oid user;
	int security_context;

	if (strcmp(namespace_search_path, batch->search_path) != 0)
	{
		guc_level = NewGUCNestLevel();
		hm_set_for_now("search_path", batch->search_path);
	}
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(batch->user, batch->security_context | security_context);
	hm_fold_set(rel, &batch->records, batch->cid);
	SetUserIdAndSecContext(user, security_context);
	if (guc_level != 0)
		AtEOXact_GUC(true, guc_level);
	table_close(rel, NoLock);
}

static void
free_batch(Batch *batch)
{
	if (!batch->records.closed)
		open_bytes -= batch->records.bytes;
	if (last_added == batch)
		last_added = NULL;
	dlist_delete(&batch->node);
	dlist_delete(&batch->in_table);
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
	if (!batch->records.closed)
	{
		hm_record_set_close(&batch->records);
		open_bytes -= batch->records.bytes;
	}
	hm_count_received(batch->table->relid, batch->records.received);
	hm_count_verdicts(batch->table->relid, &batch->records.dropped);
	if (hm_transaction_defers(batch->table))
		hm_append_entries(batch->table, &batch->records, batch->cid, instant,
						  batch->xid != GetCurrentTransactionId() ? batch->xid
																  : InvalidTransactionId);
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
		   (!hm_transaction_defers(batch->table) || batch->records.bytes > SMALL_BATCH_BYTES);
}

/* The list can change in any way during a flush, so each search starts afresh. */
static Batch *
first_unflushed(Oid relid, bool (*matches)(const Batch *batch, CommandId cid), CommandId cid)
{
	HmTableXact *table_xact = OidIsValid(relid) ? hm_table_xact_if_any(relid) : NULL;
	dlist_iter iter;

	if (OidIsValid(relid) && table_xact == NULL)
		return NULL;
	dlist_foreach (iter, table_xact != NULL ? &table_xact->batches : &batches)
	{
		Batch *batch = table_xact != NULL ? dlist_container(Batch, in_table, iter.cur)
										  : dlist_container(Batch, node, iter.cur);

		if (batch->flushed_at == 0 && matches(batch, cid))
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
	if (!batch->records.closed && batch->level < GetCurrentTransactionNestLevel())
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
	return batch->table == table && batch->cid == cid && !batch->records.closed &&
		   batch->flushed_at == 0 && batch->level == GetCurrentTransactionNestLevel();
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
		context = AllocSetContextCreate(TopTransactionContext, "hudimerge batch",
										ALLOCSET_START_SMALL_SIZES);
	return context;
}

static Batch *
open_batch(HmTable *table, CommandId cid)
{
	dlist_head *of_table = &hm_table_xact(table->relid)->batches;
	MemoryContext context;
	Batch *batch;
	dlist_iter iter;

	dlist_foreach (iter, of_table)
		if (can_take(dlist_container(Batch, in_table, iter.cur), table, cid))
			return dlist_container(Batch, in_table, iter.cur);

	/* The table's earlier records take their steps first. */
	hm_batches_flush(table->relid);

	context = batch_context();
	batch = MemoryContextAllocZero(context, sizeof(Batch));
	batch->context = context;
	batch->table = table;
	batch->cid = cid;
	batch->xid = GetCurrentTransactionId();
	if (!hm_transaction_defers(table))
		batch->search_path = MemoryContextStrdup(context, namespace_search_path);
	batch->level = GetCurrentTransactionNestLevel();
	hm_record_set_init(&batch->records, table, context);
	GetUserIdAndSecContext(&batch->user, &batch->security_context);
	dlist_push_tail(&batches, &batch->node);
	dlist_push_tail(of_table, &batch->in_table);
	return batch;
}

void
hm_batch_add(HmTable *table, const HmRecord *record, CommandId cid)
{
	Batch *batch = last_added != NULL && can_take(last_added, table, cid) ? last_added
																		  : open_batch(table, cid);

	open_bytes += hm_record_set_add(&batch->records, record);
	last_added = batch;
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
