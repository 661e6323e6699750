/*
 * sieve.c
 *	  Finding the keys that a condition needs merged, and looking up those of base rows.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/instrument.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "index/cost.h"
#include "index/named_keys.h"
#include "index/part.h"
#include "index/sieve.h"
#include "read/merged.h"
#include "storage/filter.h"
#include "table/key_index.h"

/* Merging a key that has to be looked up costs this many times what it does in a whole overlay. */
#define LOOKUP_FACTOR 3
#define FREE_KEYS 64

/* Pages that lookups may touch in vain, beside as many as the runs' entries take */
#define FREE_PAGES 64

/* The memory for a key that is to be merged, or has been met, about */
#define BYTES_PER_KEY 64

/* Keys to be merged, some of them more than once */
typedef struct KeyList
{
	HmKey *definition;
	MemoryContext context;
	Datum *keys;
	int64 count;
	int64 capacity;
	int64 limit;
	bool overflowed;
} KeyList;

/* Where the pass first met a merged row.  A scan that turns back meets it there again. */
typedef struct Meeting
{
	ItemPointerData row;
	ItemPointerData met_at;
} Meeting;

typedef bool (*GroupVisitor)(HmSieve *sieve, HmGroup *group, void *arg);

HmSieve *
hm_sieve_create(HmReader *reader)
{
	HmSieve *sieve = palloc(sizeof(HmSieve));

	*sieve = (HmSieve){
		reader, CurrentMemoryContext,
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge sieve", ALLOCSET_DEFAULT_SIZES)};
	return sieve;
}

static void
charge(HmSieve *sieve, int64 cost)
{
	sieve->reader->manifest->searches += cost;
}

bool
hm_sieve_begin_pass(HmSieve *sieve, HmIndexCondition *condition)
{
	HmReader *reader = sieve->reader;

	sieve->condition = condition;
	sieve->pass = CurrentMemoryContext;
	sieve->meetings = NULL;
	return reader->manifest->overlay == NULL && hm_table_defers(reader->table) &&
		   hm_condition_is_safe(condition, reader) && hm_another_search_pays(reader);
}

HmOverlay *
hm_sieve_whole(HmSieve *sieve)
{
	if (sieve->whole == NULL)
	{
		sieve->whole = hm_overlay_of_table(sieve->reader);
		hm_read_counts_add(sieve->reader->counts, &sieve->whole->counts);
	}
	return sieve->whole;
}

/* Make an empty filter.  One that is too small only lets more rows be looked up. */
static uint64 *
new_filter(HmSieve *sieve)
{
	int64 most = (int64) Min((Size) work_mem * 1024, MaxAllocSize) / 4;
	int64 wanted = 2 * hm_entries_in_delta(sieve->reader);

	sieve->filter_words = hm_filter_size(Min(wanted, most));
	return MemoryContextAllocZero(sieve->context, sieve->filter_words * sizeof(uint64));
}

/*
 * Show 'visit' each key that may be pending, in a range or else in the whole delta, until it
 * returns false.  It may leave garbage in the current memory context.  A whole delta leaves a
 * filter.  One that is made with no visitor is only for the keys of the heap's rows.
 */
static void
visit_groups(HmSieve *sieve, HmKeyLocator locate, void *locate_arg, GroupVisitor visit, void *arg)
{
	HmReader *reader = sieve->reader;
	uint64 *filter = locate == NULL && sieve->filter == NULL ? new_filter(sieve) : NULL;
	HmCursor *cursor = hm_cursor_begin(
		reader, &(HmCursorOptions){.locate = locate,
								   .locate_arg = locate_arg,
								   .bottom = visit != NULL ? HM_BOTTOM_ALL : HM_BOTTOM_NONE,
								   .runs_kb = work_mem / 2,
								   .sort_kb = work_mem / 2});
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	bool goes_on = true;
	HmGroup *group;

	while (goes_on && (group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller;

		charge(sieve, group->nentries);
		if (!hm_group_matters(group))
			continue;
		MemoryContextReset(per_key);
		caller = MemoryContextSwitchTo(per_key);
		if (filter != NULL)
			hm_filter_add(filter, sieve->filter_words, hm_key_hash(reader->table->key, group->key));
		goes_on = visit == NULL || visit(sieve, group, arg);
		MemoryContextSwitchTo(caller);
	}
	MemoryContextDelete(per_key);
	hm_cursor_end(cursor);
	if (filter != NULL && goes_on)
		sieve->filter = filter;
	else if (filter != NULL)
		pfree(filter);
}

/* Add a copy of a key.  Returns false once there are too many. */
static bool
add_key(KeyList *list, const Datum *key)
{
	Size size = list->definition->ncolumns * sizeof(Datum);
	MemoryContext caller = MemoryContextSwitchTo(list->context);

	if (list->count == list->capacity)
		list->keys = repalloc_huge(list->keys, size * (list->capacity *= 2));
	hm_key_extract(list->definition, hm_key_tuple(list->definition, key),
				   &list->keys[list->count++ * list->definition->ncolumns]);
	MemoryContextSwitchTo(caller);
	list->overflowed |= list->count > list->limit ||
						MemoryContextMemAllocated(list->context, false) > (Size) work_mem * 1024;
	return !list->overflowed;
}

/* A GroupVisitor */
static bool
add_key_if_wanted(HmSieve *sieve, HmGroup *group, void *list)
{
	for (int i = 0; i < group->nrecords; i++)
		if (hm_condition_wants(sieve->condition, sieve->reader->table, &group->records[i]))
			return add_key(list, group->key);
	return true;
}

/* The keys that a leaf on the primary key names, as for hm_named_keys() */
static int64
named_keys(HmSieve *sieve, HmIndexCondition *leaf, int64 limit, Datum **points)
{
	return hm_named_keys(leaf->indexer->index, leaf->scan_keys, leaf->nscan_keys,
						 sieve->reader->table->key, limit, points);
}

static void
search_primary_key(HmSieve *sieve, HmIndexCondition *leaf, KeyList *list)
{
	Datum *points;
	int64 npoints = named_keys(sieve, leaf, list->limit - list->count, &points);

	if (npoints < 0)
		visit_groups(sieve, hm_locate_by_index_keys, leaf->keys, add_key_if_wanted, list);
	for (int64 i = 0; i < npoints && !list->overflowed; i++)
		add_key(list, &points[i * list->definition->ncolumns]);
}

/* A scan's first search makes a part of the records that match, and its second one of them all. */
static const HmLocalPart *
local_part_of(HmSieve *sieve, HmIndexCondition *leaf)
{
	if (leaf->searches++ == 0)
		return hm_make_local_part(sieve->reader, leaf->indexer, leaf->keys);
	if (leaf->local_part == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(leaf->indexer));

		leaf->local_part = hm_make_local_part(sieve->reader, leaf->indexer, NULL);
		MemoryContextSwitchTo(caller);
	}
	return leaf->local_part;
}

static void
search_parts(HmSieve *sieve, HmIndexCondition *leaf, KeyList *list)
{
	const HmLocalPart *local_part = local_part_of(sieve, leaf);
	HmCandidates *candidates;
	const Datum *values;
	const bool *isnull;

	list->overflowed |= local_part == NULL;
	if (list->overflowed)
		return;
	candidates =
		hm_candidates_begin(sieve->reader, leaf->indexer->index, leaf->keys, local_part, false);
	while (!list->overflowed && hm_candidates_peek(candidates, &values, &isnull))
	{
		MemoryContext caller;
		Datum key[INDEX_MAX_KEYS];

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(sieve->per_row);
		caller = MemoryContextSwitchTo(sieve->per_row);
		if (hm_candidates_key(candidates, key))
			add_key(list, key);
		hm_candidates_take(candidates);
		MemoryContextSwitchTo(caller);
	}
}

/* One range of the primary key is merged as it is read, with no lookups. */
static HmOverlay *
overlay_of_range(HmSieve *sieve, HmIndexKeys *keys)
{
	HmOverlay *overlay = hm_overlay_create();
	HmGrowth *growth =
		hm_growth_begin(overlay, sieve->reader, hm_locate_by_index_keys, keys, false);

	while (!hm_growth_covers(growth, NULL))
		hm_growth_step(growth);
	charge(sieve, HM_COST_OF_MERGE * hm_growth_keys(growth));
	return overlay;
}

HmOverlay *
hm_sieve_overlay(HmSieve *sieve)
{
	HmReader *reader = sieve->reader;
	const HmTable *table = reader->table;
	List *leaves = hm_condition_btrees(sieve->condition, !hm_rule_picks_a_record(table->rule));
	HmIndexCondition *only = list_length(leaves) == 1 ? linitial(leaves) : NULL;
	KeyList list = {table->key, .capacity = 16,
					.limit = FREE_KEYS + hm_entries_in_delta(reader) / LOOKUP_FACTOR};
	HmOverlay *overlay = NULL;
	ListCell *cell;
	Datum *points;

	if (only != NULL && hm_index_is_key(table, only->indexer->index) &&
		named_keys(sieve, only, list.limit, &points) < 0)
		return overlay_of_range(sieve, only->keys);

	list.context = AllocSetContextCreate(sieve->pass, "hudimerge keys", ALLOCSET_SMALL_SIZES);
	list.keys =
		MemoryContextAlloc(list.context, list.capacity * table->key->ncolumns * sizeof(Datum));
	if (leaves == NIL)
		visit_groups(sieve, NULL, NULL, add_key_if_wanted, &list);
	foreach (cell, leaves)
	{
		HmIndexCondition *leaf = lfirst(cell);

		if (!list.overflowed)
			(hm_index_is_key(table, leaf->indexer->index) ? search_primary_key
														  : search_parts)(sieve, leaf, &list);
	}
	if (!list.overflowed)
	{
		list.count = hm_key_sort_distinct(table->key, list.keys, list.count);
		charge(sieve, list.count * LOOKUP_FACTOR * HM_COST_OF_MERGE);
		overlay = hm_overlay_of_keys(reader, list.keys, list.count);
		if (overlay == NULL)
			overlay = hm_overlay_create();
	}
	MemoryContextDelete(list.context);
	return overlay;
}

/* A GroupVisitor.  Where a delete event can bring back any values, the key's row stands in. */
static bool
add_records(HmSieve *sieve, HmGroup *group, void *rows)
{
	for (int i = 0; i < group->nrecords; i++)
		if (hm_entry_matches_anything(sieve->reader->table, &group->records[i]))
		{
			HeapTuple row = hm_merged_row_of_group(sieve->reader, group, NULL);

			if (row != NULL && hm_tid_is_virtual(&row->t_self) &&
				hm_condition_holds(sieve->condition, row))
				hm_row_store_add(rows, row);
			return true;
		}
	for (int i = 0; i < group->nrecords; i++)
		if (hm_condition_wants(sieve->condition, sieve->reader->table, &group->records[i]))
			hm_row_store_add(rows, &group->records[i].tuple);
	return hm_row_store_count(rows) <= (int64) work_mem * 1024 / BYTES_PER_KEY;
}

HmOverlay *
hm_sieve_records(HmSieve *sieve)
{
	HmOverlay *overlay = hm_overlay_create();

	visit_groups(sieve, NULL, NULL, add_records, overlay->rows);
	return hm_row_store_count(overlay->rows) <= (int64) work_mem * 1024 / BYTES_PER_KEY ? overlay
																						: NULL;
}

/*
 * Can a merged row have values that only its base row has?  Where it is one whole record, that
 * takes a key of which the snapshot sees two versions: see hm_group_has_own_barrier().
 */
static bool
base_can_lead_to_row(const HmSieve *sieve)
{
	return !hm_rule_picks_a_record(sieve->reader->table->rule) ||
		   TransactionIdIsValid(GetTopTransactionIdIfAny());
}

HmSieved
hm_sieve_tid(HmSieve *sieve, ItemPointer tid)
{
	if (sieve->whole == NULL &&
		++sieve->work <= HM_COST_OF_MERGE * hm_entries_in_delta(sieve->reader))
		return HM_SIEVED_UNKNOWN;
	if (!hm_overlay_supersedes(hm_sieve_whole(sieve), tid))
		return HM_SIEVED_STANDS;
	return base_can_lead_to_row(sieve) ? HM_SIEVED_UNKNOWN : HM_SIEVED_DROPPED;
}

static bool
is_first_met_at(HmSieve *sieve, ItemPointer row, ItemPointer tid)
{
	Meeting *meeting;
	bool found;

	if (sieve->meetings == NULL)
	{
		HASHCTL control = {
			.keysize = sizeof(ItemPointerData), .entrysize = sizeof(Meeting), .hcxt = sieve->pass};

		sieve->meetings =
			hash_create("hudimerge meetings", 16, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	meeting = hash_search(sieve->meetings, row, HASH_ENTER, &found);
	if (!found)
		meeting->met_at = *tid;
	return ItemPointerEquals(&meeting->met_at, tid);
}

static bool
are_equally_far(HmIndexer *indexer, HeapTuple first, HeapTuple second)
{
	TypeCacheEntry *types[HM_MAX_ORDER_VALUES];
	Datum a[HM_MAX_ORDER_VALUES];
	Datum b[HM_MAX_ORDER_VALUES];
	bool a_isnull[HM_MAX_ORDER_VALUES];
	bool b_isnull[HM_MAX_ORDER_VALUES];
	int count = indexer->ndistances;

	hm_indexer_distances(indexer, first, a, a_isnull);
	for (int i = 0; i < count; i++)
	{
		types[i] = lookup_type_cache(get_func_rettype(indexer->distances[i].sk_func.fn_oid),
									 TYPECACHE_CMP_PROC_FINFO);
		if (!a_isnull[i])
			a[i] = datumCopy(a[i], types[i]->typbyval, types[i]->typlen);
	}
	hm_indexer_distances(indexer, second, b, b_isnull);
	for (int i = 0; i < count; i++)
		if (hm_compare_in_order(&types[i]->cmp_proc_finfo, InvalidOid, 0, a[i], a_isnull[i], b[i],
								b_isnull[i]) != 0)
			return false;
	return true;
}

static int64
pages_touched(void)
{
	return pgBufferUsage.shared_blks_hit + pgBufferUsage.shared_blks_read;
}

/*
 * Say whether anything is pending for a key.  Finding that nothing is takes no page if the key is
 * outside the runs' ranges and no entry is loose, and otherwise several, so they are counted.
 */
static bool
look_up(HmSieve *sieve, const Datum *key, HmGroup *group)
{
	int64 before = pages_touched();

	hm_reader_lookup(sieve->reader, key, group);
	if (hm_group_matters(group))
		return true;
	sieve->misses++;
	sieve->pages_missed += pages_touched() - before;
	return false;
}

/* Have the lookups that found nothing cost as much as reading the delta, in time or in pages? */
static bool
filter_would_pay(const HmSieve *sieve)
{
	const HmManifest *manifest = sieve->reader->manifest;
	int64 pages = FREE_PAGES;

	for (int i = 0; i < manifest->nruns; i++)
		pages += manifest->runs[i]->nblocks;
	return sieve->pages_missed > pages ||
		   sieve->misses > FREE_KEYS + hm_entries_in_delta(sieve->reader) / HM_COST_OF_MERGE;
}

/* Is a key surely not pending?  Makes the filter when it is time to. */
static bool
is_filtered_out(HmSieve *sieve, const Datum *key)
{
	if (sieve->filter == NULL && sieve->whole == NULL && filter_would_pay(sieve))
		visit_groups(sieve, NULL, NULL, NULL, NULL);
	return sieve->filter != NULL && !hm_filter_has(sieve->filter, sieve->filter_words,
												   hm_key_hash(sieve->reader->table->key, key));
}

/* A lookup that finds something is in vain too, since the caller repeats it. */
bool
hm_sieve_may_be_pending(HmSieve *sieve, const Datum *key)
{
	int64 before;
	HmGroup group;

	if (is_filtered_out(sieve, key))
		return false;
	if (sieve->filter != NULL)
		return true;
	before = pages_touched();
	if (!look_up(sieve, key, &group))
		return false;
	sieve->pages_missed += pages_touched() - before;
	return true;
}

/* hm_sieve_row(), in the memory context for the row */
static HmSieved
sieve_row(HmSieve *sieve, HeapTuple row, ItemPointer tid, bool may_not_match, HeapTuple *merged)
{
	HmReader *reader = sieve->reader;
	HmIndexer *indexer = sieve->condition->indexer;
	bool by_distance = indexer != NULL && indexer->ndistances > 0;
	HmSieved if_base_stands = hm_tid_is_virtual(tid) ? HM_SIEVED_DROPPED : HM_SIEVED_STANDS;
	Datum key[INDEX_MAX_KEYS];
	HmGroup group;

	hm_key_extract(reader->table->key, row, key);
	if (is_filtered_out(sieve, key))
		return if_base_stands;
	if (may_not_match && !hm_condition_holds(sieve->condition, row))
		return HM_SIEVED_DROPPED;

	charge(sieve, HM_COST_OF_MERGE);
	if (!look_up(sieve, key, &group))
		return if_base_stands;
	sieve->work += (int64) LOOKUP_FACTOR * HM_COST_OF_MERGE;
	*merged = hm_merged_row_of_group(reader, &group, NULL);
	if (*merged != NULL && !hm_tid_is_virtual(&(*merged)->t_self))
		return if_base_stands;
	if (*merged == NULL || !hm_condition_holds(sieve->condition, *merged) ||
		(by_distance && !are_equally_far(indexer, row, *merged)))
		return HM_SIEVED_DROPPED;

	/* Only then can the pass meet a key more than once. */
	if ((by_distance || hm_group_has_own_barrier(&group)) &&
		!is_first_met_at(sieve, &(*merged)->t_self, tid))
		return HM_SIEVED_DROPPED;
	return HM_SIEVED_REPLACED;
}

HmSieved
hm_sieve_row(HmSieve *sieve, HeapTuple row, ItemPointer tid, bool may_not_match, HeapTuple *merged)
{
	MemoryContext caller;
	HmSieved result;

	MemoryContextReset(sieve->per_row);
	caller = MemoryContextSwitchTo(sieve->per_row);
	result = sieve_row(sieve, row, tid, may_not_match, merged);
	MemoryContextSwitchTo(caller);
	return result;
}
