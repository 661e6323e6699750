/*
 * changes.c
 *	  Netting a key's events, commit by commit.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "history/changes.h"
#include "history/events.h"
#include "history/span.h"

typedef struct Netting
{
	const HmTable *table;
	const HmInstant *column_drops;
	MemoryContext scratch;
	void (*visit)(const HmChange *change, void *arg);
	void *arg;

	HmChange open; /* of the commit whose events are being read */
	HmChange held; /* the change before that, until it is known whether it was the last */
} Netting;

static void
free_row(HeapTuple row)
{
	if (row != NULL)
		heap_freetuple(row);
}

static void
discard(HmChange *change)
{
	free_row(change->before);
	free_row(change->after);
	*change = (HmChange){0};
}

/* Pass the held change, if there is one, to the visitor, and free it. */
static void
release_held(Netting *netting, bool is_last)
{
	MemoryContext caller = MemoryContextSwitchTo(netting->scratch);

	netting->held.is_last = is_last;
	if (netting->held.instant != HM_INSTANT_NONE)
		netting->visit(&netting->held, netting->arg);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(netting->scratch);
	discard(&netting->held);
}

/*
 * Did the commit change a column that was dropped later?  hm_rows_are_same() ignores dropped
 * columns, but a DROP COLUMN must not make past changes disappear.  The caller has found the two
 * rows the same otherwise, so both exist or neither does.
 */
static bool
differs_in_column_since_dropped(const Netting *netting, const HmChange *change)
{
	TupleDesc desc = netting->table->key->desc;

	for (int i = 0; change->before != NULL && i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		NullableDatum before;
		NullableDatum after;

		if (netting->column_drops[i] < change->instant)
			continue;
		before.value = heap_getattr(change->before, i + 1, desc, &before.isnull);
		after.value = heap_getattr(change->after, i + 1, desc, &after.isnull);
		if (before.isnull != after.isnull ||
			(!before.isnull &&
			 !datum_image_eq(before.value, after.value, column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

/*
 * Finish the open change.  Drop it if it left the row as it was; otherwise hold it, which shows
 * that the change held so far was not the key's last.
 */
static void
close_commit(Netting *netting)
{
	if (hm_rows_are_same(netting->table, netting->open.before, netting->open.after) &&
		!differs_in_column_since_dropped(netting, &netting->open))
	{
		discard(&netting->open);
		return;
	}
	release_held(netting, false);
	netting->held = netting->open;
	netting->open = (HmChange){0};
}

/* Reduce the current key's events to one change per commit: first 'before' to last 'after'. */
static void
net_key(Netting *netting, HmEvents *events)
{
	const HmEvent *event;

	while ((event = hm_events_next(events)) != NULL)
	{
		if (event->instant != netting->open.instant)
		{
			close_commit(netting);
			netting->open.instant = event->instant;
			netting->open.before = heap_copytuple(event->before);
		}
		free_row(netting->open.after);
		netting->open.after = heap_copytuple(event->after);
	}
	close_commit(netting);
	release_held(netting, true);
}

void
hm_visit_changes(Relation rel, const HmHistoryRange *range, Snapshot snapshot,
				 void (*visit)(const HmChange *change, void *arg), void *arg)
{
	Netting netting = {.visit = visit, .arg = arg};
	HmReader reader;
	HmEvents *events;

	if (hm_history_log_until(RelationGetRelid(rel), HM_LOG_COMMIT, range->until, snapshot)
			.instant <= range->after)
		return;

	hm_open_history_reader(&reader, rel, snapshot);
	netting.table = reader.table;
	netting.column_drops = hm_column_drops(reader.table->relid, reader.table->key->desc, snapshot);
	netting.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge change", ALLOCSET_DEFAULT_SIZES);
	events = hm_events_begin(&reader, range, HM_ROW_CHANGES);
	while (hm_events_next_key(events) != NULL)
		net_key(&netting, events);
	hm_events_end(events);
	MemoryContextDelete(netting.scratch);
	hm_reader_close(&reader);
}
