/*
 * fold.c
 *	  The fold of one key.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "read/merged.h"
#include "read/serializable.h"
#include "storage/marks.h"
#include "table/cache.h"
#include "table/counters.h"
#include "table/locks.h"
#include "table/xact.h"
#include "write/append.h"
#include "write/fold.h"
#include "write/held_keys.h"

bool
hm_may_be_pending(Relation rel, bool committing)
{
	HmTableXact *table_xact = hm_table_xact(RelationGetRelid(rel));
	HmReader reader;

	hm_xact_flush(table_xact->relid);
	hm_enter_row_mode(table_xact, committing);
	if (!table_xact->nothing_pending && !hm_table_has_held_keys(hm_table_get(rel)))
	{
		bool empty = true;

		if (hm_reader_open_latest(&reader, rel))
		{
			empty = hm_reader_is_empty(&reader);
			hm_reader_close_latest(&reader);
		}
		/*
		 * Look for key locks last.  One that is written later is void, as its writer will look at
		 * the key again and find nothing pending.
		 */
		table_xact->nothing_pending =
			empty && !table_xact->compacted && !hm_others_have_key_locks(table_xact->relid);
	}
	return !table_xact->nothing_pending;
}

void
hm_fold_begin(HmFold *fold, Relation rel, bool queue_triggers, bool committing)
{
	fold->rel = rel;
	fold->table = hm_table_get(rel);
	fold->may_be_pending = hm_may_be_pending(rel, committing);
	fold->policy = NULL;
	fold->ending = committing;
	fold->key_only = fold->all_marks = fold->validates_all = false;
	fold->barrier_lock = 0;
	hm_key_lock_begin(&fold->key_lock, rel, fold->table);
	fold->history = hm_journal_begin(fold->table);
	hm_claim_begin(&fold->claim, rel, fold->table);
	fold->claim.awaits_prepared = fold->may_be_pending;
	hm_writer_begin(&fold->writer, rel, fold->table, queue_triggers);
}

/* Is a record of the key pending under a snapshot? */
static bool
has_pending(Relation rel, const Datum *key, Snapshot snapshot)
{
	HmReader reader;
	HmGroup group;

	if (!hm_reader_open(&reader, rel, snapshot))
		return false;
	hm_reader_lookup(&reader, key, &group);
	hm_reader_close(&reader);
	return group.nrecords > 0;
}

bool
hm_transaction_sees_pending(Relation rel, const Datum *key)
{
	Snapshot snapshot;
	bool pending;

	if (!IsolationUsesXactSnapshot())
		return false;
	snapshot = hm_snapshot_with_own_writes(GetTransactionSnapshot());
	pending = has_pending(rel, key, snapshot);
	UnregisterSnapshot(snapshot);
	return pending;
}

bool
hm_is_newer_than_transaction(HeapTuple version)
{
	return version != NULL && IsolationUsesXactSnapshot() &&
		   hm_committed_since(version, GetTransactionSnapshot());
}

bool
hm_is_by_compaction(const HmTable *table, HeapTuple version)
{
	return table->store->logged &&
		   hm_commits_was_compaction(table->store, HeapTupleHeaderGetXmin(version->t_data));
}

/* Is 'row' the very tuple of one of the entries, and not a combination? */
static bool
is_one_of(HeapTuple row, const HmEntry *entries, int count)
{
	for (int i = 0; i < count; i++)
		if (row == &entries[i].tuple)
			return true;
	return false;
}

