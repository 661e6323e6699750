/*
 * holdup.c
 *	  Rounds, prepared transactions and row locks.
 *
 * Going past a prepared transaction is costly: the round cannot work in slices, and has to carry
 * forward the records of the keys that it holds.  Most end within milliseconds, so the background
 * waits for that.
 *
 * What is carried forward must not make the next round due at once, or rounds would follow each
 * other for as long as the keys are held.  The stored count names the prepared transaction to wait
 * for.  If some keys were locked it names none, and holds for a time.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/latch.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compact/holdup.h"
#include "read/prepared.h"
#include "table/locks.h"
#include "util/tuning.h"

/* The wait doubles each time that a round is put off, so that a busy table gets its turn. */
#define FIRST_WAIT_MS 50
#define MAX_TIMES_PUT_OFF 6
#define WAIT_STEP_MS 1

/* The pause before locked keys count again: several times what it takes to carry them forward */
#define MIN_RETRY_MS 1000
#define ENTRIES_PER_RETRY_MS 10

HmHoldup *
hm_holdup_begin(const HmReader *reader, HmInstant before)
{
	HmHeldKeys *keys = hm_held_keys(reader->table, reader->snapshot,
									before != HM_INSTANT_NONE ? before : HM_INSTANT_OWN);
	HmHoldup *holdup;

	if (keys == NULL)
		return NULL;
	holdup = palloc(sizeof(HmHoldup));
	*holdup = (HmHoldup){keys};
	return holdup;
}

bool
hm_is_held_up(HmHoldup *holdup, const HmReader *reader, const Datum *key)
{
	return holdup != NULL && hm_key_may_be_held(holdup->keys, reader->table, key, reader->snapshot);
}

void
hm_holdup_end(const HmHoldup *holdup, int64 carried, const HmStore *store)
{
	HmHeldRecords held = {.entries = carried};

	if (holdup != NULL && holdup->entries >= carried)
		held.xid = hm_first_holder(holdup->keys);
	hm_commits_set_held(store, carried > 0 ? &held : NULL);
}

bool
hm_any_prepared(const HmTable *table, HmPreparedTest test, const void *arg)
{
	bool found = false;
	Snapshot snapshot;
	List *prepared;
	ListCell *cell;

	if (!hm_others_are_prepared(table->relid))
		return false;
	snapshot = hm_latest_snapshot();
	prepared = hm_commits_prepared(table->store, snapshot);
	foreach (cell, prepared)
		found |= test(lfirst(cell), arg);
	list_free_deep(prepared);
	UnregisterSnapshot(snapshot);
	return found;
}

/* Has it pending records below the watermark, and is it not yet taken for abandoned? */
static bool
is_worth_waiting_for(const HmPrepared *xact, const void *watermark)
{
	return !xact->has_folded && xact->instant < *(const HmInstant *) watermark &&
		   !TimestampDifferenceExceeds(xact->at, GetCurrentTimestamp(), hm_prepared_patience_ms);
}

bool
hm_outwait_prepared(HmTable *table, HmInstant before)
{
	TimestampTz began = GetCurrentTimestamp();

	while (table->times_put_off < MAX_TIMES_PUT_OFF &&
		   hm_any_prepared(table, is_worth_waiting_for, &before))
	{
		if (TimestampDifferenceExceeds(began, GetCurrentTimestamp(),
									   FIRST_WAIT_MS << table->times_put_off))
		{
			table->times_put_off++;
			return false;
		}
		(void) WaitLatch(MyLatch, WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, WAIT_STEP_MS,
						 PG_WAIT_EXTENSION);
		CHECK_FOR_INTERRUPTS();
	}
	table->times_put_off = 0;
	return true;
}

HmHeldRecords
hm_still_held_up(const HmReader *reader)
{
	HmHeldRecords held = hm_commits_held(reader->table->store, reader->snapshot);
	ListCell *cell;

	if (held.xid == 0)
	{
		int64 pause = Max(MIN_RETRY_MS, held.entries / ENTRIES_PER_RETRY_MS);

		if (TimestampTzPlusMilliseconds(held.at, pause) <= GetCurrentTimestamp())
			held.entries = 0;
		return held;
	}
	foreach (cell, hm_commits_prepared(reader->table->store, reader->snapshot))
		if (((HmPrepared *) lfirst(cell))->xid == held.xid)
			return held;
	return (HmHeldRecords){0};
}
