/*
 * shortcut.c
 *	  Locking, folding and deleting rows that have not changed since the statement's snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "read/merged.h"
#include "table/cache.h"
#include "table/commands.h"
#include "table/counters.h"
#include "table/locks.h"
#include "table/xact.h"
#include "util/tuning.h"
#include "write/append.h"
#include "write/fold.h"
#include "write/held_keys.h"
#include "write/shortcut.h"
#include "write/watch.h"

/* What is kept from one row of a statement to the next.  It holds no pin and no open relation. */
typedef struct HmShortcut
{
	MemoryContext context; /* NULL until a statement has had many rows */
	const HmTable *table;
	SnapshotData snapshot; /* only ever compared */
	int64 rows;

	HmKeptBlocks *blocks; /* NULL until this statement has had many */
	bool may_have_marks;
	HmKeyWalk walk;

	/* The last answer of hm_commits_compaction_by() */
	TransactionId writer;
	HmInstant writer_compacted;
} HmShortcut;

/* Within one backend, the running transactions below a given xmax can only become fewer. */
static bool
sees_same_commits(const SnapshotData *a, const SnapshotData *b)
{
	return a->xmin == b->xmin && a->xmax == b->xmax && a->xcnt == b->xcnt;
}

static bool
is_for(const HmShortcut *shortcut, const HmTable *table, Snapshot snapshot)
{
	return shortcut->table == table && shortcut->snapshot.curcid == snapshot->curcid &&
		   sees_same_commits(&shortcut->snapshot, snapshot);
}

/* The table's state for this snapshot, which replaces that for any other */
static HmShortcut *
shortcut_for(const HmTable *table, Snapshot snapshot)
{
	HmTableXact *table_xact = hm_table_xact(table->relid);
	HmShortcut *shortcut = table_xact->shortcut;

	if (shortcut == NULL)
		shortcut = table_xact->shortcut =
			MemoryContextAllocZero(TopTransactionContext, sizeof(HmShortcut));
	if (!is_for(shortcut, table, snapshot))
	{
		*shortcut = (HmShortcut){shortcut->context, table, *snapshot};
		if (shortcut->context != NULL)
			MemoryContextReset(shortcut->context);
		hm_watch_reset(table);
	}
	return shortcut;
}

/* The statement has had many rows: from now on, keep a block of each run and a leaf of the key. */
static void
start_keeping(HmShortcut *shortcut, const HmReader *reader)
{
	if (shortcut->context == NULL)
		shortcut->context = AllocSetContextCreate(TopTransactionContext, "hudimerge shortcut",
												  ALLOCSET_DEFAULT_SIZES);
	shortcut->may_have_marks = hm_reader_may_have_marks(reader);
	shortcut->walk.context = shortcut->context;
	shortcut->blocks = MemoryContextAllocZero(shortcut->context, sizeof(HmKeptBlocks));
	shortcut->blocks->context = shortcut->context;
}

/* A copy of the visible version that an index entry leads to, or NULL */
static HeapTuple
follow_entry(const HmReader *reader, ItemPointerData tid)
{
	Buffer buffer = ReadBuffer(reader->rel, ItemPointerGetBlockNumber(&tid));
	HeapTuple copy = NULL;
	HeapTupleData version;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	if (heap_hot_search_buffer(&tid, reader->rel, buffer, reader->snapshot, &version, NULL, true))
		copy = heap_copytuple(&version);
	UnlockReleaseBuffer(buffer);
	return copy;
}

/* A copy of the key's base row under the reader's snapshot, or NULL */
static HeapTuple
find_base(HmShortcut *shortcut, const HmReader *reader, const Datum *key)
{
	Relation index = index_open(reader->table->key_index, AccessShareLock);
	HmKeyWalk *walk = &shortcut->walk;
	HeapTuple base = NULL;

	if (hm_key_walk_to(walk, reader->rel, index, reader->table, reader->snapshot, key))
	{
		for (int i = 0; i < walk->count && base == NULL; i++)
			base = follow_entry(reader, walk->tids[i]);
	}
	else
	{
		HmProbe probe;

		hm_probe_begin(&probe, reader->rel, reader->table, reader->snapshot);
		base = heap_copytuple(hm_probe_first(&probe, key));
		hm_probe_end(&probe);
	}
	index_close(index, NoLock);
	return base;
}

