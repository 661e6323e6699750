/*
 * reader.c
 *	  Key lookups in the delta.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "read/key_change.h"
#include "read/reader.h"
#include "storage/payload.h"
#include "table/cache.h"
#include "table/xact.h"

/*
 * Finding out that there is no loose entry at all means stepping over the dead ones, so a manifest
 * does that only once it has proved to be in demand.
 */
#define LOOKUPS_BEFORE_SURVEY 8

typedef struct KeyProbe
{
	HmKey *key;
	const Datum *wanted;
} KeyProbe;

/*
 * Raise an error if the snapshot sees records of a table that now has no key.  Dropping the key
 * folded them all, but an older snapshot still sees them, and cannot merge them.
 */
static void
check_never_had_key(Relation rel, Snapshot snapshot)
{
	if (!IsBinaryUpgrade && hm_delta_has_rows(hm_store_id(RelationGetRelid(rel)), snapshot))
		hm_report_changed_definition(RelationGetRelid(rel));
}

bool
hm_reader_open(HmReader *reader, Relation rel, Snapshot snapshot)
{

	if (snapshot == NULL || snapshot->snapshot_type != SNAPSHOT_MVCC)
		return false;

	hm_xact_flush_to_read(RelationGetRelid(rel), snapshot->curcid);
	reader->table = hm_table_get(rel);
	if (hm_table_has_key(reader->table))
		hm_check_key_is_unchanged(reader->table, snapshot);
	if (!RelationIsPermanent(rel))
		return false;
	if (!hm_table_has_key(reader->table))
	{
		check_never_had_key(rel, snapshot);
		return false;
	}
	reader->rel = rel;
	reader->snapshot = snapshot;
	reader->counts = NULL;
	reader->manifest = hm_manifest_acquire(reader->table, snapshot, &reader->pin);
	return true;
}

void
hm_reader_close(HmReader *reader)
{
	hm_manifest_release(reader->pin);
}

bool
hm_reader_open_latest(HmReader *reader, Relation rel)
{
	Snapshot snapshot;

	/* A flush can wait for other transactions, and the snapshot must come after that. */
	hm_xact_flush_to_read(RelationGetRelid(rel), InvalidCommandId);
	snapshot = hm_latest_snapshot();
	if (hm_reader_open(reader, rel, snapshot))
		return true;
	UnregisterSnapshot(snapshot);
	return false;
}

void
hm_reader_close_latest(HmReader *reader)
{
	hm_reader_close(reader);
	UnregisterSnapshot(reader->snapshot);
}

void
hm_reader_count(HmReader *reader, HmReadCounts *counts, MemoryContext context)
{
	counts->nruns = reader->manifest->nruns;
	counts->context = context;
	reader->counts = counts;
}

void
hm_read_counts_add(HmReadCounts *counts, const HmReadCounts *more)
{
	MemoryContext caller = MemoryContextSwitchTo(counts->context);

	counts->records_read += more->records_read;
	counts->records_merged += more->records_merged;
	counts->rows_superseded += more->rows_superseded;
	counts->runs_read = bms_add_members(counts->runs_read, more->runs_read);
	MemoryContextSwitchTo(caller);
}

static int
compare_with_id(const void *id, const void *run)
{
	int64 a = *(const int64 *) id;
	int64 b = (*(HmRun *const *) run)->id;

	return (a > b) - (a < b);
}

void
hm_reader_read_block(HmReader *reader, const HmRun *run, int number, HmBlock *block)
{
	HmReadCounts *counts = reader->counts;
	HmManifest *manifest = reader->manifest;
	MemoryContext caller;
	HmRun **place;

	CHECK_FOR_INTERRUPTS();
	hm_run_read_block(reader->table->store, run, number, reader->snapshot, block);
	if (counts == NULL)
		return;
	place = bsearch(&run->id, manifest->runs, manifest->nruns, sizeof(HmRun *), compare_with_id);
	caller = MemoryContextSwitchTo(counts->context);
	counts->runs_read = bms_add_member(counts->runs_read, (int) (place - manifest->runs));
	counts->records_read += block->nentries;
	MemoryContextSwitchTo(caller);
}

