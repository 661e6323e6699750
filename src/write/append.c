/*
 * append.c
 *	  Writing runs, loose records and barriers.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/part.h"
#include "table/counters.h"
#include "table/locks.h"
#include "table/xact.h"
#include "util/tuning.h"
#include "write/append.h"
#include "write/compress.h"
#include "write/own_runs.h"
#include "write/watch.h"

/* Records with this many bytes are a run, however few, as loose ones would go to TOAST. */
#define MIN_RUN_BYTES (256 * 1024)

/*
 * A transaction that writes this many tables makes runs of smaller batches.  Such transactions take
 * too long to leave any one table with many runs.
 */
#define MANY_TABLES 64
#define MIN_RUN_ENTRIES_AMONG_MANY 16

/*
 * Nobody merges an open transaction's runs, but it packs its loose records: see own_runs.h.  So one
 * that keeps reading makes a run only of this many.
 */
#define MIN_RUN_ENTRIES_BETWEEN_READS 1024

/* A run takes a page at least, so a few records are better off loose, though slower to write. */
static bool
makes_a_run(const HmTableXact *table_xact, HmRecordSet *records)
{
	int64 enough = hm_min_run_records;
	Size bytes = 0;

	if (table_xact->reads_many_own_runs)
		enough = Max(enough, MIN_RUN_ENTRIES_BETWEEN_READS);
	else if (hash_get_num_entries(hm_xact()->tables) >= MANY_TABLES)
		enough = Min(enough, MIN_RUN_ENTRIES_AMONG_MANY);
	if (records->count >= enough)
		return true;
	for (int64 i = 0; i < records->count; i++)
		bytes += hm_record_set_entry(records, i)->tuple.t_len;
	return bytes >= MIN_RUN_BYTES;
}

/* Store the records in 'run' or, if that is NULL, loose.  Returns the bytes of loose ones. */
static int64
store_entries(const HmTable *table, HmRecordSet *records, const HmOrigin *origin, HmRunWriter *run)
{
	MemoryContext scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge record", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 bytes = 0;

	for (int64 i = 0; i < records->count; i++)
	{
		HmEntry entry = *hm_record_set_entry(records, i);
		Datum key[INDEX_MAX_KEYS];

		entry.tuple = *hm_compress_record(table, &entry.tuple);
		hm_key_extract(table->key, &entry.tuple, key);
		if (run != NULL)
			hm_run_writer_add(run, &entry, hm_key_hash(table->key, key));
		else
		{
			hm_remember_loose(hm_table_xact(table->relid),
							  hm_delta_add_loose(origin, &entry, hm_key_hash(table->key, key)));
			bytes += entry.tuple.t_len;
		}
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return bytes;
}

static int64
store_run(const HmTable *table, HmRecordSet *records, const HmOrigin *origin)
{
	Relation rel = relation_open(table->relid, NoLock);
	HmPartMaker *parts = records->count >= hm_min_part_records
							 ? hm_part_maker_begin(rel, table, work_mem, false)
							 : NULL;
	HmRunWriter *run = hm_run_writer_begin(origin, 0, parts);
	int64 bytes;

	store_entries(table, records, origin, run);
	bytes = hm_run_writer_end(run);
	hm_part_maker_end(parts);
	relation_close(rel, NoLock);
	return bytes;
}

void
hm_append_entries(const HmTable *table, HmRecordSet *records, CommandId cid, HmInstant instant,
				  TransactionId sender)
{
	HmTableXact *table_xact = hm_table_xact(table->relid);
	HmOrigin origin = {table->store, cid, instant, sender};
	bool as_run = makes_a_run(table_xact, records);

	Assert(records->closed);

	hm_watch_note_records(table);
	table_xact->nruns += as_run;
	table_xact->nothing_pending = false;
	table_xact->appended_at = GetCurrentCommandId(false);
	table_xact->needs_instant |= instant == HM_INSTANT_NONE;
	if (!as_run)
		origin.private_epoch = hm_prepare_own_loose(table, cid);
	hm_count_work(table->relid, HM_BYTES_SENT,
				  as_run ? store_run(table, records, &origin)
						 : store_entries(table, records, &origin, NULL));
}

void
hm_append_barrier(const HmTable *table, const Datum *key, CommandId cid,
				  const HmFirstVersion *first)
{
	if (first != NULL && first->lock != 0)
		hm_announce_locking_barriers(table->relid);
	hm_watch_note_key(table, key);
	hm_table_xact(table->relid)->needs_instant = true;
	hm_delta_add_barrier(&(HmOrigin){table->store, cid, HM_INSTANT_NONE}, key, hm_take_steps(1),
						 first);
}

void
hm_hold_absent_key(const HmTable *table, const Datum *key, CommandId cid)
{
	/* One command can still see it.  The lowest instant keeps it from hiding any record. */
	HmOrigin origin = {table->store, cid, HM_INSTANT_LOWEST};
	ItemPointerData tid = hm_delta_add_barrier(&origin, key, hm_take_steps(1), NULL);
	HmDeltaScan scan;

	hm_watch_note_key(table, key);
	if (hm_delta_fetch_loose(&scan, table->store, SnapshotSelf, &tid))
		hm_side_delete(&scan.rows, cid);
	hm_delta_end(&scan);
}
