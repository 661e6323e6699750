/*
 * pass.c
 *	  An overlay for a few keys, for as much of a range as is read, or for the whole table.
 *
 * The first two are thrown away after their pass.  The third is kept with the manifest, so it pays
 * on the inner side of a join, or in a backend whose snapshots stay equal.  A scan switches to it
 * once the small overlays have cost about as much as it would.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/cost.h"
#include "index/named_keys.h"
#include "index/pass.h"
#include "read/serializable.h"
#include "table/key_index.h"

/*
 * A scan may look up this many named keys over all its passes, and one more for each state in the
 * bottom runs and for so many entries in the delta's.
 */
#define MAX_KEYS_LOOKED_UP 10000
#define ENTRIES_PER_KEY_LOOKED_UP 4
#define MAX_KEYS_AT_ONCE 1000000

/* It may read this many ranges at any cost. */
#define FREE_RANGES 8

/* A search decodes few of the entries in the blocks that it reads. */
#define ENTRIES_READ_PER_COST 8

HmIndexScan *
hm_index_scan_create(IndexScanDesc scan, const IndexAmRoutine *index)
{
	MemoryContext context = GetMemoryChunkContext(scan);
	HmIndexScan *state;
	HmReader reader;
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool merges;

	merges = hm_reader_open(&reader, scan->heapRelation, scan->xs_snapshot);
	MemoryContextSwitchTo(caller);
	if (!merges)
		return NULL;
	state = MemoryContextAllocZero(context, MAXALIGN(sizeof(HmIndexScan)) +
												(scan->numberOfKeys + scan->numberOfOrderBys) *
													sizeof(ScanKeyData));
	state->reader = reader;
	hm_reader_count(&state->reader, &state->counts, context);
	state->context = context;
	state->index = index;
	state->index_only = scan->xs_want_itup;
	state->keys = (ScanKey) ((char *) state + MAXALIGN(sizeof(HmIndexScan)));
	state->distances = state->keys + scan->numberOfKeys;
	state->pass = AllocSetContextCreate(context, "hudimerge index scan", ALLOCSET_SMALL_SIZES);
	return state;
}

/* Return the scan's indexer, creating it on first use. */
static HmIndexer *
indexer_of(HmIndexScan *state, IndexScanDesc scan)
{
	if (state->indexer == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(
			AllocSetContextCreate(state->context, "hudimerge indexer", ALLOCSET_SMALL_SIZES));

		state->indexer =
			hm_indexer_create(scan->indexRelation, state->reader.rel, state->reader.table);
		state->indexer->distances = state->distances;
		state->indexer->ndistances = scan->numberOfOrderBys;
		MemoryContextSwitchTo(caller);
	}
	return state->indexer;
}

/* Return the whole table's overlay, and count the work of building it once for this scan. */
static HmOverlay *
whole_overlay(HmIndexScan *state)
{
	if (state->whole == NULL)
	{
		state->whole = hm_overlay_of_table(&state->reader);
		hm_read_counts_add(&state->counts, &state->whole->counts);
	}
	return state->whole;
}

/* Count one more range.  Have the scan's passes so far cost less than merging the whole delta? */
static bool
ranges_still_pay(HmIndexScan *state)
{
	const HmManifest *manifest = state->reader.manifest;
	int64 blocks_read = manifest->nbottom > 0 ? state->ranges_read : 0;

	return ++state->ranges_read <= FREE_RANGES ||
		   state->counts.records_read + HM_COST_OF_MERGE * state->counts.records_merged +
				   HM_COST_OF_BLOCK * blocks_read <
			   HM_COST_OF_MERGE *
				   (hm_manifest_entries_in_runs(manifest) + manifest->bottom_entries);
}

/*
 * Choose the overlay for a pass over the primary key: the whole table's if it exists already, else
 * one for the named keys, else an empty one that is to grow along the range, in which case '*grows'
 * is set.  Falls back on the whole table's when the small ones have cost too much.
 *
 * Returns NULL if nothing that the pass can meet is pending.
 */
static HmOverlay *
overlay_for_primary_key(HmIndexScan *state, IndexScanDesc scan, bool *grows)
{
	HmReader *reader = &state->reader;
	int64 max_keys = MAX_KEYS_LOOKED_UP + reader->manifest->bottom_entries +
					 hm_manifest_entries_in_runs(reader->manifest) / ENTRIES_PER_KEY_LOOKED_UP;
	Datum *points;
	int64 npoints;

	if (hm_manifest_is_known_empty(reader->manifest))
		return NULL;
	if (reader->manifest->overlay != NULL)
		return whole_overlay(state);
	npoints =
		hm_named_keys(scan->indexRelation, state->keys, scan->numberOfKeys, reader->table->key,
					  Min(max_keys - state->keys_looked_up, MAX_KEYS_AT_ONCE), &points);
	if (npoints >= 0)
	{
		state->keys_looked_up += npoints;
		return hm_overlay_of_keys(reader, points, npoints);
	}
	if (hm_reader_is_empty(reader))
		return NULL;
	*grows = state->keys_looked_up < max_keys && ranges_still_pay(state);
	return *grows ? hm_overlay_create() : whole_overlay(state);
}

