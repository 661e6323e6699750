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
#include "table/xact.h"
#include "util/setting.h"
#include "write/append.h"
#include "write/batch.h"
#include "write/fold_set.h"
#include "write/record_set.h"

/* Up to this size, a batch that is bound for the delta outlasts its statement. */
#define SMALL_BATCH_BYTES (2 * BLCKSZ)

/* Fresh memory costs a page fault for every few dozen records, so this much is kept for reuse. */
#define KEPT_BYTES (4 * 1024 * 1024)

typedef struct HmBatch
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
} HmBatch;

/* The memory of a batch that has been freed.  It outlives the transaction. */
static MemoryContext spare_context = NULL;

/*
 * Merge a batch into the base.  Another role's function may have caused the flush by reading the
 * table, so the fold runs as the user who sent the records, and with that user's search_path.
 * After an error, the abort restores both.
 */
static void
fold_batch(HmBatch *batch)
{
	HmTableXact *table_xact = hm_table_xact(batch->table->relid);
	bool was_flushing = table_xact->flushing;
	Relation rel = table_open(batch->table->relid, NoLock);
	volatile int guc_level = 0;
	Oid user;
	int security_context;

	if (strcmp(namespace_search_path, batch->search_path) != 0)
	{
		guc_level = NewGUCNestLevel();
		hm_set_for_now("search_path", batch->search_path);
	}
	GetUserIdAndSecContext(&user, &security_context);
	SetUserIdAndSecContext(batch->user, batch->security_context | security_context);
	table_xact->flushing = true;
	PG_TRY();
	{
		hm_fold_set(rel, &batch->records, batch->cid);
	}
	PG_FINALLY();
	{
		table_xact->flushing = was_flushing;
	}
	PG_END_TRY();
	SetUserIdAndSecContext(user, security_context);
	if (guc_level != 0)
		AtEOXact_GUC(true, guc_level);
	table_close(rel, NoLock);
}

/* Unlink a batch and free it, keeping one large memory context for the next batch. */
static void
free_batch(HmBatch *batch)
{
	if (!batch->records.closed)
		hm_xact()->batches.open_bytes -= batch->records.bytes;
	if (hm_xact()->batches.last_added == batch)
		hm_xact()->batches.last_added = NULL;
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

/*
 * Sort and precombine a batch, then append it to the delta or fold it.  The batch is freed, unless
 * it belongs to an outer subtransaction and may have to be flushed again.
 *
 * A fold can wait for rows, run users' functions and raise their errors.
 */
static void
flush_batch(HmBatch *batch, HmInstant instant)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge flush", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);

	/* Set first: a fold runs users' functions, and they may read the table. */
	batch->flushed_at = GetCurrentTransactionNestLevel();
	if (!batch->records.closed)
	{
		hm_record_set_close(&batch->records);
		hm_xact()->batches.open_bytes -= batch->records.bytes;
	}
	hm_count_received(batch->table->relid, batch->records.received);
	hm_count_verdicts(batch->table->relid, &batch->records.dropped);
	if (hm_transaction_defers(batch->table))
	{
		hm_count_changes(batch->table->relid, batch->records.received);
		hm_append_entries(batch->table, &batch->records, batch->cid, instant,
						  batch->xid != GetCurrentTransactionId() ? batch->xid
																  : InvalidTransactionId);
	}
	else
		fold_batch(batch);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	if (batch->flushed_at <= batch->level)
		free_batch(batch);
}

static bool
is_before(const HmBatch *batch, CommandId cid)
{
	return batch->cid < cid;
}

/* Must it be flushed when command 'cid' ends? Only a small batch for the delta can wait. */
static bool
is_due_after(const HmBatch *batch, CommandId cid)
{
	return (batch->cid == cid || cid == InvalidCommandId) &&
		   (!hm_transaction_defers(batch->table) || batch->records.bytes > SMALL_BATCH_BYTES);
}

/*
 * The oldest unflushed batch that matches, of one table or of any.  A flush can change the lists in
 * any way, so callers search from the start each time.
 */
static HmBatch *
first_unflushed(Oid relid, bool (*matches)(const HmBatch *batch, CommandId cid), CommandId cid)
{
	HmTableXact *table_xact = OidIsValid(relid) ? hm_table_xact_if_any(relid) : NULL;
	dlist_iter iter;

	if (hm_current_xact == NULL || (OidIsValid(relid) && table_xact == NULL))
		return NULL;
	dlist_foreach (iter, table_xact != NULL ? &table_xact->batches : &hm_xact()->batches.all)
	{
		HmBatch *batch = table_xact != NULL ? dlist_container(HmBatch, in_table, iter.cur)
											: dlist_container(HmBatch, node, iter.cur);

		if (batch->flushed_at == 0 && matches(batch, cid))
			return batch;
	}
	return NULL;
}

