/*
 * sweep.c
 *	  The bulk fold.
 *
 * It works on as many keys as maintenance_work_mem holds, in three passes that each go through
 * memory in order: look the keys up in the primary key; merge and replace rows in TID order; then
 * add rows and index entries in key order.  In between, others who look for a replaced row find its
 * old version, and wait.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/marks.h"
#include "table/counters.h"
#include "table/fold.h"
#include "table/involvement.h"
#include "table/locks.h"
#include "table/merged.h"
#include "table/progress.h"
#include "table/sweep.h"

#define KEYS_BETWEEN_LOOKS_AT_GATE 256

typedef enum Progress
{
	NOT_MERGED,
	UNCHANGED,
	CHANGED,
	BLOCKED
} Progress;

typedef struct Change
{
	Progress progress;
	bool has_base;
	bool marks_changed;
	HmNewVersion version;
	HeapTuple row;
	List *marks;
	HmTally tally;

	int nrecords;
	HmEntry records[FLEXIBLE_ARRAY_MEMBER]; /* their tuples follow */
} Change;

/* An entry of the primary key, which may lead to a key's row */
typedef struct Lead
{
	int64 tid;
	Change *change;
} Lead;

#define ST_SORT sort_leads
#define ST_ELEMENT_TYPE Lead
#define ST_COMPARE(a, b) (((a)->tid > (b)->tid) - ((a)->tid < (b)->tid))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

struct HmSweep
{
	HmReader *reader;
	HmSweepOptions options;
	bool may_have_marks;
	HmProbe probe;
	HmWriter writer;
	HmClaim claim;
	HmHistoryWriter *history; /* NULL if the table keeps none */
	int64 folded;
	uint32 ticks;

	MemoryContext per_key;
	MemoryContext pass; /* the changes */
	List *changes;
	Lead *leads;
	int64 nleads;
	int64 max_leads;
};

HmSweep *
hm_sweep_begin(HmReader *reader, const HmSweepOptions *options)
{
	HmSweep *sweep = palloc0(sizeof(HmSweep));

	sweep->reader = reader;
	sweep->options = *options;
	sweep->per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	sweep->pass =
		GenerationContextCreate(CurrentMemoryContext, "hudimerge sweep", 0, 8 * 1024, 256 * 1024);
	sweep->max_leads = 1024;
	sweep->leads = palloc(sweep->max_leads * sizeof(Lead));
	sweep->may_have_marks = hm_reader_may_have_marks(reader);
	hm_probe_begin(&sweep->probe, reader->rel, reader->table, reader->snapshot);
	hm_writer_begin(&sweep->writer, reader->rel, reader->table, false);
	sweep->writer.bulk = true;
	sweep->history = hm_journal_begin(reader->table);
	hm_claim_begin(&sweep->claim, reader->rel, reader->table);
	return sweep;
}

static void
release_gate(HmSweep *sweep)
{
	if (sweep->options.holds_gate)
		hm_gate_leave_append_mode(sweep->reader->table->relid);
	sweep->options.holds_gate = false;
}

/* Once for each key of each pass. */
static void
tick(HmSweep *sweep)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(sweep->per_key);
	if (sweep->options.holds_gate && ++sweep->ticks % KEYS_BETWEEN_LOOKS_AT_GATE == 0 &&
		hm_gate_is_wanted(sweep->reader->table->relid))
		release_gate(sweep);
}

static bool
is_own_record(const Change *change, HeapTuple row)
{
	for (int i = 0; i < change->nrecords; i++)
		if (row == &change->records[i].tuple)
			return true;
	return false;
}

/* Records that change nothing can go, whoever has the key: it has accounted for them too. */
static void
merge_change(HmSweep *sweep, Change *change, const Datum *key, HeapTuple base)
{
	const HmTable *table = sweep->reader->table;
	MemoryContext caller;
	HmKeyState state;
	HmGroup group;

	memcpy(group.key, key, table->key->ncolumns * sizeof(Datum));
	group.barrier = NULL;
	group.records = change->records;
	group.nrecords = change->nrecords;
	hm_merge_group(sweep->reader, &group, base, sweep->may_have_marks, false, &state);

	hm_progress_advance(change->nrecords);
	change->tally = state.tally;
	change->has_base = base != NULL;
	change->progress = UNCHANGED;
	if (!state.marks_changed && hm_rows_are_same(table, state.row, base))
		return;

	caller = MemoryContextSwitchTo(sweep->pass);
	change->progress = CHANGED;
	change->row = is_own_record(change, state.row) ? state.row : heap_copytuple(state.row);
	change->marks_changed = state.marks_changed;
	change->marks = state.marks_changed ? hm_copy_marks(state.marks) : NIL;
	MemoryContextSwitchTo(caller);
}

