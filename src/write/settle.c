/*
 * settle.c
 *	  Row locks on merged rows.
 *
 * Whether a row has changed is decided by its values, because compaction gives it a new version and
 * a new TID without changing it, and a record that loses does not change it either.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "read/serializable.h"
#include "storage/marks.h"
#include "storage/virtual_tid.h"
#include "table/cache.h"
#include "table/commands.h"
#include "table/xact.h"
#include "write/fold.h"
#include "write/follow.h"
#include "write/held_keys.h"
#include "write/journal.h"
#include "write/settle.h"
#include "write/spool.h"

/* A key as the latest snapshot has it */
typedef struct KeyNow
{
	HmReader reader;
	HmGroup group;
	HeapTuple row; /* NULL if it has none */
	HeapTuple base;
} KeyNow;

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
	return hm_merged_row_under(rel, key, snapshot);
}

/* Enter row mode, and wait as hm_await_held_key() does. */
static bool
approach_key(Relation rel, const Datum *key, LockWaitPolicy wait)
{
	HmTableXact *table_xact = hm_table_xact(RelationGetRelid(rel));

	hm_xact_flush(table_xact->relid);
	hm_enter_row_mode(table_xact, false);
	return table_xact->nothing_pending || hm_await_held_key(rel, key, wait);
}

/*
 * After that, read the key's entries under the latest snapshot.  Returns false, with the group
 * empty, if the table has neither pending records nor key locks.
 */
static bool
look_up_now(Relation rel, const Datum *key, HmGroup *group)
{
	HmReader reader;

	group->nentries = group->nrecords = 0;
	if (!hm_may_be_pending(rel, false) || !hm_reader_open_latest(&reader, rel))
		return false;
	hm_reader_lookup(&reader, key, group);
	hm_reader_close_latest(&reader);
	return true;
}

/*
 * Must a write to this version leave a barrier though nothing is pending?  Our own snapshot may see
 * the version before it, or records that compaction has dropped.
 */
static bool
write_needs_barrier(Relation rel, const Datum *key, HeapTuple version)
{
	return (hm_is_newer_than_transaction(version) &&
			hm_is_by_compaction(hm_table_get(rel), version)) ||
		   hm_transaction_sees_pending(rel, key);
}

bool
hm_is_settled_by_update(const HmRowRequest *request, HeapTuple version)
{
	CommandId written_by = hm_own_command(version);
	HmTableXact *table_xact;

	if (written_by == InvalidCommandId || !(version->t_data->t_infomask & HEAP_UPDATED) ||
		request->mode == LockTupleExclusive)
		return false;
	table_xact = hm_table_xact(RelationGetRelid(request->rel));
	hm_xact_flush(table_xact->relid);
	hm_enter_row_mode(table_xact, false);
	return !table_xact->compacted && written_by > table_xact->appended_at;
}

HmRowStanding
hm_row_standing(const HmRowRequest *request, HeapTuple row)
{
	const HmTable *table = hm_table_get(request->rel);
	Datum key[INDEX_MAX_KEYS];
	bool may_be_locked;
	HmKeyLock lock;
	HmGroup group;

	if (hm_tid_is_virtual(&row->t_self))
		return HM_ROW_UNSETTLED;
	if (hm_is_settled_by_update(request, row))
		return HM_ROW_SETTLED;
	hm_key_extract(table->key, row, key);
	if (!approach_key(request->rel, key, request->wait))
		return HM_ROW_LOCKED;
	may_be_locked = look_up_now(request->rel, key, &group);
	if (group.nrecords > 0 || (request->will_write && write_needs_barrier(request->rel, key, row)))
		return HM_ROW_UNSETTLED;

	hm_key_lock_begin(&lock, request->rel, table);
	while (may_be_locked &&
		   !hm_key_lock_try(&lock, key, request->mode, hm_needs_key_lock(table, &group)))
		if (!hm_key_lock_wait(&lock, request->wait))
			return HM_ROW_LOCKED;
	return HM_ROW_SETTLED;
}

bool
hm_was_only_folded(const HmRowRequest *request, TM_Result result, const TM_FailureData *failure)
{
	const HmStore *store = hm_table_get(request->rel)->store;

	if (result == TM_SelfModified)
		return hm_is_fold_command(failure->cmax);
	return (result == TM_Deleted || (result == TM_Updated && IsolationUsesXactSnapshot())) &&
		   store->logged && hm_commits_was_compaction(store, failure->xmax);
}

