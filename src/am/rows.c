/*
 * rows.c
 *	  The callbacks that lock, update and delete a row.
 *
 * A row whose key has nothing pending is heap's business.  Any other is settled first, and the
 * caller's TID is replaced by that of a real version, which triggers and RETURNING then fetch.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/xact.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "am/callbacks.h"
#include "am/index_wrap.h"
#include "am/rows.h"
#include "merge/meta_columns.h"
#include "read/overlay.h"
#include "statement/statement.h"
#include "storage/virtual_tid.h"
#include "table/cache.h"
#include "table/commands.h"
#include "table/xact.h"
#include "write/departure.h"
#include "write/global.h"
#include "write/identity.h"
#include "write/settle.h"
#include "write/shortcut.h"
#include "write/triggers.h"

typedef struct RowCall RowCall;

struct RowCall
{
	HmRowRequest request;
	ItemPointer tid;
	TupleTableSlot *slot;
	TM_FailureData *failure;

	/* Locks, updates or deletes 'row'; called by settle_and_act(). */
	TM_Result (*act)(RowCall *call, HeapTuple row, bool settled);

	LockTupleMode *mode_taken;
	TU_UpdateIndexes *indexes;
	bool changing_partition;
	bool only_deletes; /* and nothing will look for the deleted version after the statement */
	uint8 lock_flags;
	bool ended_version; /* 'act' left no later version that its index entries would lead to */
};

void
hm_before_heap_write(Relation rel, TupleTableSlot *slot, CommandId cid)
{
	const HmTable *table = hm_table_get(rel);
	HmTableXact *table_xact = hm_table_xact(table->relid);

	Assert(hm_table_has_key(table));
	hm_enter_row_mode(table_xact, false);
	if (hm_rule_has_meta_columns(table->rule))
		hm_fill_meta_columns(table->rule, slot);
	hm_note_write(table->relid, cid, false);
	table_xact->in_hand = (HmRowInHand){0};
	hm_wrap_indexes_to_write(rel);
}

static TM_Result
act_on_settled(RowCall *call, HeapTuple row, const HmNewVersion *unindexed)
{
	TM_Result result = call->act(call, row, true);

	if (!call->ended_version)
		hm_index_settled_row(call->request.rel, row, unindexed);
	return result;
}

/*
 * Apply call->act to a row, settling its key first if heap alone cannot handle it (see
 * write/settle.h).  Takes the gate in row mode, and waits for locks as the request allows.
 */
static TM_Result
settle_and_act(RowCall *call, HeapTuple row, HmRowStanding standing)
{
	HmNewVersion unindexed;
	TM_Result result;

	if (standing == HM_ROW_LOCKED)
		return TM_WouldBlock;
	if (standing == HM_ROW_SETTLED)
	{
		result = call->act(call, row, false);
		if (!hm_was_only_folded(&call->request, result, call->failure))
			return result;
	}
	result = hm_settle_row(&call->request, &row, call->failure, &unindexed);
	return result == TM_Ok ? act_on_settled(call, row, &unindexed) : result;
}

/*
 * The same for a row of a bulk statement, which can most often do with less: see write/shortcut.h
 */
static TM_Result
act_on_seen(RowCall *call, const HmSeenRow *seen)
{
	HeapTuple row = seen->row;
	HmNewVersion unindexed;

	*call->failure = (TM_FailureData){.ctid = row->t_self, .cmax = InvalidCommandId};
	switch (hm_take_shortcut(&call->request, seen, call->only_deletes, &row, &unindexed))
	{
		case HM_SHORTCUT_DELETED:
			return TM_Ok;
		case HM_SHORTCUT_SETTLED:
			return act_on_settled(call, row, &unindexed);
		case HM_SHORTCUT_TO_HEAP:
			return settle_and_act(call, row, HM_ROW_SETTLED);
		case HM_SHORTCUT_CLOSED:
			break;
	}
	return settle_and_act(call, row, hm_row_standing(&call->request, row));
}

