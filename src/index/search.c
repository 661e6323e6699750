/*
 * search.c
 *	  Merging the keys that a scan of a secondary btree meets.
 */
#include "postgres.h"

#include "access/itup.h"
#include "access/relscan.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "index/search.h"
#include "read/merged.h"

/* Looking up a base row's key costs about as much as finding the base rows of this many entries. */
#define ENTRIES_PER_LOOKUP 2
#define FREE_LOOKUPS 256

/* It also costs as much as fetching this many rows whose keys turn out to have nothing pending. */
#define FETCHES_PER_LOOKUP 4

/* Each version of a key is a candidate.  A key with this many is not merged again for each. */
#define HOT_ENTRIES 16

typedef struct HotKey
{
	uint64 hash;
	HeapTuple key;
	HeapTuple row; /* that is still to be met, or NULL */
} HotKey;

struct HmSearch
{
	HmSearcher *searcher;
	HmIndexRows *rows;
	HmIndexKeys *keys;
	HmCandidates *candidates;
	MemoryContext context;

	/*
	 * A key can be met several times with the same values.  One with a base row is known by that,
	 * as a scan that turns back meets the base's entries again.  The others are met by candidates
	 * alone, and known by their virtual TIDs while the candidates' values stay the same.
	 */
	HmTidSet *added_for_base;
	HTAB *added_tids;
	ItemPointerData last_added;
	int64 nadded_tids;

	HTAB *hot_keys;
	Size hot_bytes;
};

/* Where in the index's order a key was met */
typedef struct Meeting
{
	HmSearch *search;
	const Datum *values;
	const bool *isnull;
	bool by_base;
	MemoryContext context; /* for the next, if that is wanted */
	HeapTuple elsewhere;   /* the key's row, if it has other values */
} Meeting;

HmSearch *
hm_search_begin(HmSearcher *searcher, HmIndexRows *rows, HmIndexKeys *keys,
				const HmLocalPart *local_part)
{
	HmSearch *search = palloc(sizeof(HmSearch));

	*search = (HmSearch){searcher,
						 rows,
						 keys,
						 hm_candidates_begin(searcher->reader, searcher->indexer->index, keys,
											 local_part, rows->descending),
						 CurrentMemoryContext,
						 hm_tid_set_create()};
	return search;
}

static bool
is_first_with_base(HmSearch *search, ItemPointer base)
{
	if (hm_page_has(hm_tid_set_page(search->added_for_base, ItemPointerGetBlockNumber(base)),
					ItemPointerGetOffsetNumber(base)))
		return false;
	hm_tid_set_add(search->added_for_base, base);
	return true;
}

/* Most values have one row, which needs no hash table. */
static bool
is_first_with_tid(HmSearch *search, ItemPointer tid)
{
	bool found;

	if (search->nadded_tids++ == 0)
	{
		search->last_added = *tid;
		return true;
	}
	if (search->added_tids == NULL)
	{
		HASHCTL control = {.keysize = sizeof(ItemPointerData),
						   .entrysize = sizeof(ItemPointerData),
						   .hcxt = search->context};

		search->added_tids =
			hash_create("hudimerge ties", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		hash_search(search->added_tids, &search->last_added, HASH_ENTER, NULL);
	}
	hash_search(search->added_tids, tid, HASH_ENTER, &found);
	return !found;
}

static void
forget_tids(HmSearch *search)
{
	if (search->added_tids != NULL)
		hash_destroy(search->added_tids);
	search->added_tids = NULL;
	search->nadded_tids = 0;
}

/* Does the row have the values at which its key was met? */
static bool
belongs_here(const Meeting *meeting, HeapTuple row)
{
	HmIndexer *indexer = meeting->search->searcher->indexer;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	if (!hm_indexer_admits(indexer, row))
		return false;
	hm_indexer_columns(indexer, row, values, isnull);
	return hm_compare_in_index(indexer->index, values, isnull, meeting->values, meeting->isnull) ==
		   0;
}

static HeapTuple
copy_into(MemoryContext context, HeapTuple tuple)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	HeapTuple copy = heap_copytuple(tuple);

	MemoryContextSwitchTo(caller);
	return copy;
}

/*
 * An HmRowFilter.  A row that is met through the base has to come after the candidates before it,
 * so those are taken first.
 */
static bool
accept_row(HeapTuple row, ItemPointer tid, ItemPointer base, void *arg)
{
	Meeting *meeting = arg;
	HmSearch *search = meeting->search;

	if (!belongs_here(meeting, row))
	{
		if (meeting->context != NULL)
			meeting->elsewhere = copy_into(meeting->context, row);
		return false;
	}
	while (meeting->by_base && hm_search_step(search, meeting->values, meeting->isnull))
		CHECK_FOR_INTERRUPTS();
	if (base != NULL ? !is_first_with_base(search, base) : !is_first_with_tid(search, tid))
		return false;
	hm_index_rows_append(search->rows, search->searcher->indexer, row);
	return true;
}

static bool
comes_before(HmSearch *search, const Datum *a, const bool *a_isnull, const Datum *b,
			 const bool *b_isnull)
{
	int order = hm_compare_in_index(search->searcher->indexer->index, a, a_isnull, b, b_isnull);

	return search->rows->descending ? order > 0 : order < 0;
}

/* Are these the values of the last row that was added? */
static bool
ties_with_last_row(HmSearch *search, const Datum *values, const bool *isnull)
{
	HmIndexRows *rows = search->rows;
	Datum last[HM_MAX_ORDER_VALUES];
	bool last_isnull[HM_MAX_ORDER_VALUES];

	hm_index_rows_get(rows, rows->descending ? -rows->count : rows->count - 1, last, last_isnull);
	return !comes_before(search, last, last_isnull, values, isnull);
}