void
hm_batches_flush_at_instant(Oid relid, HmInstant instant)
{
	HmBatch *batch;

	while ((batch = first_unflushed(relid, is_before, InvalidCommandId)) != NULL)
		flush_batch(batch, instant);
}

/* Flush a batch on demand, noting if that happens in a deeper subtransaction than its own. */
static void
flush_early(HmBatch *batch)
{
	if (!batch->records.closed && batch->level < GetCurrentTransactionNestLevel())
	{
		hm_xact()->batches.interrupted_relid = batch->table->relid;
		hm_xact()->batches.interrupted_cid = batch->cid;
	}
	flush_batch(batch, HM_INSTANT_NONE);
}

void
hm_batches_flush_before(Oid relid, CommandId cid)
{
	HmBatch *batch;

	while ((batch = first_unflushed(relid, is_before, cid)) != NULL)
		flush_early(batch);
}

void
hm_batches_at_statement_end(Oid relid, CommandId cid)
{
	HmBatch *batch;

	while ((batch = first_unflushed(relid, is_due_after, cid)) != NULL)
		hm_batches_flush_at_instant(batch->table->relid, HM_INSTANT_NONE);
}

/* Can a record of this table and command, in the current subtransaction, join the batch? */
static bool
can_take(const HmBatch *batch, const HmTable *table, CommandId cid)
{
	return batch->table == table && batch->cid == cid && !batch->records.closed &&
		   batch->flushed_at == 0 && batch->level == GetCurrentTransactionNestLevel();
}

/*
 * Memory for a new batch.  Only a transaction's sole batch gets a new large context: a statement
 * that writes to many partitions has a batch for each.
 */
static MemoryContext
batch_context(void)
{
	MemoryContext context = spare_context;

	spare_context = NULL;
	if (context != NULL)
		MemoryContextSetParent(context, TopTransactionContext);
	else if (dlist_is_empty(&hm_xact()->batches.all))
		context = GenerationContextCreate(TopTransactionContext, "hudimerge batch", KEPT_BYTES,
										  KEPT_BYTES, KEPT_BYTES);
	else
		context = AllocSetContextCreate(TopTransactionContext, "hudimerge batch",
										ALLOCSET_START_SMALL_SIZES);
	return context;
}

/* Find a batch that can take the command's records, or start one. */
static HmBatch *
open_batch(HmTable *table, CommandId cid)
{
	dlist_head *of_table = &hm_table_xact(table->relid)->batches;
	MemoryContext context;
	HmBatch *batch;
	dlist_iter iter;

	dlist_foreach (iter, of_table)
		if (can_take(dlist_container(HmBatch, in_table, iter.cur), table, cid))
			return dlist_container(HmBatch, in_table, iter.cur);

	/* Steps are assigned at the flush, so flush earlier records first to keep their order. */
	hm_batches_flush_before(table->relid, InvalidCommandId);
	hm_xact()->batches.flush = hm_batches_flush_before;

	context = batch_context();
	batch = MemoryContextAllocZero(context, sizeof(HmBatch));
	batch->context = context;
	batch->table = table;
	batch->cid = cid;
	batch->xid = GetCurrentTransactionId();
	if (!hm_transaction_defers(table))
		batch->search_path = MemoryContextStrdup(context, namespace_search_path);
	batch->level = GetCurrentTransactionNestLevel();
	hm_record_set_init(&batch->records, table, context);
	GetUserIdAndSecContext(&batch->user, &batch->security_context);
	dlist_push_tail(&hm_xact()->batches.all, &batch->node);
	dlist_push_tail(of_table, &batch->in_table);
	return batch;
}

void
hm_batch_add(HmTable *table, const HmRecord *record, CommandId cid)
{
	HmBatches *batches = &hm_xact()->batches;
	HmBatch *batch = batches->last_added;

	if (batch == NULL || !can_take(batch, table, cid))
		batch = open_batch(table, cid);
	batches->open_bytes += hm_record_set_add(&batch->records, record);
	batches->last_added = batch;

	/*
	 * Flush everything at work_mem.  Also flush each record of a command that a deeper
	 * subtransaction has interrupted: that is likely to recur, and each rollback there would make
	 * us flush the whole batch again.
	 */
	if (batches->open_bytes > (Size) work_mem * 1024)
		hm_batches_flush_before(InvalidOid, InvalidCommandId);
	else if (table->relid == batches->interrupted_relid && cid == batches->interrupted_cid)
		hm_batches_flush_before(table->relid, InvalidCommandId);
}

/*
 * On commit, pass the subtransaction's batches and flushes to its parent.  On abort, drop its
 * batches, and mark outer batches that it flushed as unflushed.
 */
void
hm_batches_at_subtransaction_end(bool commit)
{
	int level = GetCurrentTransactionNestLevel();
	dlist_mutable_iter iter;

	dlist_foreach_modify (iter, &hm_xact()->batches.all)
	{
		HmBatch *batch = dlist_container(HmBatch, node, iter.cur);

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
