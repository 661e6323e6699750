/*
 * rebuild.c
 *	  Finding and rewriting what is out of order, or under the wrong hash.
 *
 * Each part is gone through twice by the same code: to look, under no lock of its own, and only if
 * that finds something, to mend.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "compact/new_index.h"
#include "compact/rebuild.h"
#include "storage/history.h"
#include "storage/marks.h"
#include "storage/run_walk.h"
#include "storage/run_writer.h"
#include "storage/space.h"
#include "table/cache.h"
#include "table/locks.h"
#include "table/xact.h"

typedef struct Rebuild
{
	HmTable *table;
	HmStore from; /* reads what was stamped under any hashing */
	Snapshot snapshot;
	CommandId cid;
	bool mend;
	MemoryContext per_item;

	/* Of a compaction that is under way in slices */
	HmInstant round;
	HmSliceProgress progress;
} Rebuild;

static MemoryContext
next_item(Rebuild *rebuild)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(rebuild->per_item);
	return MemoryContextSwitchTo(rebuild->per_item);
}

/* Does the scan's row belong to the table's current generation, and carry its current stamps? */
static bool
is_stored_as_now(const Rebuild *rebuild, const HmDeltaScan *scan)
{
	const HmStore *store = rebuild->table->store;

	return rebuild->from.id == store->id &&
		   hm_payload_has_stamp(hm_delta_payload(scan), store, store->rule_stamp);
}

/* An origin that stores an entry again with the instant that it had. */
static HmOrigin
origin_of(const Rebuild *rebuild, const HmEntry *entry)
{
	return (HmOrigin){rebuild->table->store, rebuild->cid,
					  entry->stored_at != HM_INSTANT_OWN ? entry->stored_at : HM_INSTANT_NONE,
					  (entry->flags & HM_ENTRY_BARRIER) ? InvalidTransactionId : entry->xmin};
}

static bool
is_in_slices(const Rebuild *rebuild, const HmRun *run)
{
	return rebuild->progress.key != NULL && !run->is_bottom &&
		   run->shared.stored_at < rebuild->round;
}

/* How many of a run's first entries the base accounts for, by the order in which it was written */
static int64
entries_folded(const Rebuild *rebuild, const HmRun *run)
{
	const HmSliceProgress *progress = &rebuild->progress;
	Datum key[INDEX_MAX_KEYS];

	if (!is_in_slices(rebuild, run))
		return 0;
	for (int i = 0; i < progress->nruns; i++)
		if (progress->runs[i].run == run->id)
			return progress->runs[i].entries;
	hm_key_extract(rebuild->from.key, progress->key, key);
	return hm_run_count_through(&rebuild->from, run, key, rebuild->snapshot);
}

/* Is an entry of the run on the side of the progress key that it was on? */
static bool
is_on_its_side(const Rebuild *rebuild, const HmRun *run, const Datum *key, bool was_folded)
{
	Datum through[INDEX_MAX_KEYS];

	if (!is_in_slices(rebuild, run))
		return true;
	hm_key_extract(rebuild->from.key, rebuild->progress.key, through);
	return (hm_key_compare(rebuild->from.key, key, through) <= 0) == was_folded;
}

/*
 * Check a run against the key's present order and hash: the order of its entries, the filter, and
 * that the progress key still divides folded entries from the rest.
 */
static bool
run_is_in_order(const Rebuild *rebuild, const HmRun *run)
{
	int64 folded = entries_folded(rebuild, run);
	HmRunWalk walk;
	bool sound = true;

	hm_run_walk_begin(&walk, &rebuild->from, run, rebuild->snapshot);
	while (sound && hm_run_walk_next(&walk))
		sound = walk.in_order && hm_run_walk_is_in_filter(&walk) &&
				is_on_its_side(rebuild, run, walk.key, walk.place < folded);
	return sound;
}

/*
 * Sort a run's entries in the key's present order, leaving out those that are folded.  Each
 * row of the sort has the key, the entry's position in the run, and its xmin and stored form.
 */
