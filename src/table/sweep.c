/*
 * sweep.c
 *	  The bulk fold.
 *
 * It works on as many keys as maintenance_work_mem holds, in three passes that each go through
 * memory in order: merge in key order, replace rows in TID order, then add rows and index entries
 *in key order.  In between, others who look for a replaced row find its old version, and wait.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/marks.h"
#include "table/fold.h"
#include "table/involvement.h"
#include "table/locks.h"
#include "table/merged.h"
#include "table/sweep.h"

#define KEYS_BETWEEN_LOOKS_AT_GATE 256

typedef struct Change
{
	HmEntry *records;
	int nrecords;
	bool blocked;

	ItemPointerData base; /* invalid if there is none */
	HeapTuple row;
	bool marks_changed;
	List *marks;
	HmNewVersion version;
} Change;

typedef struct Replacement
{
	uint64 tid;
	Change *change;
} Replacement;

#define ST_SORT sort_replacements
#define ST_ELEMENT_TYPE Replacement
#define ST_COMPARE(a, b) (((a)->tid > (b)->tid) - ((a)->tid < (b)->tid))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

struct HmSweep
{
	HmReader *reader;
	HmSweepOptions options;
	HmKeyReader keys;
	HmWriter writer;
	HmClaim claim;
	int64 folded;
	uint32 ticks;

	MemoryContext per_key;
	MemoryContext pass; /* the changes */
	List *changes;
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
	hm_key_reader_begin(&sweep->keys, reader, true);
	hm_writer_begin(&sweep->writer, reader->rel, reader->table, false);
	sweep->writer.bulk = true;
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

static void
replace_row(HmSweep *sweep, Change *change)
{
	CommandId cid = sweep->options.cid;

	if (!sweep->options.holds_gate && hm_lock_version(sweep->reader->rel, &change->base, cid,
													  LockTupleExclusive, LockWaitSkip) != TM_Ok)
		change->blocked = true;
	else if (change->row != NULL)
		change->blocked =
			!hm_writer_update(&sweep->writer, &change->base, change->row, cid, &change->version);
	else
		change->blocked = !hm_writer_delete(&sweep->writer, &change->base, cid);
}

static void
replace_rows(HmSweep *sweep)
{
	Replacement *order =
		MemoryContextAllocHuge(sweep->pass, list_length(sweep->changes) * sizeof(Replacement));
	int count = 0;
	ListCell *cell;

	foreach (cell, sweep->changes)
	{
		Change *change = lfirst(cell);

		if (ItemPointerIsValid(&change->base))
			order[count++] = (Replacement){(uint64) ItemPointerGetBlockNumber(&change->base) << 16 |
											   ItemPointerGetOffsetNumber(&change->base),
										   change};
	}
	sort_replacements(order, count);
	for (int i = 0; i < count; i++)
	{
		tick(sweep);
		replace_row(sweep, order[i].change);
	}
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

static void
create_key(HmSweep *sweep, Change *change, const Datum *key)
{
	if (!sweep->options.holds_gate)
		change->blocked = !hm_claim_key(&sweep->claim, key, LockWaitSkip) ||
						  sweep->claim.base != NULL || has_newer_barrier(sweep);
	if (change->blocked)
		return;
	if (change->row != NULL)
		hm_writer_insert(&sweep->writer, change->row, sweep->options.cid, &change->version);
	else
		hm_append_barrier(sweep->reader->table, key, sweep->options.cid, true);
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
	if (!ItemPointerIsValid(&change->base))
		create_key(sweep, change, key);
	if (!change->blocked && change->row != NULL)
		hm_writer_index(&sweep->writer, change->row, &change->version);
	if (!change->blocked && change->marks_changed)
		hm_marks_set(table->store, key, change->marks, sweep->options.cid);
	hm_claim_release(&sweep->claim);

	if (change->blocked && sweep->options.before == HM_INSTANT_NONE)
		fold_when_free(sweep, key);
	else if (change->blocked)
		carry_forward(sweep, change, key);
}

static void
apply_changes(HmSweep *sweep)
{
	MemoryContext caller = MemoryContextSwitchTo(sweep->per_key);
	ListCell *cell;

	replace_rows(sweep);
	foreach (cell, sweep->changes)
	{
		tick(sweep);
		finish_key(sweep, lfirst(cell));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(sweep->pass);
	sweep->changes = NIL;
}

static void
remember_change(HmSweep *sweep, const HmGroup *group, const HmKeyState *state)
{
	int nrecords = group->nrecords;
	Change *change = palloc0(sizeof(Change));

	change->nrecords = nrecords;
	change->records = palloc_extended(nrecords * sizeof(HmEntry), MCXT_ALLOC_HUGE);
	for (int i = 0; i < nrecords; i++)
	{
		HeapTuple original = &group->records[i].tuple;

		change->records[i] = group->records[i];
		change->records[i].tuple.t_data =
			memcpy(palloc(original->t_len), original->t_data, original->t_len);
		if (state->row == original)
			change->row = &change->records[i].tuple;
	}
	if (change->row == NULL)
		change->row = heap_copytuple(state->row);
	if (sweep->keys.base != NULL)
		change->base = sweep->keys.base->t_self;
	change->marks_changed = state->marks_changed;
	change->marks = state->marks_changed ? hm_copy_marks(state->marks) : NIL;
	sweep->changes = lappend(sweep->changes, change);
}

void
hm_sweep_add(HmSweep *sweep, const HmGroup *group)
{
	MemoryContext caller;
	HeapTuple base;
	HmKeyState state;

	if (group->nrecords == 0)
		return;
	tick(sweep);
	caller = MemoryContextSwitchTo(sweep->per_key);
	hm_key_reader_merge(&sweep->keys, group, false, &state);
	base = sweep->keys.base;
	sweep->folded += group->nrecords;

	/* After replacing such a version, this transaction would see two. */
	if (sweep->options.before == HM_INSTANT_NONE && hm_is_newer_than_transaction(base))
		hm_report_concurrent_update();

	/* Records that change nothing can go, whoever has the key: it has accounted for them too. */
	if (state.marks_changed ||
		(state.row != base && (state.row == NULL || base == NULL ||
							   !hm_rows_are_same(sweep->reader->table, state.row, base))))
	{
		MemoryContextSwitchTo(sweep->pass);
		remember_change(sweep, group, &state);
	}
	MemoryContextSwitchTo(caller);

	if (MemoryContextMemAllocated(sweep->pass, false) > (Size) maintenance_work_mem * 1024)
		apply_changes(sweep);
}

int64
hm_sweep_end(HmSweep *sweep)
{
	apply_changes(sweep);
	release_gate(sweep);
	hm_claim_end(&sweep->claim);
	hm_writer_end(&sweep->writer);
	hm_key_reader_end(&sweep->keys);
	MemoryContextDelete(sweep->per_key);
	MemoryContextDelete(sweep->pass);
	return sweep->folded;
}
