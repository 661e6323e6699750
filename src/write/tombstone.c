/*
 * tombstone.c
 *	  Folding one delete event outside any statement.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"

#include "table/activity.h"
#include "table/cache.h"
#include "write/fold.h"
#include "write/tombstone.h"
#include "write/triggers.h"

HeapTuple
hm_event_of_tombstone(const HmTable *table, const Datum *key, const HmMark *tombstone)
{
	const HmRule *rule = table->rule;
	Datum *values = palloc0(rule->desc->natts * sizeof(Datum));
	bool *isnull =
		memset(palloc(rule->desc->natts * sizeof(bool)), true, rule->desc->natts * sizeof(bool));

	for (int i = 0; i < rule->nordering; i++)
	{
		AttrNumber attnum = rule->ordering[i].attnum;

		values[attnum - 1] =
			heap_getattr(tombstone->values, attnum, rule->desc, &isnull[attnum - 1]);
	}
	for (int i = 0; i < rule->nkeys; i++)
	{
		values[rule->key[i] - 1] = key[i];
		isnull[rule->key[i] - 1] = false;
	}
	return heap_form_tuple(rule->desc, values, isnull);
}

void
hm_merge_tombstone(Relation rel, HeapTuple event, TimestampTz sent_at)
{
	HmTable *table = hm_table_get(rel);
	HmEntry entry = {.tuple = *event, .arrival.sent_at = sent_at, .flags = HM_ENTRY_DELETE};
	EState *estate = CreateExecutorState();
	Datum key[INDEX_MAX_KEYS];
	HmFold fold;

	hm_key_extract(table->key, event, key);
	if (hm_table_keeps_history(table))
		hm_note_activity(table->relid, HM_ACTION_WRITE, 1);

	/* Foreign keys may have something to say about the row that goes. */
	AfterTriggerBeginQuery();
	hm_fold_begin(&fold, rel, table->record_at_a_time, false);
	hm_fold_records(&fold, key, &entry, 1, GetCurrentCommandId(true));
	hm_fold_end(&fold);
	AfterTriggerEndQuery(estate);
	CommandCounterIncrement();

	hm_end_executor_state(estate);
}
