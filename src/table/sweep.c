/*
 * sweep.c
 *	  The bulk fold.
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
#include "utils/snapmgr.h"

#include "storage/leaves.h"
#include "storage/marks.h"
#include "table/bulk_index.h"
#include "table/counters.h"
#include "table/fold.h"
#include "table/involvement.h"
#include "table/locks.h"
#include "table/merged.h"
#include "table/place_sort.h"
#include "table/progress.h"
#include "table/sweep.h"

#define KEYS_BETWEEN_LOOKS_AT_GATE 256
#define PREFETCH_DISTANCE 4

/* The part of the memory that goes to each of two kinds of sort: other indexes, and marks */
#define SORT_SHARE 8

/* When it pays to sort on disk */
#define TYPICAL_CHANGE_BYTES 256
#define MANY_PASSES 8
#define FEW_KEYS_PER_PAGE 2
#define MAX_BYTES_TO_SET_ASIDE BLCKSZ

typedef enum Progress
{
	NOT_MERGED,
	FOLDED,
	BLOCKED
} Progress;

typedef struct Change
{
	Progress progress;
	int nrecords;
	IndexTuple key_entry; /* yet to be added to the primary key; may overwrite the records */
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
	HmLeafReader *leaves;
	HmWriter writer;
	HmBulkIndex *indexes;
	HmMarksLoader *marks; /* NULL until there are some to write */
	HmClaim claim;
	HmHistoryWriter *history; /* NULL if the table keeps none */
	int64 folded;
	uint32 ticks;

	Size pass_bytes;
	MemoryContext context;
	MemoryContext per_key;
	MemoryContext pass; /* the changes */
	Change **changes;
	int64 nchanges;
	int64 max_changes;
	Lead *leads;
	int64 nleads;
	int64 max_leads;
	HmPlaceSort *on_disk; /* if set, of changes that are each followed by their leads' TIDs */
};

static int
sort_kilobytes(const HmSweep *sweep)
{
	return (int) (sweep->options.bytes / 1024 / SORT_SHARE);
}

static bool
should_sort_on_disk(const HmSweep *sweep)
{
	int64 keys_per_pass = (int64) (sweep->pass_bytes / TYPICAL_CHANGE_BYTES);

	return sweep->options.expected > keys_per_pass * MANY_PASSES &&
		   keys_per_pass <
			   (int64) RelationGetNumberOfBlocks(sweep->reader->rel) * FEW_KEYS_PER_PAGE;
}

HmSweep *
hm_sweep_begin(HmReader *reader, const HmSweepOptions *options)
{
	HmSweep *sweep = palloc0(sizeof(HmSweep));

	sweep->reader = reader;
	sweep->options = *options;
	sweep->context = CurrentMemoryContext;
	sweep->per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	sweep->pass =
		GenerationContextCreate(CurrentMemoryContext, "hudimerge sweep", 0, 8 * 1024, 256 * 1024);
	sweep->max_changes = sweep->max_leads = 1024;
	sweep->changes = palloc(sweep->max_changes * sizeof(Change *));
	sweep->leads = palloc(sweep->max_leads * sizeof(Lead));
	sweep->may_have_marks = hm_reader_may_have_marks(reader);
	hm_probe_begin(&sweep->probe, reader->rel, reader->table, reader->snapshot);
	sweep->leaves = hm_leaf_reader_create(reader->rel, sweep->probe.index);
	hm_writer_begin(&sweep->writer, reader->rel, reader->table, false);
	sweep->indexes = hm_bulk_index_begin(reader->rel, sort_kilobytes(sweep));
	sweep->history = hm_journal_begin(reader->table);
	hm_claim_begin(&sweep->claim, reader->rel, reader->table);
	sweep->pass_bytes =
		options->bytes / SORT_SHARE *
		(SORT_SHARE - hm_bulk_index_sorts(sweep->indexes) - hm_table_may_have_marks(reader->table));
	if (should_sort_on_disk(sweep))
		sweep->on_disk = hm_place_sort_begin((int) (sweep->pass_bytes / 1024));
	return sweep;
}