/* Does the snapshot see any loose entry?  The answer is cached in the manifest. */
static bool
has_loose(HmReader *reader)
{
	HmManifest *manifest = reader->manifest;

	if (manifest->loose == HM_LOOSE_UNKNOWN)
	{
		HmDeltaScan scan;

		hm_delta_scan_loose(&scan, reader->table->store, reader->snapshot);
		manifest->loose = hm_delta_next(&scan) ? HM_LOOSE_SOME : HM_LOOSE_NONE;
		hm_delta_end(&scan);
		if (manifest->loose == HM_LOOSE_SOME)
			hm_table_wants_compactor(reader->table);
	}
	return manifest->loose == HM_LOOSE_SOME;
}

bool
hm_reader_is_empty(HmReader *reader)
{
	return reader->manifest->nruns == 0 && !has_loose(reader);
}

void
hm_group_add(HmGroup *group, const HmEntry *entry)
{
	if (group->capacity == 0)
		group->entries = palloc((group->capacity = 4) * sizeof(HmEntry));
	else if (group->nentries == group->capacity)
		group->entries = repalloc_huge(group->entries, sizeof(HmEntry) * (group->capacity *= 2));
	group->entries[group->nentries++] = *entry;
}

#define ST_SORT sort_by_arrival
#define ST_ELEMENT_TYPE HmEntry
#define ST_COMPARE(a, b) hm_arrival_compare(&(a)->arrival, &(b)->arrival)
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
hm_group_finish(HmGroup *group, const HmReader *reader)
{
	const HmManifest *manifest = reader->manifest;
	int first = 0;

	if (manifest->folded_through != NULL && group->nentries > 0 &&
		hm_key_compare(reader->table->key, group->key, manifest->folded_through) <= 0)
	{
		int kept = 0;

		/* A barrier stays, for the records that compaction had to carry forward. */
		for (int i = 0; i < group->nentries; i++)
			if (group->entries[i].stored_at >= manifest->folded_before ||
				(group->entries[i].flags & HM_ENTRY_BARRIER))
				group->entries[kept++] = group->entries[i];
		group->nentries = kept;
	}
	if (group->nentries > 1)
		sort_by_arrival(group->entries, group->nentries);

	for (int i = 0; i < group->nentries; i++)
		if (group->entries[i].flags & HM_ENTRY_BARRIER)
			first = i + 1;
	group->barrier = first > 0 ? &group->entries[first - 1] : NULL;
	group->nrecords = group->nentries - first;
	group->records = group->nrecords > 0 ? &group->entries[first] : NULL;
}

static int
locate_key(const Datum *values, void *arg)
{
	KeyProbe *probe = arg;

	return hm_key_compare(probe->key, values, probe->wanted);
}

static int
locate_entry(HmEntry *entry, KeyProbe *probe)
{
	Datum values[INDEX_MAX_KEYS];

	hm_key_extract(probe->key, &entry->tuple, values);
	return locate_key(values, probe);
}

/* Add copies of the key's entries in one run to 'group'.  They may span several blocks. */
static void
lookup_in_run(HmReader *reader, const HmRun *run, KeyProbe *probe, HmGroup *group)
{
	const HmStore *store = reader->table->store;

	for (int number = hm_run_seek(store, run, locate_key, probe);
		 number < run->nblocks && locate_key(hm_run_fence(store, run, number), probe) <= 0;
		 number++)
	{
		HmBlock block;
		int low = 0;
		int high;
		int next;

		hm_reader_read_block(reader, run, number, &block);
		for (high = block.nentries; low < high;)
		{
			int middle = low + (high - low) / 2;

			if (locate_entry(&block.entries[middle], probe) < 0)
				low = middle + 1;
			else
				high = middle;
		}
		for (next = low; next < block.nentries && locate_entry(&block.entries[next], probe) == 0;
			 next++)
		{
			HmEntry *entry = &block.entries[next];

			entry->tuple.t_data = heap_copytuple(&entry->tuple)->t_data;
			hm_group_add(group, entry);
		}
		hm_block_free(&block);
	}
}

/* Add the key's loose entries to 'group', skipping other keys with the same hash. */
static void
lookup_loose(HmReader *reader, uint64 hash, KeyProbe *probe, HmGroup *group)
{
	HmDeltaScan scan;

	hm_delta_scan_hash(&scan, reader->table->store, reader->snapshot, hash);
	while (hm_delta_next(&scan))
	{
		HmEntry entry;
		void *memory = hm_delta_read_loose(&scan, &entry);

		CHECK_FOR_INTERRUPTS();
		hm_reader_count_loose(reader);
		if (locate_entry(&entry, probe) == 0)
			hm_group_add(group, &entry);
		else
			pfree(memory);
	}
	hm_delta_end(&scan);
}