/* hm_fold_merge(), once the group is known */
static void
merge_group(HmFold *fold, const Datum *key, HmEntry *records, int nrecords)
{
	const HmTable *table = fold->table;
	HmGroup *group = &fold->group;
	HeapTuple base = fold->claim.base;

	/* If the marks are changing under us, so is the row, and the write will fail. */
	hm_decide_outcome(table,
					  &(HmKeyInput){key, base, group->records, group->nrecords, records, nrecords,
									.marks_under = SnapshotSelf, .all_marks = fold->all_marks,
									.with_events = fold->history != NULL},
					  &fold->outcome);

	/*
	 * Only a row that new records were combined into needs checking.  Each record was checked when
	 * it was sent, and records are deferred only where no merge of them can fail.
	 */
	fold->row_is_validated =
		nrecords == 0 || fold->outcome.state.row == NULL || fold->outcome.state.row == base ||
		(!fold->validates_all && is_one_of(fold->outcome.state.row, records, nrecords));

	fold->nnew_records = nrecords;

	/* Folded records stay in the delta behind a barrier, unless the commit deletes them. */
	fold->needs_barrier = false;
	for (int i = 0; i < group->nrecords; i++)
		fold->needs_barrier |= !(fold->ending && hm_entry_is_own(&group->records[i]));
}

void
hm_fold_merge(HmFold *fold, const Datum *key, HmEntry *records, int nrecords)
{
	HmGroup *group = &fold->group;
	HmReader reader;

	group->nentries = group->nrecords = 0;
	group->barrier = group->records = NULL;
	if (fold->may_be_pending && hm_reader_open_latest(&reader, fold->rel))
	{
		hm_reader_lookup(&reader, key, group);
		hm_reader_close_latest(&reader);
	}
	merge_group(fold, key, records, nrecords);
}

/*
 * Insert, update or delete the key's base row to match the outcome, and make its index entries.
 * Returns false if another transaction has changed the claimed version.
 */
static bool
write_row(HmFold *fold, const Datum *key, CommandId cid)
{
	HeapTuple base = fold->claim.base;
	HeapTuple row = fold->outcome.state.row;
	HmNewVersion *version = &fold->version;

	if (base != NULL)
		hm_age_toast_of(base);
	if (base != NULL && fold->nnew_records > 0)
		CheckCmdReplicaIdentity(fold->rel, row != NULL ? CMD_UPDATE : CMD_DELETE);
	if (row == NULL)
	{
		if (base != NULL)
			return hm_writer_delete(&fold->writer, &base->t_self, cid);
		if (!fold->needs_barrier && fold->rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP)
			hm_hold_absent_key(fold->table, key, cid);
		return true;
	}
	fold->writer.only_moves = base == NULL && hm_group_has_state(&fold->group) &&
							  row->t_data == fold->group.records[0].tuple.t_data;
	if (base == NULL)
		hm_writer_insert(&fold->writer, row, cid, version);
	else if (!hm_writer_update(&fold->writer, &base->t_self, row, cid, version))
		return false;

	if (fold->nnew_records > 0)
		hm_writer_index(&fold->writer, row, version);
	else
	{
		hm_writer_index_key(&fold->writer, row, version);
		if (!fold->key_only)
			hm_writer_index_rest(&fold->writer, row, version);
	}
	return true;
}

/* Does the key keep its row and marks, and need no barrier, so that nothing has to be written? */
static bool
changes_nothing(const HmFold *fold)
{
	HeapTuple base = fold->claim.base;
	HeapTuple row = fold->outcome.state.row;

	return base != NULL && row != NULL && !fold->needs_barrier &&
		   !hm_outcome_changes_key(fold->table, &fold->outcome, base);
}

/* Is the key's merged row the same under the transaction's snapshot as under the latest? */
static bool
has_same_row_as_snapshot(HmFold *fold, const Datum *key)
{
	Snapshot own = hm_snapshot_with_own_writes(GetTransactionSnapshot());
	Snapshot latest = hm_latest_snapshot();
	bool same = hm_rows_are_same(fold->table, hm_merged_row_under(fold->rel, key, own),
								 hm_merged_row_under(fold->rel, key, latest));

	UnregisterSnapshot(latest);
	UnregisterSnapshot(own);
	return same;
}

/*
 * Has a transaction other than a compaction written this key's tombstone since our snapshot? Only a
 * key with no row is checked: otherwise a change of marks has replaced the row too.
 */
static bool
has_newer_tombstone(HmFold *fold, const Datum *key)
{
	const HmStore *store = fold->table->store;
	TransactionId xid;

	if (fold->claim.base != NULL || fold->outcome.stored_marks == NIL)
		return false;
	xid = hm_marks_written_since(store, key, GetTransactionSnapshot());
	return TransactionIdIsValid(xid) && !hm_commits_was_compaction(store, xid);
}