/* Only the gate has kept others from making a second row for a new key that is not indexed yet. */
static void
release_gate(HmSweep *sweep)
{
	hm_bulk_index_flush_keys(sweep->indexes);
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
needs_marks(const HmSweep *sweep, const Change *change, HeapTuple base)
{
	return sweep->may_have_marks &&
		   hm_merge_needs_marks(sweep->reader->table, base != NULL,
								hm_entries_have_delete(change->records, change->nrecords));
}

static List *
read_marks(const HmSweep *sweep, const Datum *key)
{
	return hm_marks_get(sweep->reader->table->store, key, sweep->reader->snapshot);
}

/* Once it is certain that the records are folded, and before the key's marks are replaced. */
static void
journal_change(HmSweep *sweep, Change *change, const Datum *key, HeapTuple base)
{
	HmReplay state = {base};

	if (sweep->history == NULL)
		return;
	if (needs_marks(sweep, change, base))
		state.marks = read_marks(sweep, key);
	hm_journal_records(sweep->history, sweep->reader->table, &state, change->records,
					   change->nrecords, NULL, sweep->options.cid);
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
replace_row(HmSweep *sweep, ItemPointerData old, HeapTuple row, HmNewVersion *version)
{
	CommandId cid = sweep->options.cid;

	if (!sweep->options.holds_gate &&
		hm_lock_version(sweep->reader->rel, &old, cid, LockTupleExclusive, LockWaitSkip) != TM_Ok)
		return false;
	return row != NULL ? hm_writer_update(&sweep->writer, &old, row, cid, version)
					   : hm_writer_delete(&sweep->writer, &old, cid);
}

static bool
create_key(HmSweep *sweep, const Datum *key, HeapTuple row, HmNewVersion *version)
{
	if (!sweep->options.holds_gate && (!hm_claim_key(&sweep->claim, key, LockWaitSkip) ||
									   sweep->claim.base != NULL || has_newer_barrier(sweep)))
		return false;
	if (row != NULL)
		hm_writer_insert(&sweep->writer, row, sweep->options.cid, version);
	else
		hm_append_barrier(sweep->reader->table, key, sweep->options.cid, true);
	return true;
}

/* Had anyone given the key marks since our snapshot, we could not have written it. */
static void
write_marks(HmSweep *sweep, const Datum *key, List *marks, bool may_have_old)
{
	if (sweep->marks == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(sweep->context);

		sweep->marks = hm_marks_loader_begin(sweep->reader->table->store, sweep->options.cid,
											 sort_kilobytes(sweep));
		MemoryContextSwitchTo(caller);
	}
	hm_marks_load(sweep->marks, key, marks, may_have_old);
}

static MemoryContext
change_context(const HmSweep *sweep)
{
	return sweep->on_disk != NULL ? sweep->per_key : sweep->pass;
}

/* The records have served, and their space is enough for nearly any entry. */
static void
keep_key_entry(HmSweep *sweep, Change *change, IndexTuple entry)
{
	Size size = IndexTupleSize(entry);
	bool fits = size <= sizeof(HmEntry) + change->records[0].tuple.t_len;

	change->key_entry = memcpy(
		fits ? change->records : MemoryContextAlloc(change_context(sweep), size), entry, size);
}

/* Returns whether the key may have stored marks. */
static bool
merge_change(HmSweep *sweep, Change *change, const Datum *key, HeapTuple base, HmKeyState *state)
{
	const HmTable *table = sweep->reader->table;
	bool needed = needs_marks(sweep, change, base);
	List *marks = needed ? read_marks(sweep, key) : NIL;

	hm_merge_start(table->merger, state, base, marks);
	hm_merge_entries(table, state, change->records, change->nrecords);
	hm_merge_finish(table->merger, state);
	hm_progress_advance(change->nrecords);
	return needed ? marks != NIL : sweep->may_have_marks;
}

/* Records that change nothing can go, whoever has the key: it has accounted for them too. */
static void
fold_change(HmSweep *sweep, Change *change, const Datum *key, HeapTuple base)
{
	const HmTable *table = sweep->reader->table;
	HmNewVersion version = {.indexes = TU_None};
	HmKeyState state;
	bool had_marks = merge_change(sweep, change, key, base, &state);
	IndexTuple entry;

	if (state.marks_changed || !hm_rows_are_same(table, state.row, base))
	{
		if (state.row == base)
			state.row = heap_copytuple(base);
		if (base != NULL ? !replace_row(sweep, base->t_self, state.row, &version)
						 : !create_key(sweep, key, state.row, &version))
		{
			change->progress = BLOCKED;
			return;
		}
	}
	change->progress = FOLDED;
	hm_count_verdicts(table->relid, &state.tally);
	journal_change(sweep, change, key, base);
	if (state.marks_changed)
		write_marks(sweep, key, state.marks, had_marks);
	entry = hm_bulk_index_add(sweep->indexes, state.row, &version);
	if (entry != NULL)
		keep_key_entry(sweep, change, entry);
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

	fold_change(sweep, change, key, base);
}

static void
replace_rows(HmSweep *sweep)
{
	sort_leads(sweep->leads, sweep->nleads);
	for (int64 i = 0; i < sweep->nleads; i++)
	{
		/* A change with one record takes up about four cache lines. */
		for (int line = 0; line < 4 && i + PREFETCH_DISTANCE < sweep->nleads; line++)
			hm_prefetch((char *) sweep->leads[i + PREFETCH_DISTANCE].change + line * 64);
		tick(sweep);
		follow_lead(sweep, &sweep->leads[i]);
	}
	sweep->nleads = 0;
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
	Datum key[INDEX_MAX_KEYS];

	if (change->progress != FOLDED)
		hm_key_extract(sweep->reader->table->key, &change->records[0].tuple, key);
	if (change->progress == NOT_MERGED)
		fold_change(sweep, change, key, NULL);
	if (change->key_entry != NULL)
		hm_bulk_index_add_key(sweep->indexes, change->key_entry);
	if (sweep->claim.latched)
		hm_bulk_index_flush_keys(sweep->indexes);
	hm_claim_release(&sweep->claim);

	if (change->progress != BLOCKED)
		return;
	if (sweep->options.before == HM_INSTANT_NONE)
		fold_when_free(sweep, key);
	else
		carry_forward(sweep, change, key);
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
		finish_key(sweep, sweep->changes[i]);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sweep->pass);
	sweep->nchanges = 0;
}

static Size
header_size(int nrecords)
{
	return MAXALIGN(offsetof(Change, records) + nrecords * sizeof(HmEntry));
}

static void
finish_out_of_order(HmSweep *sweep, Change *change)
{
	if (change->progress != FOLDED)
		finish_key(sweep, change);
	else if (change->key_entry != NULL)
		hm_bulk_index_sort_key(sweep->indexes, change->key_entry);
}

/* Of several leads, the last is the likeliest to be live. */
static void
set_aside(HmSweep *sweep, Change *change)
{
	const HeapTupleData *last = &change->records[change->nrecords - 1].tuple;
	Size size = (char *) last->t_data + MAXALIGN(last->t_len) - (char *) change;
	StringInfo piece = hm_place_sort_buffer(sweep->on_disk);

	if (sweep->nleads == 0 || size > MAX_BYTES_TO_SET_ASIDE)
	{
		for (int64 i = 0; i < sweep->nleads; i++)
			follow_lead(sweep, &sweep->leads[i]);
		finish_out_of_order(sweep, change);
		return;
	}
	appendBinaryStringInfo(piece, (char *) change, (int) size);
	for (int64 i = 0; i < sweep->nleads; i++)
		appendBinaryStringInfo(piece, (char *) &sweep->leads[i].tid, sizeof(int64));
	hm_place_sort_put(sweep->on_disk, sweep->leads[sweep->nleads - 1].tid);
}

static void
take_up(HmSweep *sweep, Change *change, Size size)
{
	char *space = (char *) change + header_size(change->nrecords);

	for (int i = 0; i < change->nrecords; i++)
	{
		change->records[i].tuple.t_data = (HeapTupleHeader) space;
		space += MAXALIGN(change->records[i].tuple.t_len);
	}
	for (int64 *tid = (int64 *) ((char *) change + size); tid > (int64 *) space;)
		follow_lead(sweep, &(Lead){*--tid, change});
	finish_out_of_order(sweep, change);
}

static void
apply_changes_on_disk(HmSweep *sweep)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->per_key);
	Change *change;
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

	size = header_size(count);
	for (int i = 0; i < count; i++)
		size += MAXALIGN(records[i].tuple->t_len);
	change = MemoryContextAllocHuge(change_context(sweep), size);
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

