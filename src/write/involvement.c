/*
 * involvement.c
 *	  This transaction's state for each table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/run.h"
#include "table/locks.h"
#include "table/view.h"
#include "write/involvement.h"

/* Every lookup tests every run, so a few records are better off loose, though slower to write. */
#define MIN_RUN_ENTRIES 64

/* Transactions that spread over this many tables come too seldom to leave any with many runs. */
#define MANY_TABLES 64
#define MIN_RUN_ENTRIES_AMONG_MANY 4

static HTAB *involvements = NULL;
static int64 next_step = 0;
static bool committing = false;
static List *reindexed = NIL;

HmInvolvement *
hm_involvement(Oid relid)
{
	HmInvolvement *involvement;
	bool found;

	if (involvements == NULL)
	{
		HASHCTL options = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(HmInvolvement),
						   .hcxt = TopTransactionContext};

		involvements = hash_create("hudimerge involvements", 4, &options,
								   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	involvement = hash_search(involvements, &relid, HASH_ENTER, &found);
	if (!found)
	{
		*involvement = (HmInvolvement){.relid = relid};
		dlist_init(&involvement->batches);
	}
	return involvement;
}

HmInvolvement *
hm_involvement_if_any(Oid relid)
{
	return involvements != NULL ? hash_search(involvements, &relid, HASH_FIND, NULL) : NULL;
}

bool
hm_has_involvements(void)
{
	return involvements != NULL;
}

static int
compare_relid(const ListCell *a, const ListCell *b)
{
	Oid left = ((HmInvolvement *) lfirst(a))->relid;
	Oid right = ((HmInvolvement *) lfirst(b))->relid;

	return (left > right) - (left < right);
}

List *
hm_involvements(void)
{
	HASH_SEQ_STATUS scan;
	HmInvolvement *involvement;
	List *all = NIL;

	if (involvements == NULL)
		return NIL;
	hash_seq_init(&scan, involvements);
	while ((involvement = hash_seq_search(&scan)) != NULL)
		all = lappend(all, involvement);
	list_sort(all, compare_relid);
	return all;
}

void
hm_involve_in_reindex(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	reindexed = lappend_oid(reindexed, hm_involvement(relid)->relid);
	MemoryContextSwitchTo(caller);
}

List *
hm_take_reindexed_tables(void)
{
	List *taken = reindexed;

	reindexed = NIL;
	return taken;
}

void
hm_enter_row_mode(HmInvolvement *involvement, bool to_commit)
{
	if (!involvement->row_mode)
		hm_gate_enter_row_mode(involvement->relid, to_commit);
	involvement->row_mode = true;
}

void
hm_note_committing(void)
{
	committing = true;
}

bool
hm_is_committing(void)
{
	return committing;
}

int64
hm_take_steps(int64 count)
{
	next_step += count;
	return next_step - count;
}

void
hm_remember_loose(HmInvolvement *involvement, ItemPointerData tid)
{
	if (involvement->nloose == involvement->max_loose)
	{
		int64 capacity = Max(16, 2 * involvement->max_loose);

		if (involvement->max_loose == 0)
		{
			involvement->loose = MemoryContextAlloc(TopTransactionContext, 0);
			involvement->loose_written_in = MemoryContextAlloc(TopTransactionContext, 0);
		}
		involvement->loose = repalloc_huge(involvement->loose, capacity * sizeof(ItemPointerData));
		involvement->loose_written_in =
			repalloc_huge(involvement->loose_written_in, capacity * sizeof(SubTransactionId));
		involvement->max_loose = capacity;
	}
	involvement->loose[involvement->nloose] = tid;
	involvement->loose_written_in[involvement->nloose++] = GetCurrentSubTransactionId();
}

void
hm_append_entries(const HmTable *table, HmRecordSet *records, CommandId cid, HmInstant instant,
				  TransactionId sender)
{
	HmInvolvement *involvement = hm_involvement(table->relid);
	HmOrigin origin = {table->store, cid, instant, sender};
	int64 least = hash_get_num_entries(involvements) >= MANY_TABLES ? MIN_RUN_ENTRIES_AMONG_MANY
																	: MIN_RUN_ENTRIES;
	HmRunWriter *run = records->count >= least ? hm_run_writer_begin(&origin) : NULL;

	involvement->nothing_pending = false;
	involvement->needs_instant |= instant == HM_INSTANT_NONE;
	hm_views_note_write(table->relid, cid, run != NULL);

	for (int64 i = 0; i < records->count; i++)
	{
		HmEntry *entry = hm_record_set_entry(records, i);
		Datum key[INDEX_MAX_KEYS];

		hm_key_extract(table->key, &entry->tuple, key);
		if (run != NULL)
			hm_run_writer_add(run, entry, hm_key_hash(table->key, key));
		else
			hm_remember_loose(involvement,
							  hm_delta_add_loose(&origin, entry, hm_key_hash(table->key, key)));
	}
	if (run != NULL)
		hm_run_writer_end(run);
}

void
hm_append_barrier(const HmTable *table, const Datum *key, CommandId cid,
				  const HmFirstVersion *first)
{
	hm_involvement(table->relid)->needs_instant = true;
	hm_views_note_write(table->relid, cid, false);
	hm_delta_add_barrier(&(HmOrigin){table->store, cid, HM_INSTANT_NONE}, key, hm_take_steps(1),
						 first);
}

void
hm_hold_absent_key(const HmTable *table, const Datum *key, CommandId cid)
{
	/* The first instant there is puts it before everything, for the one command that sees it. */
	HmOrigin origin = {table->store, cid, HM_INSTANT_NONE + 1};
	ItemPointerData tid = hm_delta_add_barrier(&origin, key, hm_take_steps(1), NULL);
	HmDeltaScan scan;

	if (hm_delta_fetch_loose(&scan, table->store, SnapshotSelf, &tid))
		hm_catalog_delete(&scan.rows, cid);
	hm_delta_end(&scan);
}

void
hm_involvements_at_subtransaction_abort(SubTransactionId aborted)
{
	HASH_SEQ_STATUS scan;
	HmInvolvement *involvement;

	if (involvements == NULL)
		return;
	hash_seq_init(&scan, involvements);
	while ((involvement = hash_seq_search(&scan)) != NULL)
	{
		/* The lock may have gone with it. */
		involvement->row_mode = involvement->nothing_pending = false;
		while (involvement->nloose > 0 &&
			   involvement->loose_written_in[involvement->nloose - 1] >= aborted)
			involvement->nloose--;
	}
}

void
hm_involvements_at_transaction_end(void)
{
	involvements = NULL;
	reindexed = NIL;
	next_step = 0;
	committing = false;
}
