/*
 * revert.c
 *	  Writing what a replay has found.
 *
 * Nothing is written until a replay has ended.  Rows are then deleted before any is written, which
 * frees unique values, and keeps a key that changes partitions from having two rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "history/deletions.h"
#include "compact/maintain.h"
#include "history/event_spool.h"
#include "history/joined_events.h"
#include "history/replay.h"
#include "history/restore.h"
#include "history/revert.h"
#include "table/activity.h"
#include "table/cache.h"
#include "table/xact.h"
#include "write/convert.h"
#include "write/identity.h"
#include "write/replace.h"
#include "write/writer.h"

typedef struct Target
{
	HmWriter writer; /* only validates */
	ResultRelInfo *bounds;
} Target;

/* The revert of one leaf, or of all if the key is global */
typedef struct Reversion
{
	List *leaves;
	Target *targets; /* by leaf */
	EState *estate;
	int64 rows_changed;
	bool gives_ids; /* to rows of a table that has an identity index, and so one leaf */
	HmDeletions deletions;

	/* An event here has the key in 'record', the new row in 'after', and the new marks. */
	HmEventSpool *without_row;
	HmEventSpool *with_row;
} Reversion;

static TupleDesc
desc_of(const Reversion *reversion, int leaf)
{
	return reversion->targets[leaf].writer.table->rule->desc;
}

/* Is a row that has the columns of leaf 'from' within the bounds of another, or the same? */
static bool
fits(Reversion *reversion, HeapTuple row, int from, int leaf)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc_of(reversion, leaf), &TTSOpsHeapTuple);
	bool within;

	if (leaf != from)
		row = hm_convert_row(row, desc_of(reversion, from), desc_of(reversion, leaf));
	ResetPerTupleExprContext(reversion->estate);
	within = ExecPartitionCheck(reversion->targets[leaf].bounds,
								ExecStoreHeapTuple(row, slot, false), reversion->estate, false);
	ExecDropSingleTupleTableSlot(slot);
	return within;
}

/* The leaf that a replayed row belongs in.  If there is none, validating it will say so. */
static int
choose_leaf(Reversion *reversion, HeapTuple row, int present)
{
	if (row == NULL || list_length(reversion->leaves) == 1 ||
		fits(reversion, row, present, present))
		return present;
	for (int leaf = 0; leaf < list_length(reversion->leaves); leaf++)
		if (fits(reversion, row, present, leaf))
			return leaf;
	return present;
}

/* Is there a mark like this one in the list?  A replay cannot tell when a tombstone was sent. */
static bool
has_like_mark(const HmTable *table, List *marks, const HmMark *mark)
{
	ListCell *cell;

	foreach (cell, marks)
	{
		const HmMark *other = lfirst(cell);

		if (other->kind == mark->kind &&
			(mark->kind == HM_MARK_TOMBSTONE || other->attnum == mark->attnum))
			return hm_rows_are_same(table, other->values, mark->values);
	}
	return false;
}

static bool
marks_are_alike(const HmTable *table, List *a, List *b)
{
	ListCell *cell;

	foreach (cell, a)
		if (!has_like_mark(table, b, lfirst(cell)))
			return false;
	return list_length(a) == list_length(b);
}

static void
spool_write(Reversion *reversion, int leaf, const Datum *key, HmReplay state)
{
	hm_event_spool_put(
		state.row != NULL ? reversion->with_row : reversion->without_row, leaf,
		&(HmEvent){.record = hm_key_tuple(reversion->targets[leaf].writer.table->key, key),
				   .after = state.row,
				   .marks_before = state.marks});
}

/* Validate a key's new state, and spool the writes that lead to it, if it needs any. */
static void
plan_key(const HmReplayedKey *key, void *arg)
{
	Reversion *reversion = arg;
	int leaf = choose_leaf(reversion, key->replayed.row, key->leaf);
	HmWriter *writer = &reversion->targets[leaf].writer;
	HmReplay state = key->replayed;
	bool moves = leaf != key->leaf;
	bool changes_row;
	bool takes_id;

	if (moves)
	{
		TupleDesc from = desc_of(reversion, key->leaf);

		state.row = hm_convert_row(state.row, from, desc_of(reversion, leaf));
		state.marks = hm_convert_marks(state.marks, from, desc_of(reversion, leaf));
	}

	/* The constraints and the rule may be newer than the records. */
	if (state.row != NULL &&
		(moves || !hm_rows_are_same(writer->table, state.row, key->present.row)))
	{
		state.row = hm_writer_validate_old_row(writer, state.row);
		(void) hm_marks_of_whole_row(writer->table->merger, state.row);
	}
	changes_row = moves || !hm_rows_are_same(writer->table, state.row, key->present.row);
	if (!changes_row && marks_are_alike(writer->table, state.marks, key->present.marks))
		return;

	takes_id = hm_takes_another_id(writer->rel, key->present.row, state.row);
	reversion->gives_ids |= takes_id;
	if (moves || (changes_row && state.row != NULL && key->present.row != NULL &&
				  (takes_id || hm_must_reinsert_rows(writer->rel))))
		spool_write(reversion, key->leaf, key->key, (HmReplay){0});
	spool_write(reversion, leaf, key->key, state);
	reversion->rows_changed += changes_row;
}

