/*
 * append.c
 *	  Writing runs, loose records and barriers.
 */
#include "postgres.h"

#include "utils/hsearch.h"
#include "utils/snapmgr.h"

#include "storage/run.h"
#include "table/xact.h"
#include "write/append.h"

/* Every lookup tests every run, so a few records are better off loose, though slower to write. */
#define MIN_RUN_ENTRIES 64

/* Transactions that spread over this many tables come too seldom to leave any with many runs. */
#define MANY_TABLES 64
#define MIN_RUN_ENTRIES_AMONG_MANY 4

void
hm_append_entries(const HmTable *table, HmRecordSet *records, CommandId cid, HmInstant instant,
				  TransactionId sender)
{
	HmTableXact *table_xact = hm_table_xact(table->relid);
	HmOrigin origin = {table->store, cid, instant, sender};
	int64 least = hash_get_num_entries(hm_xact()->tables) >= MANY_TABLES
					  ? MIN_RUN_ENTRIES_AMONG_MANY
					  : MIN_RUN_ENTRIES;
	HmRunWriter *run = records->count >= least ? hm_run_writer_begin(&origin) : NULL;

	Assert(records->closed);

	table_xact->nothing_pending = false;
	table_xact->needs_instant |= instant == HM_INSTANT_NONE;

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
	hm_delta_add_barrier(&(HmOrigin){table->store, cid, HM_INSTANT_NONE}, key, hm_take_steps(1),
						 first);
}

void
hm_hold_absent_key(const HmTable *table, const Datum *key, CommandId cid)
{
	/* One command can still see it.  The lowest instant keeps it from hiding any record. */
	HmOrigin origin = {table->store, cid, HM_INSTANT_NONE + 1};
	ItemPointerData tid = hm_delta_add_barrier(&origin, key, hm_take_steps(1), NULL);
	HmDeltaScan scan;

	if (hm_delta_fetch_loose(&scan, table->store, SnapshotSelf, &tid))
		hm_side_delete(&scan.rows, cid);
	hm_delta_end(&scan);
}