static HmSort *
sort_run(const Rebuild *rebuild, const HmRun *run)
{
	HmKey *definition = rebuild->from.key;
	HmSort *sort = hm_key_sort_begin(definition, 2, (Oid[]){INT8OID, BYTEAOID}, 1, false,
									 maintenance_work_mem / 2);
	int64 folded = entries_folded(rebuild, run);
	StringInfoData packed;
	HmRunWalk walk;

	initStringInfo(&packed);
	hm_run_walk_begin(&walk, &rebuild->from, run, rebuild->snapshot);
	while (hm_run_walk_next(&walk))
	{
		Datum values[INDEX_MAX_KEYS + 2];

		if (walk.place < folded)
			continue;
		resetStringInfo(&packed);
		appendStringInfoSpaces(&packed, MAXIMUM_ALIGNOF);
		hm_payload_put(&packed, &walk.entry.xmin, sizeof(TransactionId));
		hm_entry_put(&packed, &walk.entry);
		SET_VARSIZE(packed.data, packed.len);
		memcpy(values, walk.key, definition->ncolumns * sizeof(Datum));
		values[definition->ncolumns] = Int64GetDatum(walk.place);
		values[definition->ncolumns + 1] = PointerGetDatum(packed.data);
		hm_sort_put(sort, values, NULL);
	}
	return sort;
}

/*
 * Replace a run by a sorted one.  A key's entries keep their order, and the new run numbers its
 * arrival steps from where the old one did.
 */
static void
rewrite_run(const Rebuild *rebuild, HmDeltaScan *scan, const HmRun *run)
{
	HmKey *definition = rebuild->from.key;
	HmOrigin origin = origin_of(rebuild, &run->shared);
	HmSort *sort = sort_run(rebuild, run);
	HmRunWriter *writer;
	TupleTableSlot *row;

	/* A bottom run becomes one of the delta, which any round takes. */
	origin.instant += run->is_bottom;
	writer = hm_run_writer_begin(&origin, run->level, NULL);
	for (int64 count = 0; (row = hm_sort_next(sort)) != NULL; count++)
	{
		struct varlena *packed = PG_DETOAST_DATUM_COPY(row->tts_values[definition->ncolumns + 1]);
		HmPayloadReader reader = {.next = (char *) packed + MAXIMUM_ALIGNOF,
								  .end = (char *) packed + VARSIZE(packed)};
		HmEntry entry = run->shared;

		entry.arrival.step += count;
		entry.xmin = *(TransactionId *) hm_payload_get(&reader, sizeof(TransactionId));
		hm_entry_get(&reader, &entry);
		hm_run_writer_add(writer, &entry, hm_key_hash(definition, row->tts_values));
		pfree(packed);
	}
	hm_sort_end(sort);
	if (run->repacked)
		hm_visit_commits_of_row(scan, false, hm_run_writer_add_commit, writer);
	hm_run_writer_end(writer);
	hm_run_delete(scan, rebuild->cid);
}

/*
 * Read the progress row, and check or mend it.  Returns whether it was out of place, as do the
 * other functions that rebuild something.
 *
 * A long round's progress is a key, which means nothing in a new order.  So mending restarts the
 * round from the first key, and removes the folded records from the round's runs.
 */
static bool
rebuild_progress(Rebuild *rebuild)
{
	bool found = false;
	HmDeltaScan scan;

	hm_delta_scan_directory(&scan, &rebuild->from, rebuild->snapshot);
	while (hm_delta_next(&scan))
	{
		if (hm_delta_id(&scan) != HM_PROGRESS_ID)
			continue;
		rebuild->round = hm_delta_instant(&scan);
		rebuild->progress = hm_delta_read_progress(&scan);
		found |= !is_stored_as_now(rebuild, &scan);
		if (!rebuild->mend)
			continue;
		hm_side_delete(&scan.rows, rebuild->cid);
		hm_delta_add_progress(rebuild->table->store, rebuild->cid, rebuild->round,
							  &(HmSliceProgress){0});
	}
	hm_delta_end(&scan);
	return found;
}

static bool
overlaps_another(const Rebuild *rebuild, const HmRun *run, List *earlier)
{
	HmKey *definition = rebuild->from.key;
	ListCell *cell;

	foreach (cell, earlier)
		if (hm_key_compare(definition, run->first_key, ((HmRun *) lfirst(cell))->last_key) <= 0 &&
			hm_key_compare(definition, run->last_key, ((HmRun *) lfirst(cell))->first_key) >= 0)
			return true;
	return false;
}

