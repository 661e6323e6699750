/*
 * rows.c
 *	  Sorting an overlay's rows for an index.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/index.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "index/rows.h"
#include "util/sort.h"

typedef struct SortOrder
{
	int count;
	Oid types[HM_MAX_ORDER_VALUES];
	Oid operators[HM_MAX_ORDER_VALUES];
	Oid collations[HM_MAX_ORDER_VALUES];
	bool nulls_first[HM_MAX_ORDER_VALUES];
} SortOrder;

/*
 * Become the table's owner, if the index may run user code.  Reading a heap runs no index
 * expression, so the code must not get the rights or the search_path of whoever reads this table.
 * Pair with leave_expressions().
 */
static void
enter_expressions(HmIndexer *indexer, HmSavedUser *saved)
{
	if (indexer->run_as_owner_of != NULL)
		hm_become_owner(indexer->run_as_owner_of, saved);
}

static void
leave_expressions(HmIndexer *indexer, const HmSavedUser *saved)
{
	if (indexer->run_as_owner_of != NULL)
		hm_stop_being_owner(saved);
}

HmIndexer *
hm_indexer_create(Relation index, Relation rel, const HmTable *table)
{
	HmIndexer *indexer = palloc0(sizeof(HmIndexer));
	HmSavedUser saved;

	indexer->run_as_owner_of = table->indexes_run_user_code ? rel : NULL;
	enter_expressions(indexer, &saved);

	indexer->index = index;
	indexer->info = BuildIndexInfo(index);
	indexer->estate = CreateExecutorState();
	indexer->predicate = ExecPrepareQual(indexer->info->ii_Predicate, indexer->estate);
	leave_expressions(indexer, &saved);
	indexer->slot = MakeSingleTupleTableSlot(table->rule->desc, &TTSOpsHeapTuple);
	GetPerTupleExprContext(indexer->estate)->ecxt_scantuple = indexer->slot;
	return indexer;
}

static void
load_row(HmIndexer *indexer, HeapTuple row)
{
	ResetPerTupleExprContext(indexer->estate);
	ExecStoreHeapTuple(row, indexer->slot, false);
}

bool
hm_indexer_admits(HmIndexer *indexer, HeapTuple row)
{
	HmSavedUser saved;
	bool belongs;

	if (indexer->predicate == NULL)
		return true;
	load_row(indexer, row);
	enter_expressions(indexer, &saved);
	belongs = ExecQual(indexer->predicate, GetPerTupleExprContext(indexer->estate));
	leave_expressions(indexer, &saved);
	return belongs;
}

void
hm_indexer_columns(HmIndexer *indexer, HeapTuple row, Datum *values, bool *isnull)
{
	HmSavedUser saved;

	load_row(indexer, row);
	enter_expressions(indexer, &saved);
	FormIndexDatum(indexer->info, indexer->slot, indexer->estate, values, isnull);
	leave_expressions(indexer, &saved);
}

