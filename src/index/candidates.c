/*
 * candidates.c
 *	  Merging the runs' parts for an index, and the records that are in none.
 */
#include "postgres.h"

#include "access/itup.h"
#include "access/xact.h"
#include "lib/binaryheap.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "index/candidates.h"
#include "index/part.h"
#include "read/bottom.h"
#include "read/merged.h"
#include "storage/filter.h"

#define BARRIER_FILTER_WORDS 256

typedef struct Sorted
{
	HeapTuple key;
	Datum *values;
	bool *isnull;
} Sorted;

struct HmLocalPart
{
	HmReader *reader;
	HmIndexer *indexer;
	HmIndexKeys *keys;
	MemoryContext context;
	MemoryContext per_entry;
	bool may_fail;	  /* the index has expressions or a predicate: see add_entry() */
	uint64 *barriers; /* then a filter of the keys of loose barriers; NULL to trust no record */
	Size limit;
	bool overflowed;

	Sorted *items;
	int64 count;
	int64 capacity;
};

/* One input of the merge: a run's part, or the sorted items */
typedef struct Source
{
	const HmRun *run; /* NULL for the items */
	const HmTree *tree;
	HmNode node;
	int64 position; /* in the node, or among the items */

	ItemPointerData place;
	Datum *values;
	bool *isnull;
} Source;

struct HmCandidates
{
	HmReader *reader;
	Relation index;
	HmIndexKeys *keys;
	const HmLocalPart *local_part;
	int step; /* 1 or -1 */
	MemoryContext context;
	binaryheap *heap; /* of the sources that have not ended */
	HmBlock block;	  /* that of the last key, which the next may share; 'run' is NULL if none */
};

static bool
has_expressions(const HmIndexer *indexer)
{
	return indexer->info->ii_Expressions != NIL || indexer->predicate != NULL;
}

static void
add_item(HmLocalPart *local_part, HeapTuple row)
{
	HmIndexer *indexer = local_part->indexer;
	HmKey *definition = local_part->reader->table->key;
	int count = IndexRelationGetNumberOfKeyAttributes(indexer->index);
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	Sorted *item;

	if (!hm_indexer_admits(indexer, row))
		return;
	hm_indexer_columns(indexer, row, values, isnull);
	if (local_part->keys != NULL && !hm_index_keys_match(local_part->keys, values, isnull))
		return;

	MemoryContextSwitchTo(local_part->context);
	if (local_part->count == local_part->capacity)
		local_part->items =
			repalloc_huge(local_part->items, sizeof(Sorted) * (local_part->capacity *= 2));
	item = &local_part->items[local_part->count++];
	item->values = palloc(count * (sizeof(Datum) + sizeof(bool)));
	item->isnull = memcpy(item->values + count, isnull, count * sizeof(bool));
	for (int i = 0; i < count; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(indexer->index), i);

		item->values[i] =
			isnull[i] ? (Datum) 0 : datumCopy(values[i], column->attbyval, column->attlen);
	}
	hm_key_extract(definition, row, values);
	item->key = hm_key_tuple(definition, values);
	local_part->overflowed =
		MemoryContextMemAllocated(local_part->context, false) > local_part->limit;
}

static void
note_barrier(HmEntry *entry, void *arg)
{
	HmLocalPart *local_part = arg;
	HmKey *definition = local_part->reader->table->key;
	Datum key[INDEX_MAX_KEYS];

	if (!(entry->flags & HM_ENTRY_BARRIER))
		return;
	hm_key_extract(definition, &entry->tuple, key);
	hm_filter_add(local_part->barriers, BARRIER_FILTER_WORDS, hm_key_hash(definition, key));
}

static bool
may_have_been_folded(HmLocalPart *local_part, const Datum *key)
{
	const HmReader *reader = local_part->reader;
	uint64 hash = hm_key_hash(reader->table->key, key);

	if (local_part->barriers == NULL || hm_reader_has_folded(reader, key) ||
		hm_filter_has(local_part->barriers, BARRIER_FILTER_WORDS, hash))
		return true;
	for (int i = 0; i < reader->manifest->nruns; i++)
		if (reader->manifest->runs[i]->has_barriers &&
			hm_run_may_have(reader->table->store, reader->manifest->runs[i], hash))
			return true;
	return false;
}