/*
 * Under REPEATABLE READ or SERIALIZABLE, raise a serialization failure if another transaction has
 * changed the key's row since our snapshot.  Compaction does not count as a change.
 *
 * Returns true if the snapshot sees an older version or records that have been folded since.  The
 * write must then leave a barrier, which tells our own reads to use only our version.
 */
static bool
guard_snapshot(HmFold *fold, const Datum *key)
{
	HeapTuple base = fold->claim.base;
	bool newer = hm_is_newer_than_transaction(base);
	bool saw_pending = hm_transaction_sees_pending(fold->rel, key);

	if (newer && !hm_is_by_compaction(fold->table, base))
		hm_report_concurrent_update();
	if (IsolationIsSerializable() && has_newer_tombstone(fold, key))
		hm_report_concurrent_update();

	if (newer || saw_pending || fold->group.nentries > 0)
	{
		if (!has_same_row_as_snapshot(fold, key))
			hm_report_concurrent_update();
	}
	else if (base == NULL && fold->claim.probe.met_entry &&
			 hm_probe_once(fold->rel, fold->table, key,
						   hm_snapshot_with_own_writes(GetTransactionSnapshot())))
		hm_report_concurrent_update();
	return newer || saw_pending;
}

/*
 * Check for conflicting key locks, and write our own if others see the key as pending.  Returns
 * false after waiting for a holder, with the claim released.
 */
static bool
pass_key_locks(HmFold *fold, const Datum *key)
{
	LockTupleMode mode =
		fold->outcome.state.row != NULL ? LockTupleNoKeyExclusive : LockTupleExclusive;

	if (!fold->may_be_pending ||
		hm_key_lock_try(&fold->key_lock, key, mode, hm_needs_key_lock(fold->table, &fold->group)))
		return true;
	hm_claim_release(&fold->claim);
	hm_key_lock_wait(&fold->key_lock, LockWaitBlock);
	return false;
}

/* If the key had no base row, the barrier also names the version that we wrote, for follow.c. */
static void
write_barrier(HmFold *fold, const Datum *key, CommandId cid)
{
	HmFirstVersion first = {.lock = fold->barrier_lock};

	if (fold->claim.base == NULL)
	{
		first.at = hm_newest_possible_instant();
		first.tid = fold->version.tid;
	}
	hm_append_barrier(fold->table, key, cid,
					  fold->claim.base == NULL || first.lock != 0 ? &first : NULL);
}

/* hm_fold_write(), less the counters and history. */
static bool
write_key(HmFold *fold, const Datum *key, CommandId cid)
{
	HeapTuple base = fold->claim.base;
	bool loses = changes_nothing(fold);
	bool sends = fold->nnew_records > 0;
	bool sees_older = false;

	fold->version = (HmNewVersion){.indexes = TU_None};
	ItemPointerSetInvalid(&fold->version.tid);
	if (!pass_key_locks(fold, key))
		return false;

	/* A caller that sends no records does its own check against the snapshot, if it needs one. */
	if (sends && (IsolationIsSerializable() || (IsolationUsesXactSnapshot() && !loses)))
		sees_older = guard_snapshot(fold, key);

	/* Lock the row that the records lost to, so that it cannot change before we commit. */
	if (loses)
	{
		fold->version.tid = base->t_self;
		return hm_lock_version(fold->rel, &base->t_self, cid, LockTupleNoKeyExclusive,
							   LockWaitBlock) == TM_Ok;
	}

	fold->needs_barrier |= sees_older;
	if (!write_row(fold, key, cid))
		return false;
	if (!sends && (base != NULL || fold->outcome.state.row != NULL))
		hm_count_changes(fold->table->relid, -1);
	if (fold->outcome.state.marks_changed)
		hm_marks_set(fold->table->store, key, fold->outcome.state.marks, cid);
	if (fold->needs_barrier)
		write_barrier(fold, key, cid);
	hm_claim_release(&fold->claim);
	if (sends)
		hm_note_write_of_key(fold->rel, fold->table, key);
	return true;
}

