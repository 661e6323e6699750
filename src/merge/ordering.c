/*
 * ordering.c
 *	  Comparing records by their ordering columns.
 *
 * The kernel only ever compares a record with one that arrived before it, so arrival order needs
 * no number: hm_lines_up_after() settles a tie by which argument is which.
 */
#include "postgres.h"

#include "access/heaptoast.h"

#include "merge/kernel.h"
#include "merge/ordering.h"
#include "merge/values.h"

SortSupport
hm_ordering_create(const HmRule *rule)
{
	SortSupport ordering = palloc0(sizeof(SortSupportData) * rule->nordering);

	for (int i = 0; i < rule->nordering; i++)
	{
		Form_pg_attribute column = TupleDescAttr(rule->desc, rule->ordering[i].attnum - 1);

		hm_prepare_sort(&ordering[i], column->atttypid, column->attcollation,
						rule->ordering[i].descending);
		ordering[i].ssup_attno = rule->ordering[i].attnum;
	}
	return ordering;
}

int
hm_compare_ordering(HmMerger *merger, HeapTuple a, HeapTuple b)
{
	for (int i = 0; i < merger->rule->nordering; i++)
	{
		SortSupport sort = &merger->ordering[i];
		bool a_null;
		bool b_null;
		Datum a_value = heap_getattr(a, sort->ssup_attno, merger->desc, &a_null);
		Datum b_value = heap_getattr(b, sort->ssup_attno, merger->desc, &b_null);
		int order = ApplySortComparator(a_value, a_null, b_value, b_null, sort);

		if (order != 0)
			return order;
	}
	return 0;
}

bool
hm_lines_up_after(HmMerger *merger, HeapTuple arriving, HeapTuple earlier)
{
	int order = hm_compare_ordering(merger, arriving, earlier);

	return order > 0 || (order == 0 && merger->rule->on_tie == HM_TIE_LAST);
}

HeapTuple
hm_ordering_tuple(HmMerger *merger, HeapTuple source, AttrNumber attnum, NullableDatum value)
{
	TupleDesc desc = merger->desc;
	Datum *values = palloc0(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);
	HeapTuple tuple;

	memset(nulls, true, sizeof(bool) * desc->natts);
	for (int i = 0; i < merger->rule->nordering; i++)
	{
		AttrNumber ordering = merger->rule->ordering[i].attnum;

		values[ordering - 1] = heap_getattr(source, ordering, desc, &nulls[ordering - 1]);
	}
	if (attnum != InvalidAttrNumber)
	{
		values[attnum - 1] = value.value;
		nulls[attnum - 1] = value.isnull;
	}

	tuple = heap_form_tuple(desc, values, nulls);
	pfree(values);
	pfree(nulls);
	return HeapTupleHasExternal(tuple) ? toast_flatten_tuple(tuple, desc) : tuple;
}
