/*
 * send.c
 *	  Choosing a record's way: into a batch, or straight into the base.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/xact.h"
#include "utils/memutils.h"

#include "merge/meta_columns.h"
#include "storage/virtual_tid.h"
#include "table/activity.h"
#include "table/counters.h"
#include "write/batch.h"
#include "write/fold.h"
#include "write/send.h"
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

/* Fold one record at once, after the table's earlier batches. */
static void
merge_now(HmSender *sender, Relation rel, const HmRecord *record)
{
	HmEntry entry = {.tuple = *record->tuple,
					 .arrival.sent_at = record->sent_at,
					 .flags = record->is_delete ? HM_ENTRY_DELETE : 0};
	Datum key[INDEX_MAX_KEYS];
	HmFold fold;

	hm_key_extract(sender->table->key, record->tuple, key);
	hm_fold_begin(&fold, rel, sender->table->record_at_a_time, false);
	fold.policy = sender->policy;
	hm_fold_records(&fold, key, &entry, 1, sender->cid);
	hm_fold_end(&fold);
	hm_count_received(sender->table->relid, 1);
}

/*
 * Ask for the compactor, at most once a minute, so that old tombstones expire.  A table that merges
 * on write has no pending records, which are what normally calls it.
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

void
hm_send(HmSender *sender, Relation rel, TupleTableSlot *slot, bool end_is_certain,
		bool force_delete)
{
	HmTable *table = sender->table;
	MemoryContext caller = MemoryContextSwitchTo(sender->per_record);
	bool defers = hm_transaction_defers(table);
	HeapTuple sent;
	HmRecord record;
	bool can_wait;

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

	if (hm_table_keeps_history(table))
		hm_note_activity(table->relid, HM_ACTION_WRITE, 1);
	if (record.is_delete && !defers)
		ask_for_expiry(table, record.sent_at);

	if (defers)
		can_wait = !hm_xact()->committing &&
				   (record.is_delete || hm_record_can_wait(sender->check, record.tuple));
	else
		can_wait = end_is_certain && !table->record_at_a_time;

	if (!can_wait || sender->policy != NULL)
		merge_now(sender, rel, &record);
	else
	{
		sender->table_xact->nrecords += defers;
		hm_batch_add(table, &record, sender->cid);
	}

	if (rel->trigdesc != NULL && rel->trigdesc->trig_insert_after_row && !force_delete)
	{
		set_header(record.tuple->t_data, sender->cid);
		slot->tts_tid = hm_spool_add(table, record.tuple);
	}
	else
		slot->tts_tid = hm_tid_make(HM_TID_SENT, 0);
	sent->t_self = slot->tts_tid;

	MemoryContextSwitchTo(caller);
	MemoryContextReset(sender->per_record);
}
