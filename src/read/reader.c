/*
 * reader.c
 *	  Visiting the entries of a key, of a run, and the loose ones.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "read/bottom.h"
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
	HmKeyPoint point;
	HmEntryVisitor visit;
	void *arg;
	bool state_is_hidden; /* from everyone, by a barrier */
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

static void
note_many_runs(const HmTable *table)
{
	HmTableXact *table_xact = hm_table_xact_if_any(table->relid);

	if (table_xact != NULL && table_xact->nruns > HM_MANY_OWN_RUNS)
		table_xact->reads_many_own_runs = true;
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
	reader->kept = NULL;
	reader->manifest = hm_manifest_acquire(reader->table, snapshot, &reader->pin);
	if (unlikely(reader->manifest->nruns > HM_MANY_OWN_RUNS))
		note_many_runs(reader->table);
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

void
hm_reader_read_block(HmReader *reader, const HmRun *run, int number, HmBlock *block)
{
	HmReadCounts *counts = reader->counts;
	MemoryContext caller;

	CHECK_FOR_INTERRUPTS();
	hm_run_read_block(reader->table->store, run, number, reader->snapshot, block);
	if (counts == NULL || run->is_bottom)
		return;
	caller = MemoryContextSwitchTo(counts->context);
	counts->runs_read =
		bms_add_member(counts->runs_read, hm_manifest_find(reader->manifest, run->id));
	counts->records_read += block->node.nitems;
	MemoryContextSwitchTo(caller);
}

void
hm_reader_scan_loose(const HmReader *reader, HmDeltaScan *scan)
{
	HmTableXact *table_xact = hm_table_xact_if_any(reader->table->relid);

	Assert(reader->manifest->loose != HM_LOOSE_NONE);
	if (table_xact != NULL && table_xact->nloose > 0)
		table_xact->reads_own_loose = true;
	hm_delta_scan(scan, reader->table->store, reader->snapshot, reader->manifest->epochs,
				  HM_SCAN_LOOSE, 0);
}

/* Does the snapshot see any loose entry?  The answer is cached in the manifest. */
static bool
has_loose(HmReader *reader)
{
	HmManifest *manifest = reader->manifest;

	if (manifest->loose == HM_LOOSE_UNKNOWN)
	{
		HmDeltaScan scan;

		hm_reader_scan_loose(reader, &scan);
		manifest->loose = hm_delta_next(&scan) ? HM_LOOSE_SOME : HM_LOOSE_NONE;
		hm_delta_end(&scan);
		if (manifest->loose == HM_LOOSE_SOME)
			hm_table_wants_compactor(reader->table);
	}
	return manifest->loose == HM_LOOSE_SOME;
}

bool
hm_reader_has_no_delta(HmReader *reader)
{
	return reader->manifest->nruns == 0 && !has_loose(reader);
}

bool
hm_reader_is_empty(HmReader *reader)
{
	return reader->manifest->nbottom == 0 && hm_reader_has_no_delta(reader);
}

static void
visit_entry(KeyProbe *probe, HmEntry *entry)
{
	probe->state_is_hidden |= (entry->flags & HM_ENTRY_BARRIER) && !hm_entry_is_own(entry) &&
							  entry->arrival.instant > HM_INSTANT_OF_STATES;
	probe->visit(entry, probe->arg);
}

static bool
has_key(HmEntry *entry, KeyProbe *probe)
{
	Datum values[INDEX_MAX_KEYS];

	hm_key_extract(probe->point.definition, &entry->tuple, values);
	return hm_locate_point(values, &probe->point) == 0;
}

HeapTuple
hm_kept_record(const HmKeptBlocks *kept, ItemPointer tid)
{
	for (int i = 0; i < kept->count && hm_tid_kind(tid) == HM_TID_IN_RUN; i++)
	{
		const HmBlock *block = &kept->blocks[i];
		uint64 index = hm_tid_number(tid) - block->first_tid;

		if (kept->runs[i] != 0 && index < (uint64) block->node.nitems)
			return hm_payload_copy_tuple(hm_node_item(&block->node, (int) index));
	}
	return NULL;
}

static int
locate_entry(const HmBlock *block, int index, KeyProbe *probe)
{
	Datum values[INDEX_MAX_KEYS];
	HmEntry entry;

	hm_block_entry(block, index, &entry);
	hm_key_extract(probe->point.definition, &entry.tuple, values);
	return hm_locate_point(values, &probe->point);
}

/*
 * Take out the kept block of the manifest's run at 'place', if the key's entries can begin nowhere
 * else.  It is out while in use, as a visitor may look the key up again.
 */
static bool
take_kept_block(HmReader *reader, int place, KeyProbe *probe, HmBlock *block)
{
	const HmRun *run = reader->manifest->runs[place];
	HmKeptBlocks *kept = reader->kept;

	if (kept == NULL || place >= kept->count || kept->runs[place] != run->id)
		return false;
	*block = kept->blocks[place];
	block->run = run;
	if (locate_entry(block, 0, probe) >= 0 ||
		locate_entry(block, block->node.nitems - 1, probe) < 0)
		return false;
	kept->runs[place] = 0;
	return true;
}

/* Keep a block of one page in place of the run's last, or else free it. */
static void
give_up_block(HmReader *reader, int place, HmBlock *block)
{
	HmKeptBlocks *kept = reader->kept;

	if (kept == NULL || place >= HM_MAX_KEPT_BLOCKS || block->run->fences != NULL ||
		block->node.end > block->node.page + 1)
	{
		hm_block_free(block);
		return;
	}
	if (kept->runs[place] != 0)
		hm_block_free(&kept->blocks[place]);
	kept->runs[place] = block->run->id;
	kept->blocks[place] = *block;
	kept->count = Max(kept->count, place + 1);
}

static void
read_block_to_keep(HmReader *reader, const HmRun *run, int number, HmBlock *block)
{
	MemoryContext caller =
		MemoryContextSwitchTo(reader->kept != NULL ? reader->kept->context : CurrentMemoryContext);

	hm_reader_read_block(reader, run, number, block);
	MemoryContextSwitchTo(caller);
}

/* Returns whether the key's entries may go on in the next block. */
static bool
visit_in_block(HmReader *reader, const HmBlock *block, KeyProbe *probe)
{
	for (int next =
			 hm_block_search(reader->table->store, block, false, hm_locate_point, &probe->point);
		 next < block->node.nitems; next++)
	{
		HmEntry entry;

		hm_block_entry(block, next, &entry);
		if (!has_key(&entry, probe))
			return false;
		visit_entry(probe, &entry);
	}
	return true;
}

/* Other keys can have the same hash. */
static void
visit_under_hash(HmReader *reader, uint64 hash, KeyProbe *probe)
{
	HmDeltaScan scan;

	hm_delta_scan(&scan, reader->table->store, reader->snapshot, reader->manifest->epochs,
				  HM_SCAN_HASH, hash);
	while (hm_delta_next(&scan))
	{
		HmEntry entry;
		void *memory = hm_delta_read_loose(&scan, &entry);

		CHECK_FOR_INTERRUPTS();
		hm_reader_count_loose(reader);
		if (has_key(&entry, probe))
			visit_entry(probe, &entry);
		pfree(memory);
	}
	hm_delta_end(&scan);
}

/* Comparing with a run's ends costs less than a look at its filter, if that is on a page. */
static bool
run_may_have(const HmStore *store, const HmRun *run, KeyProbe *probe, uint64 hash)
{
	return (run->filter != NULL || (hm_locate_point(run->first_key, &probe->point) <= 0 &&
									hm_locate_point(run->last_key, &probe->point) >= 0)) &&
		   hm_run_may_have(store, run, hash);
}

/* A key's entries in one run may span several blocks. */
static void
visit_in_run(HmReader *reader, int place, KeyProbe *probe, uint64 hash)
{
	const HmStore *store = reader->table->store;
	const HmRun *run = reader->manifest->runs[place];
	HmBlock block;

	if (!take_kept_block(reader, place, probe, &block))
	{
		int number = run_may_have(store, run, probe, hash)
						 ? hm_run_seek(store, run, hm_locate_point, &probe->point)
						 : run->nblocks;

		if (number >= run->nblocks)
			return;
		read_block_to_keep(reader, run, number, &block);
	}
	while (visit_in_block(reader, &block, probe) && (int) block.node.end < run->nblocks)
	{
		int next = (int) block.node.end;

		hm_block_free(&block);
		read_block_to_keep(reader, run, next, &block);
	}
	give_up_block(reader, place, &block);
}

void
hm_reader_visit_key(HmReader *reader, const Datum *key, bool for_barriers, HmEntryVisitor visit,
					void *arg)
{
	HmManifest *manifest = reader->manifest;
	KeyProbe probe = {{reader->table->key, key}, visit, arg};
	bool is_folded = hm_reader_has_folded(reader, key);
	HmEntry state;
	uint64 hash;

	if (manifest->loose == HM_LOOSE_UNKNOWN && ++manifest->lookups > LOOKUPS_BEFORE_SURVEY)
		has_loose(reader);
	if (hm_manifest_is_known_empty(manifest))
		return;
	hash = hm_key_hash(reader->table->key, key);
	for (int i = 0; i < manifest->nruns; i++)
	{
		const HmRun *run = manifest->runs[i];

		if ((!for_barriers || run->has_barriers) &&
			!(is_folded && run->shared.stored_at < manifest->folded_before))
			visit_in_run(reader, i, &probe, hash);
	}
	if (manifest->loose != HM_LOOSE_NONE)
		visit_under_hash(reader, hash, &probe);
	if (!for_barriers && !probe.state_is_hidden &&
		hm_bottom_lookup(reader->table, manifest, key, NULL, &state))
	{
		state.is_copy = false;
		visit(&state, arg);
		pfree(state.tuple.t_data);
	}
}

/* An HmKeyLocator for the keys that the round under way has yet to fold */
static int
reader_locate_unfolded(const Datum *key, void *reader)
{
	return hm_reader_has_folded(reader, key) ? -1 : 0;
}

int
hm_reader_first_block(HmReader *reader, const HmRun *run)
{
	if (reader->manifest->folded_through == NULL || run->is_bottom ||
		run->shared.stored_at >= reader->manifest->folded_before)
		return 0;
	return hm_run_seek(reader->table->store, run, reader_locate_unfolded, reader);
}

void
hm_reader_visit_run(HmReader *reader, const HmRun *run, HmEntryVisitor visit, void *arg)
{
	HmBlock block;

	for (int number = hm_reader_first_block(reader, run); number < run->nblocks;
		 number = (int) block.node.end)
	{
		hm_reader_read_block(reader, run, number, &block);
		for (int i = 0; i < block.node.nitems; i++)
		{
			HmEntry entry;

			hm_block_entry(&block, i, &entry);
			visit(&entry, arg);
		}
		hm_block_free(&block);
	}
}

void
hm_reader_visit_loose(HmReader *reader, HmEntryVisitor visit, void *arg)
{
	HmDeltaScan scan;
	bool any = false;

	if (reader->manifest->loose == HM_LOOSE_NONE)
		return;
	hm_reader_scan_loose(reader, &scan);
	while (hm_delta_next(&scan))
	{
		HmEntry entry;
		void *memory = hm_delta_read_loose(&scan, &entry);

		CHECK_FOR_INTERRUPTS();
		hm_reader_count_loose(reader);
		any = true;
		visit(&entry, arg);
		pfree(memory);
	}
	hm_delta_end(&scan);
	if (!any)
		reader->manifest->loose = HM_LOOSE_NONE;
}

bool
hm_reader_measure(HmReader *reader, int64 max_loose, HmBacklog *backlog)
{
	const HmManifest *manifest = reader->manifest;
	int64 own_xid = (int64) U64FromFullTransactionId(GetTopFullTransactionIdIfAny());
	HmDeltaScan scan;

	*backlog = (HmBacklog){.folded = manifest->folded_entries,
						   .oldest = DT_NOEND,
						   .newest = DT_NOBEGIN,
						   .all_pending = manifest->folded_through == NULL};
	for (int i = 0; i < manifest->nruns; i++)
	{
		backlog->entries += manifest->runs[i]->nentries;
		backlog->bytes += manifest->runs[i]->nbytes;
		backlog->oldest = Min(backlog->oldest, manifest->runs[i]->shared.arrival.sent_at);
		backlog->newest = Max(backlog->newest, manifest->runs[i]->shared.arrival.sent_at);
		backlog->all_pending &= !manifest->runs[i]->has_barriers && !manifest->runs[i]->has_states;
		if (manifest->runs[i]->shared.stored_at == HM_INSTANT_OWN)
		{
			backlog->own_entries += manifest->runs[i]->nentries;
			backlog->own_runs++;
		}
	}
	if (!has_loose(reader))
		return true;

	backlog->all_pending = false; /* not worth opening them to see */
	hm_reader_scan_loose(reader, &scan);
	for (; backlog->loose < max_loose && hm_delta_next(&scan); backlog->loose++)
	{
		CHECK_FOR_INTERRUPTS();
		backlog->loose_bytes += (int64) toast_datum_size(hm_delta_payload(&scan));
		backlog->oldest = Min(backlog->oldest, hm_delta_sent_at(&scan));
		backlog->newest = Max(backlog->newest, hm_delta_sent_at(&scan));
		backlog->own_loose += own_xid != 0 && hm_delta_writer(&scan) == own_xid;
	}
	hm_delta_end(&scan);
	backlog->entries += backlog->loose;
	backlog->own_entries += backlog->own_loose;
	backlog->bytes += backlog->loose_bytes;
	return backlog->loose < max_loose;
}