/* Fill in 'seen', whose reader is open.  Returns false unless 'tid' plainly names the key's row. */
static bool
look_up(HmShortcut *shortcut, ItemPointer tid, HeapTuple version, HmSeenRow *seen)
{
	HmReader *reader = &seen->reader;
	bool is_virtual = hm_tid_is_virtual(tid);
	HeapTuple named = is_virtual ? hm_kept_record(shortcut->blocks, tid) : version;
	Datum key[INDEX_MAX_KEYS];
	HmKeyState state;

	if (named == NULL && (!is_virtual || (named = hm_record_at(reader->table, tid)) == NULL))
		return false;
	hm_key_extract(reader->table->key, named, key);
	reader->kept = shortcut->blocks;
	hm_reader_lookup(reader, key, &seen->group);
	reader->kept = NULL;
	if (seen->group.nrecords == 0)
	{
		seen->base = seen->row = named;
		if (is_virtual)
			return false;
		return hm_group_has_own_barrier(&seen->group)
				   ? hm_own_command(named) != InvalidCommandId
				   : !hm_committed_since(named, reader->snapshot);
	}
	if (hm_group_has_own_barrier(&seen->group))
		return false;

	seen->base = hm_group_has_state(&seen->group) ? NULL : find_base(shortcut, reader, key);
	hm_merge_group(reader, &seen->group, seen->base, shortcut->may_have_marks, false, &state);
	if (state.row == NULL)
		return false;
	seen->tally = state.tally;
	seen->row = heap_copytuple(state.row);
	seen->row->t_tableOid = reader->table->relid;
	if (state.row != seen->base)
		hm_name_merged_row(seen->row, hm_entry_of_row(&seen->group, state.row));
	return ItemPointerEquals(&seen->row->t_self, tid);
}

/* Is the request judged by its own snapshot alone? */
static bool
is_plain(const HmRowRequest *request)
{
	Snapshot snapshot = request->snapshot;

	return snapshot != NULL && snapshot->snapshot_type == SNAPSHOT_MVCC &&
		   snapshot->curcid <= request->cid && request->crosscheck == NULL &&
		   !IsolationIsSerializable() &&
		   (!IsolationUsesXactSnapshot() || sees_same_commits(snapshot, GetTransactionSnapshot()));
}

bool
hm_shortcut_begin_row(const HmRowRequest *request, ItemPointer tid, HeapTuple version,
					  HmSeenRow *seen)
{
	const HmTable *table = hm_table_get(request->rel);
	HmTableXact *table_xact = hm_table_xact(table->relid);
	HmShortcut *shortcut;

	if ((table_xact->nothing_pending && version != NULL) || hm_tid_is_sent(tid) ||
		!is_plain(request))
		return false;
	shortcut = shortcut_for(table, request->snapshot);
	if (shortcut->rows++ < hm_shortcut_after_rows ||
		(version != NULL && hm_is_settled_by_update(request, version)))
		return false;

	/* Either can wait, and a flush can run another statement on the table. */
	hm_xact_flush(table->relid);
	hm_enter_row_mode(table_xact, false);
	if (hm_table_has_held_keys(table) ||
		!hm_reader_open(&seen->reader, request->rel, request->snapshot) ||
		!is_for(shortcut, seen->reader.table, request->snapshot) ||
		hm_reader_is_empty(&seen->reader))
		return false;
	if (shortcut->blocks == NULL)
		start_keeping(shortcut, &seen->reader);
	return look_up(shortcut, tid, version, seen);
}

HeapTuple
hm_shortcut_row_at(Relation rel, ItemPointer tid, Snapshot snapshot)
{
	HmTableXact *table_xact = hm_table_xact_if_any(RelationGetRelid(rel));
	HmShortcut *shortcut = table_xact != NULL ? table_xact->shortcut : NULL;
	HmSeenRow seen;
	bool found;

	if (shortcut == NULL || hm_tid_is_sent(tid) || !hm_reader_open(&seen.reader, rel, snapshot))
		return NULL;
	found = shortcut->blocks != NULL && is_for(shortcut, seen.reader.table, snapshot) &&
			look_up(shortcut, tid, NULL, &seen);
	hm_reader_close(&seen.reader);
	return found ? seen.row : NULL;
}

