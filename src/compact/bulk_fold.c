/*
 * bulk_fold.c
 *	  Folding a key without waiting for it, and without a barrier.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "utils/snapmgr.h"

#include "compact/bulk_fold.h"
#include "compact/progress.h"
#include "table/counters.h"
#include "table/locks.h"
#include "table/xact.h"
#include "write/append.h"
#include "write/fold.h"

void
hm_bulk_fold_begin(HmBulkFold *fold, HmReader *reader, const HmSweepOptions *options,
				   int sort_kilobytes)
{
	*fold = (HmBulkFold){.reader = reader,
						 .options = *options,
						 .context = CurrentMemoryContext,
						 .sort_kilobytes = sort_kilobytes};
	fold->may_have_marks = hm_reader_may_have_marks(reader);
	hm_probe_begin(&fold->probe, reader->rel, reader->table, reader->snapshot);
	hm_writer_begin(&fold->writer, reader->rel, reader->table, false);
	fold->indexes = hm_bulk_index_begin(reader->rel, reader->table, sort_kilobytes);
	fold->history = hm_journal_begin(reader->table);
	hm_claim_begin(&fold->claim, reader->rel, reader->table);
}

/* Only the gate has kept others from making a second row for a new key that is not indexed yet. */
void
hm_bulk_fold_release_gate(HmBulkFold *fold)
{
	hm_bulk_index_flush_keys(fold->indexes);
	if (fold->options.holds_gate)
		hm_gate_leave_append_mode(fold->reader->table->relid);
	fold->options.holds_gate = false;
}

/* Has someone folded the key, and perhaps deleted it, since our snapshot? */
static bool
has_newer_barrier(HmBulkFold *fold)
{
	HmDeltaScan scan;
	bool found = false;

	hm_delta_scan_hash(&scan, fold->reader->table->store, SnapshotSelf, NULL, fold->claim.hash);
	while (!found && hm_delta_next(&scan))
	{
		HmEntry entry;

		if (!hm_committed_since(scan.rows.row, fold->reader->snapshot))
			continue;
		hm_delta_read_tuple(&scan, &entry);
		found = (entry.flags & HM_ENTRY_BARRIER) != 0;
	}
	hm_delta_end(&scan);
	return found;
}

/*
 * A key lock outlasts the fold, so DDL need not wait for it, as it would not on a heap.  Its own
 * records do change the row, and must.  Compaction can come back later, and spares the holder a
 * wait.
 */
static bool
must_leave_to_locker(HmBulkFold *fold, const HmBulkKey *change, const Datum *key)
{
	HmKeyLock lock;

	if (fold->options.holds_gate || (fold->options.before == HM_INSTANT_NONE &&
									 !hm_entry_is_own(&change->records[change->nrecords - 1])))
		return false;
	hm_key_lock_begin(&lock, fold->reader->rel, fold->reader->table);
	return !hm_key_lock_try(&lock, key, LockTupleExclusive, false);
}

/* Update or delete a row.  Returns false, without waiting, if it is locked or has changed. */
static bool
replace_row(HmBulkFold *fold, ItemPointerData old, HeapTuple row, HmNewVersion *version)
{
	CommandId cid = fold->options.cid;

	if (!fold->options.holds_gate &&
		hm_lock_version(fold->reader->rel, &old, cid, LockTupleExclusive, LockWaitSkip) != TM_Ok)
		return false;
	return row != NULL ? hm_writer_update(&fold->writer, &old, row, cid, version)
					   : hm_writer_delete(&fold->writer, &old, cid);
}

/*
 * Write the outcome of a key that had no row under our snapshot.  Returns false if another
 * transaction has written the key since, or is doing so.  Without the gate, the insertion lock is
 * kept.
 */
static bool
create_key(HmBulkFold *fold, const Datum *key, HeapTuple row, HmNewVersion *version)
{
	if (!fold->options.holds_gate && (!hm_claim_key(&fold->claim, key, LockWaitSkip) ||
									  fold->claim.base != NULL || has_newer_barrier(fold)))
		return false;
	if (row != NULL)
		hm_writer_insert(&fold->writer, row, fold->options.cid, version);
	else
		hm_hold_absent_key(fold->reader->table, key, fold->options.cid);
	return true;
}