static void
add_lead(HmSweep *sweep, ItemPointer tid, Change *change)
{
	if (sweep->nleads == sweep->max_leads)
		sweep->leads = repalloc_huge(sweep->leads, sizeof(Lead) * (sweep->max_leads *= 2));
	sweep->leads[sweep->nleads++] = (Lead){itemptr_encode(tid), change};
}

static void
look_up(HmSweep *sweep, const Datum *key, Change *change)
{
	ItemPointer tids;
	int count = hm_leaf_reader_find(sweep->leaves, key, &tids);

	for (int i = 0; i < count; i++)
		add_lead(sweep, &tids[i], change);
	if (count >= 0)
		return;
	hm_probe_seek(&sweep->probe, key);
	while (hm_probe_next_entry(&sweep->probe))
		add_lead(sweep, &sweep->probe.root, change);
}

static void
keep_for_pass(HmSweep *sweep, Change *change)
{
	if (sweep->nchanges == sweep->max_changes)
		sweep->changes =
			repalloc_huge(sweep->changes, sizeof(Change *) * (sweep->max_changes *= 2));
	sweep->changes[sweep->nchanges++] = change;
	if (MemoryContextMemAllocated(sweep->pass, false) + sweep->nleads * sizeof(Lead) +
			sweep->nchanges * sizeof(Change *) >
		sweep->pass_bytes)
		apply_changes(sweep);
}