/* Once it is certain that the records are folded, and before the key's marks are replaced. */
static void
journal_change(HmSweep *sweep, Change *change, const Datum *key, HeapTuple base)
{
	const HmTable *table = sweep->reader->table;
	HmReplay state = {base};

	if (sweep->history == NULL)
		return;
	if (sweep->may_have_marks &&
		hm_merge_needs_marks(table, base != NULL,
							 hm_entries_have_delete(change->records, change->nrecords)))
		state.marks = hm_marks_get(table->store, key, sweep->reader->snapshot);
	hm_journal_records(sweep->history, table, &state, change->records, change->nrecords, NULL,
					   sweep->options.cid);
}

static bool
replace_row(HmSweep *sweep, Change *change, ItemPointer old)
{
	CommandId cid = sweep->options.cid;

	if (!sweep->options.holds_gate &&
		hm_lock_version(sweep->reader->rel, old, cid, LockTupleExclusive, LockWaitSkip) != TM_Ok)
		return false;
	return change->row != NULL
			   ? hm_writer_update(&sweep->writer, old, change->row, cid, &change->version)
			   : hm_writer_delete(&sweep->writer, old, cid);
}

static void
follow_lead(HmSweep *sweep, const Lead *lead)
{
	HmKey *definition = sweep->reader->table->key;
	Change *change = lead->change;
	Datum key[INDEX_MAX_KEYS];
	Datum found[INDEX_MAX_KEYS];
	ItemPointerData tid;
	HeapTuple base;

	itemptr_decode(&tid, lead->tid);
	base = change->progress == NOT_MERGED ? hm_probe_fetch(&sweep->probe, &tid) : NULL;
	if (base == NULL)
		return;

	/* VACUUM may have freed a dead entry's place since, and we may have put another row there. */
	hm_key_extract(definition, &change->records[0].tuple, key);
	hm_key_extract(definition, base, found);
	if (hm_key_compare(definition, key, found) != 0)
		return;

	/* After replacing such a version, this transaction would see two. */
	if (sweep->options.before == HM_INSTANT_NONE && hm_is_newer_than_transaction(base))
		hm_report_concurrent_update();

	merge_change(sweep, change, key, base);
	if (change->progress == CHANGED && !replace_row(sweep, change, &tid))
		change->progress = BLOCKED;
	else
		journal_change(sweep, change, key, base);
}

static void
replace_rows(HmSweep *sweep)
{
	sort_leads(sweep->leads, sweep->nleads);
	for (int64 i = 0; i < sweep->nleads; i++)
	{
		/* A change with one record takes up about four cache lines. */
		for (int line = 0; line < 4 && i + 1 < sweep->nleads; line++)
			hm_prefetch((char *) sweep->leads[i + 1].change + line * 64);
		tick(sweep);
		follow_lead(sweep, &sweep->leads[i]);
	}
	sweep->nleads = 0;
}

/* Has someone folded the key, and perhaps deleted it, since our snapshot? */
static bool
has_newer_barrier(HmSweep *sweep)
{
	HmDeltaScan scan;
	bool found = false;

	hm_delta_scan_hash(&scan, sweep->reader->table->store, SnapshotSelf, sweep->claim.hash);
	while (!found && hm_delta_next(&scan))
	{
		HmEntry entry;

		if (!hm_committed_since(scan.rows.row, sweep->reader->snapshot))
			continue;
		hm_delta_read_tuple(&scan, &entry);
		found = (entry.flags & HM_ENTRY_BARRIER) != 0;
	}
	hm_delta_end(&scan);
	return found;
}

static bool
create_key(HmSweep *sweep, Change *change, const Datum *key)
{
	if (!sweep->options.holds_gate && (!hm_claim_key(&sweep->claim, key, LockWaitSkip) ||
									   sweep->claim.base != NULL || has_newer_barrier(sweep)))
		return false;
	if (change->row != NULL)
		hm_writer_insert(&sweep->writer, change->row, sweep->options.cid, &change->version);
	else
		hm_append_barrier(sweep->reader->table, key, sweep->options.cid, true);
	return true;
}

static void
carry_forward(HmSweep *sweep, Change *change, const Datum *key)
{
	const HmTable *table = sweep->reader->table;
	HmOrigin origin = {table->store, sweep->options.cid, sweep->options.before};

	for (int i = 0; i < change->nrecords; i++)
	{
		change->records[i].flags |= HM_ENTRY_REPACKED;
		hm_delta_add_loose(&origin, &change->records[i], hm_key_hash(table->key, key));
	}
	sweep->folded -= change->nrecords;
}

static void
fold_when_free(HmSweep *sweep, const Datum *key)
{
	HmFold fold;

	hm_fold_begin(&fold, sweep->reader->rel, false, false);
	hm_fold_records(&fold, key, NULL, 0, sweep->options.cid);
	hm_fold_end(&fold);
}

