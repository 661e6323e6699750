/*
 * keys.c
 *	  Evaluating scan keys.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_am.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "index/keys.h"

typedef struct Condition
{
	ScanKey key;
	bool never; /* its argument is NULL, or an array with no value */

	/* Compares a column with an argument.  Valid for a plain key and a sorted array. */
	bool ordered;
	FmgrInfo compare;
	Datum *arguments;
	int narguments;
} Condition;

struct HmIndexKeys
{
	Relation index;
	int count;
	bool never;
	Datum *first_values; /* NULL until asked for */
	int nfirst_values;
	Condition conditions[FLEXIBLE_ARRAY_MEMBER];
};

typedef struct ArgumentOrder
{
	FmgrInfo compare;
	Oid collation;
} ArgumentOrder;

int
hm_scan_key_arguments(ScanKey key, Datum **arguments)
{
	ArrayType *array;
	bool *isnull;
	int16 length;
	bool by_value;
	char alignment;
	int total;
	int count = 0;

	*arguments = &key->sk_argument;
	if (key->sk_flags & SK_ISNULL)
		return 0;
	if (!(key->sk_flags & SK_SEARCHARRAY))
		return 1;

	array = DatumGetArrayTypeP(key->sk_argument);
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &by_value, &alignment);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, by_value, alignment, arguments, &isnull,
					  &total);
	for (int i = 0; i < total; i++)
		if (!isnull[i])
			(*arguments)[count++] = (*arguments)[i];
	return count;
}

Oid
hm_scan_key_type(Relation index, ScanKey key)
{
	return OidIsValid(key->sk_subtype) ? key->sk_subtype : index->rd_opcintype[key->sk_attno - 1];
}

/*
 * Look up the operator family's function that compares type 'left' with the scan key's argument.
 * Returns false if the family has none.
 */
static bool
find_comparison(Relation index, ScanKey key, Oid left, FmgrInfo *compare)
{
	Oid function = get_opfamily_proc(index->rd_opfamily[key->sk_attno - 1], left,
									 hm_scan_key_type(index, key), BTORDER_PROC);

	if (OidIsValid(function))
		fmgr_info(function, compare);
	return OidIsValid(function);
}

static int
compare_arguments(const void *a, const void *b, void *arg)
{
	ArgumentOrder *order = arg;

	return DatumGetInt32(FunctionCall2Coll(&order->compare, order->collation, *(const Datum *) a,
										   *(const Datum *) b));
}

/* Unpack a scan key's arguments, and sort them if there is a function to compare them with. */
static void
prepare_condition(Relation index, ScanKey key, Condition *condition)
{
	ArgumentOrder order = {.collation = key->sk_collation};

	condition->key = key;
	if (key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL | SK_ROW_HEADER))
		return;
	condition->narguments = hm_scan_key_arguments(key, &condition->arguments);
	condition->never = condition->narguments == 0;
	condition->ordered =
		!condition->never && index->rd_rel->relam == BTREE_AM_OID &&
		find_comparison(index, key, index->rd_opcintype[key->sk_attno - 1], &condition->compare);
	if (condition->ordered && condition->narguments > 1)
	{
		condition->ordered =
			find_comparison(index, key, hm_scan_key_type(index, key), &order.compare);
		if (condition->ordered)
			qsort_arg(condition->arguments, condition->narguments, sizeof(Datum), compare_arguments,
					  &order);
	}
}

HmIndexKeys *
hm_index_keys_prepare(Relation index, ScanKey keys, int nkeys)
{
	HmIndexKeys *prepared = palloc0(offsetof(HmIndexKeys, conditions) + nkeys * sizeof(Condition));

	prepared->index = index;
	prepared->count = nkeys;
	for (int i = 0; i < nkeys; i++)
	{
		prepare_condition(index, &keys[i], &prepared->conditions[i]);
		prepared->never |= prepared->conditions[i].never;
	}
	return prepared;
}

static int
compare_with(Condition *condition, Datum value, int argument)
{
	return DatumGetInt32(FunctionCall2Coll(&condition->compare, condition->key->sk_collation, value,
										   condition->arguments[argument]));
}

/* Does the result of a three-way comparison satisfy a btree strategy? */
static bool
satisfies(StrategyNumber strategy, int comparison)
{
	if (comparison == 0)
		return strategy != BTLessStrategyNumber && strategy != BTGreaterStrategyNumber;
	return comparison < 0 ? strategy < BTEqualStrategyNumber : strategy > BTEqualStrategyNumber;
}

/*
 * Evaluate a row comparison such as (a, b) > (1, 2).  The strategy is taken from our own copy of
 * the header, because nbtree modifies those of the members, which we share with it.
 */
static bool
matches_row_comparison(ScanKey header, const Datum *values, const bool *isnull)
{
	for (ScanKey member = (ScanKey) DatumGetPointer(header->sk_argument);; member++)
	{
		int comparison;

		if ((member->sk_flags & SK_ISNULL) || isnull[member->sk_attno - 1])
			return false;
		comparison =
			DatumGetInt32(FunctionCall2Coll(&member->sk_func, member->sk_collation,
											values[member->sk_attno - 1], member->sk_argument));
		if (comparison != 0 || (member->sk_flags & SK_ROW_END))
			return satisfies(header->sk_strategy, comparison);
	}
}

