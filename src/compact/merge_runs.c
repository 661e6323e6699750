/*
 * merge_runs.c
 *	  Merging runs.
 *
 * Every entry keeps its place in arrival order, so the inputs need not be neighbours in it.  Only
 * precombining cares what lies between a key's records, and only if that is a barrier.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "compact/merge_runs.h"
#include "compact/progress.h"
#include "index/part.h"
#include "read/cursor.h"
#include "storage/space.h"
#include "table/counters.h"
#include "util/delay.h"

/* The part of maintenance_work_mem for sorting the parts */
#define PARTS_SHARE 0.5

typedef struct Merge
{
	HmReader *reader;
	const HmMergePlan *plan;
	HmInstant before;
	HmRunWriter *writer;
	List *others;		  /* the runs that are not merged */
	List *other_barriers; /* those of them that have barriers */
} Merge;

/* Is it certain that no barrier of this key stays outside the merge? */
static bool
sees_all_barriers(const Merge *merge, uint64 hash)
{
	ListCell *cell;

	foreach (cell, merge->other_barriers)
		if (hm_run_may_have(merge->reader->table->store, lfirst(cell), hash))
			return false;
	return merge->plan->all_loose;
}

/*
 * A row shows the xmin of its key's newest record.  If that is dropped, the last one kept takes its
 * xmin, which is enough only if no other run has a record that arrived between the two.
 */
static bool
needs_newest(const Merge *merge, const HmGroup *group, uint64 hash)
{
	ListCell *cell;

	foreach (cell, merge->others)
	{
		const HmRun *run = lfirst(cell);

		if (run->shared.stored_at >= group->records[0].arrival.instant &&
			hm_run_may_have(merge->reader->table->store, run, hash))
			return true;
	}
	return false;
}

static void
repack(Merge *merge, HmEntry *entry, uint64 hash)
{
	entry->flags |= HM_ENTRY_REPACKED;
	hm_run_writer_add(merge->writer, entry, hash);
}

/* Write a key's last barrier, unless it stays where it is, and the records after it that matter. */
static void
write_group(Merge *merge, HmGroup *group)
{
	const HmTable *table = merge->reader->table;
	uint64 hash = hm_key_hash(table->key, group->key);

	if (group->nrecords > 1 && !group->is_piece && sees_all_barriers(merge, hash))
		hm_group_precombine(group, table, needs_newest(merge, group, hash));
	if (group->ndropped > 0)
		hm_count_verdicts(table->relid, &group->dropped);
	if (group->barrier != NULL && group->barrier->stored_at < merge->before)
		repack(merge, group->barrier, hash);
	for (int i = 0; i < group->nrecords; i++)
		repack(merge, &group->records[i], hash);
}

static void
write_entries(Merge *merge)
{
	HmCursor *cursor =
		hm_cursor_begin(merge->reader, &(HmCursorOptions){.stored_before = merge->before,
														  .in_pieces = true,
														  .these_runs = true,
														  .runs = merge->plan->runs,
														  .max_loose = merge->plan->nloose,
														  .runs_kb = maintenance_work_mem / 2});
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmGroup *group;

	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);

		write_group(merge, group);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
		hm_delay_point();
	}
	hm_cursor_end(cursor);
	MemoryContextDelete(per_key);
}

/* Copy an input's commits into the new run, unless the history log has them. */
static void
keep_commits(Merge *merge, const HmDeltaScan *scan, bool loose)
{
	if (!hm_table_keeps_history(merge->reader->table))
		hm_visit_commits_of_row(scan, loose, hm_run_writer_add_commit, merge->writer);
}

static bool
is_input(const Merge *merge, int64 id)
{
	int place = hm_manifest_find(merge->reader->manifest, id);

	return place >= 0 && list_member_ptr(merge->plan->runs, merge->reader->manifest->runs[place]);
}

static int64
delete_inputs(Merge *merge, CommandId cid)
{
	HmReader *reader = merge->reader;
	int64 count = list_length(merge->plan->runs);
	HmDeltaScan scan;

	hm_delta_scan_directory(&scan, reader->table->store, reader->snapshot);
	while (hm_delta_next(&scan))
	{
		if (!is_input(merge, hm_delta_id(&scan)))
			continue;
		keep_commits(merge, &scan, false);
		hm_run_delete(&scan, cid);
	}
	hm_delta_end(&scan);

	hm_delta_scan_loose(&scan, reader->table->store, reader->snapshot);
	for (int64 left = merge->plan->nloose; left > 0 && hm_delta_next(&scan); left--)
	{
		CHECK_FOR_INTERRUPTS();
		if (hm_delta_instant(&scan) >= merge->before)
			continue;
		keep_commits(merge, &scan, true);
		hm_side_delete(&scan.rows, cid);
		count++;
	}
	hm_delta_end(&scan);
	return count;
}

int64
hm_merge_runs(HmReader *reader, const HmMergePlan *plan, HmInstant before, CommandId cid,
			  bool parts)
{
	const HmManifest *manifest = reader->manifest;
	HmPartMaker *maker = hm_part_maker_begin(reader->rel, reader->table,
											 (int) (maintenance_work_mem * PARTS_SHARE), !parts);
	HmOrigin origin = {reader->table->store, cid, plan->nloose > 0 ? before - 1 : HM_INSTANT_NONE};
	Merge merge = {reader, plan, before};
	int level = 0;
	int64 ninputs;

	hm_progress_set_phase(HM_PHASE_PACKING);
	for (int i = 0; i < manifest->nruns; i++)
	{
		HmRun *run = manifest->runs[i];

		if (list_member_ptr(plan->runs, run))
		{
			origin.instant = Max(origin.instant, run->shared.stored_at);
			level = Max(level, run->level + 1);
			continue;
		}
		merge.others = lappend(merge.others, run);
		if (run->has_barriers)
			merge.other_barriers = lappend(merge.other_barriers, run);
	}
	merge.writer = hm_run_writer_begin(&origin, level, maker);
	write_entries(&merge);
	ninputs = delete_inputs(&merge, cid);
	hm_count_work(reader->table->relid, HM_BYTES_MERGED, hm_run_writer_end(merge.writer));
	hm_part_maker_end(maker);
	return ninputs;
}
