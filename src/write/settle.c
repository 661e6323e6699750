/*
 * settle.c
 *	  Row locks on merged rows.
 *
 * Whether a row has changed is decided by its values, because compaction gives it a new version and
 * a new TID without changing it, and a record that loses does not change it either.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "storage/marks.h"
#include "storage/virtual_tid.h"
#include "table/commands.h"
#include "write/batch.h"
#include "write/fold.h"
#include "write/journal.h"
#include "write/settle.h"
#include "write/spool.h"

static HeapTuple
merged_under(Relation rel, const Datum *key, Snapshot snapshot)
{
	HmReader reader;
	HeapTuple row;

	if (!hm_reader_open(&reader, rel, snapshot))
		return NULL;
	row = hm_merged_row(&reader, key);
	hm_reader_close(&reader);
	return row;
}

HeapTuple
hm_row_at(Relation rel, ItemPointer tid, Snapshot snapshot)
{
	const HmTable *table = hm_table_get(rel);
	HeapTupleData found = {.t_self = *tid};
	Datum key[INDEX_MAX_KEYS];
	HeapTuple row;
	Buffer buffer;

	if (!hm_tid_is_virtual(tid))
	{
		if (!heap_fetch(rel, SnapshotAny, &found, &buffer, false))
			return NULL;
		row = heap_copytuple(&found);
		ReleaseBuffer(buffer);
		return row;
	}
	if (hm_tid_is_sent(tid))
		return hm_spool_get(table->relid, tid, &found) ? heap_copytuple(&found) : NULL;

	row = hm_table_has_key(table) ? hm_record_at(table, tid) : NULL;
	if (row == NULL)
		return NULL;
	hm_key_extract(table->key, row, key);
	return merged_under(rel, key, snapshot);
}

static bool
has_pending_now(Relation rel, const Datum *key)
{
	Snapshot latest;
	bool pending;

	hm_batches_flush(RelationGetRelid(rel));
	if (!hm_may_be_pending(rel, false))
		return false;
	latest = hm_latest_snapshot();
	pending = hm_has_pending(rel, key, latest);
	UnregisterSnapshot(latest);
	return pending;
}

/*
 * Must a write to this version leave a barrier though nothing is pending?  Our own snapshot may see
 * the version before it.  And a serializable reader from before a compaction has predicate locks on
 * the delta, but never met the version that the compaction wrote.
 */
static bool
write_needs_barrier(const HmTable *table, HeapTuple version)
{
	return version != NULL && (hm_is_newer_than_transaction(version) ||
							   (IsolationIsSerializable() && hm_is_by_compaction(table, version)));
}

bool
hm_is_settled(const HmRowRequest *request, HeapTuple row)
{
	const HmTable *table = hm_table_get(request->rel);
	Datum key[INDEX_MAX_KEYS];

	hm_key_extract(table->key, row, key);
	if (has_pending_now(request->rel, key) || hm_tid_is_virtual(&row->t_self))
		return false;
	if (!request->will_write)
		return true;
	return !(write_needs_barrier(table, row) && hm_is_by_compaction(table, row)) &&
		   !hm_transaction_sees_pending(request->rel, key);
}

bool
hm_was_only_folded(const HmRowRequest *request, TM_Result result, const TM_FailureData *failure)
{
	const HmStore *store = hm_table_get(request->rel)->store;

	if (result == TM_SelfModified)
		return hm_is_fold_command(failure->cmax);
	return (result == TM_Updated || result == TM_Deleted) && store->logged &&
		   IsolationUsesXactSnapshot() && hm_timeline_was_compaction(store, failure->xmax);
}

static TM_Result
self_modified(TM_FailureData *failure, CommandId by)
{
	failure->xmax = GetCurrentTransactionId();
	failure->cmax = hm_command_origin(by);
	return TM_SelfModified;
}

static bool
is_own_and_later(CommandId written_by, CommandId cid)
{
	return written_by != InvalidCommandId && hm_command_origin(written_by) >= cid;
}

/* The last entry that this command, or one that it set off, added for the key. */
static const HmEntry *
own_later_entry(const HmGroup *group, CommandId cid)
{
	const HmEntry *last = group->nentries > 0 ? &group->entries[group->nentries - 1] : NULL;

	return last != NULL && hm_entry_is_own(last) && is_own_and_later(last->cmin, cid) ? last : NULL;
}