/* Delete the base row, if there is one, and hide the records behind a barrier. */
static bool
delete_unfolded(const HmRowRequest *request, const HmSeenRow *seen)
{
	const HmTable *table = seen->reader.table;
	HmFirstVersion first = {.lock = LockTupleExclusive + 1};
	TM_FailureData failure;

	hm_note_write(table->relid, request->cid, false);
	if (seen->base != NULL)
	{
		hm_age_toast_of(seen->base);
		if (heap_delete(request->rel, &seen->base->t_self, request->cid, InvalidSnapshot, true,
						&failure, false) != TM_Ok)
			return false;
	}
	else
	{
		/* The statistics are those of a fold and a deletion. */
		pgstat_count_heap_insert(request->rel, 1);
		pgstat_count_heap_delete(request->rel);
		hm_count_changes(table->relid, -1);
		first.at = hm_newest_possible_instant();
		ItemPointerSetInvalid(&first.tid);
	}
	hm_append_barrier(table, seen->group.key, request->cid, &first);
	hm_count_verdicts(table->relid, &seen->tally);
	hm_forget_past(request->rel, seen->group.key, seen->row, NULL, request->cid);
	return true;
}

/*
 * A copy of a version of the key that another transaction has written since the snapshot, and may
 * not have committed; or NULL.  Sets '*several' if there is more than one.
 */
static HeapTuple
find_newer_version(const HmSeenRow *seen, bool *several)
{
	const HmReader *reader = &seen->reader;
	HeapTuple newer = NULL;
	HmProbe probe;

	*several = false;
	hm_probe_begin(&probe, reader->rel, reader->table, SnapshotAny);
	for (HeapTuple version = hm_probe_first(&probe, seen->group.key); version != NULL && !*several;
		 version = hm_probe_next(&probe))
		if (hm_committed_since(version, reader->snapshot))
		{
			*several = newer != NULL;
			newer = heap_copytuple(version);
		}
	hm_probe_end(&probe);
	return newer;
}

/*
 * For a key whose records only this transaction sees, so that others write it without a barrier.
 * Lock the base row, unless that has changed or is locked; or make sure that nobody has made one.
 */
static bool
hold_base(const HmRowRequest *request, const HmSeenRow *seen)
{
	bool several;

	if (seen->base == NULL)
		return find_newer_version(seen, &several) == NULL;

	/* Heap grants FOR KEY SHARE on a version that has been updated, too. */
	return request->mode != LockTupleKeyShare &&
		   hm_lock_version(request->rel, &seen->base->t_self, request->cid, request->mode,
						   LockWaitSkip) == TM_Ok;
}

/* Did a compaction that has committed write this version from all of the records that we see? */
static bool
is_fold_of_all(const HmSeenRow *seen, HeapTuple version)
{
	const HmTable *table = seen->reader.table;
	HmShortcut *shortcut = hm_table_xact(table->relid)->shortcut;
	TransactionId xmin = HeapTupleHeaderGetXmin(version->t_data);

	if (xmin != shortcut->writer)
	{
		if (TransactionIdIsInProgress(xmin) || !TransactionIdDidCommit(xmin))
			return false;
		shortcut->writer_compacted = hm_commits_compaction_by(table->store, xmin);
		shortcut->writer = xmin;
	}
	for (int i = 0; i < seen->group.nrecords; i++)
		if (seen->group.records[i].stored_at > shortcut->writer_compacted)
			return false;
	return hm_rows_are_same(table, seen->row, version);
}

/*
 * Compaction has moved the row into 'version', so heap's lock is the one that counts.  A snapshot
 * that outlasts the statement goes on seeing the records, and needs a barrier after a write.
 */
static HmShortcutResult
settle_compacted(const HmRowRequest *request, const HmSeenRow *seen, HeapTuple version,
				 HmNewVersion *written)
{
	HmGroup nothing = {0};

	if (request->mode == LockTupleKeyShare ||
		hm_lock_version(request->rel, &version->t_self, request->cid, request->mode,
						LockWaitSkip) != TM_Ok)
		return HM_SHORTCUT_CLOSED;
	if (!request->will_write)
		return HM_SHORTCUT_SETTLED;
	written->tid = version->t_self;
	memcpy(nothing.key, seen->group.key, sizeof(nothing.key));
	return !IsolationUsesXactSnapshot() ||
				   hm_fold_unchanged(request->rel, &nothing, version, request->mode,
									 hm_fold_command(request->cid, version), written)
			   ? HM_SHORTCUT_SETTLED
			   : HM_SHORTCUT_CLOSED;
}

/*
 * There has been a compaction, but it wrote no version of the key.  Is the key surely still
 * pending? Records that change nothing go without a trace, and would be counted twice.
 */
static bool
was_passed_over(const HmSeenRow *seen)
{
	return seen->group.nrecords == 1 &&
		   !hm_rows_are_same(seen->reader.table, seen->row, seen->base);
}