/* Does an update change a column that makes it conflict with FOR KEY SHARE, as on a heap? */
static bool
changes_key_columns(Relation rel, HeapTuple old, TupleTableSlot *slot)
{
	Bitmapset *columns = RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_KEY);

	for (int member = -1; (member = bms_next_member(columns, member)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		bool was_null;
		bool isnull;
		Datum was = heap_getattr(old, attnum, RelationGetDescr(rel), &was_null);
		Datum is = slot_getattr(slot, attnum, &isnull);

		if (was_null != isnull ||
			(!isnull && !datum_image_eq(was, is, column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

/*
 * The common part of locking, updating and deleting.  The table has a key.  In a failure report,
 * cmax is the statement's command id and not one that stands for it; see table/commands.h.
 */
static TM_Result
run(RowCall *call)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	HeapTuple row = NULL;
	HmSeenRow seen;
	bool is_bulk;
	TM_Result result;

	if (!hm_tid_is_virtual(call->tid))
		row = hm_row_at(call->request.rel, call->tid, NULL);
	is_bulk = hm_shortcut_begin_row(&call->request, call->tid, row, &seen);
	if (is_bulk)
		row = seen.row;
	else if (row == NULL)
		row = hm_row_at(call->request.rel, call->tid, call->request.snapshot);
	if (row == NULL)
		elog(ERROR, "could not find the row to lock in \"%s\"",
			 RelationGetRelationName(call->request.rel));
	if (call->mode_taken != NULL)
	{
		if (changes_key_columns(call->request.rel, row, call->slot))
			call->request.mode = LockTupleExclusive;
		*call->mode_taken = call->request.mode;
	}
	result = is_bulk ? act_on_seen(call, &seen)
					 : settle_and_act(call, row, hm_row_standing(&call->request, row));
	if (result == TM_SelfModified)
		call->failure->cmax = hm_command_origin(call->failure->cmax);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return result;
}

/* The 'act' of DELETE.  'settled' says that hm_settle_row() has locked and checked the row. */
static TM_Result
delete_version(RowCall *call, HeapTuple row, bool settled)
{
	const HmRowRequest *request = &call->request;
	const HmTable *table = hm_table_get(request->rel);
	CommandId cid = hm_command_for(request->cid, row);
	Datum key[INDEX_MAX_KEYS];
	TM_Result result;

	hm_note_write(table->relid, cid, false);
	hm_age_toast_of(row);
	result = hm_heap()->tuple_delete(request->rel, &row->t_self, cid, request->snapshot,
									 settled ? InvalidSnapshot : request->crosscheck,
									 request->wait == LockWaitBlock, call->failure,
									 call->changing_partition);
	if (result != TM_Ok)
		return result;

	*call->tid = row->t_self;
	hm_key_extract(table->key, row, key);
	hm_forget_past(request->rel, key, row, NULL, cid);
	if (call->changing_partition)
		hm_note_departure(table, row, request->cid);
	call->ended_version = true;
	return TM_Ok;
}

static TM_Result
delete_row(Relation rel, ItemPointer tid, CommandId cid, Snapshot snapshot, Snapshot crosscheck,
		   bool wait, TM_FailureData *failure, bool changing_partition)
{
	RowCall call = {.request = {rel, snapshot, crosscheck, cid, LockTupleExclusive,
								wait ? LockWaitBlock : LockWaitSkip, true},
					.tid = tid,
					.failure = failure,
					.act = delete_version,
					.changing_partition = changing_partition,
					.only_deletes = !changing_partition && (rel->trigdesc == NULL ||
															!rel->trigdesc->trig_delete_after_row)};

	if (!hm_table_has_key(hm_table_get(rel)))
		return hm_heap()->tuple_delete(rel, tid, cid, snapshot, crosscheck, wait, failure,
									   changing_partition);
	return run(&call);
}

/* Would the update lower the row's ordering value, where on_stale_update does not allow that? */
static bool
is_stale(const HmTable *table, HeapTuple old, TupleTableSlot *slot)
{
	return table->rule->on_stale_update != HM_STALE_APPLY && table->rule->mode == HM_EVENT_TIME &&
		   hm_compare_ordering(table->merger, ExecCopySlotHeapTuple(slot), old) < 0;
}

/*
 * Lock the row, then raise an error or skip the update, as on_stale_update says.  If the lock
 * fails, return that result, so that the executor can try again with the latest version.
 */
static TM_Result
refuse_stale_update(RowCall *call, HeapTuple old, CommandId cid)
{
	const HmRowRequest *request = &call->request;
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(RelationGetDescr(request->rel), &TTSOpsBufferHeapTuple);

	/* It is stale only against the latest version, and only while that stays. */
	TM_Result result =
		hm_heap()->tuple_lock(request->rel, &old->t_self, request->snapshot, slot, cid,
							  LockTupleNoKeyExclusive, request->wait, 0, call->failure);

	ExecDropSingleTupleTableSlot(slot);
	if (result != TM_Ok)
		return result;
	if (hm_table_get(request->rel)->rule->on_stale_update == HM_STALE_ERROR)
		hm_report_stale_update(request->rel);

	if (hm_statement_can_skip_row(request->cid))
	{
		call->failure->xmax = GetCurrentTransactionId();
		call->failure->cmax = request->cid;
		return TM_SelfModified;
	}

	/*
	 * MERGE and logical replication take that for an error, so they are told it was updated
	 * as is.
	 */
	*call->tid = old->t_self;
	ExecForceStoreHeapTuple(old, call->slot, false);
	ExecMaterializeSlot(call->slot);
	call->slot->tts_tid = old->t_self;
	call->slot->tts_tableOid = RelationGetRelid(request->rel);
	return TM_Ok;
}

/*
 * An open transaction may have sent a record that takes the row away from its referenced row, and
 * then deleted that.  An UPDATE that can make such a record lose must check the foreign keys,
 * though it leaves their columns alone.  PostgreSQL does so itself if the old version is our own.
 */
static bool
must_check_references(const HmTable *table, HeapTuple old, HeapTuple row)
{
	return table->references_can_lose && hm_own_command(old) == InvalidCommandId &&
		   (!hm_rule_picks_a_record(table->rule) ||
			hm_compare_ordering(table->merger, row, old) > 0);
}

/* The 'act' of UPDATE.  'settled' is as for delete_version(). */
static TM_Result
update_version(RowCall *call, HeapTuple old, bool settled)
{
	const HmRowRequest *request = &call->request;
	const HmTable *table = hm_table_get(request->rel);
	CommandId cid = hm_command_for(request->cid, old);
	Datum old_key[INDEX_MAX_KEYS];
	Datum new_key[INDEX_MAX_KEYS];
	HeapTuple row;
	TM_Result result;

	if (is_stale(table, old, call->slot))
		return refuse_stale_update(call, old, cid);

	if (OidIsValid(table->identity_index) &&
		!hm_have_same_id(request->rel, old, row = ExecCopySlotHeapTuple(call->slot)))
		hm_make_way_for_id(request->rel, row, false, request->cid);
	hm_before_heap_write(request->rel, call->slot, cid);
	hm_age_toast_of(old);
	result = hm_heap()->tuple_update(request->rel, &old->t_self, call->slot, cid, request->snapshot,
									 settled ? InvalidSnapshot : request->crosscheck,
									 request->wait == LockWaitBlock, call->failure,
									 call->mode_taken, call->indexes);
	if (result != TM_Ok)
		return result;

	/* Another key is settled, and its marks reset, when the executor inserts its index entry. */
	*call->tid = old->t_self;
	row = ExecFetchSlotHeapTuple(call->slot, false, NULL);
	if (must_check_references(table, old, row))
		hm_queue_reference_checks((HmVersionPlace){table->relid, call->slot->tts_tid});
	hm_key_extract(table->key, old, old_key);
	hm_key_extract(table->key, row, new_key);
	if (hm_key_compare(table->key, old_key, new_key) != 0)
	{
		if (table->rule->key_is_global)
		{
			hm_reserve_global_key(request->rel, row, cid, false);
			hm_take_global_key(request->rel, row, cid);
		}
		row = NULL;
	}
	else
		hm_table_xact(table->relid)->in_hand.version = call->slot->tts_tid;
	hm_forget_past(request->rel, old_key, old, row, cid);
	call->ended_version = *call->indexes == TU_All;
	return TM_Ok;
}

static TM_Result
update_row(Relation rel, ItemPointer tid, TupleTableSlot *slot, CommandId cid, Snapshot snapshot,
		   Snapshot crosscheck, bool wait, TM_FailureData *failure, LockTupleMode *mode,
		   TU_UpdateIndexes *indexes)
{
	RowCall call = {.request = {rel, snapshot, crosscheck, cid, LockTupleNoKeyExclusive,
								wait ? LockWaitBlock : LockWaitSkip, true},
					.tid = tid,
					.slot = slot,
					.failure = failure,
					.act = update_version,
					.mode_taken = mode,
					.indexes = indexes};

	if (!hm_table_has_key(hm_table_get(rel)))
		return hm_heap()->tuple_update(rel, tid, slot, cid, snapshot, crosscheck, wait, failure,
									   mode, indexes);

	*indexes = TU_None;
	return run(&call);
}

/* The 'act' of a row lock.  With 'settled' the lock is held, and only the slot is left to fill. */
static TM_Result
lock_version(RowCall *call, HeapTuple row, bool settled)
{
	const HmRowRequest *request = &call->request;
	ItemPointerData tid = row->t_self;
	TM_Result result;

	if (settled)
	{
		*call->tid = call->failure->ctid = row->t_self;
		hm_store_row(call->slot, row, RelationGetRelid(request->rel));
		return TM_Ok;
	}

	result = hm_heap()->tuple_lock(request->rel, &tid, request->snapshot, call->slot,
								   hm_command_for(request->cid, row), request->mode, request->wait,
								   call->lock_flags, call->failure);
	if (result != TM_Ok)
		return result;
	*call->tid = tid;
	if (!call->failure->traversed)
		return TM_Ok;

	/* An UPDATE may have taken the row to a key that has since been sent records. */
	row = ExecCopySlotHeapTuple(call->slot);
	result = settle_and_act(call, row, hm_row_standing(request, row));
	call->failure->traversed = true;
	return result;
}

static TM_Result
lock_row(Relation rel, ItemPointer tid, Snapshot snapshot, TupleTableSlot *slot, CommandId cid,
		 LockTupleMode mode, LockWaitPolicy wait, uint8 flags, TM_FailureData *failure)
{
	RowCall call = {.request = {rel, snapshot, InvalidSnapshot, cid, mode, wait, false,
								(flags & TUPLE_LOCK_FLAG_FIND_LAST_VERSION) != 0},
					.tid = tid,
					.slot = slot,
					.failure = failure,
					.act = lock_version,
					.lock_flags = flags};

	if (!hm_table_has_key(hm_table_get(rel)))
		return hm_heap()->tuple_lock(rel, tid, snapshot, slot, cid, mode, wait, flags, failure);
	return run(&call);
}

void
hm_install_row_callbacks(TableAmRoutine *routine)
{
	routine->tuple_delete = delete_row;
	routine->tuple_update = update_row;
	routine->tuple_lock = lock_row;
}
