/*
 * replay.c
 *	  Finding where a key's replay starts, and merging its records from there.
 *
 * A replay starts from a state that the key really had, and that owed nothing to a record that is
 * left out.  That is the state just before the commit, unless a reverted record was in force then:
 * in that case it is the state before that record's commit, and so on.  What a statement, a restore
 * or a TRUNCATE wrote is taken as it is, whatever came before.
 *
 * An event holds only what it replaced.  So the row at the start is the 'before' of the first later
 * event that changed the row, or else the present one, and likewise for the marks.  The records are
 * spooled until both are known.
 *
 * Records are merged with the columns of the first leaf.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/fmgrprotos.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "history/event_spool.h"
#include "history/joined_events.h"
#include "history/replay.h"
#include "history/undone.h"
#include "merge/left_out.h"
#include "table/cache.h"
#include "write/convert.h"
#include "write/tombstone.h"

typedef struct Replayer
{
	const HmSpan *span;
	List *leaves;
	HmTable *table; /* of the first */
	HmInstant commit;
	Snapshot snapshot;
	HmUndone *undone; /* by leaf */
	HmJoinedEvents *events;

	/* Of the current key */
	const Datum *key;
	HmInstant start;	   /* the first commit that is replayed */
	bool awaits_floor;	   /* one was set since, and is yet to be merged */
	HmEventSpool *records; /* those since the start that count */
	HmReplay state;		   /* at the start, and then as they are merged */
	bool knows_row;
	bool knows_marks;
	int last_leaf;

	MemoryContext for_state;
	MemoryContext scratch; /* reset after each event */
} Replayer;

typedef enum KeyFate
{
	KEY_NOT_IN_COMMIT,
	KEY_TO_REPLAY,
	KEY_OVERWRITTEN
} KeyFate;

void
hm_report_irreversible(const HmSpan *span, const char *did)
{
	ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					errmsg("cannot revert that commit to table \"%s\"",
						   RelationGetRelationName(span->rel)),
					errdetail("The commit %s.", did),
					errhint("restore() takes the table back to an instant before it.")));
}

static HmTable *
table_of(const Replayer *replayer, int leaf)
{
	return hm_table_get(list_nth(replayer->leaves, leaf));
}

/* Give a row and marks the columns of another leaf.  The result may point into them. */
static HmReplay
convert(const Replayer *replayer, HmReplay state, int from, int to)
{
	TupleDesc from_desc = table_of(replayer, from)->rule->desc;
	TupleDesc to_desc = table_of(replayer, to)->rule->desc;

	if (from == to)
		return state;
	return (HmReplay){state.row != NULL ? hm_convert_row(state.row, from_desc, to_desc) : NULL,
					  hm_convert_marks(state.marks, from_desc, to_desc)};
}

static void
start_before(Replayer *replayer, HmInstant commit)
{
	replayer->start = commit;
	hm_event_spool_clear(replayer->records);
	MemoryContextReset(replayer->for_state);
	replayer->state = (HmReplay){0};
	replayer->knows_row = replayer->knows_marks = false;
}

/* Take the row, the marks or both as those of the start, unless an earlier event gave them. */
static void
learn_start(Replayer *replayer, HmReplay before, int leaf, bool of_row, bool of_marks)
{
	MemoryContext caller;

	of_row &= !replayer->knows_row;
	of_marks &= !replayer->knows_marks;
	if (!of_row && !of_marks)
		return;
	before = convert(replayer, before, leaf, 0);
	caller = MemoryContextSwitchTo(replayer->for_state);
	if (of_row)
		replayer->state.row = heap_copytuple(before.row);
	if (of_marks)
		replayer->state.marks = hm_copy_marks(before.marks);
	MemoryContextSwitchTo(caller);
	replayer->knows_row |= of_row;
	replayer->knows_marks |= of_marks;
}

/* Learn what can be learnt from an event since the start, and spool its record if that counts. */
static void
take_event(Replayer *replayer, const HmEvent *event, int leaf, bool counts)
{
	MemoryContext caller = MemoryContextSwitchTo(replayer->scratch);

	learn_start(replayer, (HmReplay){event->before, event->marks_before}, leaf, event->changes_row,
				event->changes_marks);
	if (counts)
		hm_event_spool_put(replayer->records, leaf,
						   &(HmEvent){event->instant, event->step, event->kind, event->record,
									  .changes_row = event->changes_row});
	MemoryContextSwitchTo(caller);
	MemoryContextReset(replayer->scratch);
}

/* Is the key's state after this event, or after the reset that undid it, to be taken as it is? */
static bool
is_overwriting(const Replayer *replayer, const HmEvent *event, int leaf)
{
	if (hm_event_is_record(event))
		return hm_commit_was_reset(&replayer->undone[leaf], event->instant);
	return event->kind != HM_EVENT_MOVE && event->kind != HM_EVENT_REVERT;
}

