/*
 * prepared.c
 *	  Searching records that are prepared, and not yet committed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "read/prepared.h"
#include "storage/run.h"
#include "storage/space.h"

typedef struct Holder
{
	HmPrepared xact;
	List *runs;
} Holder;

struct HmHeldKeys
{
	List *holders;

	/* The short hashes of their loose records, sorted; read by the first hm_key_may_be_held() */
	bool knows_loose;
	uint32 *loose;
	int64 nloose;
};

/* The holder that wrote the scan's current row, or NULL */
static Holder *
writer_of(const HmHeldKeys *held, const HmDeltaScan *scan)
{
	ListCell *cell;

	foreach (cell, held->holders)
		if (((Holder *) lfirst(cell))->xact.xid == hm_delta_writer(scan))
			return lfirst(cell);
	return NULL;
}

static void
find_runs(HmHeldKeys *held, const HmStore *store)
{
	SnapshotData dirty;
	HmDeltaScan scan;

	hm_space_keep_lost_pages(store->relid);
	InitDirtySnapshot(dirty);
	hm_delta_scan_directory(&scan, store, &dirty);
	while (hm_delta_next(&scan))
	{
		Holder *holder = writer_of(held, &scan);

		if (holder != NULL)
			holder->runs = lappend(holder->runs, hm_run_read_undated(&scan, CurrentMemoryContext));
	}
	hm_delta_end(&scan);
}

HmHeldKeys *
hm_held_keys(const HmTable *table, Snapshot snapshot, HmInstant before)
{
	List *holders = NIL;
	HmHeldKeys *held;
	ListCell *cell;

	foreach (cell, hm_commits_prepared(table->store, snapshot))
	{
		const HmPrepared *xact = lfirst(cell);
		Holder *holder;

		if (xact->has_folded || xact->instant >= before)
			continue;
		holder = palloc(sizeof(Holder));
		*holder = (Holder){*xact};
		holders = lappend(holders, holder);
	}
	if (holders == NIL)
		return NULL;
	held = palloc(sizeof(HmHeldKeys));
	*held = (HmHeldKeys){holders};
	find_runs(held, table->store);
	return held;
}

bool
hm_held_keys_renew(HmHeldKeys *held, Snapshot snapshot)
{
	ListCell *cell;

	foreach (cell, held->holders)
		if (!XidInMVCCSnapshot((TransactionId) ((Holder *) lfirst(cell))->xact.xid, snapshot))
			held->holders = foreach_delete_current(held->holders, cell);
	return held->holders != NIL;
}

static bool
is_of_key(HmEntry *entry, HmKeyPoint *point)
{
	Datum values[INDEX_MAX_KEYS];

	hm_key_extract(point->definition, &entry->tuple, values);
	return hm_locate_point(values, point) == 0;
}

static bool
run_has_key(const HmStore *store, const HmRun *run, HmKeyPoint *point, Snapshot snapshot)
{
	for (int number = hm_run_seek(store, run, hm_locate_point, point); number < run->nblocks;)
	{
		HmBlock block;
		HmEntry entry;
		bool found = false;
		int index;

		hm_run_read_block(store, run, number, snapshot, &block);
		index = hm_block_search(store, &block, false, hm_locate_point, point);
		if (index < block.node.nitems)
		{
			hm_block_entry(&block, index, &entry);
			found = is_of_key(&entry, point);
		}
		number = index < block.node.nitems ? run->nblocks : (int) block.node.end;
		hm_block_free(&block);
		if (found)
			return true;
	}
	return false;
}

static Holder *
search_runs(const HmHeldKeys *held, const HmStore *store, HmKeyPoint *point, uint64 hash,
			Snapshot snapshot)
{
	ListCell *holder;
	ListCell *run;

	foreach (holder, held->holders)
		foreach (run, ((Holder *) lfirst(holder))->runs)
			if (hm_run_may_have(store, lfirst(run), hash) &&
				run_has_key(store, lfirst(run), point, snapshot))
				return lfirst(holder);
	return NULL;
}

static Holder *
search_loose(const HmHeldKeys *held, const HmStore *store, HmKeyPoint *point, uint64 hash)
{
	Holder *found = NULL;
	SnapshotData dirty;
	HmDeltaScan scan;

	InitDirtySnapshot(dirty);
	hm_delta_scan_hash(&scan, store, &dirty, NULL, hash);
	while (found == NULL && hm_delta_next(&scan))
	{
		Holder *holder = writer_of(held, &scan);
		HmEntry entry = {0};
		void *memory;

		if (holder == NULL)
			continue;
		memory = hm_delta_read_tuple(&scan, &entry);
		if (is_of_key(&entry, point))
			found = holder;
		pfree(memory);
	}
	hm_delta_end(&scan);
	return found;
}

TransactionId
hm_holder_of_key(const HmHeldKeys *held, const HmTable *table, const Datum *key, Snapshot snapshot)
{
	HmKeyPoint point = {table->key, key};
	uint64 hash = hm_key_hash(table->key, key);
	Holder *holder = search_runs(held, table->store, &point, hash, snapshot);

	if (holder == NULL)
		holder = search_loose(held, table->store, &point, hash);
	return holder != NULL ? (TransactionId) holder->xact.xid : InvalidTransactionId;
}

static int
compare_hashes(const void *a, const void *b)
{
	uint32 first = *(const uint32 *) a;
	uint32 second = *(const uint32 *) b;

	return (first > second) - (first < second);
}

static void
read_loose_hashes(HmHeldKeys *held, const HmStore *store)
{
	int64 capacity = 64;
	SnapshotData dirty;
	HmDeltaScan scan;

	held->nloose = 0;
	held->loose = MemoryContextAlloc(GetMemoryChunkContext(held), capacity * sizeof(uint32));
	InitDirtySnapshot(dirty);
	hm_delta_scan_loose(&scan, store, &dirty);
	while (hm_delta_next(&scan))
	{
		CHECK_FOR_INTERRUPTS();
		if (writer_of(held, &scan) == NULL)
			continue;
		if (held->nloose == capacity)
			held->loose = repalloc_huge(held->loose, (capacity *= 2) * sizeof(uint32));
		held->loose[held->nloose++] = hm_delta_short_hash(&scan);
	}
	hm_delta_end(&scan);
	qsort(held->loose, held->nloose, sizeof(uint32), compare_hashes);
	held->knows_loose = true;
}

bool
hm_key_may_be_held(HmHeldKeys *held, const HmTable *table, const Datum *key, Snapshot snapshot)
{
	uint64 hash = hm_key_hash(table->key, key);
	uint32 short_hash = hm_short_hash(hash);

	if (!held->knows_loose)
		read_loose_hashes(held, table->store);
	return bsearch(&short_hash, held->loose, held->nloose, sizeof(uint32), compare_hashes) !=
			   NULL ||
		   search_runs(held, table->store, &(HmKeyPoint){table->key, key}, hash, snapshot) != NULL;
}

int64
hm_first_holder(const HmHeldKeys *held)
{
	const Holder *first = linitial(held->holders);
	ListCell *cell;

	foreach (cell, held->holders)
		if (((Holder *) lfirst(cell))->xact.instant < first->xact.instant)
			first = lfirst(cell);
	return first->xact.xid;
}
