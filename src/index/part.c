/*
 * part.c
 *	  Writing the parts of runs.
 */
#include "postgres.h"

#include "access/itup.h"
#include "catalog/pg_am.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "index/part.h"
#include "index/rows.h"
#include "table/key_index.h"

/* The height stored for a part that could not be made */
#define NO_TREE PG_UINT32_MAX

/* Values up to this size surely fit an index tuple. */
#define MAX_VALUES_BYTES (INDEX_SIZE_MASK - 64)

typedef struct Part
{
	Relation index;
	HmIndexer *indexer;
	Tuplesortstate *sort; /* NULL between runs */
	bool impossible;
} Part;

typedef struct Maker
{
	HmPartMaker callbacks;
	Relation rel;
	const HmTable *table;
	MemoryContext context;
	int sort_kb;
	bool give_up;
	int64 nentries;
	List *parts;
} Maker;

/*
 * Open the valid indexes other than the key's.  This can run in a commit, so it passes over one
 * that it would have to wait for.
 */
static List *
open_other_indexes(Relation rel, const HmTable *table)
{
	List *indexes = NIL;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(rel))
	{
		Relation index;

		if (lfirst_oid(cell) == table->key_index ||
			!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			continue;
		index = index_open(lfirst_oid(cell), NoLock);
		if (index->rd_index->indisvalid && !hm_index_is_key(table, index))
			indexes = lappend(indexes, index);
		else
			index_close(index, AccessShareLock);
	}
	return indexes;
}

static void
add_to_part(Maker *maker, Part *part, const HmEntry *entry, ItemPointer place)
{
	HeapTupleData tuple = entry->tuple;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	part->impossible |= maker->give_up || hm_entry_matches_anything(maker->table, entry);
	if (part->impossible || !hm_entry_has_values(entry) ||
		!hm_indexer_admits(part->indexer, &tuple))
		return;
	hm_indexer_columns(part->indexer, &tuple, values, isnull);
	if ((tuple.t_len > MAX_VALUES_BYTES / INDEX_MAX_KEYS || part->indexer->info->ii_Expressions) &&
		heap_compute_data_size(RelationGetDescr(part->index), values, isnull) > MAX_VALUES_BYTES)
	{
		part->impossible = true;
		return;
	}
	if (part->sort == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(maker->context);

		part->sort = tuplesort_begin_index_btree(maker->rel, part->index, false, false,
												 maker->sort_kb, NULL, TUPLESORT_NONE);
		MemoryContextSwitchTo(caller);
	}
	tuplesort_putindextuplevalues(part->sort, part->index, place, values, isnull);
}

static void
add_entry(HmPartMaker *callbacks, const HmEntry *entry, ItemPointer place)
{
	Maker *maker = (Maker *) callbacks;
	ListCell *cell;

	maker->nentries++;
	foreach (cell, maker->parts)
		add_to_part(maker, lfirst(cell), entry, place);
}

/* An HmMakeSeparator: the item as it is. */
static void
separate(char *item, StringInfo separator, void *unused)
{
	hm_payload_put(separator, item, IndexTupleSize((IndexTuple) item));
}

static HmTree
write_tree(Part *part, HmPageWriter *pages)
{
	HmTreeWriter *tree = hm_tree_writer_begin(pages, HM_PAGE_INDEX, separate, NULL);
	IndexTuple item;

	if (part->sort != NULL)
		tuplesort_performsort(part->sort);
	while (part->sort != NULL && (item = tuplesort_getindextuple(part->sort, true)) != NULL)
		hm_payload_put(hm_tree_writer_add(tree, IndexTupleSize(item)), item, IndexTupleSize(item));
	return hm_tree_writer_end(tree);
}

static List *
write_parts(HmPartMaker *callbacks, HmPageWriter *pages)
{
	Maker *maker = (Maker *) callbacks;
	List *written = NIL;
	ListCell *cell;

	foreach (cell, maker->parts)
	{
		Part *part = lfirst(cell);

		if (maker->nentries >= HM_MIN_ENTRIES_FOR_PARTS)
		{
			HmRunPart *stored = palloc(sizeof(HmRunPart));

			*stored = (HmRunPart){RelationGetRelid(part->index), part->index->rd_locator.relNumber,
								  part->impossible ? (HmTree){.height = NO_TREE}
												   : write_tree(part, pages)};
			written = lappend(written, stored);
		}
		if (part->sort != NULL)
			tuplesort_end(part->sort);
		part->sort = NULL;
		part->impossible = false;
	}
	maker->nentries = 0;
	return written;
}

HmPartMaker *
hm_part_maker_begin(Relation rel, const HmTable *table, int memory_kb, bool give_up)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge parts", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	Maker *maker = palloc(sizeof(Maker));
	ListCell *cell;

	*maker = (Maker){{add_entry, write_parts}, rel, table, context, .give_up = give_up};
	foreach (cell, open_other_indexes(rel, table))
	{
		Relation index = lfirst(cell);
		Part *part;

		if (index->rd_rel->relam != BTREE_AM_OID)
		{
			index_close(index, AccessShareLock);
			continue;
		}
		part = palloc(sizeof(Part));
		*part = (Part){index, give_up ? NULL : hm_indexer_create(index, rel, table)};
		maker->parts = lappend(maker->parts, part);
	}
	MemoryContextSwitchTo(caller);
	if (maker->parts == NIL)
	{
		MemoryContextDelete(context);
		return NULL;
	}
	maker->sort_kb = Max(memory_kb / list_length(maker->parts), 64);
	return &maker->callbacks;
}

void
hm_part_maker_end(HmPartMaker *callbacks)
{
	Maker *maker = (Maker *) callbacks;
	ListCell *cell;

	if (maker == NULL)
		return;
	foreach (cell, maker->parts)
		index_close(((Part *) lfirst(cell))->index, AccessShareLock);
	MemoryContextDelete(maker->context);
}

static const HmTree *
find_part(const HmRun *run, Relation index)
{
	for (int i = 0; i < run->nparts; i++)
		if (run->parts[i].index == RelationGetRelid(index) &&
			run->parts[i].index_file == index->rd_locator.relNumber)
			return &run->parts[i].tree;
	return NULL;
}

const HmTree *
hm_run_part(const HmRun *run, Relation index)
{
	const HmTree *tree = find_part(run, index);

	return tree != NULL && tree->height != NO_TREE ? tree : NULL;
}

HmPartSurvey
hm_survey_parts(Relation rel, const HmTable *table, HmRun **runs, int nruns)
{
	HmPartSurvey survey = {0};
	ListCell *cell;

	foreach (cell, open_other_indexes(rel, table))
	{
		Relation index = lfirst(cell);
		bool is_btree = index->rd_rel->relam == BTREE_AM_OID;

		survey.has_others |= !is_btree;
		for (int i = 0; i < nruns && is_btree; i++)
		{
			const HmTree *tree = find_part(runs[i], index);

			if (tree != NULL)
				survey.has_others |= tree->height == NO_TREE;
			else if (runs[i]->nentries >= HM_MIN_ENTRIES_FOR_PARTS)
				survey.outdated = list_append_unique_ptr(survey.outdated, runs[i]);
		}
		index_close(index, AccessShareLock);
	}
	return survey;
}
