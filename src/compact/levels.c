/*
 * levels.c
 *	  Merging runs by size.
 *
 * A merge takes the smallest runs, provided that there are enough of them and that none is more
 * than a third of the result.  So a record's run at least triples each time that it is copied, and
 * the number of runs grows with the logarithm of the delta, until they reach their largest size.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "compact/levels.h"
#include "index/part.h"
#include "read/cursor.h"
#include "storage/space.h"
#include "util/tuning.h"

#define MIN_GROWTH 3

/*
 * While an old snapshot keeps more than this much of merged runs, every merge adds to the disk.  So
 * merges wait for this many times the runs.
 */
#define MAX_PINNED_BYTES ((int64) 256 << 20)
#define PATIENCE_WHEN_PINNED 4

/* They also wait for this many times the runs that are large, which cost most to copy. */
#define LARGE_RUN_BYTES ((int64) 512 << 10)
#define PATIENCE_WHEN_LARGE 3

/* Loose entries with this many bytes are packed, however few. */
#define PACK_AFTER_BYTES (1 << 20)

/* Parts of maintenance_work_mem: for a block of each run, and for sorting loose entries */
#define RUNS_SHARE 0.4
#define LOOSE_SHARE 0.1
#define BYTES_PER_SORTED_ENTRY 256

static int
smallest_first(const ListCell *first, const ListCell *second)
{
	const HmRun *a = lfirst(first);
	const HmRun *b = lfirst(second);

	if (a->nbytes != b->nbytes)
		return a->nbytes < b->nbytes ? -1 : 1;
	return (a->id > b->id) - (a->id < b->id);
}

/* The runs below the watermark that are not in a round under way, the smallest first */
static List *
free_runs(const HmManifest *manifest, HmInstant before)
{
	List *runs = NIL;

	for (int i = 0; i < manifest->nruns; i++)
		if (manifest->runs[i]->shared.stored_at >= manifest->folded_before &&
			manifest->runs[i]->shared.stored_at < before)
			runs = lappend(runs, manifest->runs[i]);
	list_sort(runs, smallest_first);
	return runs;
}

/* As many loose entries as can be sorted in memory, judging by their mean size */
static void
plan_loose(HmMergePlan *plan, const HmBacklog *backlog)
{
	double bytes = (double) backlog->loose_bytes + (double) backlog->loose * BYTES_PER_SORTED_ENTRY;
	double room = maintenance_work_mem * 1024.0 * LOOSE_SHARE;

	plan->nloose =
		bytes <= room ? backlog->loose : Max((int64) ((double) backlog->loose * room / bytes), 2);
	plan->all_loose = plan->nloose >= backlog->loose;
	plan->is_due = backlog->loose >= hm_pack_after_records ||
				   (backlog->loose > 1 && backlog->loose_bytes >= PACK_AFTER_BYTES);
}

/* How many of the sorted runs to merge with the loose entries */
static int
count_to_merge(List *runs, const HmMergePlan *plan, int64 loose_bytes, int min_inputs)
{
	double room = maintenance_work_mem * 1024.0 * RUNS_SHARE;
	int64 entries = plan->nloose;
	int64 bytes = loose_bytes;
	int count = 0;
	ListCell *cell;

	foreach (cell, runs)
	{
		const HmRun *run = lfirst(cell);
		int taken = foreach_current_index(cell) + 1;

		entries += run->nentries;
		bytes += run->nbytes;
		room -= (double) hm_cursor_bytes_for(run);
		if (entries > HM_MAX_RUN_ENTRIES || bytes > (int64) HM_MAX_RUN_PAGES * BLCKSZ / 2 ||
			(room < 0 && taken > MIN_GROWTH + 1))
			return taken > MIN_GROWTH && bytes - run->nbytes >= MIN_GROWTH * run->nbytes ? taken - 1
																						 : count;
		if (taken + plan->is_due >=
				min_inputs * (run->nbytes >= LARGE_RUN_BYTES ? PATIENCE_WHEN_LARGE : 1) &&
			run->nbytes * Min(MIN_GROWTH, min_inputs) <= bytes)
			count = taken;
	}
	return count;
}

/* The first of the runs that lacks a part or is of format 1, as a list; or NIL. */
static List *
run_to_write_again(HmReader *reader, List *runs)
{
	const HmManifest *manifest = reader->manifest;
	List *outdated;
	ListCell *cell;

	if (runs == NIL)
		return NIL;
	outdated =
		hm_survey_parts(reader->rel, reader->table, manifest->runs, manifest->nruns).outdated;
	foreach (cell, runs)
		if (((HmRun *) lfirst(cell))->fences != NULL || list_member_ptr(outdated, lfirst(cell)))
			return list_make1(lfirst(cell));
	return NIL;
}

HmRun *
hm_bottom_run_without_parts(HmReader *reader)
{
	const HmManifest *manifest = reader->manifest;
	List *outdated = manifest->nbottom > 0 ? hm_survey_parts(reader->rel, reader->table,
															 manifest->bottom, manifest->nbottom)
												 .outdated
										   : NIL;

	return outdated != NIL ? linitial(outdated) : NULL;
}

HmMergePlan
hm_plan_merge(HmReader *reader, const HmBacklog *backlog, HmInstant before)
{
	List *runs = free_runs(reader->manifest, before);
	int min_inputs = hm_merge_after_runs;
	HmMergePlan plan = {0};

	plan_loose(&plan, backlog);
	if (list_length(runs) + 1 >= min_inputs &&
		hm_space_is_pinned(reader->rel, reader->table->store, MAX_PINNED_BYTES))
		min_inputs *= PATIENCE_WHEN_PINNED;
	plan.runs = list_truncate(
		list_copy(runs),
		count_to_merge(runs, &plan, plan.all_loose ? backlog->loose_bytes : 0, min_inputs));
	if (plan.runs == NIL)
		plan.runs = run_to_write_again(reader, runs);
	plan.is_due |= plan.runs != NIL;
	if (!plan.is_due && hm_table_is_sorted(reader->table))
		plan.bottom_run = hm_bottom_run_without_parts(reader);
	plan.is_due |= plan.bottom_run != NULL;
	return plan;
}