void
hm_sweep_add(HmSweep *sweep, const HmGroup *group)
{
	MemoryContext caller;
	Change *change;

	if (group->nrecords == 0)
		return;
	tick(sweep);
	if (sweep->nchanges == 0)
		hm_progress_set_phase(HM_PHASE_LOOKING_UP);
	sweep->folded += group->nrecords;
	caller = MemoryContextSwitchTo(sweep->per_key);
	change = make_change(sweep, group);
	look_up(sweep, group->key, change);
	if (sweep->on_disk == NULL)
		keep_for_pass(sweep, change);
	else
	{
		set_aside(sweep, change);
		sweep->nleads = 0;
	}
	MemoryContextSwitchTo(caller);
}

int64
hm_sweep_end(HmSweep *sweep)
{
	(sweep->on_disk != NULL ? apply_changes_on_disk : apply_changes)(sweep);
	release_gate(sweep);
	MemoryContextDelete(sweep->pass);
	hm_bulk_index_end(sweep->indexes);
	if (sweep->marks != NULL)
		hm_marks_loader_end(sweep->marks);
	hm_progress_set_phase(HM_PHASE_CLEANING);
	if (sweep->history != NULL)
		hm_history_writer_end(sweep->history);
	hm_claim_end(&sweep->claim);
	hm_writer_end(&sweep->writer);
	hm_probe_end(&sweep->probe);
	MemoryContextDelete(sweep->per_key);
	return sweep->folded;
}
