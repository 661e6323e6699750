/*
 * values.c
 *	  Order and equality for the values of one type.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "merge/kernel.h"

struct HmEquality
{
	FmgrInfo function; /* fn_oid is invalid if the type has no equality */
	Oid collation;
	int16 length;
	bool by_value;
};

void
hm_prepare_sort(SortSupport sort, Oid type, Oid collation, bool descending)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid sort_operator = descending ? entry->gt_opr : entry->lt_opr;

	if (!OidIsValid(sort_operator))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("type %s has no sort order", format_type_be(type))));

	sort->ssup_cxt = CurrentMemoryContext;
	sort->ssup_collation = collation;
	sort->ssup_nulls_first = true;
	PrepareSortSupportFromOrderingOp(sort_operator, sort);
}

HmEquality *
hm_equality_create(Form_pg_attribute column)
{
	HmEquality *equality = palloc0(sizeof(HmEquality));
	TypeCacheEntry *entry = lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR_FINFO);

	if (OidIsValid(entry->eq_opr_finfo.fn_oid))
		fmgr_info(entry->eq_opr_finfo.fn_oid, &equality->function);
	equality->collation = column->attcollation;
	equality->length = column->attlen;
	equality->by_value = column->attbyval;
	return equality;
}

bool
hm_values_equal(HmEquality *equality, Datum a, Datum b)
{
	if (!OidIsValid(equality->function.fn_oid))
		return datum_image_eq(a, b, equality->by_value, equality->length);
	return DatumGetBool(FunctionCall2Coll(&equality->function, equality->collation, a, b));
}

bool
hm_rows_are_identical(HmMerger *merger, HeapTuple a, HeapTuple b)
{
	TupleDesc desc = merger->desc;
	int natts = desc->natts;
	Datum *values = palloc(2 * (sizeof(Datum) + sizeof(bool)) * natts);
	bool *isnull = (bool *) (values + (Size) 2 * natts);
	bool same = true;

	heap_deform_tuple(a, desc, values, isnull);
	heap_deform_tuple(b, desc, values + natts, isnull + natts);
	for (int i = 0; same && i < natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->attisdropped)
			continue;
		same = isnull[i] == isnull[natts + i] &&
			   (isnull[i] ||
				datum_image_eq(values[i], values[natts + i], column->attbyval, column->attlen));
	}
	pfree(values);
	return same;
}