/*
 * Add the work of the scan's earlier passes to the manifest, and say whether searches under equal
 * snapshots have still cost less than an overlay of the whole table, sorted for the index.
 */
static bool
searches_still_pay(HmIndexScan *state)
{
	int64 work = state->counts.records_read / ENTRIES_READ_PER_COST + state->searcher.rows_met +
				 HM_COST_OF_MERGE * (state->counts.records_merged + state->searcher.rows_looked_up);

	state->reader.manifest->searches += work - state->work_charged;
	state->work_charged = work;
	return hm_another_search_pays(&state->reader);
}

/*
 * Prepare a pass over a secondary btree, and return the records that no part has.  A scan's first
 * pass sorts only those that match, and its second all of them, for the passes that follow.
 * Returns NULL if the pass should use the whole table's overlay.
 */
static const HmLocalPart *
prepare_search(HmIndexScan *state, IndexScanDesc scan, HmIndexKeys *keys)
{
	HmIndexer *indexer = indexer_of(state, scan);

	if (state->reader.manifest->overlay != NULL || !hm_table_defers(state->reader.table) ||
		!searches_still_pay(state))
		return NULL;
	if (state->searcher.reader == NULL)
	{
		MemoryContextSwitchTo(GetMemoryChunkContext(indexer));
		state->searcher = (HmSearcher){
			&state->reader, indexer, CurrentMemoryContext,
			MakeSingleTupleTableSlot(state->reader.table->rule->desc, &TTSOpsBufferHeapTuple),
			hm_sieve_create(&state->reader)};
		MemoryContextSwitchTo(state->pass);
		return hm_make_local_part(&state->reader, indexer, keys);
	}
	if (state->local_part == NULL)
	{
		MemoryContextSwitchTo(state->searcher.context);
		state->local_part = hm_make_local_part(&state->reader, indexer, NULL);
		MemoryContextSwitchTo(state->pass);
	}
	return state->local_part;
}

/* Choose the overlay for a pass over an index that is not a btree, and set 'is_sieved'. */
static HmOverlay *
overlay_for_other_index(HmIndexScan *state, IndexScanDesc scan)
{
	HmOverlay *overlay = NULL;

	if (state->sieve == NULL)
	{
		state->condition.indexer = indexer_of(state, scan);
		MemoryContextSwitchTo(GetMemoryChunkContext(state->indexer));
		state->sieve = hm_sieve_create(&state->reader);
		state->slot =
			MakeSingleTupleTableSlot(state->reader.table->rule->desc, &TTSOpsBufferHeapTuple);
		MemoryContextSwitchTo(state->pass);
	}
	hm_condition_set_keys(&state->condition, state->keys, scan->numberOfKeys);
	if (hm_sieve_begin_pass(state->sieve, &state->condition))
		overlay = (scan->numberOfOrderBys > 0 ? hm_sieve_records : hm_sieve_overlay)(state->sieve);
	state->is_sieved = overlay != NULL;
	return state->is_sieved ? overlay : hm_sieve_whole(state->sieve);
}

/*
 * In a serializable transaction, take predicate locks on the keys that a pass over the primary key
 * names.  Returns true if it did, and the index then need take none.
 *
 * The index would lock a leaf page, or all of itself while it is empty.  That would conflict with
 * writers of nearby pending keys too, since each of those gets an index entry when it is first
 * written.
 */
static bool
lock_named_keys(HmIndexScan *state, IndexScanDesc scan)
{
	HmReader *reader = &state->reader;
	Datum *points;
	int64 npoints;

	if (!IsolationIsSerializable() || !hm_index_is_key(reader->table, scan->indexRelation) ||
		hm_reader_is_empty(reader))
		return false;
	npoints = hm_named_keys(scan->indexRelation, state->keys, scan->numberOfKeys,
							reader->table->key, MAX_KEYS_LOOKED_UP, &points);
	for (int64 i = 0; i < npoints; i++)
		hm_predicate_lock_key(reader, &points[i * reader->table->key->ncolumns]);
	return npoints >= 0;
}