static void
write_key_lock(const HmRowRequest *request, const HmSeenRow *seen, uint64 hash)
{
	const HmTable *table = seen->reader.table;

	hm_announce_key_locks(table->relid);
	hm_watch_note_key(table, seen->group.key);
	hm_delta_add_lock(table->store, seen->group.key, hash, request->mode);
}

/* Fold a pending row that nobody else has, with a barrier that locks it; or else just delete it. */
static HmShortcutResult
write_pending(const HmRowRequest *request, const HmSeenRow *seen, bool may_delete,
			  HmNewVersion *written)
{
	/* The history log needs the fold's events. */
	if (may_delete && !hm_table_keeps_history(seen->reader.table))
		return delete_unfolded(request, seen) ? HM_SHORTCUT_DELETED : HM_SHORTCUT_CLOSED;
	return hm_fold_unchanged(request->rel, &seen->group, seen->base, request->mode,
							 hm_fold_command(request->cid, seen->base), written)
			   ? HM_SHORTCUT_SETTLED
			   : HM_SHORTCUT_CLOSED;
}

/*
 * For a key that we or others see as pending.  The caller holds its insertion lock.  Whoever else
 * sees it so needs that for a key lock first, so none can have heap's lock on its base version, and
 * no write here waits.
 */
static HmShortcutResult
settle_pending(const HmRowRequest *request, const HmSeenRow *seen, uint64 hash, bool may_delete,
			   HmNewVersion *written)
{
	const HmTable *table = seen->reader.table;
	HmKeyNews news = hm_watch_key(&seen->reader, hash);
	bool is_folded = seen->group.nrecords == 0; /* by this transaction */
	bool only_locks = is_folded || !request->will_write;
	bool held = false;

	if (news == HM_KEY_UNKNOWN)
		return HM_SHORTCUT_CLOSED;
	if (news == HM_KEY_UNCHANGED && (only_locks || hm_others_have_key_locks(table->relid)) &&
		!hm_key_is_free(table, seen->group.key, hash, request->mode, &held))
		return HM_SHORTCUT_CLOSED;

	/* A row that others cannot see at all is locked by folding it, as in settle.c. */
	if (!hm_others_see_pending(&seen->group))
	{
		if (!hold_base(request, seen))
			return HM_SHORTCUT_CLOSED;
		return only_locks && seen->base != NULL ? HM_SHORTCUT_SETTLED
												: write_pending(request, seen, may_delete, written);
	}

	if (hm_watch_saw_compaction(table))
	{
		bool several;
		HeapTuple newer = find_newer_version(seen, &several);

		if (newer != NULL && !several && !is_folded && is_fold_of_all(seen, newer))
			return settle_compacted(request, seen, newer, written);
		if (newer != NULL || !was_passed_over(seen))
			return HM_SHORTCUT_CLOSED;
	}

	if (!only_locks)
		return write_pending(request, seen, may_delete, written);
	if (!held)
		write_key_lock(request, seen, hash);
	return is_folded ? HM_SHORTCUT_TO_HEAP : HM_SHORTCUT_SETTLED;
}

HmShortcutResult
hm_take_shortcut(const HmRowRequest *request, const HmSeenRow *seen, bool may_delete,
				 HeapTuple *row, HmNewVersion *unindexed)
{
	const HmTable *table = seen->reader.table;
	uint64 hash = hm_key_hash(table->key, seen->group.key);
	HmShortcutResult result = HM_SHORTCUT_CLOSED;

	*unindexed = (HmNewVersion){.indexes = TU_None};
	if (!hm_hold_off_compaction(table->relid))
		return HM_SHORTCUT_CLOSED;
	if (seen->group.nrecords == 0 && !hm_others_see_pending(&seen->group))
	{
		HmKeyNews news = hm_watch_key(&seen->reader, hash);

		if (news == HM_KEY_QUIET ||
			(news == HM_KEY_UNCHANGED && !hm_others_have_key_locks(table->relid)))
			result = HM_SHORTCUT_TO_HEAP;
	}
	else if (hm_lock_key_insertion(table->relid, hash, false))
	{
		result = settle_pending(request, seen, hash, may_delete, unindexed);
		hm_unlock_key_insertion(table->relid, hash);
	}
	hm_allow_compaction(table->relid);

	if (result == HM_SHORTCUT_SETTLED && ItemPointerIsValid(&unindexed->tid))
		*row = hm_row_at(request->rel, &unindexed->tid, NULL);
	return result;
}