/* Had anyone given the key marks since our snapshot, we could not have written it. */
static void
write_marks(HmBulkFold *fold, const Datum *key, List *marks, bool may_have_old)
{
	if (fold->marks == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(fold->context);

		fold->marks = hm_marks_loader_begin(fold->reader->table->store, fold->options.cid,
											fold->sort_kilobytes);
		MemoryContextSwitchTo(caller);
	}
	hm_marks_load(fold->marks, key, marks, may_have_old);
}

/*
 * Keep the row's entry for the key's index, if it fits in place of the records, which are folded.
 */
static void
keep_key_entry(HmBulkFold *fold, HmBulkKey *change, IndexTuple entry)
{
	Size size = IndexTupleSize(entry);
	bool fits = size <= sizeof(HmEntry) + change->records[0].tuple.t_len;

	change->key_entry =
		memcpy(fits ? change->records : MemoryContextAlloc(fold->changes_in, size), entry, size);
}

/*
 * Store the outcome of a key's records, or mark them blocked if another transaction has the key.
 * Records that change nothing can go even then, as that transaction has accounted for them too.
 * A prepared one has not: its records may come before them.
 */
static void
fold_change(HmBulkFold *fold, HmBulkKey *change, const Datum *key, HeapTuple base)
{
	const HmTable *table = fold->reader->table;
	HmKeyInput input = {key,
						base,
						change->records,
						change->nrecords,
						.marks_under = fold->may_have_marks ? fold->reader->snapshot : NULL,
						.with_events = fold->history != NULL,
						.reread = change->nomitted > 0 ? fold->reader : NULL,
						.reread_before = fold->options.before};
	HmNewVersion version = {.indexes = TU_None};
	HmOutcome outcome;
	IndexTuple entry;
	HeapTuple row;

	if (hm_is_held_up(fold->options.holdup, fold->reader, key))
	{
		fold->options.holdup->entries += change->nrecords + change->nomitted;
		hm_progress_advance(hm_count_records(change->records, change->nrecords));
		change->progress = HM_BLOCKED;
		return;
	}
	hm_decide_outcome(table, &input, &outcome);
	hm_progress_advance(hm_count_records(change->records, change->nrecords));
	row = outcome.state.row;
	if (hm_outcome_changes_key(table, &outcome, base))
	{
		if (row == base)
			row = heap_copytuple(base);
		fold->writer.only_moves = row != NULL && row->t_data == change->records[0].tuple.t_data &&
								  hm_entry_is_state(&change->records[0]);
		if (must_leave_to_locker(fold, change, key) ||
			(base != NULL ? !replace_row(fold, base->t_self, row, &version)
						  : !create_key(fold, key, row, &version)))
		{
			change->progress = HM_BLOCKED;
			return;
		}
		if (base != NULL || row != NULL)
			hm_count_changes(table->relid, -1);
	}
	change->progress = HM_FOLDED;
	hm_count_verdicts(table->relid, &outcome.state.tally);
	if (fold->history != NULL)
		hm_journal_outcome(fold->history, &outcome, NULL, fold->options.cid);
	if (outcome.state.marks_changed)
		write_marks(fold, key, outcome.state.marks,
					outcome.read_marks ? outcome.stored_marks != NIL : fold->may_have_marks);
	entry = hm_bulk_index_add(fold->indexes, row, &version);
	if (entry != NULL)
		keep_key_entry(fold, change, entry);
}

void
hm_bulk_fold_try(HmBulkFold *fold, HmBulkKey *change, int64 candidate)
{
	HmKey *definition = fold->reader->table->key;
	Datum key[INDEX_MAX_KEYS];
	Datum found[INDEX_MAX_KEYS];
	ItemPointerData tid;
	HeapTuple base;

	itemptr_decode(&tid, candidate);
	base = change->progress == HM_NOT_MERGED ? hm_probe_fetch(&fold->probe, &tid) : NULL;
	if (base == NULL)
		return;

	/* VACUUM may have freed a dead entry's place since, and we may have put another row there. */
	hm_key_extract(definition, &change->records[0].tuple, key);
	hm_key_extract(definition, base, found);
	if (hm_key_compare(definition, key, found) != 0)
		return;

	/* After replacing such a version, this transaction would see two. */
	if (fold->options.before == HM_INSTANT_NONE && hm_is_newer_than_transaction(base))
		hm_report_concurrent_update();

	fold_change(fold, change, key, base);
}

typedef struct Carrying
{
	HmOrigin origin;
	uint64 hash;
	uint8 flags;
} Carrying;

static void
carry(HmEntry *entry, void *arg)
{
	Carrying *carrying = arg;

	entry->flags |= carrying->flags;
	hm_delta_add_loose(&carrying->origin, entry, carrying->hash);
}