/*
 * An index's expressions may fail on a record that was folded before the index was made.  For one
 * that may have been, and for an entry that can give its row any values, the key's row stands in.
 */
static void
add_entry(HmEntry *entry, void *arg)
{
	HmLocalPart *local_part = arg;
	const HmTable *table = local_part->reader->table;
	bool matches_anything = hm_entry_matches_anything(table, entry);
	HeapTuple row = &entry->tuple;
	Datum key[INDEX_MAX_KEYS];
	MemoryContext caller;

	if (local_part->overflowed || (!matches_anything && !hm_entry_has_values(entry)))
		return;
	MemoryContextReset(local_part->per_entry);
	caller = MemoryContextSwitchTo(local_part->per_entry);
	if (matches_anything || local_part->may_fail)
	{
		hm_key_extract(table->key, row, key);
		if (matches_anything || may_have_been_folded(local_part, key))
			row = hm_merged_row(local_part->reader, key);
	}
	if (row != NULL)
		add_item(local_part, row);
	MemoryContextSwitchTo(caller);
}

bool
hm_indexer_takes_pending(const HmIndexer *indexer, const HmReader *reader)
{
	TransactionId made_by = HeapTupleHeaderGetXmin(indexer->index->rd_indextuple->t_data);

	return !has_expressions(indexer) || !(TransactionIdIsCurrentTransactionId(made_by) ||
										  XidInMVCCSnapshot(made_by, reader->snapshot));
}

static int
compare_items(const void *first, const void *second, void *index)
{
	const Sorted *a = first;
	const Sorted *b = second;

	return hm_compare_in_index(index, a->values, a->isnull, b->values, b->isnull);
}

HmLocalPart *
hm_make_local_part(HmReader *reader, HmIndexer *indexer, HmIndexKeys *keys)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge local part", ALLOCSET_SMALL_SIZES);
	HmLocalPart *local_part = MemoryContextAlloc(context, sizeof(HmLocalPart));
	const HmManifest *manifest = reader->manifest;
	Size limit = Max((Size) work_mem * 1024, (Size) 256 * 1024);

	*local_part =
		(HmLocalPart){reader,
					  indexer,
					  keys,
					  context,
					  AllocSetContextCreate(context, "hudimerge entry", ALLOCSET_DEFAULT_SIZES),
					  .may_fail = has_expressions(indexer),
					  .limit = limit,
					  .overflowed = (Size) manifest->nruns * BLCKSZ > limit,
					  .items = MemoryContextAlloc(context, 16 * sizeof(Sorted)),
					  .capacity = 16};
	if (local_part->may_fail && hm_indexer_takes_pending(indexer, reader))
	{
		local_part->barriers =
			MemoryContextAllocZero(context, BARRIER_FILTER_WORDS * sizeof(uint64));
		hm_reader_visit_loose(reader, note_barrier, local_part);
	}
	for (int i = 0; i < hm_manifest_all_runs(manifest) && !local_part->overflowed; i++)
		if (hm_run_part(hm_manifest_run(manifest, i), indexer->index) == NULL)
			hm_reader_visit_run(reader, hm_manifest_run(manifest, i), add_entry, local_part);
	if (!local_part->overflowed)
		hm_reader_visit_loose(reader, add_entry, local_part);
	if (local_part->overflowed)
	{
		MemoryContextDelete(context);
		return NULL;
	}
	MemoryContextDelete(local_part->per_entry);
	qsort_interruptible(local_part->items, local_part->count, sizeof(Sorted), compare_items,
						indexer->index);
	return local_part;
}

/* What a source is searched for: the scan's range, or else a gap in it */
typedef struct Stretch
{
	HmCandidates *candidates;
	const HmIndexGap *gap;
} Stretch;