/* Report that this transaction changed the row, in the statement that command 'by' stands for. */
static TM_Result
self_modified(TM_FailureData *failure, CommandId by)
{
	failure->xmax = GetCurrentTransactionId();
	failure->cmax = hm_command_origin(by);
	return TM_SelfModified;
}

/* Does 'written_by', one of our commands or invalid, stand for command 'cid' or a later one? */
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
 * The row was deleted or given another key, and 'last' is its last version under the old one.  Let
 * heap say which; with 'take_latest', heap also locks the newest version, which is then settled.
 */
static TM_Result
follow_moved_row(const HmRowRequest *request, ItemPointer last, HeapTuple *row,
				 TM_FailureData *failure)
{
	HmNewVersion unindexed;
	TupleTableSlot *slot;
	TM_Result result;

	if (!ItemPointerIsValid(last))
		return TM_Deleted;

	slot = MakeSingleTupleTableSlot(RelationGetDescr(request->rel), &TTSOpsBufferHeapTuple);
	result = GetHeapamTableAmRoutine()->tuple_lock(
		request->rel, last, request->snapshot, slot, request->cid, request->mode, request->wait,
		request->take_latest ? TUPLE_LOCK_FLAG_FIND_LAST_VERSION : 0, failure);
	if (result == TM_Ok)
		*row = ExecCopySlotHeapTuple(slot);
	ExecDropSingleTupleTableSlot(slot);

	if (result == TM_SelfModified)
		return self_modified(failure, failure->cmax);
	if (result != TM_Ok)
		return result == TM_Invisible ? TM_Deleted : result;

	/* Its new key may have been sent records since. */
	Assert(!request->will_write);
	switch (hm_row_standing(request, *row))
	{
		case HM_ROW_UNSETTLED:
			result = hm_settle_row(request, row, failure, &unindexed);
			break;
		case HM_ROW_LOCKED:
			return TM_WouldBlock;
		case HM_ROW_SETTLED:
			break;
	}
	failure->traversed = true;
	return result;
}

/*
 * A cheap test that spares most rows hm_row_keeps_key(): is the version or record that the
 * statement saw still in place, or has this transaction written the key?
 */
static bool
is_surely_same_row(const KeyNow *now, HeapTuple seen)
{
	if (hm_group_has_own_barrier(&now->group) ||
		(now->base != NULL && (ItemPointerEquals(&now->base->t_self, &seen->t_self) ||
							   hm_own_command(now->base) != InvalidCommandId)))
		return true;
	for (int i = 0; i < now->group.nrecords; i++)
		if (ItemPointerEquals(&now->group.records[i].tuple.t_self, &seen->t_self))
			return true;
	return false;
}

/* Is the snapshot of 'now' still the latest? It is if they share a manifest. */
static bool
is_still_latest(const KeyNow *now)
{
	HmReader reader;
	bool same = false;

	if (hm_reader_open_latest(&reader, now->reader.rel))
	{
		same = reader.manifest == now->reader.manifest;
		hm_reader_close_latest(&reader);
	}
	return same;
}

/*
 * Lock the row with a key lock, heap's lock or both: see key_lock.h.  On TM_Ok no other transaction
 * has changed the row since 'now', or can.  TM_BeingModified means look again.
 */
static TM_Result
lock_key(const HmRowRequest *request, HmFold *fold, const KeyNow *now)
{
	HmKeyLock *lock = &fold->key_lock;
	TM_Result result;

	if (!hm_key_lock_try(lock, now->group.key, request->mode,
						 hm_needs_key_lock(fold->table, &now->group)))
		return hm_key_lock_wait(lock, request->wait) ? TM_BeingModified : TM_WouldBlock;
	if (lock->is_new && !is_still_latest(now))
		return TM_BeingModified;
	if (hm_others_see_pending(&now->group) || now->base == NULL)
		return TM_Ok;

	result = hm_lock_version(request->rel, &now->base->t_self,
							 hm_command_for(request->cid, now->base), request->mode, request->wait);
	return result == TM_Ok || result == TM_WouldBlock ? result : TM_BeingModified;
}

/* Has the row changed since the statement saw it, or does it differ under 'crosscheck'? */
static bool
has_changed(const HmRowRequest *request, const KeyNow *now, HeapTuple seen)
{
	const HmTable *table = now->reader.table;

	if (!hm_rows_are_same(table, seen, now->row))
		return true;
	if (request->crosscheck != NULL)
	{
		Snapshot snapshot = hm_snapshot_with_own_writes(request->crosscheck);
		HeapTuple earlier = hm_merged_row_under(request->rel, now->group.key, snapshot);

		UnregisterSnapshot(snapshot);
		if (!hm_rows_are_same(table, earlier, now->row))
			return true;
	}

	/* An UPDATE that changes no value is a conflict all the same; some write one on purpose. */
	return now->base != NULL && hm_is_newer_than_transaction(now->base) &&
		   (now->base->t_data->t_infomask & HEAP_UPDATED) && !hm_is_by_compaction(table, now->base);
}

