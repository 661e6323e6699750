/*
 * combine.c
 *	  The column merges that take every value: sum, min, max and union.
 *
 * Of values that compare equal but differ, such as 1.0 and 1.00, the first to arrive is kept.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "parser/parse_coerce.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"

#include "merge/combine.h"
#include "merge/values.h"
#include "rule/check.h"

/*
 * A numeric has at most 131072 digits before the point.  Fewer than 2^64 records below the first
 * bound cannot carry a stored row that is below the second past that.
 */
#define NUMERIC_RECORD_BOUND "1e131000"
#define NUMERIC_STORED_BOUND "1e131050"

struct HmCombiner
{
	HmColumnMerge how;
	Form_pg_attribute column;
	MemoryContext context;
	bool is_domain;
	void *domain_cache;

	SortSupportData sort; /* of the column for min and max, of its elements for union */

	FmgrInfo add;
	int32 typmod;
	FmgrInfo apply_typmod; /* fn_oid is invalid if there is nothing to apply */
	Numeric record_bound;  /* NULL unless the type is a numeric with no precision */
	Numeric stored_bound;

	Oid element_type;
	int16 element_length;
	bool element_by_value;
	char element_align;
};

typedef struct HmUnionElement
{
	Datum value;
	bool isnull;
	int arrival;
} HmUnionElement;

static Numeric
make_numeric(const char *digits)
{
	return DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(digits),
											   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

/*
 * Look up the + operator, and the cast that applies the column's typmod if it has one.  A numeric
 * without a precision gets bounds instead, which keep its sum from overflowing.
 */
static void
prepare_sum(HmCombiner *combiner, Oid type)
{
	Oid plus = hm_sum_operator(type);
	Oid function;

	if (!OidIsValid(plus))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("type %s has no + operator to sum with", format_type_be(type))));
	fmgr_info(get_opcode(plus), &combiner->add);
	if (combiner->typmod >= 0)
	{
		if (find_typmod_coercion_function(type, &function) == COERCION_PATH_FUNC)
			fmgr_info(function, &combiner->apply_typmod);
	}
	else if (type == NUMERICOID)
	{
		combiner->record_bound = make_numeric(NUMERIC_RECORD_BOUND);
		combiner->stored_bound = make_numeric(NUMERIC_STORED_BOUND);
	}
}

static void
prepare_union(HmCombiner *combiner, Oid type)
{
	combiner->element_type = get_element_type(type);
	if (!OidIsValid(combiner->element_type))
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("column \"%s\" is not an array, so it has no union",
							   NameStr(combiner->column->attname))));
	get_typlenbyvalalign(combiner->element_type, &combiner->element_length,
						 &combiner->element_by_value, &combiner->element_align);
	hm_prepare_sort(&combiner->sort, combiner->element_type, combiner->column->attcollation, false);
	combiner->sort.ssup_nulls_first = false;
}

HmCombiner *
hm_combiner_create(Form_pg_attribute column, HmColumnMerge how)
{
	HmCombiner *combiner = palloc0(sizeof(HmCombiner));
	Oid type;

	Assert(how == HM_COLUMN_SUM || how == HM_COLUMN_MIN || how == HM_COLUMN_MAX ||
		   how == HM_COLUMN_UNION);
	combiner->how = how;
	combiner->column = column;
	combiner->context = CurrentMemoryContext;
	combiner->typmod = column->atttypmod;
	type = getBaseTypeAndTypmod(column->atttypid, &combiner->typmod);
	combiner->is_domain = type != column->atttypid;

	if (how == HM_COLUMN_SUM)
		prepare_sum(combiner, type);
	else if (how == HM_COLUMN_UNION)
		prepare_union(combiner, type);
	else
		hm_prepare_sort(&combiner->sort, type, column->attcollation, how == HM_COLUMN_MIN);
	return combiner;
}

/* Raise an error if a finite numeric's absolute value reaches 'bound'. */
static void
check_magnitude(const HmCombiner *combiner, Datum value, Numeric bound)
{
	Numeric magnitude = DatumGetNumeric(DirectFunctionCall1(numeric_abs, value));

	if (!numeric_is_nan(magnitude) && !numeric_is_inf(magnitude) &&
		DatumGetBool(
			DirectFunctionCall2(numeric_ge, NumericGetDatum(magnitude), NumericGetDatum(bound))))
		ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
						errmsg("value in column \"%s\" is too large to sum",
							   NameStr(combiner->column->attname)),
						errdetail("Its magnitude must be below %s.", NUMERIC_RECORD_BOUND)));
	pfree(magnitude);
}

