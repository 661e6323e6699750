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

struct HmChanges
{
	MemoryContext context;
	HmReader reader;
	const HmInstant *column_drops;

	HmEvents *events; /* NULL if the range has no commit */
	const Datum *key;
	const HmEvent *event; /* the key's first that is not yet netted, or NULL */
	HmChange current;
	HmChange ahead; /* the key's next change, or zeroes */
};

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

/*
 * Did the commit change a column that was dropped later?  hm_rows_are_same() ignores dropped
 * columns, but a DROP COLUMN must not make past changes disappear.  The caller has found the two
 * rows the same otherwise, so both exist or neither does.
 */
static bool
differs_in_column_since_dropped(const HmChanges *changes, const HmChange *change)
{
	TupleDesc desc = changes->reader.table->key->desc;

	for (int i = 0; change->before != NULL && i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		NullableDatum before;
		NullableDatum after;

		if (changes->column_drops[i] < change->instant)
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
 * Reduce the key's events of one commit to the change ahead: from the first 'before' to the last
 * 'after'.  Commits that left the row as it was are passed over.  Returns false if none is left.
 */
static bool
read_ahead(HmChanges *changes)
{
	HmChange *change = &changes->ahead;

	while (changes->event != NULL)
	{
		*change = (HmChange){.key = changes->key,
							 .instant = changes->event->instant,
							 .before = heap_copytuple(changes->event->before)};
		do
		{
			free_row(change->after);
			change->after = heap_copytuple(changes->event->after);
			changes->event = hm_events_next(changes->events);
		} while (changes->event != NULL && changes->event->instant == change->instant);

		if (!hm_rows_are_same(changes->reader.table, change->before, change->after) ||
			differs_in_column_since_dropped(changes, change))
			return true;
		discard(change);
	}
	return false;
}

/* Move on to the next key that has a change, and read that ahead. */
static bool
enter_next_key(HmChanges *changes)
{
	while ((changes->key = hm_events_next_key(changes->events)) != NULL)
	{
		changes->event = hm_events_next(changes->events);
		if (read_ahead(changes))
		{
			changes->ahead.is_first = true;
			return true;
		}
	}
	return false;
}

HmChanges *
hm_changes_begin(Relation rel, const HmHistoryRange *range, Snapshot snapshot, bool with_before)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge changes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmChanges *changes = palloc0(sizeof(HmChanges));
	Oid relid = RelationGetRelid(rel);

	changes->context = context;
	if (hm_history_log_until(relid, HM_LOG_COMMIT, range->until, snapshot).instant > range->after)
	{
		hm_open_history_reader(&changes->reader, rel, snapshot);
		changes->column_drops = hm_column_drops(relid, changes->reader.table->key->desc, snapshot);
		changes->events =
			hm_events_begin(&changes->reader, range, with_before ? HM_ROW_CHANGES : HM_NEW_ROWS);
	}
	MemoryContextSwitchTo(caller);
	return changes;
}

const HmChange *
hm_changes_next(HmChanges *changes)
{
	MemoryContext caller = MemoryContextSwitchTo(changes->context);
	bool found = changes->ahead.instant != HM_INSTANT_NONE ||
				 (changes->events != NULL && enter_next_key(changes));

	discard(&changes->current);
	if (found)
	{
		changes->current = changes->ahead;
		changes->ahead = (HmChange){0};
		read_ahead(changes);
		changes->current.next_instant = changes->ahead.instant;
	}
	MemoryContextSwitchTo(caller);
	return found ? &changes->current : NULL;
}

void
hm_changes_end(HmChanges *changes)
{
	if (changes->events != NULL)
	{
		hm_events_end(changes->events);
		hm_reader_close(&changes->reader);
	}
	MemoryContextDelete(changes->context);
}