void
hm_reader_lookup(HmReader *reader, const Datum *key, HmGroup *group)
{
	HmManifest *manifest = reader->manifest;
	KeyProbe probe = {reader->table->key, key};

	memcpy(group->key, key, probe.key->ncolumns * sizeof(Datum));
	group->nentries = group->capacity = 0;

	if (manifest->loose == HM_LOOSE_UNKNOWN && ++manifest->lookups > LOOKUPS_BEFORE_SURVEY)
		has_loose(reader);
	if (!hm_manifest_is_known_empty(manifest))
	{
		uint64 hash = hm_key_hash(probe.key, key);

		for (int i = 0; i < manifest->nruns; i++)
			if (hm_run_may_have(manifest->runs[i], hash))
				lookup_in_run(reader, manifest->runs[i], &probe, group);
		if (manifest->loose != HM_LOOSE_NONE)
			lookup_loose(reader, hash, &probe, group);
	}
	hm_group_finish(group, reader);
}

bool
hm_reader_visit_block(HmReader *reader, const HmRun *run, int number, bool keep,
					  bool (*visit)(HmEntry *entry, void *arg), void *arg)
{
	bool more = true;
	HmBlock block;

	hm_reader_read_block(reader, run, number, &block);
	for (int i = 0; more && i < block.nentries; i++)
		more = visit(&block.entries[i], arg);
	if (keep)
		pfree(block.entries);
	else
		hm_block_free(&block);
	return more;
}

bool
hm_reader_visit_loose(HmReader *reader, bool keep, bool (*visit)(HmEntry *entry, void *arg),
					  void *arg)
{
	HmDeltaScan scan;
	bool more = true;
	bool any = false;

	if (reader->manifest->loose == HM_LOOSE_NONE)
		return true;
	hm_delta_scan_loose(&scan, reader->table->store, reader->snapshot);
	while (more && hm_delta_next(&scan))
	{
		HmEntry entry;
		void *memory =
			keep ? hm_delta_read_loose(&scan, &entry) : hm_delta_read_tuple(&scan, &entry);

		CHECK_FOR_INTERRUPTS();
		hm_reader_count_loose(reader);
		any = true;
		more = visit(&entry, arg);
		if (!keep)
			pfree(memory);
	}
	hm_delta_end(&scan);
	if (!any)
		reader->manifest->loose = HM_LOOSE_NONE;
	return more;
}

bool
hm_reader_visit(HmReader *reader, bool keep, bool (*visit)(HmEntry *entry, void *arg), void *arg)
{
	const HmManifest *manifest = reader->manifest;

	for (int i = 0; i < manifest->nruns; i++)
		for (int number = 0; number < manifest->runs[i]->nblocks; number++)
			if (!hm_reader_visit_block(reader, manifest->runs[i], number, keep, visit, arg))
				return false;
	return hm_reader_visit_loose(reader, keep, visit, arg);
}

bool
hm_reader_measure(HmReader *reader, int64 max_loose, HmBacklog *backlog)
{
	const HmManifest *manifest = reader->manifest;
	HmDeltaScan scan;
	int64 nloose = 0;

	*backlog = (HmBacklog){
		.oldest = DT_NOEND, .newest = DT_NOBEGIN, .all_pending = manifest->folded_through == NULL};
	for (int i = 0; i < manifest->nruns; i++)
	{
		backlog->entries += manifest->runs[i]->nentries;
		backlog->bytes += manifest->runs[i]->nbytes;
		backlog->oldest = Min(backlog->oldest, manifest->runs[i]->shared.arrival.sent_at);
		backlog->newest = Max(backlog->newest, manifest->runs[i]->shared.arrival.sent_at);
		backlog->all_pending &= !manifest->runs[i]->has_barriers;
	}
	if (!has_loose(reader))
		return true;

	backlog->all_pending = false; /* not worth opening them to see */
	hm_delta_scan_loose(&scan, reader->table->store, reader->snapshot);
	for (; nloose < max_loose && hm_delta_next(&scan); nloose++)
	{
		CHECK_FOR_INTERRUPTS();
		backlog->bytes += (int64) toast_datum_size(hm_delta_payload(&scan));
		backlog->oldest = Min(backlog->oldest, hm_delta_sent_at(&scan));
		backlog->newest = Max(backlog->newest, hm_delta_sent_at(&scan));
	}
	hm_delta_end(&scan);
	backlog->entries += nloose;
	return nloose < max_loose;
}