/* Do a spool's writes, and end it. */
static void
write_spooled(Reversion *reversion, HmEventSpool *spool)
{
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(per_key);
	HmEvent write;
	int leaf;

	while ((leaf = hm_event_spool_next(spool, &write)) >= 0)
	{
		Relation rel = list_nth(reversion->leaves, leaf);
		ItemPointerData deleted = {0};
		Datum key[INDEX_MAX_KEYS];

		hm_key_extract(hm_table_get(rel)->key, write.record, key);
		(void) hm_replace_key(rel, key, write.after, write.marks_before, HM_EVENT_REVERT, &deleted);
		hm_note_deletion(&reversion->deletions, rel, deleted);
		MemoryContextReset(per_key);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(per_key);
	hm_event_spool_end(spool);
	CommandCounterIncrement();
}

static void
revert_leaves(const HmSpan *span, List *leaves, HmInstant commit, HmReverted *total)
{
	Reversion reversion = {.leaves = leaves,
						   .targets = palloc(list_length(leaves) * sizeof(Target)),
						   .estate = CreateExecutorState(),
						   .deletions = {leaves, CurrentMemoryContext},
						   .without_row = hm_event_spool_begin(leaves),
						   .with_row = hm_event_spool_begin(leaves)};
	ListCell *cell;

	foreach (cell, leaves)
	{
		Target *target = &reversion.targets[foreach_current_index(cell)];

		hm_writer_begin(&target->writer, lfirst(cell), hm_table_get(lfirst(cell)), false);
		target->bounds = makeNode(ResultRelInfo);
		InitResultRelInfo(target->bounds, lfirst(cell), 0, NULL, 0);
	}
	total->keys_left += hm_replay_without(span, leaves, commit, plan_key, &reversion);
	total->rows_changed += reversion.rows_changed;
	for (int i = 0; i < list_length(leaves); i++)
		hm_writer_end(&reversion.targets[i].writer);
	FreeExecutorState(reversion.estate);

	/* The index can tell that an id is taken only by a row in the heap.  See write/identity.h. */
	if (reversion.gives_ids)
	{
		hm_enter_row_mode(hm_table_xact(RelationGetRelid((Relation) linitial(leaves))), false);
		hm_fold_everything(linitial(leaves), true);
	}
	write_spooled(&reversion, reversion.without_row);
	write_spooled(&reversion, reversion.with_row);
	hm_queue_deletions(&reversion.deletions);
}

/*
 * Did the commit write to the leaf, and is it yet to be reverted there?  Raises an error if the log
 * shows that it did more than send records.
 */
static bool
is_to_revert(const HmSpan *span, Relation leaf, HmInstant commit, Snapshot snapshot)
{
	Oid relid = RelationGetRelid(leaf);
	HmLogRow log_row = hm_history_log_until(relid, HM_LOG_COMMIT, commit, snapshot);
	List *reverts;

	if (log_row.instant != commit)
		return false;
	reverts = hm_undo_list(relid, HM_LOG_REVERT, snapshot);
	if (hm_undo_is_by(reverts, commit))
		hm_report_irreversible(span, "reverted another");
	if (log_row.action != HM_ACTION_WRITE)
		hm_report_irreversible(span, log_row.action == HM_ACTION_RESTORE ? "restored the table"
																		 : "truncated the table");
	return hm_undo_find(reverts, commit) == HM_INSTANT_NONE;
}

HmReverted
hm_revert(const HmSpan *span, HmInstant commit)
{
	HmReverted total = {0};
	List *written = NIL;
	Snapshot snapshot;
	ListCell *cell;

	foreach (cell, span->leaves)
	{
		hm_check_sees_latest(lfirst(cell));
		hm_xact_flush(RelationGetRelid((Relation) lfirst(cell)));
	}
	CommandCounterIncrement();
	snapshot = hm_latest_snapshot();
	foreach (cell, span->leaves)
		if (is_to_revert(span, lfirst(cell), commit, snapshot))
			written = lappend(written, lfirst(cell));
	UnregisterSnapshot(snapshot);

	if (written != NIL && hm_leaves_share_key(span->leaves))
	{
		written = span->leaves;
		revert_leaves(span, written, commit, &total);
	}
	else
		foreach (cell, written)
			revert_leaves(span, list_make1(lfirst(cell)), commit, &total);

	/* Even if no row changed, the records must stay out of later replays. */
	foreach (cell, written)
	{
		hm_note_activity(RelationGetRelid((Relation) lfirst(cell)), HM_ACTION_RESTORE, 0);
		hm_undo_log(RelationGetRelid((Relation) lfirst(cell)), HM_LOG_REVERT, commit);
	}
	CommandCounterIncrement();
	return total;
}