/*
 * Binary search in the sorted arguments of an equality condition.  The result is odd if the value
 * is among them, and never falls as the value rises.
 */
static int
rank_among_arguments(Condition *condition, Datum value)
{
	int low = 0;
	int high = condition->narguments;

	while (low < high)
	{
		int middle = low + (high - low) / 2;
		int comparison = compare_with(condition, value, middle);

		if (comparison == 0)
			return 2 * middle + 1;
		if (comparison < 0)
			high = middle;
		else
			low = middle + 1;
	}
	return 2 * low;
}

/* Some operators return NULL, as jsonb's @@ does. */
static bool
operator_holds(ScanKey key, Datum value, Datum argument)
{
	LOCAL_FCINFO(call, 2);
	Datum result;

	InitFunctionCallInfoData(*call, &key->sk_func, 2, key->sk_collation, NULL, NULL);
	call->args[0] = (NullableDatum){value, false};
	call->args[1] = (NullableDatum){argument, false};
	result = FunctionCallInvoke(call);
	return !call->isnull && DatumGetBool(result);
}

static bool
matches(Condition *condition, const Datum *values, const bool *isnull)
{
	ScanKey key = condition->key;
	int column = key->sk_attno - 1;

	if (key->sk_flags & SK_ROW_HEADER)
		return matches_row_comparison(key, values, isnull);
	if (key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL))
		return isnull[column] == ((key->sk_flags & SK_SEARCHNULL) != 0);
	if (isnull[column])
		return false;
	if (condition->ordered && key->sk_strategy == BTEqualStrategyNumber)
		return rank_among_arguments(condition, values[column]) % 2 != 0;
	for (int i = 0; i < condition->narguments; i++)
		if (operator_holds(key, values[column], condition->arguments[i]))
			return true;
	return false;
}

bool
hm_index_keys_match(HmIndexKeys *keys, const Datum *values, const bool *isnull)
{
	for (int i = 0; i < keys->count; i++)
		if (!matches(&keys->conditions[i], values, isnull))
			return false;
	return true;
}

/*
 * Return -1 if the value is less than all that the condition allows, 1 if greater, else 0.  This
 * ignores DESC.  An equality with an array counts as the range from its least to its greatest
 * element.
 */
static int
locate_value(Condition *condition, Datum value)
{
	StrategyNumber strategy = condition->key->sk_strategy;

	if (strategy >= BTEqualStrategyNumber &&
		!satisfies(Max(strategy, BTGreaterEqualStrategyNumber), compare_with(condition, value, 0)))
		return -1;
	if (strategy <= BTEqualStrategyNumber &&
		!satisfies(Min(strategy, BTLessEqualStrategyNumber),
				   compare_with(condition, value, condition->narguments - 1)))
		return 1;
	return 0;
}

static bool
is_sorted_equality(const Condition *condition)
{
	return condition->ordered && condition->key->sk_strategy == BTEqualStrategyNumber;
}

/*
 * hm_index_keys_locate() for one column.  Sets '*fixed' if a condition allows only one value, in
 * which case the next column can narrow the range further.
 *
 * With contradictory conditions a row can be both before and after the range.  It then counts as
 * before, so that the results never decrease along the index, as binary search requires.
 */
static int
locate_in_column(HmIndexKeys *keys, int column, Datum value, bool isnull, bool *fixed)
{
	int16 options = keys->index->rd_indoption[column];
	int side_of_nulls = options & INDOPTION_NULLS_FIRST ? -1 : 1;
	int result = 0;

	for (int i = 0; i < keys->count && result >= 0; i++)
	{
		Condition *condition = &keys->conditions[i];
		ScanKey key = condition->key;
		int side = 0;

		if (key->sk_attno != column + 1)
			continue;
		if (key->sk_flags & SK_SEARCHNULL)
			side = isnull ? 0 : -side_of_nulls;
		else if (isnull)
			side = side_of_nulls;
		else if (condition->ordered)
			side = locate_value(condition, value) * (options & INDOPTION_DESC ? -1 : 1);
		if (side != 0)
			result = side;
		*fixed |= (key->sk_flags & SK_SEARCHNULL) ||
				  (is_sorted_equality(condition) && condition->narguments == 1);
	}
	return result;
}

/*
 * hm_index_keys_locate() for a row comparison, by as many of its members as are on consecutive
 * columns that run in the same direction.
 */
