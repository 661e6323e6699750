/*
 * send.c
 *	  Choosing a record's way: into a batch, or straight into the base.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "merge/left_out.h"
#include "merge/meta_columns.h"
#include "read/merged.h"
#include "storage/side_table.h"
#include "storage/virtual_tid.h"
#include "table/activity.h"
#include "table/counters.h"
#include "write/batch.h"
#include "write/convert.h"
#include "write/floor.h"
#include "write/fold.h"
#include "write/global.h"
#include "write/identity.h"
#include "write/send.h"
#include "write/settle.h"
#include "write/spool.h"

#define ASK_FOR_EXPIRY_EVERY_US USECS_PER_MINUTE

HmSender *
hm_sender_create(HmTable *table, CommandId cid, HmPolicy *policy)
{
	HmSender *sender = palloc0(sizeof(HmSender));

	sender->table = table;
	sender->table_xact = hm_table_xact(table->relid);
	sender->cid = cid;
	sender->policy = policy;
	sender->check = hm_transaction_defers(table) ? hm_record_check_create(table) : NULL;
	sender->per_record =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge record", ALLOCSET_START_SMALL_SIZES);
	return sender;
}

/* Fill in the system columns as an insertion would, for RETURNING and for triggers. */
static void
set_header(HeapTupleHeader header, CommandId cid)
{
	header->t_infomask = (header->t_infomask & ~HEAP_XACT_MASK) | HEAP_XMAX_INVALID;
	header->t_infomask2 &= ~HEAP2_XACT_MASK;
	HeapTupleHeaderSetXmin(header, GetCurrentTransactionId());
	HeapTupleHeaderSetXmax(header, InvalidTransactionId);
	HeapTupleHeaderSetCmin(header, cid);
}

/* hm_deliver_globally(), for a key that is not global */
static void
deliver(HmSender *sender, HmDelivery *delivery)
{
	const HmTable *table = sender->table;
	bool checks_references =
		table->groups_have_foreign_key ||
		(table->deletes_change_references && (delivery->record->flags & HM_ENTRY_DELETE) != 0);
	HmFold fold;

	/* A foreign key is not checked if the base row has its value, so bring that up to date. */
	if (checks_references && hm_table_defers(table))
		hm_settle_key(delivery->rel, delivery->key, sender->cid);
	hm_fold_begin(&fold, delivery->rel, table->record_at_a_time || checks_references, false);
	fold.policy = sender->policy;
	fold.validates_all = sender->is_unchecked;
	hm_fold_records(&fold, delivery->key, delivery->record, delivery->nrecords, sender->cid);
	if (sender->table->rule->report == HM_REPORT_OUTCOME)
		hm_note_delivered(delivery, &fold);
	hm_fold_end(&fold);
	hm_count_received(sender->table->relid, delivery->nrecords);
}

/*
 * Under report = outcome, queue the users' triggers and put the key's row in the slot.  As after
 * ON CONFLICT, xmax is set if the key had a row.
 */
static void
report_outcome(HmSender *sender, const HmDelivery *delivery, TupleTableSlot *slot)
{
	/* The slot's descriptor may be a plan's, which knows of no dropped column or missing value. */
	HeapTuple row =
		hm_convert_row(delivery->row, RelationGetDescr(delivery->rel), sender->table->rule->desc);
	bool shows_row;

	if (delivery->changed_row && OidIsValid(sender->named))
		hm_queue_outcome_triggers(sender->named, delivery->before, delivery->after);
	shows_row = row != NULL && (sender->policy == NULL || delivery->nrecords > 0 ||
								hm_policy_shows_row(sender->policy, row));
	if (sender->returned_table != NULL)
		*sender->returned_table = shows_row ? delivery->after.relid : sender->table->relid;
	if (!shows_row)
		return;
	set_header(row->t_data, sender->cid);
	if (OidIsValid(delivery->before.relid))
		HeapTupleHeaderSetXmax(row->t_data, GetCurrentTransactionId());
	ExecForceStoreHeapTuple(row, slot, false);
	ExecMaterializeSlot(slot);
	slot->tts_tableOid = sender->table->relid;
}