static int
locate_values(const Stretch *stretch, const Datum *values, const bool *isnull)
{
	return stretch->gap != NULL ? hm_index_gap_locate(stretch->gap, values, isnull)
								: hm_index_keys_locate(stretch->candidates->keys, values, isnull);
}

/* An HmLocateSeparator, for items and separators alike */
static int
locate_tuple(char *item, void *arg)
{
	const Stretch *stretch = arg;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	index_deform_tuple((IndexTuple) item, RelationGetDescr(stretch->candidates->index), values,
					   isnull);
	return locate_values(stretch, values, isnull);
}

static bool
read_node(HmCandidates *candidates, Source *source, int64 page)
{
	MemoryContext caller;

	if (source->node.memory != NULL)
		pfree(source->node.memory);
	source->node.memory = NULL;
	if (page < source->tree->first || page >= source->tree->end)
		return false;
	CHECK_FOR_INTERRUPTS();
	caller = MemoryContextSwitchTo(candidates->context);
	hm_tree_read(candidates->reader->table->store, &source->run->pages, page, &source->node);
	MemoryContextSwitchTo(caller);
	source->position = candidates->step > 0 ? 0 : source->node.nitems - 1;
	return true;
}

/* Load the values at the source's position.  Returns false if that is past its end. */
static bool
load_values(HmCandidates *candidates, Source *source)
{
	const HmNode *node = &source->node;
	IndexTuple item;

	if (source->run == NULL)
	{
		if (source->position < 0 || source->position >= candidates->local_part->count)
			return false;
		source->values = candidates->local_part->items[source->position].values;
		source->isnull = candidates->local_part->items[source->position].isnull;
		return true;
	}
	if ((source->position < 0 || source->position >= node->nitems) &&
		!read_node(candidates, source, candidates->step > 0 ? node->end : (int64) node->page - 1))
		return false;
	item = (IndexTuple) hm_node_item(node, (int) source->position);
	index_deform_tuple(item, RelationGetDescr(candidates->index), source->values, source->isnull);
	source->place = item->t_tid;
	return true;
}

