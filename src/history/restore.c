/*
 * restore.c
 *	  Restoring, one table at a time.
 *
 * Everything is folded first, and nobody else can write, so no record is pending and keys need no
 * locks.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "compact/maintain.h"
#include "history/deletions.h"
#include "history/joined_events.h"
#include "history/past.h"
#include "history/restore.h"
#include "table/activity.h"
#include "table/cache.h"
#include "table/xact.h"
#include "write/floor.h"
#include "write/identity.h"
#include "write/journal.h"
#include "write/spool.h"
#include "write/writer.h"

typedef struct Restoration
{
	HmTable *table;
	HmWriter writer;
	HmHistoryWriter *history;
	CommandId cid;
	int64 rows_changed;
	HmSort *changed_keys; /* NULL unless the key is global */
	HmDeletions *deletions;

	/* Rows that change are deleted by the first pass, and inserted by the second. */
	bool reinserts;
} Restoration;

/* Insert, update or delete in the base; 'base' or 'row' is NULL for no row. */
static void
write_row(Restoration *restoration, HeapTuple base, HeapTuple row)
{
	HmWriter *writer = &restoration->writer;
	HmNewVersion version;
	bool written = true;

	if (base != NULL)
		CheckCmdReplicaIdentity(writer->rel, row != NULL ? CMD_UPDATE : CMD_DELETE);
	if (row == NULL)
		written = hm_writer_delete(writer, &base->t_self, restoration->cid);
	else if (base == NULL)
		hm_writer_insert(writer, row, restoration->cid, &version);
	else
		written = hm_writer_update(writer, &base->t_self, row, restoration->cid, &version);
	if (!written)
		hm_report_concurrent_update();
	if (row != NULL)
		hm_writer_index(writer, row, &version);
	else
		hm_note_deletion(restoration->deletions, writer->rel, base->t_self);
}

/* Store a restore event for the key, and make 'row' its row in the base. */
static void
replace_row(Restoration *restoration, const HmPastKey *past, HeapTuple row)
{
	hm_spool_note_replaced(restoration->table, past->key);
	hm_journal_write(restoration->history, restoration->table, past->key,
					 (HmEvent){.kind = HM_EVENT_RESTORE, .before = past->base, .after = row},
					 restoration->cid);
	write_row(restoration, past->base, row);
}

static void
count_change(Restoration *restoration, const Datum *key)
{
	restoration->rows_changed++;
	if (restoration->changed_keys != NULL)
		hm_sort_put(restoration->changed_keys, key, NULL);
}

static void
replace_marks(Restoration *restoration, const HmPastKey *past)
{
	const HmTable *table = restoration->table;
	HmEvent event = {.kind = HM_EVENT_RESTORE, .changes_marks = true};

	event.marks_before = hm_marks_get(table->store, past->key, SnapshotSelf);
	if (event.marks_before == NIL && past->marks == NIL)
		return;
	hm_journal_write(restoration->history, table, past->key, event, restoration->cid);
	hm_marks_set(table->store, past->key, past->marks, restoration->cid);
}

/*
 * The first pass, which only tables that merge a record at a time or have an identity index need.
 * Deleting rows first frees the values that a unique constraint may need for other rows.
 */
static void
delete_row(const HmPastKey *past, void *arg)
{
	Restoration *restoration = arg;

	if (past->base == NULL || hm_rows_are_same(restoration->table, past->base, past->row))
		return;
	if (past->row != NULL && !restoration->reinserts &&
		!hm_takes_another_id(restoration->writer.rel, past->base, past->row))
		return;
	replace_row(restoration, past, NULL);
	if (past->row == NULL)
		count_change(restoration, past->key);
}

/* The main pass: give the key the row and the marks that it had. */
static void
restore_key(const HmPastKey *past, void *arg)
{
	Restoration *restoration = arg;
	HeapTuple row = past->row;

	if (!hm_rows_are_same(restoration->table, past->base, row))
	{
		/* The constraints and the rule may be newer than the row. */
		if (row != NULL)
		{
			row = hm_writer_validate_old_row(&restoration->writer, row);
			(void) hm_marks_of_whole_row(restoration->table->merger, row);
		}
		replace_row(restoration, past, row);
		count_change(restoration, past->key);
	}
	if (past->has_other_marks && hm_table_may_have_marks(restoration->table))
		replace_marks(restoration, past);
}

