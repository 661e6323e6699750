/*
 * versions.c
 *	  Judging each retained record of a key against the key's present row.
 *
 * A break is an event after which earlier records no longer explain the row.  It is a write that is
 * not a record, or a record that would not have its stored outcome any more, because the rule has
 * changed or a tombstone has expired.  The state after the last break is judged along with the
 * records that follow it.
 *
 * A global key's events in all leaves are judged as one sequence, with the columns of the first
 * leaf.  A record that moves the key is then a record like any other.
 */
#include "postgres.h"

#include "history/events.h"
#include "history/present.h"
#include "history/span.h"
#include "history/versions.h"
#include "table/cache.h"
#include "write/convert.h"
#include "write/tombstone.h"

#define LEFT_THE_PARTITION "the key left this partition"

/* An event, and the key's state after it.  The first stage has no event, only a state. */
typedef struct Stage
{
	HmEvent event;
	int leaf; /* that stored the event */
	bool was_reverted;
	const HmEvent *move; /* that a record caused in the leaf that it took the key from, or NULL */

	HmReplay state;
	int state_leaf;
	HmJudgement judgement;
} Stage;

#define stage_at(stages, i) ((Stage *) list_nth(stages, i))

static TupleDesc
desc_of(List *leaves, int leaf)
{
	return hm_table_get(list_nth(leaves, leaf))->rule->desc;
}

/* Each leaf is cleaned up on its own.  All of them have the events after this instant. */
static HmInstant
common_start(List *leaves, Snapshot snapshot)
{
	HmInstant common = HM_INSTANT_NONE;
	ListCell *cell;

	foreach (cell, leaves)
	{
		HmLogRow start = hm_history_start(RelationGetRelid((Relation) lfirst(cell)), snapshot);

		if (start.action != HM_ACTION_CREATION)
			common = Max(common, start.instant);
	}
	return common;
}

/* Append a Stage for each of one leaf's events in the range.  Their states are unset. */
static List *
read_events(List *stages, List *leaves, int leaf, const HmHistoryRange *range, Snapshot snapshot)
{
	TupleDesc from = desc_of(leaves, leaf);
	TupleDesc to = desc_of(leaves, 0);
	const HmEvent *event;
	HmEvents *events;
	HmReader reader;
	List *reverts;

	if (!hm_reader_open(&reader, list_nth(leaves, leaf), snapshot))
		return stages;
	reverts = hm_undo_list(reader.table->relid, HM_LOG_REVERT, snapshot);
	events = hm_events_begin(&reader, range, HM_ALL_EVENTS);
	hm_events_next_key(events);
	while ((event = hm_events_next(events)) != NULL)
	{
		Stage *stage = palloc(sizeof(Stage));

		*stage = (Stage){*event, leaf};
		stage->event.record = hm_convert_row(heap_copytuple(event->record), from, to);
		stage->event.before = hm_convert_row(heap_copytuple(event->before), from, to);
		stage->event.after = hm_convert_row(heap_copytuple(event->after), from, to);
		stage->event.marks_before = hm_convert_marks(hm_copy_marks(event->marks_before), from, to);
		stage->was_reverted =
			hm_event_is_record(event) && hm_undo_find(reverts, event->instant) != HM_INSTANT_NONE;
		stages = lappend(stages, stage);
	}
	hm_events_end(events);
	hm_reader_close(&reader);
	return stages;
}

static int
compare_arrival(const ListCell *a, const ListCell *b)
{
	const HmEvent *x = &((Stage *) lfirst(a))->event;
	const HmEvent *y = &((Stage *) lfirst(b))->event;

	if (x->instant != y->instant)
		return x->instant < y->instant ? -1 : 1;
	return (x->step > y->step) - (x->step < y->step);
}

/*
 * The leaf that has the key's row, or else its marks.  Only halfway through a restore can two have
 * it, and then the one that was just written counts.
 */
static int
find_holder(const HmReplay *by_leaf, int nleaves, int just_written)
{
	int holder = just_written;

	for (int leaf = 0; leaf < nleaves && by_leaf[holder].row == NULL; leaf++)
		if (by_leaf[leaf].row != NULL || by_leaf[holder].marks == NIL)
			holder = leaf;
	return holder;
}

/* Give each stage its state, by undoing the events one by one from each leaf's present state. */
static void
work_back_from(List *stages, HmReplay *by_leaf, int nleaves)
{
	for (int i = list_length(stages) - 1; i >= 0; i--)
	{
		Stage *stage = stage_at(stages, i);

		stage->state_leaf = find_holder(by_leaf, nleaves, stage->leaf);
		stage->state = by_leaf[stage->state_leaf];
		if (stage->event.changes_row)
			by_leaf[stage->leaf].row = stage->event.before;
		if (stage->event.changes_marks)
			by_leaf[stage->leaf].marks = stage->event.marks_before;
	}
}

