/*
 * versions.c
 *	  Judging each retained record of a key against the key's present row.
 *
 * A break is an event after which earlier records no longer explain the row.  It is a write that is
 * not a record, or a record that would not have its stored outcome any more, because the rule has
 * changed or a tombstone has expired.  The state after the last break is judged along with the
 * records that follow it.
 */
#include "postgres.h"

#include "history/events.h"
#include "history/span.h"
#include "history/versions.h"
#include "table/cache.h"
#include "write/journal.h"

/* An event, and the key's state after it.  The first stage has no event, only a state. */
typedef struct Stage
{
	HmEvent event;
	HmReplay state;
	HmJudgement judgement;
} Stage;

#define stage_at(stages, i) ((Stage *) list_nth(stages, i))

/* A list of Stage: an empty first one, then one for each retained event.  States are unset. */
static List *
read_events(Relation rel, const Datum *key, Snapshot snapshot)
{
	HmHistoryRange range = {hm_history_start(RelationGetRelid(rel), snapshot).instant,
							HM_INSTANT_OWN, key};
	List *stages = list_make1(palloc0(sizeof(Stage)));
	const HmEvent *event;
	HmEvents *events;
	HmReader reader;

	if (!hm_reader_open(&reader, rel, snapshot))
		return stages;
	events = hm_events_begin(&reader, &range, HM_ALL_EVENTS);
	hm_events_next_key(events);
	while ((event = hm_events_next(events)) != NULL)
	{
		Stage *stage = palloc0(sizeof(Stage));

		stage->event = *event;
		stage->event.record = heap_copytuple(event->record);
		stage->event.before = heap_copytuple(event->before);
		stage->event.after = heap_copytuple(event->after);
		stage->event.marks_before = hm_copy_marks(event->marks_before);
		stages = lappend(stages, stage);
	}
	hm_events_end(events);
	hm_reader_close(&reader);
	return stages;
}

/* The key's row and marks as the snapshot sees them, with its pending records merged in. */
static HmReplay
present_state(Relation rel, const Datum *key, Snapshot snapshot)
{
	const HmTable *table = hm_table_get(rel);
	HmKeyInput input = {key, .marks_under = snapshot, .all_marks = true};
	HmOutcome outcome;
	HmReader reader;
	HmProbe probe;

	if (hm_reader_open(&reader, rel, snapshot))
	{
		HmGroup group;

		hm_reader_lookup(&reader, key, &group);
		hm_reader_close(&reader);
		input.pending = group.records;
		input.npending = group.nrecords;
	}
	hm_probe_begin(&probe, rel, table, snapshot);
	input.base = heap_copytuple(hm_probe_first(&probe, key));
	hm_probe_end(&probe);
	hm_decide_outcome(table, &input, &outcome);
	return (HmReplay){outcome.state.row, outcome.state.marks};
}

/* Give each stage its state, by undoing the events one by one from the present state. */
static void
work_back_from(List *stages, HmReplay state)
{
	for (int i = list_length(stages) - 1; i >= 0; i--)
	{
		Stage *stage = stage_at(stages, i);

		stage->state = state;
		if (stage->event.changes_row)
			state.row = stage->event.before;
		if (stage->event.changes_marks)
			state.marks = stage->event.marks_before;
	}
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

/* Give each stage its judgement, and return that of the tombstone at the break. */
static HmJudgement
judge_stages(const HmTable *table, List *stages, int last_break)
{
	Stage *broke = stage_at(stages, last_break);
	HmMark *tombstone = hm_marks_tombstone(broke->state.marks);
	HmRecord *records =
		palloc_extended((list_length(stages) + 1) * sizeof(HmRecord), MCXT_ALLOC_HUGE);
	int holder = last_break; /* the stage that left the row as it was at the break */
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
		else if (broke->event.kind == HM_EVENT_MOVE)
			stage_at(stages, i)->judgement.reason = "the key left this partition";
		else
			stage_at(stages, i)->judgement.reason =
				psprintf("replaced by a later %s", action_of(&broke->event));
	}

	while (holder > 0 && !stage_at(stages, holder)->event.changes_row)
		holder--;
	if (broke->state.row != NULL)
		stage_at(stages, holder)->judgement = judgements[nstored - 1];
	else if (stage_at(stages, holder)->event.kind == HM_EVENT_MOVE)
		stage_at(stages, holder)->judgement.reason = "the key left this partition";
	else if (((Stage *) llast(stages))->state.row == NULL && count == nstored)
		stage_at(stages, holder)->judgement = (HmJudgement){true, "deleted the key"};
	else
		stage_at(stages, holder)->judgement.reason = "records were sent after it";
	if (tombstone == NULL)
		return (HmJudgement){0};
	if (judgements[0].won && holder > 0 && stage_at(stages, holder)->judgement.won)
		return (HmJudgement){false, "hides the records older than it"};
	return judgements[0];
}

