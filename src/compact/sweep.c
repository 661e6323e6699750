/*
 * sweep.c
 *	  The order in which many keys are folded.
 *
 * It works on as many keys as its memory holds, in three passes that each go through storage in
 * order: look the keys up in the primary key; merge and replace rows in TID order; then add rows,
 * and the primary key's entries, in key order.  In between, others who look for a replaced row find
 * its old version, and wait.  The entries of other btrees and of the marks are added at the end.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "compact/bulk_fold.h"
#include "compact/progress.h"
#include "compact/sweep.h"
#include "storage/leaves.h"
#include "table/locks.h"
#include "util/delay.h"
#include "util/prefetch.h"

#define KEYS_BETWEEN_LOOKS_AT_GATE 256
#define PREFETCH_DISTANCE 4

/* The part of the memory that goes to each of two kinds of sort: other indexes, and marks */
#define SORT_SHARE 8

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

	Size pass_bytes;
	MemoryContext per_key;
	MemoryContext pass; /* the changes */
	HmBulkKey *in_hand;
	HmBulkKey **changes;
	int64 nchanges;
	int64 max_changes;
	Candidate *candidates;
	int64 ncandidates;
	int64 max_candidates;
};

Size
hm_sweep_begin_fold(HmBulkFold *fold, HmReader *reader, const HmSweepOptions *options)
{
	hm_bulk_fold_begin(fold, reader, options, (int) (options->bytes / 1024 / SORT_SHARE));
	return options->bytes / SORT_SHARE *
		   (SORT_SHARE - hm_bulk_index_sorts(fold->indexes) -
			hm_table_may_have_marks(reader->table));
}

HmSweep *
hm_sweep_begin(HmReader *reader, const HmSweepOptions *options)
{
	HmSweep *sweep = palloc0(sizeof(HmSweep));

	sweep->pass_bytes = hm_sweep_begin_fold(&sweep->fold, reader, options);
	sweep->per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	sweep->pass =
		GenerationContextCreate(CurrentMemoryContext, "hudimerge sweep", 0, 8 * 1024, 256 * 1024);
	sweep->max_changes = sweep->max_candidates = 1024;
	sweep->changes = palloc(sweep->max_changes * sizeof(HmBulkKey *));
	sweep->candidates = palloc(sweep->max_candidates * sizeof(Candidate));
	sweep->leaves = hm_leaf_reader_create_for(reader->rel, sweep->fold.probe.index,
											  reader->table->key->ncolumns);
	sweep->fold.changes_in = sweep->pass;
	return sweep;
}

void
hm_sweep_tick(HmBulkFold *fold, MemoryContext per_key)
{
	CHECK_FOR_INTERRUPTS();
	hm_delay_point();
	MemoryContextReset(per_key);
	if (fold->options.holds_gate && ++fold->ticks % KEYS_BETWEEN_LOOKS_AT_GATE == 0 &&
		hm_gate_is_wanted(fold->reader->table->relid))
	{
		hm_bulk_fold_release_gate(fold);
		hm_table_hurry(fold->reader->table);
	}
}

/* Fold the keys that have a row, in the order of those rows in the base. */
static void
replace_rows(HmSweep *sweep)
{
	sort_candidates(sweep->candidates, sweep->ncandidates);
	for (int64 i = 0; i < sweep->ncandidates; i++)
	{
		/* A change with one record takes up about four cache lines. */
		if (i + PREFETCH_DISTANCE < sweep->ncandidates)
			hm_prefetch_lines(sweep->candidates[i + PREFETCH_DISTANCE].change, 4);
		hm_sweep_tick(&sweep->fold, sweep->per_key);
		hm_bulk_fold_try(&sweep->fold, sweep->candidates[i].change, sweep->candidates[i].tid);
	}
	sweep->ncandidates = 0;
}

/* Fold all the keys that have been collected, and make room for more. */
static void
apply_changes(HmSweep *sweep)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->per_key);

	hm_sweep_note_found(&sweep->fold, sweep->ncandidates, sweep->nchanges);
	hm_progress_set_phase(HM_PHASE_REPLACING);
	replace_rows(sweep);
	hm_progress_set_phase(HM_PHASE_ADDING);
	for (int64 i = 0; i < sweep->nchanges; i++)
	{
		if (i + PREFETCH_DISTANCE < sweep->nchanges)
			hm_prefetch(sweep->changes[i + PREFETCH_DISTANCE]);
		hm_sweep_tick(&sweep->fold, sweep->per_key);
		hm_bulk_fold_finish(&sweep->fold, sweep->changes[i]);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sweep->pass);
	sweep->nchanges = 0;
}

static void
add_candidate(ItemPointer tid, void *arg)
{
	HmSweep *sweep = arg;

	if (sweep->ncandidates == sweep->max_candidates)
		sweep->candidates =
			repalloc_huge(sweep->candidates, sizeof(Candidate) * (sweep->max_candidates *= 2));
	sweep->candidates[sweep->ncandidates++] = (Candidate){itemptr_encode(tid), sweep->in_hand};
}

void
hm_sweep_look_up(HmBulkFold *fold, HmLeafReader *leaves, const Datum *key,
				 void (*note)(ItemPointer tid, void *arg), void *arg)
{
	ItemPointer tids;
	int count = hm_leaf_reader_find(leaves, key, &tids);

	for (int i = 0; i < count; i++)
		note(&tids[i], arg);
	if (count >= 0)
		return;
	hm_probe_seek(&fold->probe, key);
	while (hm_probe_next_entry(&fold->probe))
		note(&fold->probe.root, arg);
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

	if (group->nrecords == 0)
		return;
	hm_sweep_tick(&sweep->fold, sweep->per_key);
	if (sweep->nchanges == 0)
		hm_progress_set_phase(HM_PHASE_LOOKING_UP);
	caller = MemoryContextSwitchTo(sweep->per_key);
	sweep->in_hand = hm_bulk_fold_prepare(&sweep->fold, group);
	hm_sweep_look_up(&sweep->fold, sweep->leaves, group->key, add_candidate, sweep);
	keep_for_pass(sweep, sweep->in_hand);
	MemoryContextSwitchTo(caller);
}

int64
hm_sweep_end(HmSweep *sweep)
{
	apply_changes(sweep);
	hm_bulk_fold_release_gate(&sweep->fold);
	MemoryContextDelete(sweep->pass);
	hm_bulk_fold_end(&sweep->fold);
	hm_progress_set_phase(HM_PHASE_CLEANING);
	MemoryContextDelete(sweep->per_key);
	return sweep->fold.folded;
}