void
hm_indexer_distances(HmIndexer *indexer, HeapTuple row, Datum *values, bool *isnull)
{
	Datum columns[INDEX_MAX_KEYS];
	bool null_columns[INDEX_MAX_KEYS];
	MemoryContext caller;

	hm_indexer_columns(indexer, row, columns, null_columns);
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(indexer->estate));
	for (int i = 0; i < indexer->ndistances; i++)
	{
		ScanKey key = &indexer->distances[i];
		LOCAL_FCINFO(call, 2);

		values[i] = (Datum) 0;
		isnull[i] = null_columns[key->sk_attno - 1] || (key->sk_flags & SK_ISNULL);
		if (isnull[i])
			continue;

		/* A distance can be NULL, as that to an empty shape is. */
		InitFunctionCallInfoData(*call, &key->sk_func, 2, key->sk_collation, NULL, NULL);
		call->args[0] = (NullableDatum){columns[key->sk_attno - 1], false};
		call->args[1] = (NullableDatum){key->sk_argument, false};
		values[i] = FunctionCallInvoke(call);
		isnull[i] = call->isnull;
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Describe the btree's order for a sort.  The types are those of the table's columns or of the
 * expressions, which may differ from what the index stores.
 */
static void
order_of_btree(HmIndexer *indexer, SortOrder *order)
{
	Relation index = indexer->index;
	ListCell *expression = list_head(indexer->info->ii_Expressions);

	order->count = IndexRelationGetNumberOfKeyAttributes(index);
	for (int i = 0; i < order->count; i++)
	{
		AttrNumber attnum = indexer->info->ii_IndexAttrNumbers[i];

		if (attnum != InvalidAttrNumber)
			order->types[i] =
				TupleDescAttr(indexer->slot->tts_tupleDescriptor, attnum - 1)->atttypid;
		else
		{
			order->types[i] = exprType(lfirst(expression));
			expression = lnext(indexer->info->ii_Expressions, expression);
		}
		order->operators[i] = get_opfamily_member(
			index->rd_opfamily[i], index->rd_opcintype[i], index->rd_opcintype[i],
			index->rd_indoption[i] & INDOPTION_DESC ? BTGreaterStrategyNumber
													: BTLessStrategyNumber);
		order->collations[i] = index->rd_indcollation[i];
		order->nulls_first[i] = (index->rd_indoption[i] & INDOPTION_NULLS_FIRST) != 0;
	}
}

static void
order_of_distances(HmIndexer *indexer, SortOrder *order)
{
	order->count = indexer->ndistances;
	for (int i = 0; i < order->count; i++)
	{
		order->types[i] = get_func_rettype(indexer->distances[i].sk_func.fn_oid);
		order->operators[i] = lookup_type_cache(order->types[i], TYPECACHE_LT_OPR)->lt_opr;
	}
}

/*
 * Make an entry for each overlay row that belongs in the index, with the values that 'values_of'
 * computes, and sort them.  The row's position is appended as the last column and sort key, so
 * there is a key even if 'order' is empty.
 */
static HmIndexRows *
sort_rows(HmOverlay *overlay, HmIndexer *indexer, SortOrder *order,
		  void (*values_of)(HmIndexer *, HeapTuple, Datum *, bool *))
{
	HmIndexRows *rows = palloc0(sizeof(HmIndexRows));
	Datum values[HM_MAX_ORDER_VALUES];
	bool isnull[HM_MAX_ORDER_VALUES];
	int last = order->count;
	TupleTableSlot *sorted;
	HmSort *sort;

	order->types[last] = INT8OID;
	order->operators[last] = lookup_type_cache(INT8OID, TYPECACHE_LT_OPR)->lt_opr;
	rows->index = RelationGetRelid(indexer->index);
	rows->overlay = overlay;
	rows->nvalues = order->count;
	rows->entries = hm_row_store_create();
	rows->desc = hm_sort_desc(NULL, last + 1, order->types);
	sort = hm_sort_begin_in_order(rows->desc, last + 1, order->operators, order->collations,
								  order->nulls_first, work_mem / 2);

	for (int64 position = 0; position < hm_row_store_count(overlay->rows); position++)
	{
		HeapTupleData row;

		CHECK_FOR_INTERRUPTS();
		hm_row_store_get(overlay->rows, position, &row);
		if (!hm_indexer_admits(indexer, &row))
			continue;
		if (last > 0)
			values_of(indexer, &row, values, isnull);
		values[last] = Int64GetDatum(position);
		isnull[last] = false;
		hm_sort_put(sort, values, isnull);
	}
	while ((sorted = hm_sort_next(sort)) != NULL)
		hm_row_store_add(rows->entries, ((MinimalTupleTableSlot *) sorted)->tuple);
	hm_sort_end(sort);

	rows->count = hm_row_store_count(rows->entries);
	return rows;
}

HmIndexRows *
hm_index_rows_of_key(HmOverlay *overlay, HmKey *key)
{
	HmIndexRows *rows = palloc0(sizeof(HmIndexRows));

	rows->overlay = overlay;
	rows->count = hm_row_store_count(overlay->rows);
	rows->nvalues = key->ncolumns;
	rows->key = key;
	return rows;
}

HmIndexRows *
hm_index_rows_to_grow(HmIndexer *indexer)
{
	HmIndexRows *rows = palloc0(sizeof(HmIndexRows));
	SortOrder order = {0};

	order_of_btree(indexer, &order);
	order.types[order.count] = INT8OID;
	rows->overlay = hm_overlay_create();
	rows->nvalues = order.count;
	rows->entries = hm_row_store_create();
	rows->desc = hm_sort_desc(NULL, order.count + 1, order.types);
	return rows;
}

void
hm_index_rows_append(HmIndexRows *rows, HmIndexer *indexer, HeapTuple row)
{
	Datum values[HM_MAX_ORDER_VALUES];
	bool isnull[HM_MAX_ORDER_VALUES];

	hm_indexer_columns(indexer, row, values, isnull);
	values[rows->nvalues] = Int64GetDatum(rows->count++);
	isnull[rows->nvalues] = false;
	hm_row_store_add(rows->entries, heap_form_tuple(rows->desc, values, isnull));
}

HmIndexRows *
hm_index_rows_by_distance(HmOverlay *overlay, HmIndexer *indexer)
{
	SortOrder order = {0};

	if (indexer->ndistances >= HM_MAX_ORDER_VALUES)
		ereport(ERROR,
				(errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				 errmsg("cannot order an index scan by more than %d distances", INDEX_MAX_KEYS)));
	order_of_distances(indexer, &order);
	return sort_rows(overlay, indexer, &order, hm_indexer_distances);
}

HmIndexRows *
hm_index_rows(HmOverlay *overlay, HmIndexer *indexer)
{
	SortOrder order = {0};
	MemoryContext context;
	MemoryContext caller;
	HmIndexRows *rows;
	ListCell *cell;

	foreach (cell, overlay->by_index)
		if (((HmIndexRows *) lfirst(cell))->index == RelationGetRelid(indexer->index))
			return lfirst(cell);

	if (indexer->index->rd_rel->relam == BTREE_AM_OID)
		order_of_btree(indexer, &order);
	context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge index rows", ALLOCSET_SMALL_SIZES);
	caller = MemoryContextSwitchTo(context);
	rows = sort_rows(overlay, indexer, &order, hm_indexer_columns);

	/* Attach the result only now, so that an error leaves nothing in a cached overlay. */
	MemoryContextSetParent(context, overlay->context);
	MemoryContextSwitchTo(overlay->context);
	overlay->by_index = lappend(overlay->by_index, rows);
	MemoryContextSwitchTo(caller);
	return rows;
}

int64
hm_index_rows_get(HmIndexRows *rows, int64 i, Datum *values, bool *isnull)
{
	int64 position = (rows->descending ? -1 - i : i) - rows->forgotten;
	HeapTupleData tuple;

	if (rows->key != NULL)
	{
		hm_row_store_get(rows->overlay->rows, position, &tuple);
		hm_key_extract(rows->key, &tuple, values);
		memset(isnull, false, rows->nvalues * sizeof(bool));
		return position;
	}
	hm_row_store_get(rows->entries, position, &tuple);
	heap_deform_tuple(&tuple, rows->desc, values, isnull);
	return DatumGetInt64(values[rows->nvalues]);
}