/*
 * A committed version of a key that has none now, from which its chain of updates can be
 * followed.
 */
static bool
find_earlier_version(const HmRowRequest *request, const Datum *key, ItemPointer tid)
{
	HmProbe probe;
	bool found = false;
	bool newer = false;

	hm_probe_begin(&probe, request->rel, hm_table_get(request->rel), SnapshotAny);
	for (HeapTuple version = hm_probe_first(&probe, key); version != NULL && !newer;
		 version = hm_probe_next(&probe))
	{
		newer = hm_committed_since(version, request->snapshot) &&
				TransactionIdDidCommit(HeapTupleHeaderGetXmin(version->t_data));
		if (newer || hm_probe_sees(&probe, request->snapshot))
		{
			*tid = version->t_self;
			found = true;
		}
	}
	hm_probe_end(&probe);
	return found;
}

/* The key has no row any more.  As on a heap, follow the row if an UPDATE gave it another key. */
static TM_Result
follow_moved_row(const HmRowRequest *request, const Datum *key, HeapTuple *row,
				 TM_FailureData *failure)
{
	ItemPointerData tid = (*row)->t_self;
	TupleTableSlot *slot;
	TM_Result result;

	if (IsolationUsesXactSnapshot() ||
		(hm_tid_is_virtual(&tid) && !find_earlier_version(request, key, &tid)))
		return TM_Deleted;

	slot = MakeSingleTupleTableSlot(RelationGetDescr(request->rel), &TTSOpsBufferHeapTuple);
	result = GetHeapamTableAmRoutine()->tuple_lock(request->rel, &tid, request->snapshot, slot,
												   request->cid, request->mode, request->wait,
												   TUPLE_LOCK_FLAG_FIND_LAST_VERSION, failure);
	if (result == TM_Ok)
		*row = ExecCopySlotHeapTuple(slot);
	ExecDropSingleTupleTableSlot(slot);

	if (result == TM_SelfModified)
		return self_modified(failure, failure->cmax);
	if (result != TM_Ok)
		return result == TM_WouldBlock ? result : TM_Deleted;
	if (!request->take_latest)
		return TM_Updated;

	if (!hm_is_settled(request, *row))
		result = hm_settle_row(request, row, failure);
	failure->traversed = true;
	return result;
}

static bool
has_changed(const HmRowRequest *request, HmFold *fold, const Datum *key, HeapTuple seen)
{
	const HmTable *table = fold->table;
	HeapTuple base = fold->claim.base;

	if (!hm_rows_are_same(table, seen, fold->state.row))
		return true;
	if (request->crosscheck != NULL)
	{
		Snapshot snapshot = hm_snapshot_with_own_writes(request->crosscheck);
		HeapTuple earlier = merged_under(request->rel, key, snapshot);

		UnregisterSnapshot(snapshot);
		if (earlier == NULL || !hm_rows_are_same(table, earlier, fold->state.row))
			return true;
	}

	/* An UPDATE that changes no value is a conflict all the same; some write one on purpose. */
	return hm_is_newer_than_transaction(base) && (base->t_data->t_infomask & HEAP_UPDATED) &&
		   !hm_is_by_compaction(table, base);
}

