/*
 * values.c
 *	  Comparing values and rows, and recognizing a delete event by its values.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "merge/kernel.h"
#include "merge/values.h"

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

static inline bool
is_identical(Form_pg_attribute column, Datum a, bool a_isnull, Datum b, bool b_isnull)
{
	return a_isnull == b_isnull &&
		   (a_isnull || datum_image_eq(a, b, column->attbyval, column->attlen));
}

/*
 * Do the rows differ in the first ordering column? A record that wins nearly always does, so
 * testing this first saves deforming wide rows.
 */
static bool
differ_in_ordering(const HmRule *rule, HeapTuple a, HeapTuple b)
{
	AttrNumber attnum = rule->ordering[0].attnum;
	NullableDatum left;
	NullableDatum right;

	if (rule->nordering == 0)
		return false;
	left.value = heap_getattr(a, attnum, rule->desc, &left.isnull);
	right.value = heap_getattr(b, attnum, rule->desc, &right.isnull);
	return !is_identical(TupleDescAttr(rule->desc, attnum - 1), left.value, left.isnull,
						 right.value, right.isnull);
}

bool
hm_rows_are_identical(HmMerger *merger, HeapTuple a, HeapTuple b)
{
	TupleDesc desc = merger->desc;
	int natts = desc->natts;
	Datum *values;
	bool *isnull;
	bool same = true;

	if (differ_in_ordering(merger->rule, a, b))
		return false;
	values = palloc(2 * (sizeof(Datum) + sizeof(bool)) * natts);
	isnull = (bool *) (values + (Size) 2 * natts);
	heap_deform_tuple(a, desc, values, isnull);
	heap_deform_tuple(b, desc, values + natts, isnull + natts);
	for (int i = 0; same && i < natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		same = column->attisdropped ||
			   is_identical(column, values[i], isnull[i], values[natts + i], isnull[natts + i]);
	}
	pfree(values);
	return same;
}

bool
hm_is_delete_event(HmMerger *merger, HeapTuple tuple)
{
	const HmRule *rule = merger->rule;
	Datum value;
	bool isnull;

	if (rule->is_deleted_column != InvalidAttrNumber)
	{
		value = heap_getattr(tuple, rule->is_deleted_column, merger->desc, &isnull);
		if (!isnull && DatumGetBool(value))
			return true;
	}
	if (rule->delete_column == InvalidAttrNumber)
		return false;
	value = heap_getattr(tuple, rule->delete_column, merger->desc, &isnull);
	return !isnull && hm_values_equal(merger->delete_test, value, rule->delete_value);
}