void
hm_combiner_check(HmCombiner *combiner, Datum value, bool stored)
{
	if (combiner->record_bound != NULL)
		check_magnitude(combiner, value, stored ? combiner->stored_bound : combiner->record_bound);
	else if (combiner->how == HM_COLUMN_UNION && !stored)
	{
		ArrayType *array = DatumGetArrayTypeP(value);

		if (ARR_NDIM(array) > 1)
			ereport(ERROR, (errcode(ERRCODE_ARRAY_SUBSCRIPT_ERROR),
							errmsg("array in column \"%s\" has more than one dimension",
								   NameStr(combiner->column->attname)),
							errdetail("A union takes one-dimensional arrays.")));
		if ((Pointer) array != DatumGetPointer(value))
			pfree(array);
	}
}

/* Return 'value', or raise an error if it violates the column's domain. */
static Datum
checked_by_domain(HmCombiner *combiner, Datum value)
{
	if (combiner->is_domain)
		domain_check(value, false, combiner->column->atttypid, &combiner->domain_cache,
					 combiner->context);
	return value;
}

/*
 * Add two values, and apply the column's typmod and domain.  Any partial sum may be stored, so each
 * must fit the column; otherwise the batch boundaries would decide whether a merge fails.
 */
static Datum
add_values(HmCombiner *combiner, Datum a, Datum b)
{
	Datum sum = FunctionCall2Coll(&combiner->add, combiner->column->attcollation, a, b);

	if (OidIsValid(combiner->apply_typmod.fn_oid))
		sum = FunctionCall3(&combiner->apply_typmod, sum, Int32GetDatum(combiner->typmod),
							BoolGetDatum(false));
	return checked_by_domain(combiner, sum);
}

/* Append an array's elements to the union so far. build_union() removes the duplicates. */
static void
collect_elements(HmCombiner *combiner, HmCombined *combined, Datum value)
{
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(value), combiner->element_type, combiner->element_length,
					  combiner->element_by_value, combiner->element_align, &values, &nulls, &count);

	if (count > combined->capacity - combined->nelements)
	{
		Size capacity = 2 * ((Size) combined->nelements + count);
		Size size = sizeof(HmUnionElement) * capacity;

		combined->elements = combined->elements ? repalloc(combined->elements, size) : palloc(size);
		combined->capacity = (int) capacity;
	}
	for (int i = 0; i < count; i++)
	{
		combined->elements[combined->nelements] =
			(HmUnionElement){values[i], nulls[i], combined->nelements};
		combined->nelements++;
	}
	pfree(values);
	pfree(nulls);
}

void
hm_combine(HmCombiner *combiner, HmCombined *combined, Datum value)
{
	if (combiner->how == HM_COLUMN_UNION)
		collect_elements(combiner, combined, value);
	else if (combiner->how == HM_COLUMN_SUM && combined->has_value)
		combined->value = add_values(combiner, combined->value, value);
	else if (!combined->has_value ||
			 ApplySortComparator(value, false, combined->value, false, &combiner->sort) > 0)
		combined->value = value;
	combined->has_value = true;
}

static int
compare_elements(const HmUnionElement *a, const HmUnionElement *b, SortSupport sort)
{
	return ApplySortComparator(a->value, a->isnull, b->value, b->isnull, sort);
}

static int
compare_elements_then_arrival(const void *left, const void *right, void *sort)
{
	const HmUnionElement *a = left;
	const HmUnionElement *b = right;
	int order = compare_elements(a, b, sort);

	return order != 0 ? order : a->arrival - b->arrival;
}

/* Sort the collected elements, and make an array of the first to arrive of each distinct one. */
static Datum
build_union(HmCombiner *combiner, HmCombined *combined)
{
	HmUnionElement *elements = combined->elements;
	Datum *values = palloc(sizeof(Datum) * combined->nelements);
	bool *nulls = palloc(sizeof(bool) * combined->nelements);
	int count = 0;
	int lower_bound = 1;

	if (combined->nelements > 1)
		qsort_interruptible(elements, combined->nelements, sizeof(HmUnionElement),
							compare_elements_then_arrival, &combiner->sort);
	for (int i = 0; i < combined->nelements; i++)
	{
		if (i > 0 && compare_elements(&elements[i - 1], &elements[i], &combiner->sort) == 0)
			continue;
		values[count] = elements[i].value;
		nulls[count++] = elements[i].isnull;
	}
	return PointerGetDatum(construct_md_array(values, nulls, 1, &count, &lower_bound,
											  combiner->element_type, combiner->element_length,
											  combiner->element_by_value, combiner->element_align));
}

NullableDatum
hm_combined_value(HmCombiner *combiner, HmCombined *combined)
{
	NullableDatum result = {.value = combined->value, .isnull = !combined->has_value};

	if (combined->has_value && combiner->how == HM_COLUMN_UNION)
		result.value = checked_by_domain(combiner, build_union(combiner, combined));
	return result;
}