static bool
rebuild_runs(Rebuild *rebuild)
{
	List *bottom = NIL; /* those that stay */
	bool found = false;
	HmDeltaScan scan;

	hm_delta_scan_directory(&scan, &rebuild->from, rebuild->snapshot);
	while ((rebuild->mend || !found) && hm_delta_next(&scan))
	{
		MemoryContext caller;
		HmRun *run;
		bool sound;

		if (hm_delta_id(&scan) == HM_PROGRESS_ID)
			continue;
		caller = next_item(rebuild);
		run = hm_run_read_header(&scan, hm_delta_is_bottom(&scan) ? caller : CurrentMemoryContext);
		sound = is_stored_as_now(rebuild, &scan) && run_is_in_order(rebuild, run) &&
				!(run->is_bottom && overlaps_another(rebuild, run, bottom));
		found |= !sound;
		if (rebuild->mend && (!sound || entries_folded(rebuild, run) > 0))
			rewrite_run(rebuild, &scan, run);
		MemoryContextSwitchTo(caller);
		if (sound && run->is_bottom)
			bottom = lappend(bottom, run);
	}
	hm_delta_end(&scan);
	return found;
}

static bool
rebuild_loose(Rebuild *rebuild)
{
	HmKey *definition = rebuild->from.key;
	bool found = false;
	HmDeltaScan scan;

	hm_delta_scan_loose(&scan, &rebuild->from, rebuild->snapshot);
	while ((rebuild->mend || !found) && hm_delta_next(&scan))
	{
		MemoryContext caller = next_item(rebuild);
		Datum key[INDEX_MAX_KEYS];
		HmEntry entry;
		uint64 hash;
		bool sound;

		hm_delta_read_loose(&scan, &entry);
		hm_key_extract(definition, &entry.tuple, key);
		hash = hm_key_hash(definition, key);
		sound = is_stored_as_now(rebuild, &scan) && hm_delta_is_under_hash(&scan, hash);
		found |= !sound;
		if (rebuild->mend && !sound)
		{
			HmOrigin origin = origin_of(rebuild, &entry);
			ItemPointerData tid = hm_delta_add_loose(&origin, &entry, hash);

			if (entry.stored_at == HM_INSTANT_OWN && !(entry.flags & HM_ENTRY_BARRIER))
				hm_remember_loose(hm_table_xact(rebuild->table->relid), tid);
			hm_side_delete(&scan.rows, rebuild->cid);
		}
		MemoryContextSwitchTo(caller);
	}
	hm_delta_end(&scan);
	return found;
}

/*
 * Combine two sets of marks for one key; a second is written when the first is not found under its
 * old hash.  Keep the newer set, with whichever tombstone has the greater ordering value.
 */
static List *
combine_marks(List *older, List *newer, void *arg)
{
	const HmTable *table = arg;
	HmMark *earlier = hm_marks_tombstone(older);
	HmMark *later = hm_marks_tombstone(newer);

	if (earlier == NULL ||
		(later != NULL && hm_compare_ordering(table->merger, later->values, earlier->values) >= 0))
		return newer;
	return lappend(list_delete_ptr(newer, later), earlier);
}

static bool
rebuild_marks(Rebuild *rebuild)
{
	bool found = false;
	HmMarksScan scan;

	hm_marks_scan(&scan, &rebuild->from, rebuild->snapshot);
	while ((rebuild->mend || !found) && hm_marks_next(&scan))
	{
		MemoryContext caller = next_item(rebuild);
		bool sound = hm_marks_are_in_place(&scan, rebuild->snapshot);

		found |= !sound;
		if (rebuild->mend && !sound)
			hm_marks_put_in_place(&scan, combine_marks, rebuild->table, rebuild->cid);
		MemoryContextSwitchTo(caller);
	}
	hm_marks_end(&scan);
	return found;
}

/*
 * Check all that is stored for the table, reading the delta of generation 'store_id', under the
 * latest snapshot.  Returns whether anything was out of place.  With 'mend', store that again; the
 * caller must then have shut out writers and compaction.
 */