/* Set up the merge for one pass.  Returns NULL if the index alone has the right answer. */
static HmIndexMerge *
begin_merge(HmIndexScan *state, IndexScanDesc scan)
{
	Relation index = scan->indexRelation;
	HmIndexKeys *keys = NULL;
	const HmLocalPart *local_part = NULL;
	HmIndexRows *rows;
	HmIndexMerge *merge;
	bool grows = false;

	if (hm_index_is_key(state->reader.table, index))
	{
		HmOverlay *overlay = overlay_for_primary_key(state, scan, &grows);

		if (overlay == NULL)
			return NULL;
		keys = hm_index_keys_prepare(index, state->keys, scan->numberOfKeys);
		rows = hm_index_rows_of_key(overlay, state->reader.table->key);
	}
	else if (hm_reader_is_empty(&state->reader))
		return NULL;
	else if (scan->numberOfOrderBys > 0)
		rows = hm_index_rows_by_distance(overlay_for_other_index(state, scan),
										 indexer_of(state, scan));
	else if (index->rd_rel->relam != BTREE_AM_OID)
		rows = hm_index_rows(overlay_for_other_index(state, scan), indexer_of(state, scan));
	else
	{
		keys = hm_index_keys_prepare(index, state->keys, scan->numberOfKeys);
		local_part = prepare_search(state, scan, keys);
		rows = local_part != NULL ? hm_index_rows_to_grow(state->indexer)
								  : hm_index_rows(whole_overlay(state), state->indexer);
	}

	/*
	 * The planner chooses such scans only for tables that merge on write, but an old snapshot can
	 * still see records from before the table did.
	 */
	if (scan->parallel_scan != NULL || (keys == NULL && index->rd_indam->amcanorder))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("this scan of index \"%s\" cannot merge pending records",
							   RelationGetRelationName(index)),
						errhint("Compact the table, or retry the transaction.")));

	/* Have the btree return its index tuples, which the merge compares with the overlay's rows. */
	if (keys != NULL)
		scan->xs_want_itup = true;
	merge = hm_index_merge_begin(scan, state->index, rows, keys,
								 state->index_only ? indexer_of(state, scan) : state->indexer,
								 state->index_only);
	if (grows)
		hm_index_merge_grow_from(merge, &state->reader);
	if (local_part != NULL)
		hm_index_merge_search_with(merge, &state->searcher, local_part);
	return merge;
}

static void
end_pass(HmIndexScan *state)
{
	if (state->merge != NULL)
		hm_index_merge_end(state->merge);
	state->merge = NULL;
	MemoryContextReset(state->pass);
}

void
hm_index_pass_begin(HmIndexScan *state, IndexScanDesc scan, ScanKey keys, int nkeys,
					ScanKey distances, int ndistances)
{
	MemoryContext caller;

	end_pass(state);
	if (keys != NULL && nkeys > 0)
		memcpy(state->keys, keys, nkeys * sizeof(ScanKeyData));
	if (distances != NULL && ndistances > 0)
		memcpy(state->distances, distances, ndistances * sizeof(ScanKeyData));
	caller = MemoryContextSwitchTo(state->pass);
	state->keys_are_locked = lock_named_keys(state, scan);
	state->merge = begin_merge(state, scan);
	MemoryContextSwitchTo(caller);
}

/* Put the entry that the merge has just returned through the sieve.  Returns false to skip it. */
static bool
keeps_entry(HmIndexScan *state, IndexScanDesc scan)
{
	ItemPointerData tid = scan->xs_heaptid;
	HeapTuple merged = NULL;
	HmSieved result;
	bool again = false;

	if (hm_tid_is_virtual(&tid) && scan->numberOfOrderBys == 0)
		return true;
	if (hm_tid_is_virtual(&tid))
		hm_index_merge_fetch(state->merge, state->slot);
	else if ((result = hm_sieve_tid(state->sieve, &tid)) != HM_SIEVED_UNKNOWN)
		return result == HM_SIEVED_STANDS;
	else if (!GetHeapamTableAmRoutine()->index_fetch_tuple(
				 scan->xs_heapfetch, &tid, state->reader.snapshot, state->slot, &again, NULL))
		return true; /* for the executor to find it dead, and tell the index */
	result = hm_sieve_row(state->sieve, ExecFetchSlotHeapTuple(state->slot, false, NULL),
						  &scan->xs_heaptid, false, &merged);
	ExecClearTuple(state->slot);
	if (result == HM_SIEVED_REPLACED)
		hm_index_merge_replace(state->merge, merged);
	return result != HM_SIEVED_DROPPED;
}

bool
hm_index_pass_next(HmIndexScan *state, IndexScanDesc scan, ScanDirection direction)
{
	if (state->merge == NULL)
		return state->index->amgettuple(scan, direction);
	while (hm_index_merge_next(state->merge, direction))
	{
		if (!state->is_sieved || keeps_entry(state, scan))
			return true;
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

void
hm_index_scan_free(HmIndexScan *state)
{
	end_pass(state);
	hm_reader_close(&state->reader);
	MemoryContextDelete(state->pass);
	if (state->indexer != NULL)
		MemoryContextDelete(GetMemoryChunkContext(state->indexer));
	bms_free(state->counts.runs_read);
	pfree(state);
}