/*
 * Must the locked row be folded into a base version? A write needs one.  So does an exclusive lock
 * on a changed row: the executor goes on with the TID that it is given, which must name that row
 * under any snapshot.  And if only our own records make the row, others cannot see it, so it is
 * inserted to make them wait.
 */
static bool
needs_version(const HmRowRequest *request, const KeyNow *now, bool changed)
{
	return request->will_write || (changed && request->mode >= LockTupleNoKeyExclusive) ||
		   (now->base == NULL && !hm_others_see_pending(&now->group));
}

/* Set '*row' to a version in the base, folding the locked key if need be. */
static TM_Result
make_version(const HmRowRequest *request, HmFold *fold, const KeyNow *now, HeapTuple *row)
{
	const Datum *key = now->group.key;
	HeapTuple base;

	if (!hm_claim_key(&fold->claim, key, request->wait))
		return TM_WouldBlock;
	base = fold->claim.base;
	hm_fold_merge(fold, key, NULL, 0);
	if (!hm_rows_are_same(fold->table, fold->outcome.state.row, now->row))
	{
		hm_claim_release(&fold->claim);
		return TM_BeingModified;
	}

	fold->needs_barrier |=
		hm_is_newer_than_transaction(base) || hm_transaction_sees_pending(request->rel, key);
	if (base != NULL && !fold->needs_barrier)
	{
		*row = base;
		return TM_Ok;
	}
	if (!hm_fold_write(fold, key, hm_fold_command(request->cid, base)))
		return TM_BeingModified;
	*row = hm_row_at(request->rel, &fold->version.tid, NULL);
	return request->will_write
			   ? TM_Ok
			   : hm_lock_version(request->rel, &(*row)->t_self, hm_command_for(request->cid, *row),
								 request->mode, request->wait);
}

/*
 * One attempt of hm_settle_row(), against the key as 'now' has it.  Returns TM_BeingModified if the
 * caller must read the key again and retry.
 */
static TM_Result
try_to_settle(const HmRowRequest *request, HmFold *fold, const KeyNow *now, HeapTuple *row,
			  TM_FailureData *failure)
{
	CommandId written_by = now->base != NULL ? hm_own_command(now->base) : InvalidCommandId;
	const HmEntry *own_entry = own_later_entry(&now->group, request->cid);
	ItemPointerData last;
	TM_Result result;
	bool changed;

	if (!is_surely_same_row(now, *row) &&
		!hm_row_keeps_key(request->rel, fold->table, now->group.key, request->snapshot,
						  now->base != NULL, &last))
	{
		hm_key_lock_leave_queue(&fold->key_lock);
		return follow_moved_row(request, &last, row, failure);
	}
	if (is_own_and_later(written_by, request->cid) && !hm_is_fold_command(written_by))
		return self_modified(failure, written_by);
	if (now->row != NULL && (result = lock_key(request, fold, now)) != TM_Ok)
		return result;

	changed = now->row == NULL || has_changed(request, now, *row);
	if (changed && own_entry != NULL)
		return self_modified(failure, own_entry->cmin);
	if (now->row == NULL)
		return TM_Deleted;

	/* FOR KEY SHARE does not mind what happens to the other columns. */
	changed &= request->mode != LockTupleKeyShare;
	if (changed && !request->take_latest)
		return TM_Updated;
	failure->traversed = changed;
	if (needs_version(request, now, changed))
		return make_version(request, fold, now, row);
	if (changed)
		*row = now->row;
	return TM_Ok;
}

TM_Result
hm_settle_row(const HmRowRequest *request, HeapTuple *row, TM_FailureData *failure,
			  HmNewVersion *unindexed)
{
	Datum key[INDEX_MAX_KEYS];
	TM_Result result;
	HmFold fold;

	*failure = (TM_FailureData){.ctid = (*row)->t_self, .cmax = InvalidCommandId};
	hm_fold_begin(&fold, request->rel, false, false);
	fold.key_only = request->will_write;
	fold.version.indexes = TU_None;
	hm_key_extract(fold.table->key, *row, key);

	/* Get an XID now.  Getting it later would change our manifest, and force a retry. */
	(void) GetCurrentTransactionId();
	result = hm_await_held_key(request->rel, key, request->wait) ? TM_BeingModified : TM_WouldBlock;
	while (result == TM_BeingModified)
	{
		KeyNow now;

		CHECK_FOR_INTERRUPTS();
		if (!hm_reader_open_latest(&now.reader, request->rel))
			elog(ERROR, "table \"%s\" has no delta", RelationGetRelationName(request->rel));
		hm_reader_lookup(&now.reader, key, &now.group);
		now.row = hm_merged_row_of_group(&now.reader, &now.group, &now.base);
		result = try_to_settle(request, &fold, &now, row, failure);
		hm_reader_close_latest(&now.reader);
	}

	*unindexed = fold.version;
	if (!fold.key_only)
		unindexed->indexes = TU_None;
	hm_fold_end(&fold);
	return result;
}

