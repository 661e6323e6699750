/*
 * own_runs.c
 *	  Merging a transaction's loose records and small runs.
 */
#include "postgres.h"

#include <math.h>

#include "access/relation.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "index/part.h"
#include "read/cursor.h"
#include "storage/space.h"
#include "table/cache.h"
#include "table/counters.h"
#include "table/xact.h"
#include "util/tuning.h"
#include "write/own_runs.h"

/* A run is merged with smaller ones once they have twice its entries, up to this size. */
#define MAX_MERGED_BYTES ((int64) 16 << 20)

static int
smallest_first(const ListCell *first, const ListCell *second)
{
	int64 a = ((HmRun *) lfirst(first))->nentries;
	int64 b = ((HmRun *) lfirst(second))->nentries;

	return (a > b) - (a < b);
}

/* The transaction's own runs that are to be merged with this many loose records */
static List *
runs_to_merge(const HmManifest *manifest, int64 entries)
{
	List *runs = NIL;
	int64 bytes = 0;
	int count = 0;
	ListCell *cell;

	for (int i = 0; i < manifest->nruns; i++)
		if (hm_entry_is_own(&manifest->runs[i]->shared))
			runs = lappend(runs, manifest->runs[i]);
	list_sort(runs, smallest_first);
	foreach (cell, runs)
	{
		const HmRun *run = lfirst(cell);

		bytes += run->nbytes;
		if (bytes > MAX_MERGED_BYTES)
			break;
		if (entries >= 2 * run->nentries)
			count = foreach_current_index(cell) + 1;
		entries += run->nentries;
	}
	return list_truncate(runs, count);
}

/* Merge the inputs into one new run, precombining each key's records. */
static void
write_run(HmReader *reader, const HmCursorOptions *inputs, CommandId cid)
{
	const HmTable *table = reader->table;
	HmPartMaker *parts = hm_part_maker_begin(reader->rel, table, work_mem, false);
	HmRunWriter *writer =
		hm_run_writer_begin(&(HmOrigin){table->store, cid}, inputs->runs != NIL, parts);
	HmCursor *cursor = hm_cursor_begin(reader, inputs);
	HmGroup *group;

	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		if (group->ndropped > 0)
			hm_count_verdicts(table->relid, &group->dropped);
		for (int i = 0; i < group->nrecords; i++)
		{
			group->records[i].flags |= HM_ENTRY_REPACKED;
			hm_run_writer_add(writer, &group->records[i], hm_key_hash(table->key, group->key));
		}
	}
	hm_cursor_end(cursor);
	hm_count_work(table->relid, HM_BYTES_MERGED, hm_run_writer_end(writer));
	hm_part_maker_end(parts);
}

static void
delete_inputs(HmReader *reader, const HmCursorOptions *inputs, CommandId cid)
{
	const HmManifest *manifest = reader->manifest;
	HmDeltaScan scan;

	for (int64 i = 0; i < inputs->nown_loose; i++)
	{
		if (hm_delta_fetch_loose(&scan, reader->table->store, reader->snapshot,
								 &inputs->own_loose[i]))
			hm_side_delete(&scan.rows, cid);
		hm_delta_end(&scan);
	}
	if (inputs->runs == NIL)
		return;
	hm_delta_scan_directory(&scan, reader->table->store, reader->snapshot);
	while (hm_delta_next(&scan))
	{
		int place = hm_manifest_find(manifest, hm_delta_id(&scan));

		if (place >= 0 && list_member_ptr(inputs->runs, manifest->runs[place]))
			hm_run_delete(&scan, cid);
	}
	hm_delta_end(&scan);
}

/* Pack the loose records from 'first' on, as command 'cid', which is later than theirs. */
static void
pack(Relation rel, HmTableXact *table_xact, int64 first, bool with_runs, CommandId cid)
{
	Snapshot snapshot = hm_latest_snapshot();
	HmCursorOptions inputs = {.in_pieces = true, .own_only = true, .these_runs = true};
	HmReader reader;

	snapshot->curcid = cid;
	if (hm_reader_open(&reader, rel, snapshot))
	{
		inputs.own_loose = table_xact->loose + first;
		inputs.nown_loose = table_xact->nloose - first;
		inputs.runs = with_runs ? runs_to_merge(reader.manifest, inputs.nown_loose) : NIL;
		write_run(&reader, &inputs, cid);
		delete_inputs(&reader, &inputs, cid);
		hm_reader_close(&reader);
	}
	UnregisterSnapshot(snapshot);
}

/*
 * A search reads the loose records, and steps over a dead header for each earlier packing.  Their
 * sum is least if the records wait for about the square root of their number.
 */
static bool
is_time_to_pack(const HmTableXact *table_xact, int64 first)
{
	return table_xact->reads_own_loose &&
		   (double) (table_xact->nloose - first) >=
			   Max(hm_pack_after_records / 2.0, sqrt((double) table_xact->nloose) / 2);
}

/*
 * A batch of an outer statement can be flushed after later commands have stored theirs, or while
 * they are reading.  It can neither pack for them, nor use an epoch that they began.
 */
int64
hm_prepare_own_loose(const HmTable *table, CommandId cid)
{
	HmTableXact *table_xact = hm_table_xact(table->relid);
	bool is_latest = cid > table_xact->last_loose_command;
	HmPrivateEpoch epoch;
	Relation rel;

	table_xact->last_loose_command = Max(table_xact->last_loose_command, cid);
	if (!table_xact->reads_own_loose || hm_xact()->committing)
		return 0;
	epoch = hm_private_epoch(table->store, SnapshotSelf);
	if (is_latest && table_xact->nloose > epoch.loose_before &&
		is_time_to_pack(table_xact, epoch.loose_before) && !hm_manifests_read_after(table, cid))
	{
		rel = relation_open(table->relid, NoLock);
		pack(rel, table_xact, epoch.loose_before, true, cid);
		relation_close(rel, NoLock);
		epoch = hm_begin_private_epoch(table->store, table_xact->nloose, cid);
	}
	return cid >= epoch.since ? epoch.number : 0;
}

void
hm_leave_private_epoch(Relation rel)
{
	HmTableXact *table_xact = hm_table_xact(RelationGetRelid(rel));
	const HmStore *store = hm_table_get(rel)->store;
	HmPrivateEpoch epoch = hm_private_epoch(store, SnapshotSelf);
	CommandId cid;

	if (epoch.number == 0)
		return;
	cid = hm_command_above(GetCurrentCommandId(true));
	pack(rel, table_xact, epoch.loose_before, false, cid);
	hm_end_private_epoch(store, cid);
	CommandCounterIncrement();
}
