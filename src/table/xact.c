/*
 * xact.c
 *	  Making, finding and ending the transaction's state.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"

#include "table/locks.h"
#include "table/xact.h"

HmXact *hm_current_xact = NULL;

HmXact *
hm_xact(void)
{
	if (unlikely(hm_current_xact == NULL))
	{
		Assert(IsTransactionState());
		hm_current_xact = MemoryContextAllocZero(TopTransactionContext, sizeof(HmXact));
		dlist_init(&hm_current_xact->batches.all);
	}
	return hm_current_xact;
}

HmTableXact *
hm_table_xact_if_any(Oid relid)
{
	HmXact *xact = hm_current_xact;

	if (xact == NULL || xact->tables == NULL)
		return NULL;
	if (xact->last_table == NULL || xact->last_table->relid != relid)
		xact->last_table = hash_search(xact->tables, &relid, HASH_FIND, NULL);
	return xact->last_table;
}

HmTableXact *
hm_table_xact(Oid relid)
{
	HmTableXact *table_xact = hm_table_xact_if_any(relid);
	HmXact *xact = hm_xact();

	if (table_xact != NULL)
		return table_xact;
	if (xact->tables == NULL)
	{
		HASHCTL options = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(HmTableXact),
						   .hcxt = TopTransactionContext};

		xact->tables = hash_create("hudimerge tables in transaction", 4, &options,
								   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	table_xact = hash_search(xact->tables, &relid, HASH_ENTER, NULL);
	*table_xact = (HmTableXact){.relid = relid};
	dlist_init(&table_xact->batches);
	return table_xact;
}

static int
compare_relid(const ListCell *a, const ListCell *b)
{
	Oid left = ((HmTableXact *) lfirst(a))->relid;
	Oid right = ((HmTableXact *) lfirst(b))->relid;

	return (left > right) - (left < right);
}

List *
hm_table_xacts(void)
{
	HASH_SEQ_STATUS scan;
	HmTableXact *table_xact;
	List *all = NIL;

	if (hm_current_xact == NULL || hm_current_xact->tables == NULL)
		return NIL;
	hash_seq_init(&scan, hm_current_xact->tables);
	while ((table_xact = hash_seq_search(&scan)) != NULL)
		all = lappend(all, table_xact);
	list_sort(all, compare_relid);
	return all;
}

static void
flush_before(Oid relid, CommandId cid)
{
	HmTableXact *table_xact = hm_table_xact_if_any(relid);

	/*
	 * A flush that folds comes here again, and a later batch must not overtake it.  A parallel
	 * query cannot write, so what it can see was stored before it began.
	 */
	if (table_xact != NULL && !dlist_is_empty(&table_xact->batches) && !table_xact->flushing &&
		!IsInParallelMode())
		hm_current_xact->batches.flush(relid, cid);
}

void
hm_xact_flush(Oid relid)
{
	flush_before(relid, InvalidCommandId);
}

void
hm_xact_flush_to_read(Oid relid, CommandId curcid)
{
	/*
	 * The commit reads the table too, but must not store the last batches before it has an instant.
	 */
	if (hm_current_xact != NULL && !hm_current_xact->committing)
		flush_before(relid, curcid);
}

void
hm_enter_row_mode(HmTableXact *table_xact, bool to_commit)
{
	if (table_xact->row_mode)
		return;
	hm_gate_enter_row_mode(table_xact->relid, to_commit);
	table_xact->row_mode = true;
	table_xact->knows_held_keys = false;
}

int64
hm_take_steps(int64 count)
{
	HmXact *xact = hm_xact();

	xact->next_step += count;
	return xact->next_step - count;
}

void
hm_remember_loose(HmTableXact *table_xact, ItemPointerData tid)
{
	if (table_xact->nloose == table_xact->max_loose)
	{
		int64 capacity = Max(16, 2 * table_xact->max_loose);

		if (table_xact->max_loose == 0)
		{
			table_xact->loose = MemoryContextAlloc(TopTransactionContext, 0);
			table_xact->loose_written_in = MemoryContextAlloc(TopTransactionContext, 0);
		}
		table_xact->loose = repalloc_huge(table_xact->loose, capacity * sizeof(ItemPointerData));
		table_xact->loose_written_in =
			repalloc_huge(table_xact->loose_written_in, capacity * sizeof(SubTransactionId));
		table_xact->max_loose = capacity;
	}
	table_xact->loose[table_xact->nloose] = tid;
	table_xact->loose_written_in[table_xact->nloose++] = GetCurrentSubTransactionId();
}

/* Forget the gate, the row in hand, folds and loose records, as far as the abort may undo them. */
void
hm_xact_abort_subtransaction(SubTransactionId aborted)
{
	HASH_SEQ_STATUS scan;
	HmTableXact *table_xact;

	if (hm_current_xact->tables == NULL)
		return;
	hash_seq_init(&scan, hm_current_xact->tables);
	while ((table_xact = hash_seq_search(&scan)) != NULL)
	{
		/* The subtransaction may have taken the gate, and has then released it. */
		table_xact->row_mode = table_xact->nothing_pending = false;
		table_xact->in_hand.checked_index = NULL;
		if (table_xact->references_settled_in >= aborted)
			table_xact->references_settled_in = InvalidSubTransactionId;
		while (table_xact->nloose > 0 &&
			   table_xact->loose_written_in[table_xact->nloose - 1] >= aborted)
			table_xact->nloose--;
	}
}

/* The memory goes with TopTransactionContext. */
void
hm_xact_end(void)
{
	hm_current_xact = NULL;
}