/*
 * A record that moves a key is stored as a move out of one leaf, and then as a record that found no
 * row in another.  Make one stage of each such pair.  A move stays a break if the other leaf is not
 * among those that were read.
 */
static List *
join_moves(List *stages)
{
	List *joined = NIL;
	ListCell *cell;

	foreach (cell, stages)
	{
		Stage *stage = lfirst(cell);
		Stage *previous = joined != NIL ? llast(joined) : NULL;

		if (previous != NULL && previous->event.kind == HM_EVENT_MOVE &&
			hm_event_is_record(&stage->event) && stage->event.instant == previous->event.instant &&
			stage->leaf != previous->leaf)
		{
			stage->move = &previous->event;
			stage->event.before = previous->event.before;
			joined = list_delete_last(joined);
		}
		joined = lappend(joined, stage);
	}
	return joined;
}

/* A list of Stage: one with the state before the retained events, and then one for each of those */
static List *
read_stages(List *leaves, const Datum *key, Snapshot snapshot)
{
	HmHistoryRange range = {common_start(leaves, snapshot), HM_INSTANT_OWN, key};
	int nleaves = list_length(leaves);
	HmReplay *by_leaf = palloc(nleaves * sizeof(HmReplay));
	List *stages = NIL;

	for (int leaf = 0; leaf < nleaves; leaf++)
	{
		HmReplay present = hm_present_state(list_nth(leaves, leaf), key, snapshot);
		TupleDesc from = desc_of(leaves, leaf);

		by_leaf[leaf].row = hm_convert_row(present.row, from, desc_of(leaves, 0));
		by_leaf[leaf].marks = hm_convert_marks(present.marks, from, desc_of(leaves, 0));
		stages = read_events(stages, leaves, leaf, &range, snapshot);
	}
	list_sort(stages, compare_arrival);
	stages = lcons(palloc0(sizeof(Stage)), stages);
	work_back_from(stages, by_leaf, nleaves);
	return join_moves(stages);
}

/* Do both events leave the row alone, both delete it, or both write one?  Values may differ. */
static bool
have_same_outcome(const HmTable *table, const HmEvent *a, const HmEvent *b)
{
	bool changed = !hm_rows_are_same(table, a->before, a->after);

	return changed == !hm_rows_are_same(table, b->before, b->after) &&
		   (!changed || (a->after == NULL) == (b->after == NULL));
}

/* Replay the records under the present rule, and return the stage of the last break, or 0. */
static int
find_last_break(const HmTable *table, List *stages)
{
	HmReplay state = stage_at(stages, 0)->state;
	int last = 0;

	for (int i = 1; i < list_length(stages); i++)
	{
		Stage *stage = stage_at(stages, i);

		if (hm_event_is_record(&stage->event))
		{
			HmEntry *entry = palloc0(sizeof(HmEntry));
			HmEvent again;

			entry->tuple = *stage->event.record;
			entry->flags = stage->event.kind == HM_EVENT_DELETE_EVENT ? HM_ENTRY_DELETE : 0;
			again = hm_replay_record(table, &state, entry);
			state.row = stage->state.row; /* which has its generated columns computed */
			if (have_same_outcome(table, &again, &stage->event))
				continue;
		}
		last = i;
		state = stage->state;
	}
	return last;
}

static const char *
action_of(const HmEvent *event)
{
	static const char *const actions[] = {
		[HM_EVENT_RECORD] = "upsert",	  [HM_EVENT_DELETE_EVENT] = "delete event",
		[HM_EVENT_TRUNCATE] = "truncate", [HM_EVENT_RESTORE] = "restore",
		[HM_EVENT_MOVE] = "move",		  [HM_EVENT_REVERT] = "revert"};

	if (event->kind != HM_EVENT_STATEMENT)
		return actions[event->kind];
	return event->before == NULL ? "insert" : event->after == NULL ? "delete" : "update";
}

/* The stage that left the row as it was at a break, or 0 */
static int
find_writer(List *stages, int last_break)
{
	const Stage *broke = stage_at(stages, last_break);

	for (int i = last_break; i > 0; i--)
	{
		const Stage *stage = stage_at(stages, i);

		if (stage->event.changes_row &&
			(broke->state.row == NULL || stage->leaf == broke->state_leaf))
			return i;
	}
	return 0;
}

