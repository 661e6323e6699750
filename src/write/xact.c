/*
 * xact.c
 *	  This transaction's state for each table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/run.h"
#include "table/locks.h"
#include "table/manifest.h"
#include "write/xact.h"

/* Every lookup tests every run, so a few records are better off loose, though slower to write. */
#define MIN_RUN_ENTRIES 64

/* Transactions that spread over this many tables come too seldom to leave any with many runs. */
#define MANY_TABLES 64
#define MIN_RUN_ENTRIES_AMONG_MANY 4

static HTAB *table_xacts = NULL;
static int64 next_step = 0;
static bool committing = false;
static List *reindexed = NIL;

HmTableXact *
hm_table_xact(Oid relid)
{
	HmTableXact *table_xact;
	bool found;

	if (table_xacts == NULL)
	{
		HASHCTL options = {.keysize = sizeof(Oid),
						   .entrysize = sizeof(HmTableXact),
						   .hcxt = TopTransactionContext};

		table_xacts = hash_create("hudimerge table_xacts", 4, &options,
								  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	table_xact = hash_search(table_xacts, &relid, HASH_ENTER, &found);
	if (!found)
	{
		*table_xact = (HmTableXact){.relid = relid};
		dlist_init(&table_xact->batches);
	}
	return table_xact;
}

HmTableXact *
hm_table_xact_if_any(Oid relid)
{
	return table_xacts != NULL ? hash_search(table_xacts, &relid, HASH_FIND, NULL) : NULL;
}

bool
hm_has_involvements(void)
{
	return table_xacts != NULL;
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

	if (table_xacts == NULL)
		return NIL;
	hash_seq_init(&scan, table_xacts);
	while ((table_xact = hash_seq_search(&scan)) != NULL)
		all = lappend(all, table_xact);
	list_sort(all, compare_relid);
	return all;
}

void
hm_involve_in_reindex(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	reindexed = lappend_oid(reindexed, hm_table_xact(relid)->relid);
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
hm_enter_row_mode(HmTableXact *table_xact, bool to_commit)
{
	if (!table_xact->row_mode)
		hm_gate_enter_row_mode(table_xact->relid, to_commit);
	table_xact->row_mode = true;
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

void
hm_append_entries(const HmTable *table, HmRecordSet *records, CommandId cid, HmInstant instant,
				  TransactionId sender)
{
	HmTableXact *table_xact = hm_table_xact(table->relid);
	HmOrigin origin = {table->store, cid, instant, sender};
	int64 least = hash_get_num_entries(table_xacts) >= MANY_TABLES ? MIN_RUN_ENTRIES_AMONG_MANY
																   : MIN_RUN_ENTRIES;
	HmRunWriter *run = records->count >= least ? hm_run_writer_begin(&origin) : NULL;

	table_xact->nothing_pending = false;
	table_xact->needs_instant |= instant == HM_INSTANT_NONE;
	hm_manifests_note_write(table->relid, cid, run != NULL);

	for (int64 i = 0; i < records->count; i++)
	{
		HmEntry *entry = hm_record_set_entry(records, i);
		Datum key[INDEX_MAX_KEYS];

		hm_key_extract(table->key, &entry->tuple, key);
		if (run != NULL)
			hm_run_writer_add(run, entry, hm_key_hash(table->key, key));
		else
			hm_remember_loose(table_xact,
							  hm_delta_add_loose(&origin, entry, hm_key_hash(table->key, key)));
	}
	if (run != NULL)
		hm_run_writer_end(run);
}

void
hm_append_barrier(const HmTable *table, const Datum *key, CommandId cid,
				  const HmFirstVersion *first)
{
	hm_table_xact(table->relid)->needs_instant = true;
	hm_manifests_note_write(table->relid, cid, false);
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
		hm_side_delete(&scan.rows, cid);
	hm_delta_end(&scan);
}

void
hm_involvements_at_subtransaction_abort(SubTransactionId aborted)
{
	HASH_SEQ_STATUS scan;
	HmTableXact *table_xact;

	if (table_xacts == NULL)
		return;
	hash_seq_init(&scan, table_xacts);
	while ((table_xact = hash_seq_search(&scan)) != NULL)
	{
		/* The lock may have gone with it. */
		table_xact->row_mode = table_xact->nothing_pending = false;
		while (table_xact->nloose > 0 &&
			   table_xact->loose_written_in[table_xact->nloose - 1] >= aborted)
			table_xact->nloose--;
	}
}

void
hm_involvements_at_transaction_end(void)
{
	table_xacts = NULL;
	reindexed = NIL;
	next_step = 0;
	committing = false;
}