static HotKey *
find_hot_key(HmSearch *search, const Datum *key)
{
	HmKey *definition = search->searcher->reader->table->key;
	Datum values[INDEX_MAX_KEYS];
	uint64 hash;
	HotKey *hot;

	if (search->hot_keys == NULL)
		return NULL;
	hash = hm_key_hash(definition, key);
	hot = hash_search(search->hot_keys, &hash, HASH_FIND, NULL);
	if (hot == NULL)
		return NULL;
	hm_key_extract(definition, hot->key, values);
	return hm_key_compare(definition, key, values) == 0 ? hot : NULL;
}

static void
add_hot_key(HmSearch *search, const Datum *key, HeapTuple row)
{
	HmKey *definition = search->searcher->reader->table->key;
	HASHCTL control = {
		.keysize = sizeof(uint64), .entrysize = sizeof(HotKey), .hcxt = search->context};
	HotKey hot = {hm_key_hash(definition, key),
				  copy_into(search->context, hm_key_tuple(definition, key)),
				  copy_into(search->context, row)};

	if (search->hot_keys == NULL)
		search->hot_keys =
			hash_create("hudimerge hot keys", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	*(HotKey *) hash_search(search->hot_keys, &hot.hash, HASH_ENTER, NULL) = hot;
	search->hot_bytes +=
		sizeof(HotKey) + 2 * HEAPTUPLESIZE + hot.key->t_len + (row != NULL ? row->t_len : 0);
}

static void
meet_candidate(HmSearch *search, const Datum *key, Meeting *meeting)
{
	HotKey *hot = find_hot_key(search, key);
	int64 nentries;

	if (hot != NULL && (hot->row == NULL || !belongs_here(meeting, hot->row)))
		return;
	meeting->context = CurrentMemoryContext;
	nentries = hm_overlay_add_key(search->rows->overlay, search->searcher->reader, key, accept_row,
								  meeting);
	if (hot != NULL)
		hot->row = NULL;
	else if (nentries >= HOT_ENTRIES && search->hot_bytes < (Size) work_mem * 1024)
		add_hot_key(search, key, meeting->elsewhere);
}

bool
hm_search_step(HmSearch *search, const Datum *limit, const bool *limit_isnull)
{
	Meeting meeting = {search};
	Datum key[INDEX_MAX_KEYS];
	MemoryContext caller;

	if (!hm_candidates_peek(search->candidates, &meeting.values, &meeting.isnull) ||
		(limit != NULL &&
		 !comes_before(search, meeting.values, meeting.isnull, limit, limit_isnull)))
		return false;
	caller = MemoryContextSwitchTo(
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge candidate", ALLOCSET_DEFAULT_SIZES));
	if (search->nadded_tids > 0 && !ties_with_last_row(search, meeting.values, meeting.isnull))
		forget_tids(search);
	if (hm_candidates_key(search->candidates, key))
		meet_candidate(search, key, &meeting);
	hm_candidates_take(search->candidates);
	MemoryContextDelete(MemoryContextSwitchTo(caller));
	return true;
}

/* Could the base row at this TID be superseded? */
static bool
passes_screen(HmSearcher *searcher, ItemPointer tid)
{
	if (searcher->screen == NULL &&
		searcher->rows_looked_up + ++searcher->rows_met / FETCHES_PER_LOOKUP >
			FREE_LOOKUPS +
				hm_manifest_entries_in_runs(searcher->reader->manifest) / ENTRIES_PER_LOOKUP)
	{
		MemoryContext caller = MemoryContextSwitchTo(searcher->context);

		searcher->screen = hm_overlay_of_superseded(searcher->reader);
		MemoryContextSwitchTo(caller);
	}
	return searcher->screen == NULL || hm_overlay_supersedes(searcher->screen, tid);
}

void
hm_search_cover_entry(HmSearch *search, IndexScanDesc scan)
{
	HmSearcher *searcher = search->searcher;
	const HmTable *table = searcher->reader->table;
	ItemPointerData tid = scan->xs_heaptid;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	Datum key[INDEX_MAX_KEYS];
	HmOverlay *known;
	bool again = false;

	if (!passes_screen(searcher, &tid))
		return;

	/*
	 * Where a row is one whole record, only a candidate can lead to it.  But this transaction's own
	 * version of a row is superseded along with a stale one, and no candidate stands for it.
	 */
	known = searcher->screen != NULL ? searcher->screen : search->rows->overlay;
	if (hm_rule_picks_a_record(table->rule) && !known->has_stale &&
		hm_overlay_supersedes(known, &tid))
	{
		hm_overlay_supersede(search->rows->overlay, &tid, &tid);
		return;
	}
	if (!GetHeapamTableAmRoutine()->index_fetch_tuple(
			scan->xs_heapfetch, &tid, searcher->reader->snapshot, searcher->slot, &again, NULL))
		return;
	hm_key_extract(table->key, ExecFetchSlotHeapTuple(searcher->slot, false, NULL), key);
	if (searcher->screen != NULL || hm_sieve_may_be_pending(searcher->sieve, key))
	{
		searcher->rows_looked_up += searcher->screen == NULL;
		index_deform_tuple(scan->xs_itup, scan->xs_itupdesc, values, isnull);
		hm_overlay_add_key(search->rows->overlay, searcher->reader, key, accept_row,
						   &(Meeting){search, values, isnull, true});
	}
	ExecClearTuple(searcher->slot);
}
