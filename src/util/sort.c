/*
 * sort.c
 *	  The set-up of a tuplesort.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/typcache.h"

#include "util/sort.h"

TupleDesc
hm_sort_desc(TupleDesc first, int nmore, const Oid *more)
{
	int ncolumns = first != NULL ? first->natts : 0;
	TupleDesc desc = CreateTemplateTupleDesc(ncolumns + nmore);

	for (int attnum = 1; attnum <= ncolumns; attnum++)
		TupleDescCopyEntry(desc, (AttrNumber) attnum, first, (AttrNumber) attnum);
	for (int i = 0; i < nmore; i++)
		TupleDescInitEntry(desc, (AttrNumber) (ncolumns + i + 1), NULL, more[i], -1, 0);
	return desc;
}

HmSort *
hm_sort_begin_in_order(TupleDesc desc, int nleading, Oid *operators, Oid *collations,
					   bool *nulls_first, int memory_kb)
{
	HmSort *sort = palloc0(sizeof(HmSort));
	AttrNumber *columns = palloc(nleading * sizeof(AttrNumber));

	for (int i = 0; i < nleading; i++)
		columns[i] = (AttrNumber) (i + 1);
	sort->in = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	sort->out = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	sort->state = tuplesort_begin_heap(desc, nleading, columns, operators, collations, nulls_first,
									   memory_kb, NULL, TUPLESORT_NONE);
	return sort;
}

HmSort *
hm_sort_begin(TupleDesc desc, int nleading, int memory_kb)
{
	return hm_sort_begin_with(desc, nleading, palloc0(nleading * sizeof(Oid)), false, memory_kb);
}

HmSort *
hm_sort_begin_with(TupleDesc desc, int nleading, Oid *operators, bool descending, int memory_kb)
{
	Oid *collations = palloc(nleading * sizeof(Oid));
	bool *nulls_first = palloc0(nleading * sizeof(bool));

	for (int i = 0; i < nleading; i++)
	{
		TypeCacheEntry *type = lookup_type_cache(TupleDescAttr(desc, i)->atttypid,
												 TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		if (!OidIsValid(operators[i]))
			operators[i] = descending ? type->gt_opr : type->lt_opr;
		collations[i] = TupleDescAttr(desc, i)->attcollation;
	}
	return hm_sort_begin_in_order(desc, nleading, operators, collations, nulls_first, memory_kb);
}

void
hm_sort_put(HmSort *sort, const Datum *values, const bool *isnull)
{
	TupleTableSlot *slot = ExecClearTuple(sort->in);

	Assert(!sort->sorted);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = values[i];
		slot->tts_isnull[i] = isnull != NULL && isnull[i];
	}
	tuplesort_puttupleslot(sort->state, ExecStoreVirtualTuple(slot));
}

TupleTableSlot *
hm_sort_next(HmSort *sort)
{
	CHECK_FOR_INTERRUPTS();
	if (!sort->sorted)
		tuplesort_performsort(sort->state);
	sort->sorted = true;
	if (!tuplesort_gettupleslot(sort->state, true, false, sort->out, NULL))
		return NULL;
	slot_getallattrs(sort->out);
	return sort->out;
}

void
hm_sort_end(HmSort *sort)
{
	tuplesort_end(sort->state);
}
