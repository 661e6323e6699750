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

#include "index/part.h"
#include "index/part_sort.h"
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
	HmPartSort *sort;
	bool impossible;
} Part;

typedef struct Maker
{
	HmPartMaker callbacks;
	Relation rel;
	const HmTable *table;
	MemoryContext context;
	bool give_up;
	int64 nentries;
	List *parts;
} Maker;

/*
 * Open the indexes that are kept up, other than the key's.  This can run in a commit, so it passes
 * over one that it would have to wait for.
 */
static List *
open_other_indexes(Relation rel, const HmTable *table)
{
	List *indexes = NIL;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(rel))
	{
		Relation index;

		if ((lfirst_oid(cell) == table->key_index && !table->rule->key_is_global) ||
			!ConditionalLockRelationOid(lfirst_oid(cell), AccessShareLock))
			continue;
		index = index_open(lfirst_oid(cell), NoLock);
		if (index->rd_index->indisready && !hm_index_is_key(table, index))
			indexes = lappend(indexes, index);
		else
			index_close(index, AccessShareLock);
	}
	return indexes;
}

static bool
is_plain(const Part *part)
{
	return part->indexer->info->ii_Expressions == NIL && part->indexer->predicate == NULL;
}

static void
put_values(Part *part, Datum *values, bool *isnull, ItemPointer place, bool surely_fits)
{
	if (!surely_fits &&
		heap_compute_data_size(RelationGetDescr(part->index), values, isnull) > MAX_VALUES_BYTES)
		part->impossible = true;
	else
		hm_part_sort_put(part->sort, values, isnull, place);
}

static void
put_row(Part *part, HeapTupleData row, ItemPointer place)
{
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	if (!hm_indexer_admits(part->indexer, &row))
		return;
	hm_indexer_columns(part->indexer, &row, values, isnull);
	put_values(part, values, isnull, place,
			   is_plain(part) && row.t_len <= MAX_VALUES_BYTES / INDEX_MAX_KEYS);
}

static void
add_entry(HmPartMaker *callbacks, const HmEntry *entry, ItemPointer place)
{
	Maker *maker = (Maker *) callbacks;
	ListCell *cell;

	maker->nentries++;
	foreach (cell, maker->parts)
	{
		Part *part = lfirst(cell);

		part->impossible |= maker->give_up || hm_entry_matches_anything(maker->table, entry);
		if (!part->impossible && hm_entry_has_values(entry))
			put_row(part, entry->tuple, place);
	}
}

static void
put_columns(Part *part, const Datum *row_values, const bool *row_isnull, ItemPointer place)
{
	const IndexInfo *info = part->indexer->info;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];

	for (int i = 0; i < info->ii_NumIndexAttrs; i++)
	{
		values[i] = row_values[info->ii_IndexAttrNumbers[i] - 1];
		isnull[i] = row_isnull[info->ii_IndexAttrNumbers[i] - 1];
	}
	put_values(part, values, isnull, place, false);
}

static void
add_values(HmPartMaker *callbacks, Datum *values, bool *isnull, ItemPointer place)
{
	Maker *maker = (Maker *) callbacks;
	HeapTuple row = NULL;
	ListCell *cell;

	maker->nentries++;
	foreach (cell, maker->parts)
	{
		Part *part = lfirst(cell);

		part->impossible |= maker->give_up;
		if (part->impossible || values == NULL)
			continue;
		if (is_plain(part))
		{
			put_columns(part, values, isnull, place);
			continue;
		}
		if (row == NULL)
			row = heap_form_tuple(maker->table->rule->desc, values, isnull);
		put_row(part, *row, place);
	}
	if (row != NULL)
		heap_freetuple(row);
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

	while ((item = hm_part_sort_next(part->sort)) != NULL)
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

		if (maker->nentries >= hm_min_part_records)
		{
			HmRunPart *stored = palloc(sizeof(HmRunPart));

			*stored = (HmRunPart){RelationGetRelid(part->index), part->index->rd_locator.relNumber,
								  part->impossible ? (HmTree){.height = NO_TREE}
												   : write_tree(part, pages)};
			written = lappend(written, stored);
		}
		hm_part_sort_reset(part->sort);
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

	*maker = (Maker){{add_entry, add_values, write_parts}, rel, table, context, .give_up = give_up};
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
	foreach (cell, maker->parts)
		((Part *) lfirst(cell))->sort = hm_part_sort_create(
			rel, ((Part *) lfirst(cell))->index, Max(memory_kb / list_length(maker->parts), 64));
	MemoryContextSwitchTo(caller);
	if (maker->parts == NIL)
	{
		MemoryContextDelete(context);
		return NULL;
	}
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
	ListCell *cell;

	foreach (cell, run->parts)
	{
		const HmRunPart *part = lfirst(cell);

		if (part->index == RelationGetRelid(index) &&
			part->index_file == index->rd_locator.relNumber)
			return &part->tree;
	}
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
			else if (runs[i]->nentries >= hm_min_part_records)
				survey.outdated = list_append_unique_ptr(survey.outdated, runs[i]);
		}
		index_close(index, AccessShareLock);
	}
	return survey;
}