bool
hm_fold_write(HmFold *fold, const Datum *key, CommandId cid)
{
	if (!write_key(fold, key, cid))
		return false;

	hm_count_verdicts(fold->table->relid, &fold->outcome.state.tally);
	if (fold->group.nrecords > 0 && fold->group.ndropped > 0)
		hm_count_verdicts(fold->table->relid, &fold->group.dropped);
	if (fold->history != NULL)
		hm_journal_outcome(fold->history, &fold->outcome,
						   fold->row_is_validated ? NULL : fold->outcome.state.row, cid);
	return true;
}

bool
hm_fold_unchanged(Relation rel, const HmGroup *group, HeapTuple base, LockTupleMode mode,
				  CommandId cid, HmNewVersion *version)
{
	HmFold fold = {rel,
				   hm_table_get(rel),
				   .claim.base = base,
				   .key_only = true,
				   .barrier_lock = (uint16) (mode + 1),
				   .group = *group};
	bool written;

	fold.history = hm_journal_begin(fold.table);
	hm_writer_begin(&fold.writer, rel, fold.table, false);
	merge_group(&fold, group->key, NULL, 0);
	fold.needs_barrier = true;
	written = hm_fold_write(&fold, group->key, cid);
	*version = fold.version;
	if (fold.history != NULL)
		hm_history_writer_end(fold.history);
	hm_writer_end(&fold.writer);
	return written;
}

/*
 * Check that row security lets the records update or delete the key's row.  If it has none, a
 * delete event is itself checked as the old row, since its tombstone will hide later records.
 */
static void
check_policy_before(HmFold *fold, HmEntry *records, int nrecords)
{
	for (int i = 0; i < nrecords; i++)
	{
		bool is_delete = (records[i].flags & HM_ENTRY_DELETE) != 0;

		if (fold->claim.base != NULL || is_delete)
			hm_policy_check_old_row(fold->policy,
									fold->claim.base != NULL ? fold->claim.base : &records[i].tuple,
									is_delete);
	}
}

void
hm_fold_override(HmFold *fold, HeapTuple row, List *marks)
{
	HmKeyState *state = &fold->outcome.state;

	Assert(fold->all_marks);
	state->row = row;
	state->marks = marks;
	state->marks_changed = marks != NIL || fold->outcome.stored_marks != NIL;
	fold->nnew_records = 1;
}

void
hm_fold_merge_new(HmFold *fold, const Datum *key, HmEntry *records, int nrecords)
{
	if (fold->policy != NULL)
		check_policy_before(fold, records, nrecords);
	hm_fold_merge(fold, key, records, nrecords);
}

void
hm_fold_check_row(HmFold *fold)
{
	HmKeyState *state = &fold->outcome.state;

	if (!fold->row_is_validated)
		state->row = hm_writer_validate(&fold->writer, state->row);
	if (fold->policy != NULL && state->row != fold->claim.base)
		hm_policy_check_new_row(fold->policy, fold->claim.base, state->row);
}

/* A command cannot update a version that it, or a later command, wrote. */
CommandId
hm_fold_command_for(const HmFold *fold, CommandId cid)
{
	CommandId written_by =
		fold->claim.base != NULL ? hm_own_command(fold->claim.base) : InvalidCommandId;

	return written_by != InvalidCommandId && written_by >= cid ? hm_command_above(written_by) : cid;
}

void
hm_fold_records(HmFold *fold, const Datum *key, HmEntry *records, int nrecords, CommandId cid)
{
	do
	{
		hm_claim_key(&fold->claim, key, LockWaitBlock);
		hm_fold_merge_new(fold, key, records, nrecords);
		hm_fold_check_row(fold);
	} while (!hm_fold_write(fold, key, hm_fold_command_for(fold, cid)));
}

void
hm_fold_end(HmFold *fold)
{
	if (fold->history != NULL)
		hm_history_writer_end(fold->history);
	hm_key_lock_leave_queue(&fold->key_lock);
	hm_writer_end(&fold->writer);
	hm_claim_end(&fold->claim);
}