void
hm_carry_forward(HmReader *reader, const HmSweepOptions *options, HmBulkKey *change,
				 const Datum *key)
{
	Carrying carrying = {{reader->table->store, options->cid, options->before},
						 hm_key_hash(reader->table->key, key),
						 HM_ENTRY_REPACKED | (change->records[0].flags & HM_ENTRY_UNFOLDABLE)};

	hm_table_xact(reader->table->relid)->carried_forward = true;
	for (int i = 0; i < change->nrecords; i++)
		if (change->nomitted == 0 || hm_entry_is_state(&change->records[i]))
			carry(&change->records[i], &carrying);
	if (change->nomitted > 0)
		hm_visit_pending(reader, key, options->before, carry, &carrying);
}

/* For DDL, which can leave nothing pending: wait for the key, as a statement would. */
static void
fold_when_free(HmBulkFold *fold, const Datum *key)
{
	HmFold one;

	hm_fold_begin(&one, fold->reader->rel, false, false);
	hm_fold_records(&one, key, NULL, 0, fold->options.cid);
	hm_fold_end(&one);
}

void
hm_bulk_fold_finish(HmBulkFold *fold, HmBulkKey *change)
{
	Datum key[INDEX_MAX_KEYS];

	if (change->progress != HM_FOLDED)
		hm_key_extract(fold->reader->table->key, &change->records[0].tuple, key);
	if (change->progress == HM_NOT_MERGED)
		fold_change(fold, change, key, NULL);
	if (change->key_entry != NULL)
		hm_bulk_index_add_key(fold->indexes, change->key_entry);
	if (fold->claim.insertion_locked)
		hm_bulk_index_flush_keys(fold->indexes);
	hm_claim_release(&fold->claim);

	if (change->progress != HM_BLOCKED)
		return;
	if (fold->options.before == HM_INSTANT_NONE)
		fold_when_free(fold, key);
	else
	{
		hm_carry_forward(fold->reader, &fold->options, change, key);
		*fold->options.carried += change->nrecords + change->nomitted;
		fold->folded -= hm_bulk_key_count(change);
	}
}

HmBulkKey *
hm_bulk_key_create(const HmTable *table, const HmGroup *group, bool precombine,
				   MemoryContext context)
{
	HmRecord *records = palloc_extended(group->nrecords * sizeof(HmRecord), MCXT_ALLOC_HUGE);
	int left_alone = hm_group_left_alone(group, table);
	int count = group->nrecords;
	Size size;
	HmBulkKey *change;
	char *space;

	for (int i = 0; i < count; i++)
		records[i] = hm_entry_record(&group->records[i]);

	if (precombine && !group->overflowed && group->ndropped > 0)
		hm_count_verdicts(table->relid, &group->dropped);
	if (count - left_alone > 1 && precombine && !group->overflowed &&
		!hm_table_keeps_history(table))
	{
		HmTally dropped = {0};

		count = left_alone + hm_precombine_and_tally(table->merger, records + left_alone,
													 count - left_alone, &dropped);
		hm_count_verdicts(table->relid, &dropped);
		hm_progress_advance(group->nrecords - count);
	}

	size = MAXALIGN(offsetof(HmBulkKey, records) + count * sizeof(HmEntry));
	for (int i = 0; i < count; i++)
		size += MAXALIGN(records[i].tuple->t_len);
	change = MemoryContextAllocHuge(context, size);
	*change = (HmBulkKey){.progress = HM_NOT_MERGED,
						  .nrecords = count,
						  .nomitted = group->overflowed ? (int32) group->ndropped : 0};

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

/* fold_when_free() reads a key's records again, and would count twice those that were dropped. */
HmBulkKey *
hm_bulk_fold_prepare(HmBulkFold *fold, const HmGroup *group)
{
	fold->folded += hm_group_count(group);
	return hm_bulk_key_create(fold->reader->table, group, fold->options.before != HM_INSTANT_NONE,
							  fold->changes_in);
}

void
hm_bulk_fold_end(HmBulkFold *fold)
{
	hm_bulk_index_end(fold->indexes);
	if (fold->marks != NULL)
		hm_marks_loader_end(fold->marks);
	if (fold->history != NULL)
		hm_history_writer_end(fold->history);
	hm_claim_end(&fold->claim);
	hm_writer_end(&fold->writer);
	hm_probe_end(&fold->probe);
}