void
hm_index_settled_row(Relation rel, HeapTuple row, const HmNewVersion *unindexed)
{
	HmTable *table = hm_table_get(rel);
	HmWriter writer;

	if (unindexed->indexes == TU_None || list_length(table->index_checks) == 1)
		return;
	hm_writer_begin(&writer, rel, table, false);
	hm_writer_index_rest(&writer, row, unindexed);
	hm_writer_end(&writer);
}

/*
 * The key's row under the transaction's snapshot.  Raises a serialization failure unless it has the
 * same values as 'row'.
 */
static HeapTuple
row_in_own_snapshot(Relation rel, const Datum *key, HeapTuple row)
{
	Snapshot own = hm_snapshot_with_own_writes(GetTransactionSnapshot());
	HeapTuple seen = hm_merged_row_under(rel, key, own);

	UnregisterSnapshot(own);
	if (!hm_rows_are_same(hm_table_get(rel), seen, row))
		hm_report_concurrent_update();
	return seen;
}

void
hm_settle_key(Relation rel, const Datum *key, CommandId cid)
{
	HmGroup group;
	HmFold fold;

	approach_key(rel, key, LockWaitBlock);
	look_up_now(rel, key, &group);
	if (group.nrecords == 0 && !hm_transaction_sees_pending(rel, key))
		return;

	hm_fold_begin(&fold, rel, false, false);
	do
	{
		hm_claim_key(&fold.claim, key, LockWaitBlock);
		hm_fold_merge(&fold, key, NULL, 0);

		/* The version that we write is our own, so heap would not notice a change. */
		if (IsolationUsesXactSnapshot() && fold.outcome.state.row != NULL)
			row_in_own_snapshot(rel, key, fold.outcome.state.row);
		fold.needs_barrier = true;
	} while (!hm_fold_write(&fold, key, hm_fold_command(cid, fold.claim.base)));
	hm_fold_end(&fold);
}

void
hm_bring_to_heap(Relation rel, const Datum *key)
{
	HmReader reader;
	HmGroup group;

	if (!hm_table_has_key(hm_table_get(rel)) || !hm_reader_open_latest(&reader, rel))
		return;
	hm_reader_lookup_to_merge(&reader, key, &group);
	hm_reader_close_latest(&reader);
	if (hm_group_has_state(&group))
		hm_settle_key(rel, key, GetCurrentCommandId(true));
}

HeapTuple
hm_pending_conflict(Relation rel, const Datum *key)
{
	HmGroup group;
	HmClaim claim;
	Snapshot latest;
	HeapTuple row;

	approach_key(rel, key, LockWaitBlock);
	look_up_now(rel, key, &group);
	if (group.nrecords == 0 || hm_entry_is_own(&group.records[group.nrecords - 1]))
		return NULL;

	hm_claim_begin(&claim, rel, hm_table_get(rel));
	hm_claim_key(&claim, key, LockWaitBlock);
	latest = hm_latest_snapshot();
	row = hm_merged_row_under(rel, key, latest);
	UnregisterSnapshot(latest);
	hm_claim_end(&claim);
	return row != NULL && IsolationUsesXactSnapshot() ? row_in_own_snapshot(rel, key, row) : row;
}

/* Store the history event of a row that a statement wrote directly. */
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
hm_forget_past(Relation rel, const Datum *key, HeapTuple old, HeapTuple row, CommandId cid)
{
	const HmTable *table = hm_table_get(rel);
	/* This also raises an error if later records could not be merged into the row. */
	List *marks = row != NULL ? hm_marks_of_whole_row(table->merger, row) : NIL;

	hm_note_write_of_key(rel, table, key);
	hm_spool_note_replaced(table, key);
	if (hm_table_keeps_history(table))
		journal_statement(table, key, old, row, marks, cid);
	if (hm_table_may_have_marks(table))
		hm_marks_set(table->store, key, marks, cid);
}