/* Go through the current key's events, as far as is needed to tell what becomes of it. */
static KeyFate
read_key(Replayer *replayer)
{
	HmInstant commit = replayer->commit;
	HmInstant previous = HM_INSTANT_NONE;
	HmInstant tainted_until = HM_INSTANT_NONE; /* a record that is left out was in force */
	KeyFate fate = KEY_NOT_IN_COMMIT;
	const HmEvent *event;
	int leaf;

	while ((event = hm_joined_next(replayer->events, &leaf)) != NULL)
	{
		bool is_record = hm_event_is_record(event);
		HmInstant reverted_by = HM_INSTANT_NONE;

		if (event->instant > commit && fate != KEY_TO_REPLAY)
			break;
		if (event->instant == commit && event->kind == HM_EVENT_STATEMENT)
			hm_report_irreversible(replayer->span,
								   "has writes by UPDATE, DELETE, MERGE or ON CONFLICT");
		if (event->instant != previous && event->instant > tainted_until)
			start_before(replayer, event->instant);
		previous = event->instant;
		replayer->last_leaf = leaf;

		if (is_overwriting(replayer, event, leaf))
		{
			tainted_until = HM_INSTANT_NONE;
			if (event->instant >= commit)
				fate = KEY_OVERWRITTEN;
			continue;
		}
		if (is_record && event->instant == commit)
		{
			reverted_by = HM_INSTANT_OWN;
			fate = fate == KEY_NOT_IN_COMMIT ? KEY_TO_REPLAY : fate;
		}
		else if (is_record)
			reverted_by = hm_undo_find(replayer->undone[leaf].reverts, event->instant);
		tainted_until = Max(tainted_until, reverted_by);

		/* A move comes before the record that causes it, and has the state that this met. */
		if (event->instant <= tainted_until || event->kind == HM_EVENT_MOVE)
			take_event(replayer, event, leaf, is_record && reverted_by == HM_INSTANT_NONE);
	}
	return fate;
}

/* Events do not say when a record was sent, so the time of its commit stands in. */
static TimestampTz
time_of(const Replayer *replayer, HmInstant commit, int leaf)
{
	if (commit == HM_INSTANT_OWN)
		return GetCurrentTransactionStartTimestamp();
	return hm_history_log_until(table_of(replayer, leaf)->relid, HM_LOG_COMMIT, commit,
								replayer->snapshot)
		.at;
}

/*
 * The expiry of a tombstone stores no event.  If one would hide a record that did change the row,
 * and it was old enough by then, take it that it had expired.
 */
static void
drop_expired_tombstone(Replayer *replayer, const HmEvent *event, HeapTuple record, int leaf)
{
	const HmTable *table = replayer->table;
	HmMark *tombstone = hm_marks_tombstone(replayer->state.marks);
	TimestampTz expiry;

	if (tombstone == NULL || table->rule->tombstone_retention == NULL || !event->changes_row ||
		table->rule->mode != HM_EVENT_TIME ||
		hm_lines_up_after(table->merger, record, tombstone->values))
		return;
	expiry = DatumGetTimestampTz(
		DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(tombstone->sent_at),
							IntervalPGetDatum(table->rule->tombstone_retention)));
	if (expiry <= time_of(replayer, event->instant, leaf))
		replayer->state.marks = list_delete_ptr(replayer->state.marks, tombstone);
}

/*
 * truncate_event() sent delete events only for the rows that it could affect then.  Send the one
 * that the replayed row would have got.
 */
static void
merge_floor(Replayer *replayer)
{
	HmTable *table = replayer->table;
	int leaf = replayer->last_leaf;
	const HmUndone *undone = &replayer->undone[leaf];
	HmMark floor = {HM_MARK_TOMBSTONE,
					.values = convert(replayer, (HmReplay){undone->floor}, leaf, 0).row};
	HmEntry *entry;

	replayer->awaits_floor = false;
	if (replayer->state.row == NULL ||
		(!hm_merger_keeps_versions(table->merger) &&
		 !hm_lines_up_after(table->merger, floor.values, replayer->state.row)))
		return;
	entry = palloc0(sizeof(HmEntry));
	entry->tuple = *hm_event_of_tombstone(table, replayer->key, &floor);
	entry->flags = HM_ENTRY_DELETE;
	entry->arrival.sent_at = time_of(replayer, undone->floor_set_by, leaf);
	(void) hm_replay_record(table, &replayer->state, entry);
}

/* The record may have been sent under another rule.  Return it as the present one can take it. */
static HeapTuple
under_present_rule(const Replayer *replayer, HeapTuple record, bool is_delete)
{
	const HmRule *rule = replayer->table->rule;
	Datum *values;
	bool *isnull;

	for (int i = 0; is_delete && i < rule->nordering; i++)
		if (heap_attisnull(record, rule->ordering[i].attnum, rule->desc))
			hm_report_irreversible(replayer->span,
								   "was merged with a delete event that lacks an ordering column");
	if (!hm_has_left_out(record) || hm_rule_is_partial(rule))
		return record;

	/* It could become the row as it is, and a row leaves nothing out. */
	values = palloc(rule->desc->natts * sizeof(Datum));
	isnull = palloc(rule->desc->natts * sizeof(bool));
	heap_deform_tuple(record, rule->desc, values, isnull);
	return heap_form_tuple(rule->desc, values, isnull);
}