/* Visit the past under a new command id and snapshot, which sees what an earlier pass wrote. */
static void
run_pass(Restoration *restoration, Relation rel, HmInstant instant,
		 void (*visit)(const HmPastKey *, void *))
{
	HmReader reader;

	restoration->cid = hm_command_above(GetCurrentCommandId(true));
	restoration->history = hm_history_writer_create(restoration->table->store);
	hm_open_history_reader(&reader, rel, hm_latest_snapshot());
	hm_visit_past(&reader, instant, visit, restoration);
	hm_reader_close_latest(&reader);
	hm_history_writer_end(restoration->history);
	CommandCounterIncrement();
}

/* A referenced row is updated, so that the rows that point at it can follow. */
bool
hm_must_reinsert_rows(Relation rel)
{
	return hm_table_get(rel)->record_at_a_time && !hm_is_referenced(rel);
}

static int64
restore_table(Relation rel, HmInstant instant, HmSort *changed_keys, HmDeletions *deletions)
{
	Restoration restoration = {
		.table = hm_table_get(rel), .changed_keys = changed_keys, .deletions = deletions};

	hm_enter_row_mode(hm_table_xact(restoration.table->relid), false);
	hm_fold_everything(rel, true);
	hm_note_activity(restoration.table->relid, HM_ACTION_RESTORE, 0);
	hm_undo_log(restoration.table->relid, HM_LOG_RESTORE, instant);

	restoration.reinserts = hm_must_reinsert_rows(rel);
	hm_writer_begin(&restoration.writer, rel, restoration.table, true);
	restoration.writer.leaves_deletions = true;
	if (restoration.table->record_at_a_time || OidIsValid(restoration.table->identity_index))
		run_pass(&restoration, rel, instant, delete_row);
	run_pass(&restoration, rel, instant, restore_key);
	hm_writer_end(&restoration.writer);
	return restoration.rows_changed;
}

void
hm_check_sees_latest(Relation rel)
{
	const HmStore *store = hm_table_get(rel)->store;
	Snapshot snapshot;

	if (!IsolationUsesXactSnapshot())
		return;
	snapshot = GetTransactionSnapshot();
	if (hm_compacted_since(store, snapshot) ||
		hm_first_unseen_commit(list_make1_oid(store->relid), snapshot).instant != HM_INSTANT_OWN)
		hm_report_concurrent_update();
}

/* A global key that changes partitions has changed in two leaves.  Count those, and end the sort.
 */
static int64
count_moves(HmKey *key, HmSort *changed_keys)
{
	TupleTableSlot *previous =
		MakeSingleTupleTableSlot(changed_keys->out->tts_tupleDescriptor, &TTSOpsMinimalTuple);
	TupleTableSlot *next;
	int64 moves = 0;

	while ((next = hm_sort_next(changed_keys)) != NULL)
	{
		if (!TTS_EMPTY(previous) &&
			hm_key_compare(key, previous->tts_values, next->tts_values) == 0)
			moves++;
		slot_getallattrs(ExecCopySlot(previous, next));
	}
	ExecDropSingleTupleTableSlot(previous);
	hm_sort_end(changed_keys);
	return moves;
}

int64
hm_restore(const HmSpan *span, HmInstant instant)
{
	HmKey *global_key =
		hm_leaves_share_key(span->leaves) ? hm_table_get(linitial(span->leaves))->key : NULL;
	HmSort *changed_keys =
		global_key != NULL ? hm_key_sort_begin(global_key, 0, NULL, 0, false, work_mem) : NULL;
	HmDeletions deletions = {span->leaves, CurrentMemoryContext};
	int64 rows_changed = 0;
	ListCell *cell;

	foreach (cell, span->leaves)
	{
		hm_check_sees_latest(lfirst(cell));
		rows_changed += restore_table(lfirst(cell), instant, changed_keys, &deletions);
	}
	hm_queue_deletions(&deletions);
	if (global_key != NULL)
		rows_changed -= count_moves(global_key, changed_keys);
	hm_drop_floors_since(RelationGetRelid(span->rel), instant);
	return rows_changed;
}