/* A record that was reverted lost for that reason, whatever else has happened to the key. */
static void
explain_reverted(const HmTable *table, List *stages, Snapshot snapshot)
{
	List *reverts = hm_undo_list(table->relid, HM_LOG_REVERT, snapshot);

	for (int i = 1; i < list_length(stages); i++)
	{
		Stage *stage = stage_at(stages, i);

		if (hm_event_is_record(&stage->event) && !stage->judgement.won &&
			hm_undo_find(reverts, stage->event.instant) != HM_INSTANT_NONE)
			stage->judgement.reason = "its commit was reverted";
	}
}

static List *
add_version(List *versions, HmVersion version)
{
	return lappend(versions, memcpy(palloc(sizeof(version)), &version, sizeof(version)));
}

/* The delete event that a tombstone stands for: its tuple, with the key filled in. */
static HeapTuple
event_of_tombstone(const HmTable *table, const Datum *key, HmMark *tombstone)
{
	int columns[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS] = {0};

	for (int i = 0; i < table->key->ncolumns; i++)
		columns[i] = table->key->columns[i].attnum;
	return heap_modify_tuple_by_cols(heap_copytuple(tombstone->values), table->rule->desc,
									 table->key->ncolumns, columns, (Datum *) key, isnull);
}

List *
hm_versions(Relation rel, const Datum *key, Snapshot snapshot)
{
	const HmTable *table = hm_table_get(rel);
	List *versions = NIL;
	List *stages;
	int last_break;
	HmJudgement of_tombstone;

	Assert(hm_table_has_key(table));
	stages = read_events(rel, key, snapshot);
	work_back_from(stages, present_state(rel, key, snapshot));
	last_break = find_last_break(table, stages);
	of_tombstone = judge_stages(table, stages, last_break);
	explain_reverted(table, stages, snapshot);

	for (int i = 0; i < list_length(stages); i++)
	{
		Stage *stage = stage_at(stages, i);
		HmEvent *event = &stage->event;
		HmVersion version = {.instant = event->instant,
							 .step = event->step,
							 .action = i > 0 ? action_of(event) : "stored row",
							 .judgement = stage->judgement,
							 .before = i > 0 ? stage_at(stages, i - 1)->state.row : NULL,
							 .after = stage->state.row,
							 .is_delete_event = event->kind == HM_EVENT_DELETE_EVENT};

		if (i > 0 && hm_event_is_record(event))
			version.record = event->record;
		else if (i == 0 || event->changes_row)
			version.record = version.after != NULL ? version.after : version.before;
		if (version.record != NULL)
			versions = add_version(versions, version);

		if (i != last_break || of_tombstone.reason == NULL)
			continue;
		version.action = "tombstone";
		version.record = event_of_tombstone(table, key, hm_marks_tombstone(stage->state.marks));
		version.judgement = of_tombstone;
		version.is_delete_event = true;
		versions = add_version(versions, version);
	}
	return versions;
}
