/*
 * sweep.c
 *	  The order in which many keys are folded.
 *
 * It works on as many keys as its memory holds, in three passes that each go through storage in
 * order: look the keys up in the primary key; merge and replace rows in TID order; then add rows,
 * and the primary key's entries, in key order.  In between, others who look for a replaced row find
 * its old version, and wait.  The entries of other btrees and of the marks are added at the end.
 *
 * If that would visit each page of a large base many times, for a row or two, the changes go
 * through one sort on disk instead.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"

#include "compact/bulk_fold.h"
#include "compact/place_sort.h"
#include "compact/progress.h"
#include "compact/sweep.h"
#include "storage/leaves.h"
#include "table/locks.h"
#include "util/prefetch.h"

#define KEYS_BETWEEN_LOOKS_AT_GATE 256
#define PREFETCH_DISTANCE 4

/* The part of the memory that goes to each of two kinds of sort: other indexes, and marks */
#define SORT_SHARE 8

/* When it pays to sort on disk */
#define TYPICAL_CHANGE_BYTES 256
#define MANY_PASSES 8
#define FEW_KEYS_PER_PAGE 2
#define MAX_BYTES_TO_SET_ASIDE BLCKSZ

/* An entry of the primary key, which may lead to a key's row */
typedef struct Candidate
{
	int64 tid;
	HmBulkKey *change;
} Candidate;

#define ST_SORT sort_candidates
#define ST_ELEMENT_TYPE Candidate
#define ST_COMPARE(a, b) (((a)->tid > (b)->tid) - ((a)->tid < (b)->tid))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

struct HmSweep
{
	HmBulkFold fold;
	HmLeafReader *leaves;
	uint32 ticks;

	Size pass_bytes;
	MemoryContext per_key;
	MemoryContext pass; /* the changes */
	HmBulkKey **changes;
	int64 nchanges;
	int64 max_changes;
	Candidate *candidates;
	int64 ncandidates;
	int64 max_candidates;
	HmPlaceSort *on_disk; /* if set, of changes that are each followed by their candidates' TIDs */
};

static bool
should_sort_on_disk(const HmSweep *sweep)
{
	int64 keys_per_pass = (int64) (sweep->pass_bytes / TYPICAL_CHANGE_BYTES);

	return sweep->fold.options.expected > keys_per_pass * MANY_PASSES &&
		   keys_per_pass <
			   (int64) RelationGetNumberOfBlocks(sweep->fold.reader->rel) * FEW_KEYS_PER_PAGE;
}

/* The primary key's entries then come in TID order, and their sort shares the memory. */
static void
begin_sort_on_disk(HmSweep *sweep)
{
	HmBulkFold *fold = &sweep->fold;

	sweep->on_disk = hm_place_sort_begin(RelationGetNumberOfBlocks(fold->reader->rel),
										 (double) fold->options.expected * TYPICAL_CHANGE_BYTES,
										 sweep->pass_bytes / 3);
	hm_bulk_index_begin_key_sort(fold->indexes, (int) (sweep->pass_bytes / 3 * 2 / 1024));
}

HmSweep *
hm_sweep_begin(HmReader *reader, const HmSweepOptions *options)
{
	HmSweep *sweep = palloc0(sizeof(HmSweep));

	hm_bulk_fold_begin(&sweep->fold, reader, options, (int) (options->bytes / 1024 / SORT_SHARE));
	sweep->per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	sweep->pass =
		GenerationContextCreate(CurrentMemoryContext, "hudimerge sweep", 0, 8 * 1024, 256 * 1024);
	sweep->max_changes = sweep->max_candidates = 1024;
	sweep->changes = palloc(sweep->max_changes * sizeof(HmBulkKey *));
	sweep->candidates = palloc(sweep->max_candidates * sizeof(Candidate));
	sweep->leaves = hm_leaf_reader_create(reader->rel, sweep->fold.probe.index);
	sweep->pass_bytes = options->bytes / SORT_SHARE *
						(SORT_SHARE - hm_bulk_index_sorts(sweep->fold.indexes) -
						 hm_table_may_have_marks(reader->table));
	if (should_sort_on_disk(sweep))
		begin_sort_on_disk(sweep);
	sweep->fold.changes_in = sweep->on_disk != NULL ? sweep->per_key : sweep->pass;
	return sweep;
}

/* Once for each key of each pass. */
static void
tick(HmSweep *sweep)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(sweep->per_key);
	if (sweep->fold.options.holds_gate && ++sweep->ticks % KEYS_BETWEEN_LOOKS_AT_GATE == 0 &&
		hm_gate_is_wanted(sweep->fold.reader->table->relid))
		hm_bulk_fold_release_gate(&sweep->fold);
}

static void
replace_rows(HmSweep *sweep)
{
	sort_candidates(sweep->candidates, sweep->ncandidates);
	for (int64 i = 0; i < sweep->ncandidates; i++)
	{
		/* A change with one record takes up about four cache lines. */
		if (i + PREFETCH_DISTANCE < sweep->ncandidates)
			hm_prefetch_lines(sweep->candidates[i + PREFETCH_DISTANCE].change, 4);
		tick(sweep);
		hm_bulk_fold_try(&sweep->fold, sweep->candidates[i].change, sweep->candidates[i].tid);
	}
	sweep->ncandidates = 0;
}