/*
 * Fold one record at once, after the table's earlier batches.  One that 'is_late' for every key
 * only finds its key's row.
 */
static void
merge_now(HmSender *sender, Relation rel, const HmRecord *record, bool is_late,
		  TupleTableSlot *slot)
{
	HmEntry entry = {.tuple = *record->tuple,
					 .arrival.sent_at = record->sent_at,
					 .flags = record->is_delete ? HM_ENTRY_DELETE : 0};
	Datum key[INDEX_MAX_KEYS];
	HmDelivery delivery = {.rel = rel,
						   .key = key,
						   .record = &entry,
						   .nrecords = is_late ? 0 : 1,
						   .cid = sender->cid,
						   .policy = sender->policy,
						   .named = sender->named,
						   .is_unchecked = sender->is_unchecked};

	hm_key_extract(sender->table->key, record->tuple, key);
	if (sender->table->rule->key_is_global)
		hm_deliver_globally(&delivery);
	else
		deliver(sender, &delivery);
	if (sender->table->rule->report == HM_REPORT_OUTCOME)
		report_outcome(sender, &delivery, slot);
}

/*
 * Ask for the compactor, at most once a minute, so that old tombstones expire.  A table that merges
 * on write has no pending records, which are what normally calls it.  One call serves all tables.
 */
static void
ask_for_expiry(const HmTable *table, TimestampTz now)
{
	static TimestampTz asked_at = 0;

	if (table->rule->tombstone_retention == NULL || now - asked_at < ASK_FOR_EXPIRY_EVERY_US)
		return;
	asked_at = now;
	hm_table_wants_compactor(table);
}

/*
 * May a record wait in the delta?  Readers take a merged row's values to be some record's, so a
 * group that it says nothing of must hold what a new row would get.  This may change it to that.
 */
static bool
can_defer(HmSender *sender, HmRecord *record)
{
	HmTable *table = sender->table;

	if (hm_xact()->committing ||
		(unlikely(table->references_can_lose) &&
		 hm_table_xact(table->relid)->references_settled_in != InvalidSubTransactionId))
		return false;
	if (record->is_delete)
		return !table->deletes_change_references;
	if (unlikely(table->rule->column_group != NULL))
	{
		HeapTuple blanked = hm_blank_silent_groups(table->merger, record->tuple);

		if (blanked != record->tuple && !table->groups_take_blanks)
			return false;
		record->tuple = blanked;
	}
	return hm_record_can_wait(sender->check, record->tuple);
}

/*
 * May a record wait in a batch that is to be folded?  That fold queues no triggers, and a foreign
 * key's own check sees the record as it was sent, not the defaults of a group that it leaves out.
 */
static bool
can_fold_later(const HmTable *table, const HmRecord *record)
{
	return !table->record_at_a_time && !(record->is_delete && table->deletes_change_references) &&
		   (!table->groups_have_foreign_key || record->is_delete ||
			hm_blank_silent_groups(table->merger, record->tuple) == record->tuple);
}

/*
 * May the record wait in the delta, as far as its identity column goes?  If not, fold the row that
 * may have the same id, so that the unique index can report the conflict.  See identity.h.
 */
static bool
check_id(HmSender *sender, Relation rel, const HmRecord *record)
{
	if (sender->id_is_generated && hm_generated_id_is_free(rel, record->tuple, sender->cid))
		return true;
	hm_make_way_for_id(rel, record->tuple, sender->id_is_generated, sender->cid);
	return false;
}

/*
 * The value in a left-out column becomes the row's, if a late delete event hides the record that
 * supplied the column.  So where that is NULL and the column may forbid it, put in the key's
 * present value instead.
 */