static void
finish_key(HmSweep *sweep, Change *change)
{
	const HmTable *table = sweep->reader->table;
	Datum key[INDEX_MAX_KEYS];

	hm_key_extract(table->key, &change->records[0].tuple, key);
	if (change->progress == NOT_MERGED)
		merge_change(sweep, change, key, NULL);
	if (change->progress == CHANGED && !change->has_base && !create_key(sweep, change, key))
		change->progress = BLOCKED;
	else if (!change->has_base)
		journal_change(sweep, change, key, NULL);
	if (change->progress == CHANGED && change->row != NULL)
		hm_writer_index(&sweep->writer, change->row, &change->version);
	if (change->progress == CHANGED && change->marks_changed)
		hm_marks_set(table->store, key, change->marks, sweep->options.cid);
	hm_claim_release(&sweep->claim);

	if (change->progress != BLOCKED)
		hm_count_verdicts(table->relid, &change->tally);
	else if (sweep->options.before == HM_INSTANT_NONE)
		fold_when_free(sweep, key);
	else
		carry_forward(sweep, change, key);
}

static void
apply_changes(HmSweep *sweep)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->per_key);
	ListCell *cell;

	hm_progress_set_phase(HM_PHASE_REPLACING);
	replace_rows(sweep);
	hm_progress_set_phase(HM_PHASE_ADDING);
	foreach (cell, sweep->changes)
	{
		tick(sweep);
		finish_key(sweep, lfirst(cell));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sweep->pass);
	sweep->changes = NIL;
}

/* Of those of the group's records that can matter. */
static Change *
make_change(HmSweep *sweep, const HmGroup *group)
{
	HmRecord *records = MemoryContextAllocHuge(sweep->per_key, group->nrecords * sizeof(HmRecord));
	int count = group->nrecords;
	Size size;
	Change *change;
	char *space;

	for (int i = 0; i < count; i++)
		records[i] = hm_entry_record(&group->records[i]);

	/* History keeps them all.  fold_when_free() reads them again, and would count some twice. */
	if (count > 1 && sweep->history == NULL && sweep->options.before != HM_INSTANT_NONE)
	{
		HmTally dropped = {0};

		count = hm_precombine_and_tally(sweep->reader->table->merger, records, count, &dropped);
		hm_count_verdicts(sweep->reader->table->relid, &dropped);
		hm_progress_advance(group->nrecords - count);
	}

	size = MAXALIGN(offsetof(Change, records) + count * sizeof(HmEntry));
	for (int i = 0; i < count; i++)
		size += MAXALIGN(records[i].tuple->t_len);
	change = MemoryContextAllocHuge(sweep->pass, size);
	*change = (Change){.progress = NOT_MERGED, .nrecords = count};

	space = (char *) MAXALIGN(&change->records[count]);
	for (int i = 0; i < count; i++)
	{
		HeapTuple tuple = records[i].tuple;

		change->records[i] = *(HmEntry *) ((char *) tuple - offsetof(HmEntry, tuple));
		change->records[i].tuple.t_data = memcpy(space, tuple->t_data, tuple->t_len);
		space += MAXALIGN(tuple->t_len);
	}
	return change;
}

void
hm_sweep_add(HmSweep *sweep, const HmGroup *group)
{
	MemoryContext caller;
	Change *change;
	Size used;

	if (group->nrecords == 0)
		return;
	tick(sweep);
	if (sweep->changes == NIL)
		hm_progress_set_phase(HM_PHASE_LOOKING_UP);
	sweep->folded += group->nrecords;
	caller = MemoryContextSwitchTo(sweep->per_key);
	change = make_change(sweep, group);
	MemoryContextSwitchTo(sweep->pass);
	sweep->changes = lappend(sweep->changes, change);
	MemoryContextSwitchTo(caller);

	hm_probe_seek(&sweep->probe, group->key);
	while (hm_probe_next_entry(&sweep->probe))
	{
		if (sweep->nleads == sweep->max_leads)
			sweep->leads = repalloc_huge(sweep->leads, sizeof(Lead) * (sweep->max_leads *= 2));
		sweep->leads[sweep->nleads++] = (Lead){itemptr_encode(&sweep->probe.root), change};
	}

	/* A rule that builds rows needs as much again for those. */
	used = MemoryContextMemAllocated(sweep->pass, false) *
		   (hm_rule_picks_a_record(sweep->reader->table->rule) ? 1 : 2);
	if (used + sweep->nleads * sizeof(Lead) > (Size) maintenance_work_mem * 1024)
		apply_changes(sweep);
}

int64
hm_sweep_end(HmSweep *sweep)
{
	apply_changes(sweep);
	hm_progress_set_phase(HM_PHASE_CLEANING);
	release_gate(sweep);
	if (sweep->history != NULL)
		hm_history_writer_end(sweep->history);
	hm_claim_end(&sweep->claim);
	hm_writer_end(&sweep->writer);
	hm_probe_end(&sweep->probe);
	MemoryContextDelete(sweep->per_key);
	MemoryContextDelete(sweep->pass);
	return sweep->folded;
}
