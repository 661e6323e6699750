/*
 * counters.c
 *	  A transaction's counts, and the shared slots that they are added to.
 *
 * A table's slot is anywhere in a short window that its hash picks.  Slots never move, and one is
 * freed only with its table or database, so the lock on the table is all that finding and adding
 * need.  Whatever can fail is done before the commit.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "port/atomics.h"
#include "storage/lwlock.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "table/counters.h"
#include "table/xact.h"
#include "util/shared_area.h"

#define NUM_SLOTS 16384
#define WINDOW_SLOTS 64
#define NO_TABLE 0

typedef struct Slot
{
	pg_atomic_uint64 table; /* the OIDs of the database and the table, or NO_TABLE */
	pg_atomic_uint64 received;
	pg_atomic_uint64 judged[HM_NUM_VERDICTS];
	pg_atomic_uint64 work[HM_NUM_WORK];
} Slot;

typedef struct Shared
{
	LWLock lock; /* for giving a slot to a table */
	Slot slots[NUM_SLOTS + WINDOW_SLOTS];
} Shared;

/* One subtransaction's counts for one table.  HmXact has a list of them, in order of level. */
typedef struct Unpublished
{
	Oid relid;
	int level;
	bool dropped;
	HmCounters counts;
	int64 changes;
	int64 sorted_rows;

	/* Set just before the commit */
	Slot *slot;
	PgStat_TableStatus *statistics;
} Unpublished;

static void
initialize_shared(void *address)
{
	Shared *shared = address;

	LWLockInitialize(&shared->lock, LWLockNewTrancheId());
	for (int i = 0; i < lengthof(shared->slots); i++)
	{
		pg_atomic_init_u64(&shared->slots[i].table, NO_TABLE);
		pg_atomic_init_u64(&shared->slots[i].received, 0);
		for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
			pg_atomic_init_u64(&shared->slots[i].judged[verdict], 0);
		for (int work = 0; work < HM_NUM_WORK; work++)
			pg_atomic_init_u64(&shared->slots[i].work[work], 0);
	}
}

static Shared *
get_shared(void)
{
	static HmSharedArea area = {"hudimerge counters", initialize_shared};

	return hm_shared_area(&area, sizeof(Shared));
}

static uint64
name_of(Oid relid)
{
	return (uint64) MyDatabaseId << 32 | relid;
}

static Slot *
window_of(Shared *shared, Oid relid)
{
	return &shared->slots[murmurhash32(relid ^ murmurhash32(MyDatabaseId)) % NUM_SLOTS];
}

static Slot *
search_window(Slot *window, uint64 table)
{
	for (int i = 0; i < WINDOW_SLOTS; i++)
		if (pg_atomic_read_u64(&window[i].table) == table)
			return &window[i];
	return NULL;
}

static Slot *
find_slot(Oid relid)
{
	Shared *shared = get_shared();

	return shared != NULL ? search_window(window_of(shared, relid), name_of(relid)) : NULL;
}

/*
 * A free slot in the window, or NULL.  DROP DATABASE does not load the library, so if the window is
 * full this frees the slots of dropped databases.  It reads the catalogs: hold no LWLock.
 */
static Slot *
find_free_slot(Slot *window)
{
	Slot *slot = search_window(window, NO_TABLE);

	if (slot != NULL)
		return slot;
	for (int i = 0; i < WINDOW_SLOTS; i++)
	{
		uint64 table = pg_atomic_read_u64(&window[i].table);

		if (!SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum((Oid) (table >> 32))))
			pg_atomic_compare_exchange_u64(&window[i].table, &table, NO_TABLE);
	}
	return search_window(window, NO_TABLE);
}

static void
zero_slot(Slot *slot)
{
	pg_atomic_write_u64(&slot->received, 0);
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		pg_atomic_write_u64(&slot->judged[verdict], 0);
	for (int i = 0; i < HM_NUM_WORK; i++)
		pg_atomic_write_u64(&slot->work[i], 0);
}

/* The table's slot, assigning one if need be.  NULL if there is no room. */
static Slot *
find_or_take_slot(Oid relid)
{
	Shared *shared = get_shared();
	Slot *slot = find_slot(relid);

	if (slot != NULL || shared == NULL || find_free_slot(window_of(shared, relid)) == NULL)
		return slot;

	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	slot = find_slot(relid);
	if (slot == NULL && (slot = search_window(window_of(shared, relid), NO_TABLE)) != NULL)
	{
		zero_slot(slot);
		pg_write_barrier();
		pg_atomic_write_u64(&slot->table, name_of(relid));
	}
	LWLockRelease(&shared->lock);
	return slot;
}

bool
hm_counters_read(Oid relid, HmCounters *sum)
{
	Shared *shared = get_shared();
	Slot *slot = find_slot(relid);

	if (slot == NULL)
		return shared != NULL && find_free_slot(window_of(shared, relid)) != NULL;
	pg_read_barrier();
	sum->received += (int64) pg_atomic_read_u64(&slot->received);
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		sum->judged[verdict] += (int64) pg_atomic_read_u64(&slot->judged[verdict]);
	for (int i = 0; i < HM_NUM_WORK; i++)
		sum->work[i] += (int64) pg_atomic_read_u64(&slot->work[i]);
	return true;
}

void
hm_counters_reset(Oid relid)
{
	Slot *slot = find_slot(relid);

	if (slot != NULL)
		zero_slot(slot);
}

/*
 * Find or add the counts of a table at the innermost subtransaction level.  The entry moves to the
 * end of the list, where the next search begins.
 */