/* Returns TM_BeingModified to be called again. */
static TM_Result
try_to_settle(HmRowRequest *request, HmFold *fold, const Datum *key, HeapTuple *row,
			  TM_FailureData *failure)
{
	const HmEntry *own_entry;
	HeapTuple base;
	ItemPointerData tid;
	bool changed;

	if (!hm_claim_key(&fold->claim, key, request->wait))
		return TM_WouldBlock;
	base = fold->claim.base;
	if (base != NULL)
	{
		CommandId written_by = hm_own_command(base);
		TM_Result locked;

		if (is_own_and_later(written_by, request->cid) && !hm_is_fold_command(written_by))
			return self_modified(failure, written_by);
		locked = hm_lock_version(request->rel, &base->t_self, hm_command_for(request->cid, base),
								 request->mode, request->wait);
		if (locked != TM_Ok)
			return locked == TM_WouldBlock ? locked : TM_BeingModified;
	}

	hm_fold_merge(fold, key, NULL, 0);
	changed = fold->state.row == NULL || has_changed(request, fold, key, *row);
	own_entry = own_later_entry(&fold->group, request->cid);
	if (changed && own_entry != NULL)
		return self_modified(failure, own_entry->cmin);
	if (fold->state.row == NULL)
	{
		hm_claim_release(&fold->claim);
		return base == NULL ? follow_moved_row(request, key, row, failure) : TM_Deleted;
	}

	/* FOR KEY SHARE does not mind what happens to the other columns. */
	if (base != NULL && request->mode == LockTupleKeyShare && !request->will_write)
		changed = false;
	if (changed && !request->take_latest)
		return TM_Updated;
	failure->traversed = changed;
	if (base != NULL && !changed && !request->will_write)
		return TM_Ok;

	fold->needs_barrier |=
		write_needs_barrier(fold->table, base) || hm_transaction_sees_pending(request->rel, key);
	if (base != NULL && !fold->needs_barrier)
	{
		*row = base;
		return TM_Ok;
	}
	if (base != NULL && request->mode < LockTupleNoKeyExclusive)
	{
		request->mode = LockTupleNoKeyExclusive;
		return TM_BeingModified;
	}
	if (!hm_fold_write(fold, key, hm_fold_command(request->cid, base), &tid))
		return TM_BeingModified;
	*row = hm_row_at(request->rel, &tid, NULL);
	return hm_lock_version(request->rel, &tid, hm_command_for(request->cid, *row), request->mode,
						   request->wait);
}

TM_Result
hm_settle_row(const HmRowRequest *request, HeapTuple *row, TM_FailureData *failure)
{
	HmRowRequest attempt = *request;
	Datum key[INDEX_MAX_KEYS];
	TM_Result result;
	HmFold fold;

	*failure = (TM_FailureData){.ctid = (*row)->t_self, .cmax = InvalidCommandId};
	hm_fold_begin(&fold, request->rel, false, false);
	hm_key_extract(fold.table->key, *row, key);
	do
		result = try_to_settle(&attempt, &fold, key, row, failure);
	while (result == TM_BeingModified);
	hm_fold_end(&fold);
	return result;
}

void
hm_settle_key(Relation rel, const Datum *key, CommandId cid)
{
	Snapshot own =
		IsolationUsesXactSnapshot() ? hm_snapshot_with_own_writes(GetTransactionSnapshot()) : NULL;
	HmFold fold;

	if (has_pending_now(rel, key) || hm_transaction_sees_pending(rel, key))
	{
		HeapTuple seen = own != NULL ? merged_under(rel, key, own) : NULL;

		hm_fold_begin(&fold, rel, false, false);
		do
		{
			hm_claim_key(&fold.claim, key, LockWaitBlock);
			hm_fold_merge(&fold, key, NULL, 0);

			/* The version that we write is our own, so heap would not notice this. */
			if (own != NULL && fold.state.row != NULL &&
				(seen == NULL || !hm_rows_are_same(fold.table, seen, fold.state.row)))
				hm_report_concurrent_update();
			fold.needs_barrier = true;
		} while (!hm_fold_write(&fold, key, hm_fold_command(cid, fold.claim.base), NULL));
		hm_fold_end(&fold);
	}
	if (own != NULL)
		UnregisterSnapshot(own);
}

static void
journal_statement(const HmTable *table, const Datum *key, HeapTuple old, HeapTuple row, List *marks,
				  CommandId cid)
{
	HmHistoryWriter *history = hm_history_writer_create(table->store);
	HmEvent event = {.kind = HM_EVENT_STATEMENT, .before = old, .after = row};

	if (hm_table_may_have_marks(table))
		event.marks_before = hm_marks_get(table->store, key, SnapshotSelf);
	event.changes_marks = event.marks_before != NIL || marks != NIL;
	hm_journal_write(history, table, key, event, cid);
	hm_history_writer_end(history);
}

void
hm_forget_past(const HmTable *table, const Datum *key, HeapTuple old, HeapTuple row, CommandId cid)
{
	/* This also raises an error if later records could not be merged into the row. */
	List *marks = row != NULL ? hm_marks_of_whole_row(table->merger, row) : NIL;

	hm_spool_note_replaced(table, key);
	if (hm_table_keeps_history(table))
		journal_statement(table, key, old, row, marks, cid);
	if (hm_table_may_have_marks(table))
		hm_marks_set(table->store, key, marks, cid);
}
