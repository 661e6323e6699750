/*
 * changes.c
 *	  Netting a key's events, commit by commit.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "history/changes.h"
#include "history/events.h"
#include "history/span.h"

typedef struct Netting
{
	const HmTable *table;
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

static void
close_commit(Netting *netting)
{
	if (hm_rows_are_same(netting->table, netting->open.before, netting->open.after))
	{
		discard(&netting->open);
		return;
	}
	release_held(netting, false);
	netting->held = netting->open;
	netting->open = (HmChange){0};
}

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

	if (hm_moment_until(RelationGetRelid(rel), HM_MOMENT_COMMIT, range->until, snapshot).instant <=
		range->after)
		return;

	hm_open_history_reader(&reader, rel, snapshot);
	netting.table = reader.table;
	netting.scratch =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge change", ALLOCSET_DEFAULT_SIZES);
	events = hm_events_begin(&reader, range, HM_ROW_CHANGES);
	while (hm_events_next_key(events) != NULL)
		net_key(&netting, events);
	hm_events_end(events);
	MemoryContextDelete(netting.scratch);
	hm_reader_close(&reader);
}