static int
locate_by_row(Relation index, ScanKey header, const Datum *values, const bool *isnull)
{
	int descending = index->rd_indoption[header->sk_attno - 1] & INDOPTION_DESC;
	int outside = (header->sk_strategy > BTEqualStrategyNumber) == (descending == 0) ? -1 : 1;
	ScanKey member = (ScanKey) DatumGetPointer(header->sk_argument);

	for (int column = header->sk_attno - 1;; column++, member++)
	{
		int order;

		if (member->sk_attno != column + 1 || (member->sk_flags & SK_ISNULL) ||
			(index->rd_indoption[column] & INDOPTION_DESC) != descending)
			return 0;
		order = hm_compare_in_order(&member->sk_func, member->sk_collation,
									index->rd_indoption[column], values[column],
									isnull != NULL && isnull[column], member->sk_argument, false);
		if (order != 0)
			return (order < 0) == (outside < 0) ? outside : 0;
		if (member->sk_flags & SK_ROW_END)
			return 0;
	}
}

int
hm_index_keys_locate(HmIndexKeys *keys, const Datum *values, const bool *isnull)
{
	if (keys->never)
		return 1;
	for (int column = 0; column < IndexRelationGetNumberOfKeyAttributes(keys->index); column++)
	{
		bool fixed = false;
		int side = locate_in_column(keys, column, values[column], isnull != NULL && isnull[column],
									&fixed);

		for (int i = 0; i < keys->count && side >= 0; i++)
		{
			ScanKey key = keys->conditions[i].key;
			int by_row = (key->sk_flags & SK_ROW_HEADER) && key->sk_attno == column + 1
							 ? locate_by_row(keys->index, key, values, isnull)
							 : 0;

			side = by_row != 0 ? by_row : side;
		}
		if (side != 0 || !fixed)
			return side;
	}
	return 0;
}

int
hm_locate_by_index_keys(const Datum *key, void *keys)
{
	return hm_index_keys_locate(keys, key, NULL);
}

/*
 * A number for a column's value that never falls along the index, and is odd if the value may
 * match. Sets '*fixed' if each odd number stands for one value.
 */
static int
rank_in_column(HmIndexKeys *keys, int column, Datum value, bool isnull, bool *fixed)
{
	int16 options = keys->index->rd_indoption[column];

	for (int i = 0; i < keys->count; i++)
	{
		Condition *condition = &keys->conditions[i];

		if (condition->key->sk_attno != column + 1 || !is_sorted_equality(condition))
			continue;
		*fixed = true;
		if (isnull)
			return (2 * condition->narguments + 2) * (options & INDOPTION_NULLS_FIRST ? -1 : 1);
		return rank_among_arguments(condition, value) * (options & INDOPTION_DESC ? -1 : 1);
	}
	return 1 + locate_in_column(keys, column, value, isnull, fixed);
}

bool
hm_index_keys_find_gap(HmIndexKeys *keys, const Datum *values, const bool *isnull, HmIndexGap *gap)
{
	gap->keys = keys;
	for (int column = 0; column < IndexRelationGetNumberOfKeyAttributes(keys->index); column++)
	{
		bool fixed = false;

		gap->ncolumns = column + 1;
		gap->ranks[column] = rank_in_column(keys, column, values[column], isnull[column], &fixed);
		if (gap->ranks[column] % 2 == 0)
			return true;
		if (!fixed)
			break;
	}
	return false;
}

int
hm_index_gap_locate(const HmIndexGap *gap, const Datum *values, const bool *isnull)
{
	for (int column = 0; column < gap->ncolumns; column++)
	{
		bool fixed = false;
		int rank = rank_in_column(gap->keys, column, values[column], isnull[column], &fixed);

		if (rank != gap->ranks[column])
			return rank < gap->ranks[column] ? -1 : 1;
	}
	return 0;
}

bool
hm_index_keys_keep_order(const HmIndexKeys *keys)
{
#if PG_VERSION_NUM < 170000
	/* nbtree makes a pass for each element, and the planner expects no order from it. */
	for (int i = 0; i < keys->count; i++)
		if ((keys->conditions[i].key->sk_flags & SK_SEARCHARRAY) &&
			keys->conditions[i].key->sk_attno > 1)
			return false;
#endif
	return true;
}

int
hm_compare_in_order(FmgrInfo *compare, Oid collation, int16 options, Datum a, bool a_isnull,
					Datum b, bool b_isnull)
{
	int result;

	if (a_isnull || b_isnull)
		return (a_isnull - b_isnull) * (options & INDOPTION_NULLS_FIRST ? -1 : 1);
	result = DatumGetInt32(FunctionCall2Coll(compare, collation, a, b));
	if (options & INDOPTION_DESC)
		INVERT_COMPARE_RESULT(result);
	return result;
}

int
hm_compare_in_index(Relation index, const Datum *a, const bool *a_isnull, const Datum *b,
					const bool *b_isnull)
{
	int result = 0;

	for (int i = 0; result == 0 && i < IndexRelationGetNumberOfKeyAttributes(index); i++)
		result = hm_compare_in_order(index_getprocinfo(index, (AttrNumber) (i + 1), BTORDER_PROC),
									 index->rd_indcollation[i], index->rd_indoption[i], a[i],
									 a_isnull[i], b[i], b_isnull[i]);
	return result;
}
