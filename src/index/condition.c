/*
 * condition.c
 *	  Evaluating the conditions of a scan's indexes.
 */
#include "postgres.h"

#include "catalog/pg_am.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "index/condition.h"
#include "index/part.h"
#include "table/key_index.h"

void
hm_condition_set_keys(HmIndexCondition *leaf, ScanKey keys, int nkeys)
{
	leaf->scan_keys = keys;
	leaf->nscan_keys = nkeys;
	leaf->keys = hm_index_keys_prepare(leaf->indexer->index, keys, nkeys);
}

/* With 'any_leaf', every AND counts as an OR. */
static bool
evaluate(const HmIndexCondition *condition, HeapTuple row, bool any_leaf)
{
	bool is_or = condition->is_or || any_leaf;
	Datum values[INDEX_MAX_KEYS];
	bool isnull[INDEX_MAX_KEYS];
	ListCell *cell;

	foreach (cell, condition->children)
		if (evaluate(lfirst(cell), row, any_leaf) == is_or)
			return is_or;
	if (condition->children != NIL)
		return !is_or;
	if (!hm_indexer_admits(condition->indexer, row))
		return false;
	hm_indexer_columns(condition->indexer, row, values, isnull);
	return hm_index_keys_match(condition->keys, values, isnull);
}

bool
hm_condition_holds(const HmIndexCondition *condition, HeapTuple row)
{
	return evaluate(condition, row, false);
}

/* A row that mixes records may match one index by one of them, and the next by another. */
bool
hm_condition_wants(const HmIndexCondition *condition, const HmTable *table, HmEntry *record)
{
	return hm_entry_matches_anything(table, record) ||
		   (hm_entry_has_values(record) &&
			evaluate(condition, &record->tuple, !hm_rule_picks_a_record(table->rule)));
}

bool
hm_condition_is_safe(const HmIndexCondition *condition, const HmReader *reader)
{
	ListCell *cell;

	foreach (cell, condition->children)
		if (!hm_condition_is_safe(lfirst(cell), reader))
			return false;
	return condition->children != NIL || hm_indexer_takes_pending(condition->indexer, reader);
}

/* The planner puts the most selective child of an AND first. */
List *
hm_condition_btrees(HmIndexCondition *condition, bool mixes)
{
	bool needs_all = condition->is_or || mixes;
	List *leaves = NIL;
	ListCell *cell;

	if (condition->children == NIL && condition->indexer->index->rd_rel->relam == BTREE_AM_OID)
		return list_make1(condition);
	foreach (cell, condition->children)
	{
		List *more = hm_condition_btrees(lfirst(cell), mixes);

		if (needs_all ? more == NIL : more != NIL)
			return more;
		leaves = list_concat(leaves, more);
	}
	return leaves;
}

/* The first entry from 'low' on that is not before the keys' range or, given a gap, is after it */
static int64
seek(HmIndexRows *rows, int64 low, HmIndexKeys *keys, const HmIndexGap *gap)
{
	Datum values[HM_MAX_ORDER_VALUES];
	bool isnull[HM_MAX_ORDER_VALUES];

	for (int64 high = rows->count; low < high;)
	{
		int64 middle = low + (high - low) / 2;

		hm_index_rows_get(rows, middle, values, isnull);
		if (gap != NULL ? hm_index_gap_locate(gap, values, isnull) <= 0
						: hm_index_keys_locate(keys, values, isnull) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

typedef struct Positions
{
	int64 *items;
	int64 count;
	int64 capacity;
} Positions;

/* Add the positions of the rows that match.  Returns false if they outgrow work_mem. */
static bool
search_rows(HmIndexRows *rows, HmIndexKeys *keys, Positions *found)
{
	for (int64 i = seek(rows, 0, keys, NULL); i < rows->count; i++)
	{
		Datum values[HM_MAX_ORDER_VALUES];
		bool isnull[HM_MAX_ORDER_VALUES];
		int64 position = hm_index_rows_get(rows, i, values, isnull);
		HmIndexGap gap;

		CHECK_FOR_INTERRUPTS();
		if (hm_index_keys_locate(keys, values, isnull) > 0)
			break;
		if (!hm_index_keys_match(keys, values, isnull))
		{
			if (hm_index_keys_find_gap(keys, values, isnull, &gap))
				i = seek(rows, i, keys, &gap) - 1;
			continue;
		}
		if (found->count * sizeof(int64) > (Size) work_mem * 1024 / 2)
			return false;
		if (found->count == found->capacity)
			found->items = repalloc_huge(found->items, sizeof(int64) * (found->capacity *= 2));
		found->items[found->count++] = position;
	}
	return true;
}

static int
compare_positions(const void *first, const void *second)
{
	int64 a = *(const int64 *) first;
	int64 b = *(const int64 *) second;

	return (a > b) - (a < b);
}

int64
hm_condition_search(HmIndexCondition *condition, const HmTable *table, HmOverlay *whole,
					int64 **positions)
{
	List *leaves = hm_condition_btrees(condition, false);
	Positions found = {palloc(16 * sizeof(int64)), .capacity = 16};
	ListCell *cell;

	if (leaves == NIL)
		return -1;
	foreach (cell, leaves)
	{
		HmIndexCondition *leaf = lfirst(cell);

		if (!search_rows(hm_index_is_key(table, leaf->indexer->index)
							 ? hm_index_rows_of_key(whole, table->key)
							 : hm_index_rows(whole, leaf->indexer),
						 leaf->keys, &found))
			return -1;
	}
	qsort(found.items, found.count, sizeof(int64), compare_positions);
	*positions = found.items;
	return (int64) qunique(found.items, found.count, sizeof(int64), compare_positions);
}