/* Merge the next spooled record into the state, and return false if there is none. */
static bool
merge_next_record(Replayer *replayer)
{
	HmEvent event;
	HeapTuple record;
	HmEntry *entry;
	int leaf = hm_event_spool_next(replayer->records, &event);

	if (replayer->awaits_floor &&
		(leaf < 0 || event.instant > replayer->undone[replayer->last_leaf].floor_set_by))
		merge_floor(replayer);
	if (leaf < 0)
		return false;
	entry = palloc0(sizeof(HmEntry));
	record = hm_convert_row(event.record, table_of(replayer, leaf)->rule->desc,
							replayer->table->rule->desc);
	entry->tuple = *under_present_rule(replayer, record, event.kind == HM_EVENT_DELETE_EVENT);
	if (event.kind == HM_EVENT_DELETE_EVENT)
	{
		entry->flags = HM_ENTRY_DELETE;
		entry->arrival.sent_at = time_of(replayer, event.instant, leaf);
	}
	drop_expired_tombstone(replayer, &event, &entry->tuple, leaf);
	(void) hm_replay_record(replayer->table, &replayer->state, entry);
	return true;
}

/* The two memory contexts take turns to hold the state, so a key's records do not add up. */
static void
merge_records(Replayer *replayer)
{
	const HmUndone *undone = &replayer->undone[replayer->last_leaf];
	MemoryContext caller = CurrentMemoryContext;

	replayer->awaits_floor = undone->floor != NULL && undone->floor_set_by >= replayer->start;
	for (MemoryContextSwitchTo(replayer->scratch); merge_next_record(replayer);)
	{
		replayer->state.row = heap_copytuple(replayer->state.row);
		replayer->state.marks = hm_copy_marks(replayer->state.marks);
		replayer->scratch = replayer->for_state;
		replayer->for_state = MemoryContextSwitchTo(replayer->scratch);
		MemoryContextReset(replayer->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static HmReplayedKey
replay_key(Replayer *replayer)
{
	HmReplayedKey result = {replayer->key};

	result.leaf = hm_joined_present(replayer->events, &result.present);
	if (result.leaf < 0)
		result.leaf = replayer->last_leaf;
	learn_start(replayer, result.present, result.leaf, true, true);
	merge_records(replayer);
	result.replayed = convert(replayer, replayer->state, 0, result.leaf);
	return result;
}

static MemoryContext
new_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "hudimerge replay", ALLOCSET_DEFAULT_SIZES);
}

static void
begin_replayer(Replayer *replayer)
{
	List *leaves = replayer->leaves;
	HmInstant start = hm_start_of_replay(leaves, replayer->commit, replayer->snapshot);

	if (start < replayer->span->oldest.instant)
		hm_report_irreversible(replayer->span,
							   "was merged with one that was later reverted, and that has expired");
	replayer->table = table_of(replayer, 0);
	replayer->undone = palloc(list_length(leaves) * sizeof(HmUndone));
	for (int i = 0; i < list_length(leaves); i++)
		replayer->undone[i] = hm_read_undone(table_of(replayer, i), start, replayer->snapshot);
	replayer->events = hm_joined_begin(leaves, start, replayer->snapshot);
	replayer->records = hm_event_spool_begin(leaves);
	replayer->for_state = new_context();
	replayer->scratch = new_context();
}

int64
hm_replay_without(const HmSpan *span, List *leaves, HmInstant commit,
				  void (*visit)(const HmReplayedKey *key, void *arg), void *arg)
{
	Replayer replayer = {span, leaves, .commit = commit, .snapshot = hm_latest_snapshot()};
	MemoryContext context = new_context();
	MemoryContext caller = MemoryContextSwitchTo(context);
	MemoryContext per_key = new_context();
	int64 overwritten = 0;

	begin_replayer(&replayer);
	while ((replayer.key = hm_joined_next_key(replayer.events)) != NULL)
	{
		KeyFate fate = read_key(&replayer);
		HmReplayedKey replayed;

		overwritten += fate == KEY_OVERWRITTEN;
		if (fate != KEY_TO_REPLAY)
			continue;
		MemoryContextSwitchTo(per_key);
		replayed = replay_key(&replayer);
		visit(&replayed, arg);
		MemoryContextSwitchTo(context);
		MemoryContextReset(per_key);
		MemoryContextReset(replayer.scratch);
	}
	hm_event_spool_end(replayer.records);
	hm_joined_end(replayer.events);
	UnregisterSnapshot(replayer.snapshot);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return overwritten;
}