static void
apply_changes(HmSweep *sweep)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->per_key);

	hm_progress_set_phase(HM_PHASE_REPLACING);
	replace_rows(sweep);
	hm_progress_set_phase(HM_PHASE_ADDING);
	for (int64 i = 0; i < sweep->nchanges; i++)
	{
		if (i + PREFETCH_DISTANCE < sweep->nchanges)
			hm_prefetch(sweep->changes[i + PREFETCH_DISTANCE]);
		tick(sweep);
		hm_bulk_fold_finish(&sweep->fold, sweep->changes[i]);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sweep->pass);
	sweep->nchanges = 0;
}

/* Of several candidates, the last is the likeliest to be live. */
static void
set_aside(HmSweep *sweep, HmBulkKey *change)
{
	const HeapTupleData *last = &change->records[change->nrecords - 1].tuple;
	Size size = (char *) last->t_data + MAXALIGN(last->t_len) - (char *) change;

	if (sweep->ncandidates == 0 || size > MAX_BYTES_TO_SET_ASIDE)
	{
		for (int64 i = 0; i < sweep->ncandidates; i++)
			hm_bulk_fold_try(&sweep->fold, sweep->candidates[i].change, sweep->candidates[i].tid);
		hm_bulk_fold_finish_out_of_order(&sweep->fold, change);
		return;
	}
	hm_place_sort_put(sweep->on_disk, sweep->candidates[sweep->ncandidates - 1].tid,
					  size + sweep->ncandidates * sizeof(int64));
	hm_place_sort_write(sweep->on_disk, change, size);
	for (int64 i = 0; i < sweep->ncandidates; i++)
		hm_place_sort_write(sweep->on_disk, &sweep->candidates[i].tid, sizeof(int64));
}

static void
take_up(HmSweep *sweep, HmBulkKey *change, Size size)
{
	char *space = (char *) change + hm_bulk_key_header_size(change->nrecords);

	for (int i = 0; i < change->nrecords; i++)
	{
		change->records[i].tuple.t_data = (HeapTupleHeader) space;
		space += MAXALIGN(change->records[i].tuple.t_len);
	}
	for (int64 *tid = (int64 *) ((char *) change + size); tid > (int64 *) space;)
		hm_bulk_fold_try(&sweep->fold, change, *--tid);
	hm_bulk_fold_finish_out_of_order(&sweep->fold, change);
}

static void
apply_changes_on_disk(HmSweep *sweep)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->per_key);
	HmBulkKey *change;
	Size size;

	hm_progress_set_phase(HM_PHASE_REPLACING);
	while ((change = hm_place_sort_next(sweep->on_disk, &size)) != NULL)
	{
		take_up(sweep, change, size);
		tick(sweep);
	}
	MemoryContextSwitchTo(caller);
	hm_place_sort_end(sweep->on_disk);
	hm_progress_set_phase(HM_PHASE_ADDING);
}

static void
add_candidate(HmSweep *sweep, ItemPointer tid, HmBulkKey *change)
{
	if (sweep->ncandidates == sweep->max_candidates)
		sweep->candidates =
			repalloc_huge(sweep->candidates, sizeof(Candidate) * (sweep->max_candidates *= 2));
	sweep->candidates[sweep->ncandidates++] = (Candidate){itemptr_encode(tid), change};
}

static void
look_up(HmSweep *sweep, const Datum *key, HmBulkKey *change)
{
	ItemPointer tids;
	int count = hm_leaf_reader_find(sweep->leaves, key, &tids);

	for (int i = 0; i < count; i++)
		add_candidate(sweep, &tids[i], change);
	if (count >= 0)
		return;
	hm_probe_seek(&sweep->fold.probe, key);
	while (hm_probe_next_entry(&sweep->fold.probe))
		add_candidate(sweep, &sweep->fold.probe.root, change);
}

static void
keep_for_pass(HmSweep *sweep, HmBulkKey *change)
{
	if (sweep->nchanges == sweep->max_changes)
		sweep->changes =
			repalloc_huge(sweep->changes, sizeof(HmBulkKey *) * (sweep->max_changes *= 2));
	sweep->changes[sweep->nchanges++] = change;
	if (MemoryContextMemAllocated(sweep->pass, false) + sweep->ncandidates * sizeof(Candidate) +
			sweep->nchanges * sizeof(HmBulkKey *) >
		sweep->pass_bytes)
		apply_changes(sweep);
}

void
hm_sweep_add(HmSweep *sweep, const HmGroup *group)
{
	MemoryContext caller;
	HmBulkKey *change;

	if (group->nrecords == 0)
		return;
	tick(sweep);
	if (sweep->nchanges == 0)
		hm_progress_set_phase(HM_PHASE_LOOKING_UP);
	caller = MemoryContextSwitchTo(sweep->per_key);
	change = hm_bulk_fold_prepare(&sweep->fold, group);
	look_up(sweep, group->key, change);
	if (sweep->on_disk == NULL)
		keep_for_pass(sweep, change);
	else
	{
		set_aside(sweep, change);
		sweep->ncandidates = 0;
	}
	MemoryContextSwitchTo(caller);
}

int64
hm_sweep_end(HmSweep *sweep)
{
	(sweep->on_disk != NULL ? apply_changes_on_disk : apply_changes)(sweep);
	hm_bulk_fold_release_gate(&sweep->fold);
	MemoryContextDelete(sweep->pass);
	hm_bulk_fold_end(&sweep->fold);
	hm_progress_set_phase(HM_PHASE_CLEANING);
	MemoryContextDelete(sweep->per_key);
	return sweep->fold.folded;
}
