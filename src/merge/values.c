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
	for (int i = 0; i < merger->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(merger->desc, i);
		bool a_null;
		bool b_null;
		Datum a_value = heap_getattr(a, i + 1, merger->desc, &a_null);
		Datum b_value = heap_getattr(b, i + 1, merger->desc, &b_null);

		if (column->attisdropped || (a_null && b_null))
			continue;
		if (a_null || b_null || !datum_image_eq(a_value, b_value, column->attbyval, column->attlen))
			return false;
	}
	return true;
}