/* The first sorted item that is not before the stretch or, with 'after', is after it */
static int64
search_items(const Stretch *stretch, bool after)
{
	const HmLocalPart *local_part = stretch->candidates->local_part;
	int64 low = 0;

	for (int64 high = local_part->count; low < high;)
	{
		int64 middle = low + (high - low) / 2;
		int side = locate_values(stretch, local_part->items[middle].values,
								 local_part->items[middle].isnull);

		if (side < 0 || (side == 0 && after))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Position a source where the scan enters its range or, given a gap, where it leaves that. */
static void
seek(HmCandidates *candidates, Source *source, const HmIndexGap *gap)
{
	Stretch stretch = {candidates, gap};
	bool descending = candidates->step < 0;
	bool after = descending == (gap == NULL);
	const HmNode *node = &source->node;

	if (source->run == NULL)
	{
		source->position = search_items(&stretch, after) - descending;
		return;
	}
	if (gap == NULL ||
		locate_tuple(hm_node_item(node, descending ? 0 : node->nitems - 1), &stretch) == 0)
		read_node(candidates, source,
				  hm_tree_seek(candidates->reader->table->store, &source->run->pages, source->tree,
							   after, locate_tuple, &stretch));
	source->position = hm_node_search(node, after, locate_tuple, &stretch) - descending;
}

/* Move on to the first match at or after the source's position.  Returns false if there is none. */
static bool
find_match(HmCandidates *candidates, Source *source)
{
	while (load_values(candidates, source))
	{
		int side = hm_index_keys_locate(candidates->keys, source->values, source->isnull);
		HmIndexGap gap;

		if (side != 0 && (side > 0) == (candidates->step > 0))
			return false;
		if (side == 0 && hm_index_keys_match(candidates->keys, source->values, source->isnull))
			return true;
		if (hm_index_keys_find_gap(candidates->keys, source->values, source->isnull, &gap))
			seek(candidates, source, &gap);
		else
			source->position += candidates->step;
	}
	return false;
}

static void
add_source(HmCandidates *candidates, Source *source)
{
	seek(candidates, source, NULL);
	if (find_match(candidates, source))
		binaryheap_add_unordered(candidates->heap, PointerGetDatum(source));
	else if (source->node.memory != NULL)
		pfree(source->node.memory);
}

static void
add_part(HmCandidates *candidates, const HmRun *run, const HmTree *tree)
{
	int ncolumns = IndexRelationGetNumberOfAttributes(candidates->index);
	Source *source = palloc(sizeof(Source));

	*source = (Source){run, tree, .values = palloc(ncolumns * sizeof(Datum)),
					   .isnull = palloc(ncolumns * sizeof(bool))};
	add_source(candidates, source);
}

/* The heap has its greatest element first. */
static int
compare_sources(Datum first, Datum second, void *arg)
{
	HmCandidates *candidates = arg;
	const Source *a = (Source *) DatumGetPointer(candidates->step > 0 ? second : first);
	const Source *b = (Source *) DatumGetPointer(candidates->step > 0 ? first : second);

	return hm_compare_in_index(candidates->index, a->values, a->isnull, b->values, b->isnull);
}

HmCandidates *
hm_candidates_begin(HmReader *reader, Relation index, HmIndexKeys *keys,
					const HmLocalPart *local_part, bool descending)
{
	const HmManifest *manifest = reader->manifest;
	HmCandidates *candidates = palloc(sizeof(HmCandidates));

	*candidates =
		(HmCandidates){reader, index, keys, local_part, descending ? -1 : 1, CurrentMemoryContext};
	candidates->heap =
		binaryheap_allocate(hm_manifest_all_runs(manifest) + 1, compare_sources, candidates);
	for (int i = 0; i < hm_manifest_all_runs(manifest); i++)
	{
		const HmTree *tree = hm_run_part(hm_manifest_run(manifest, i), index);

		if (tree != NULL && tree->first < tree->end)
			add_part(candidates, hm_manifest_run(manifest, i), tree);
	}
	add_source(candidates, palloc0(sizeof(Source)));
	binaryheap_build(candidates->heap);
	return candidates;
}

static Source *
top(HmCandidates *candidates)
{
	return (Source *) DatumGetPointer(binaryheap_first(candidates->heap));
}

bool
hm_candidates_peek(HmCandidates *candidates, const Datum **values, const bool **isnull)
{
	if (binaryheap_empty(candidates->heap))
		return false;
	*values = top(candidates)->values;
	*isnull = top(candidates)->isnull;
	return true;
}

bool
hm_candidates_key(HmCandidates *candidates, Datum *key)
{
	HmReader *reader = candidates->reader;
	Source *source = top(candidates);
	int index = ItemPointerGetOffsetNumberNoCheck(&source->place) - 1;
	int number = (int) ItemPointerGetBlockNumberNoCheck(&source->place);
	HmBlock *block = &candidates->block;
	HmEntry entry;

	if (source->run == NULL)
	{
		hm_key_extract(reader->table->key, candidates->local_part->items[source->position].key,
					   key);
		return true;
	}
	if (source->run->is_bottom)
	{
		HmKey *definition = reader->table->key;

		hm_columns_key(hm_bottom_block(reader->table, source->run, number), index, key);
		hm_key_extract(definition, hm_key_tuple(definition, key), key);
		return true;
	}
	if (block->run != source->run || (int) block->node.page != number)
	{
		MemoryContext caller = MemoryContextSwitchTo(candidates->context);

		if (block->run != NULL)
			hm_block_free(block);
		hm_reader_read_block(reader, source->run, number, block);
		MemoryContextSwitchTo(caller);
	}
	hm_block_entry(block, index, &entry);
	hm_key_extract(reader->table->key, &entry.tuple, key);
	return entry.stored_at >= reader->manifest->folded_before || !hm_reader_has_folded(reader, key);
}

void
hm_candidates_take(HmCandidates *candidates)
{
	Source *source = top(candidates);

	source->position += candidates->step;
	if (find_match(candidates, source))
		binaryheap_replace_first(candidates->heap, PointerGetDatum(source));
	else
		(void) binaryheap_remove_first(candidates->heap);
}