/* Give each stage its judgement, and return that of the tombstone at the break. */
static HmJudgement
judge_stages(const HmTable *table, List *stages, int last_break)
{
	Stage *broke = stage_at(stages, last_break);
	HmMark *tombstone = hm_marks_tombstone(broke->state.marks);
	HmRecord *records =
		palloc_extended((list_length(stages) + 1) * sizeof(HmRecord), MCXT_ALLOC_HUGE);
	int writer = find_writer(stages, last_break);
	int nstored = 0;
	int count;
	HmJudgement *judgements;

	if (tombstone != NULL)
		records[nstored++] = (HmRecord){tombstone->values, true};
	if (broke->state.row != NULL)
		records[nstored++] = (HmRecord){broke->state.row};
	count = nstored;
	for (int i = last_break + 1; i < list_length(stages); i++)
		records[count++] = (HmRecord){stage_at(stages, i)->event.record,
									  stage_at(stages, i)->event.kind == HM_EVENT_DELETE_EVENT};
	judgements = hm_judge_records(table->merger, broke->state.marks, records, nstored, count);

	for (int i = 0; i < list_length(stages); i++)
	{
		if (i > last_break)
			stage_at(stages, i)->judgement = judgements[nstored + i - last_break - 1];
		else if (hm_event_is_record(&broke->event))
			stage_at(stages, i)->judgement.reason =
				"merged under an earlier rule, or before a tombstone expired";
		else if (broke->event.kind == HM_EVENT_MOVE ||
				 (i > writer && stage_at(stages, i)->event.changes_row))
			stage_at(stages, i)->judgement.reason = LEFT_THE_PARTITION;
		else
			stage_at(stages, i)->judgement.reason =
				psprintf("replaced by a later %s", action_of(&broke->event));
	}

	if (broke->state.row != NULL)
		stage_at(stages, writer)->judgement = judgements[nstored - 1];
	else if (stage_at(stages, writer)->event.kind == HM_EVENT_MOVE)
		stage_at(stages, writer)->judgement.reason = LEFT_THE_PARTITION;
	else if (((Stage *) llast(stages))->state.row == NULL && count == nstored)
		stage_at(stages, writer)->judgement = (HmJudgement){true, "deleted the key"};
	else
		stage_at(stages, writer)->judgement.reason = "records were sent after it";
	if (tombstone == NULL)
		return (HmJudgement){0};
	if (judgements[0].won && writer > 0 && stage_at(stages, writer)->judgement.won)
		return (HmJudgement){false, "hides the records older than it"};
	return judgements[0];
}

static List *
add_version(List *versions, HmVersion version)
{
	return lappend(versions, memcpy(palloc(sizeof(version)), &version, sizeof(version)));
}

static HmVersion
version_of_move(const HmEvent *move)
{
	return (HmVersion){.instant = move->instant,
					   .action = action_of(move),
					   .record = move->before,
					   .judgement.reason = LEFT_THE_PARTITION,
					   .before = move->before};
}

List *
hm_versions(List *leaves, const Datum *key, Snapshot snapshot)
{
	const HmTable *table = hm_table_get(linitial(leaves));
	List *versions = NIL;
	List *stages;
	int last_break;
	HmJudgement of_tombstone;

	Assert(hm_table_has_key(table));
	stages = read_stages(leaves, key, snapshot);
	last_break = find_last_break(table, stages);
	of_tombstone = judge_stages(table, stages, last_break);

	for (int i = 0; i < list_length(stages); i++)
	{
		Stage *stage = stage_at(stages, i);
		HmEvent *event = &stage->event;
		HmVersion version = {.instant = event->instant,
							 .action = i > 0 ? action_of(event) : "stored row",
							 .judgement = stage->judgement,
							 .before = i > 0 ? stage_at(stages, i - 1)->state.row : NULL,
							 .after = stage->state.row,
							 .is_delete_event = event->kind == HM_EVENT_DELETE_EVENT};

		/* A record that was reverted lost for that reason, whatever else happened to the key. */
		if (stage->was_reverted && !version.judgement.won)
			version.judgement.reason = "its commit was reverted";
		if (stage->move != NULL && stage->move->changes_row)
			versions = add_version(versions, version_of_move(stage->move));

		if (i > 0 && hm_event_is_record(event))
			version.record = event->record;
		else if (i == 0 || event->changes_row)
			version.record = i == 0 || event->after != NULL ? version.after : event->before;
		if (version.record != NULL)
			versions = add_version(versions, version);

		if (i != last_break || of_tombstone.reason == NULL)
			continue;
		version.action = "tombstone";
		version.record = hm_event_of_tombstone(table, key, hm_marks_tombstone(stage->state.marks));
		version.judgement = of_tombstone;
		version.is_delete_event = true;
		versions = add_version(versions, version);
	}
	return versions;
}