static bool
go_through(Relation rel, int64 store_id, bool mend)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge rebuild", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmTable *table = hm_table_get(rel);
	Rebuild rebuild = {table, *table->store, .mend = mend};
	bool found;

	rebuild.from.id = store_id;
	rebuild.from.any_hashing = true;
	rebuild.per_item = AllocSetContextCreate(context, "hudimerge item", ALLOCSET_DEFAULT_SIZES);

	/* The snapshot sees all earlier records, and none that is written here. */
	hm_xact_flush(table->relid);
	CommandCounterIncrement();
	rebuild.snapshot = RegisterSnapshot(GetLatestSnapshot());
	rebuild.cid = GetCurrentCommandId(mend);
	PushActiveSnapshot(rebuild.snapshot);

	found = rebuild_progress(&rebuild);
	found |= rebuild_runs(&rebuild);
	found |= rebuild_loose(&rebuild);
	found |= rebuild_marks(&rebuild);
	found |= hm_history_rehash(&rebuild.from, rebuild.snapshot, mend);

	PopActiveSnapshot();
	UnregisterSnapshot(rebuild.snapshot);
	if (mend)
	{
		if (table->store->logged)
			hm_epochs_close(table->store, hm_page_counts(table->relid));
		hm_table_invalidate(rel);
		CommandCounterIncrement();
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return found;
}

bool
hm_rebuild_storage(Relation rel)
{
	if (!go_through(rel, hm_table_get(rel)->store->id, false))
		return false;
	LockRelation(rel, ShareLock);
	hm_lock_compaction(RelationGetRelid(rel), true);
	return go_through(rel, hm_table_get(rel)->store->id, true);
}

void
hm_adopt_generation(Relation rel, int64 store_id)
{
	go_through(rel, store_id, true);
}

void
hm_follow_key_change(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessExclusiveLock);

	if (rel == NULL)
		return;
	if (hm_is_table(rel) && hm_table_has_key(hm_table_get(rel)))
	{
		hm_table_invalidate(rel);
		hm_rebuild_storage(rel);
		if (RelationIsPermanent(rel))
			hm_commits_add_key_change(hm_table_get(rel)->store);
	}
	relation_close(rel, NoLock);
}

static void
note_for_rebuild(Oid relid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	hm_xact()->reindexed = list_append_unique_oid(hm_xact()->reindexed, relid);
	MemoryContextSwitchTo(caller);
}

void
hm_note_reindexed(const HmTable *table, bool is_key)
{
	if (is_key ? hm_key_can_change(table->key) : hm_table_is_sorted(table))
	{
		note_for_rebuild(table->relid);
		hm_table_xact(table->relid)->key_was_reindexed |= is_key;
	}
}

void
hm_note_made_valid(const HmTable *table)
{
	if (!hm_table_has_key(table))
		return;
	note_for_rebuild(table->relid);
	hm_table_xact(table->relid)->index_was_made_valid = true;
}

bool
hm_rebuild_reindexed(void)
{
	List *relids = hm_current_xact != NULL ? hm_current_xact->reindexed : NIL;
	bool rebuilt = false;
	ListCell *cell;

	if (relids != NIL)
		hm_current_xact->reindexed = NIL;
	foreach (cell, relids)
	{
		Relation rel = try_relation_open(lfirst_oid(cell), AccessShareLock);

		if (rel == NULL)
			continue;
		if (hm_is_table(rel) && hm_table_has_key(hm_table_get(rel)))
		{
			HmTableXact *table_xact = hm_table_xact(lfirst_oid(cell));

			rebuilt |= table_xact->key_was_reindexed && hm_rebuild_storage(rel);
			if (table_xact->index_was_made_valid)
			{
				hm_fold_what_cannot_wait(rel);
				rebuilt = true;
			}
			if (!IsSubTransaction())
				table_xact->key_was_reindexed = table_xact->index_was_made_valid = false;
			rebuilt |= hm_write_missing_parts(rel);
		}
		relation_close(rel, NoLock);
	}
	return rebuilt;
}

void
hm_rebuild_at_subtransaction_abort(void)
{
	List *table_xacts = hm_table_xacts();
	ListCell *cell;

	foreach (cell, table_xacts)
	{
		const HmTableXact *table_xact = lfirst(cell);

		if (table_xact->key_was_reindexed || table_xact->index_was_made_valid)
			note_for_rebuild(table_xact->relid);
	}
	list_free(table_xacts);
}