static HeapTuple
fill_required_gaps(HmSender *sender, Relation rel, HeapTuple record)
{
	TupleDesc desc = sender->table->rule->desc;
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));
	Snapshot latest = hm_latest_snapshot();
	Datum key[INDEX_MAX_KEYS];
	HeapTuple row;

	hm_key_extract(sender->table->key, record, key);
	row = hm_merged_row_under(rel, key, latest);
	heap_deform_tuple(record, desc, values, isnull);
	for (int attnum = 0; row != NULL && (attnum = bms_next_member(sender->left_out, attnum)) > 0;)
	{
		Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);

		if (isnull[attnum - 1] && (column->attnotnull || DomainHasConstraints(column->atttypid)))
			values[attnum - 1] = heap_getattr(row, attnum, desc, &isnull[attnum - 1]);
	}
	record = toast_flatten_tuple(heap_form_tuple(desc, values, isnull), desc);
	UnregisterSnapshot(latest);
	return record;
}

/* Add the record to a batch, or fold it at once. */
static void
dispatch(HmSender *sender, Relation rel, HmRecord record, bool end_is_certain, TupleTableSlot *slot)
{
	HmTable *table = sender->table;
	bool defers = hm_transaction_defers(table);
	bool can_wait =
		defers ? can_defer(sender, &record) : end_is_certain && can_fold_later(table, &record);

	if (hm_table_keeps_history(table))
		hm_note_activity(table->relid, HM_ACTION_WRITE, 1);
	if (record.is_delete && !defers)
		ask_for_expiry(table, record.sent_at);
	if (unlikely(OidIsValid(table->identity_index)) && !record.is_delete)
		can_wait &= check_id(sender, rel, &record);

	if (!can_wait || sender->policy != NULL || sender->is_unchecked)
		merge_now(sender, rel, &record, false, slot);
	else
	{
		sender->table_xact->nrecords += defers;
		hm_batch_add(table, &record, sender->cid);
	}
}

/* The record is older than a truncate_event(). */
static void
drop_as_late(HmSender *sender, Relation rel, const HmRecord *record, TupleTableSlot *slot)
{
	hm_count_received(sender->table->relid, 1);
	hm_count_verdicts(sender->table->relid, &(HmTally){.records[HM_LATE] = 1});
	if (sender->table->rule->report == HM_REPORT_OUTCOME)
		merge_now(sender, rel, record, true, slot);
}

void
hm_send(HmSender *sender, Relation rel, TupleTableSlot *slot, bool end_is_certain,
		bool force_delete)
{
	HmTable *table = sender->table;
	MemoryContext caller = MemoryContextSwitchTo(sender->per_record);
	bool reports_record = table->rule->report == HM_REPORT_RECORD;
	HeapTuple sent;
	HmRecord record;

	if (hm_rule_has_meta_columns(table->rule))
		hm_fill_meta_columns(table->rule, slot);
	sent = ExecFetchSlotHeapTuple(slot, true, NULL);
	sent->t_tableOid = slot->tts_tableOid = table->relid;
	set_header(sent->t_data, sender->cid);

	/* Inline TOASTed values: the record can outlive the rows that they belong to. */
	record = hm_record_accept(
		table->merger,
		HeapTupleHasExternal(sent) ? toast_flatten_tuple(sent, table->rule->desc) : sent,
		force_delete);
	if (sender->left_out != NULL && !record.is_delete)
		record.tuple = hm_leave_out(
			sender->is_unchecked ? fill_required_gaps(sender, rel, record.tuple) : record.tuple,
			sender->left_out);

	if (unlikely(hm_is_below_floor(table, record.tuple)))
		drop_as_late(sender, rel, &record, slot);
	else
		dispatch(sender, rel, record, end_is_certain, slot);

	if (reports_record && rel->trigdesc != NULL && rel->trigdesc->trig_insert_after_row &&
		!force_delete)
	{
		HeapTuple whole = hm_has_left_out(record.tuple)
							  ? toast_flatten_tuple(sent, table->rule->desc)
							  : record.tuple;

		set_header(whole->t_data, sender->cid);
		slot->tts_tid = hm_spool_add(table, whole);
	}
	else
		slot->tts_tid = hm_tid_make(HM_TID_SENT, 0);
	(reports_record ? sent : ExecFetchSlotHeapTuple(slot, true, NULL))->t_self = slot->tts_tid;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(sender->per_record);
}