static Unpublished *
unpublished_at(Oid relid, int level)
{
	HmXact *xact = hm_xact();
	MemoryContext caller;
	Unpublished *entry;

	for (int i = list_length(xact->counts) - 1; i >= 0; i--)
	{
		entry = list_nth(xact->counts, i);
		if (entry->level < level)
			break;
		if (entry->relid != relid)
			continue;
		lfirst(list_nth_cell(xact->counts, i)) = llast(xact->counts);
		llast(xact->counts) = entry;
		return entry;
	}

	caller = MemoryContextSwitchTo(TopTransactionContext);
	entry = palloc(sizeof(Unpublished));
	*entry = (Unpublished){.relid = relid, .level = level};
	xact->counts = lappend(xact->counts, entry);
	MemoryContextSwitchTo(caller);
	return entry;
}

void
hm_count_received(Oid relid, int64 count)
{
	unpublished_at(relid, GetCurrentTransactionNestLevel())->counts.received += count;
}

void
hm_count_verdicts(Oid relid, const HmTally *tally)
{
	Unpublished *entry = unpublished_at(relid, GetCurrentTransactionNestLevel());

	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		entry->counts.judged[verdict] += tally->records[verdict];
}

void
hm_count_work(Oid relid, HmWork work, int64 count)
{
	unpublished_at(relid, GetCurrentTransactionNestLevel())->counts.work[work] += count;
}

void
hm_count_changes(Oid relid, int64 count)
{
	unpublished_at(relid, GetCurrentTransactionNestLevel())->changes += count;
}

void
hm_count_sorted_rows(Oid relid, int64 count)
{
	unpublished_at(relid, GetCurrentTransactionNestLevel())->sorted_rows += count;
}

void
hm_discount_live_rows(Relation rel, double rows)
{
	if (!pgstat_should_count_relation(rel))
		return;
	HM_PGSTAT_COUNTER(rel->pgstat_info, delta_live_tuples) -= (PgStat_Counter) rows;
	pgstat_force_next_flush();
}

void
hm_counters_forget(Oid relid)
{
	Slot *slot = find_slot(relid);
	Unpublished *entry = unpublished_at(relid, GetCurrentTransactionNestLevel());

	/* ON COMMIT DROP comes after the slots were looked up. */
	entry->slot = slot;
	entry->dropped = true;
}

/* Add committed counts to their slot, or free the slot of a dropped table.  This cannot fail. */
static void
publish(const Unpublished *entry)
{
	Slot *slot = entry->slot;

	if (entry->statistics != NULL)
	{
		HM_PGSTAT_COUNTER(entry->statistics, changed_tuples) += entry->changes;
		HM_PGSTAT_COUNTER(entry->statistics, delta_live_tuples) += entry->sorted_rows;
	}
	if (slot == NULL)
		return;
	if (entry->dropped)
	{
		pg_atomic_write_u64(&slot->table, NO_TABLE);
		return;
	}
	pg_atomic_fetch_add_u64(&slot->received, entry->counts.received);
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		if (entry->counts.judged[verdict] != 0)
			pg_atomic_fetch_add_u64(&slot->judged[verdict], entry->counts.judged[verdict]);
	for (int i = 0; i < HM_NUM_WORK; i++)
		if (entry->counts.work[i] != 0)
			pg_atomic_fetch_add_u64(&slot->work[i], entry->counts.work[i]);
}

/* This backend's unreported statistics of a table, or NULL.  They last until the commit is over. */
static PgStat_TableStatus *
find_statistics(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	PgStat_TableStatus *statistics;

	if (rel == NULL)
		return NULL;
	statistics = pgstat_should_count_relation(rel) ? rel->pgstat_info : NULL;
	relation_close(rel, NoLock);
	return statistics;
}

void
hm_counters_before_commit(void)
{
	ListCell *cell;

	foreach (cell, hm_xact()->counts)
	{
		Unpublished *entry = lfirst(cell);

		entry->slot = entry->dropped ? find_slot(entry->relid) : find_or_take_slot(entry->relid);
		if ((entry->changes != 0 || entry->sorted_rows != 0) && !entry->dropped)
			entry->statistics = find_statistics(entry->relid);
	}
}

void
hm_counters_after_commit(void)
{
	ListCell *cell;

	foreach (cell, hm_xact()->counts)
		publish(lfirst(cell));
}

static void
pass_to_parent(const Unpublished *child)
{
	Unpublished *parent = unpublished_at(child->relid, child->level - 1);

	parent->dropped |= child->dropped;
	parent->changes += child->changes;
	parent->sorted_rows += child->sorted_rows;
	parent->counts.received += child->counts.received;
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		parent->counts.judged[verdict] += child->counts.judged[verdict];
	for (int i = 0; i < HM_NUM_WORK; i++)
		parent->counts.work[i] += child->counts.work[i];
}

void
hm_counters_at_subtransaction_end(bool commit)
{
	HmXact *xact = hm_xact();
	int level = GetCurrentTransactionNestLevel();
	List *ended = NIL;
	ListCell *cell;

	/* A subtransaction's own context is kept to the end, if anything was ever allocated in it. */
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	while (xact->counts != NIL && ((Unpublished *) llast(xact->counts))->level >= level)
	{
		if (commit)
			ended = lappend(ended, llast(xact->counts));
		else
			pfree(llast(xact->counts));
		xact->counts = list_delete_last(xact->counts);
	}
	foreach (cell, ended)
		pass_to_parent(lfirst(cell));
	list_free_deep(ended);
	MemoryContextSwitchTo(caller);
}
