/*
 * named_keys.c
 *	  Listing the keys that a scan's equality conditions allow.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "utils/rel.h"

#include "index/keys.h"
#include "index/named_keys.h"

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/*
 * Convert '*values' from one integer type to another, in a new array, dropping those that do not
 * fit.  Returns how many are left.
 */
static int
convert_integers(Datum **values, int count, Oid from, Oid to)
{
	Datum *converted = palloc(Max(count, 1) * sizeof(Datum));
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		Datum datum = (*values)[i];
		int64 value = from == INT2OID	? DatumGetInt16(datum)
					  : from == INT4OID ? DatumGetInt32(datum)
										: DatumGetInt64(datum);

		if (to == INT8OID)
			converted[kept++] = Int64GetDatum(value);
		else if (to == INT4OID && value == (int32) value)
			converted[kept++] = Int32GetDatum((int32) value);
		else if (to == INT2OID && value == (int16) value)
			converted[kept++] = Int16GetDatum((int16) value);
	}
	*values = converted;
	return kept;
}

/*
 * Set '*values' to what an equality condition allows for a column, in the column's own type, and
 * return how many.  Returns -1 if there is no such condition or its type cannot be converted.
 */
static int
values_of_column(Relation index, ScanKey keys, int nkeys, int column, Datum **values)
{
	Oid type = index->rd_opcintype[column];

	for (ScanKey key = keys; key < keys + nkeys; key++)
	{
		if (key->sk_attno != column + 1 || key->sk_strategy != BTEqualStrategyNumber ||
			(key->sk_flags & (SK_SEARCHNULL | SK_SEARCHNOTNULL | SK_ROW_HEADER)))
			continue;
		if (hm_scan_key_type(index, key) == type)
			return hm_scan_key_arguments(key, values);
		if (is_integer(type) && is_integer(key->sk_subtype))
			return convert_integers(values, hm_scan_key_arguments(key, values), key->sk_subtype,
									type);
	}
	return -1;
}

int64
hm_named_keys(Relation index, ScanKey keys, int nkeys, HmKey *key, int64 limit, Datum **points)
{
	Datum *values[INDEX_MAX_KEYS];
	int counts[INDEX_MAX_KEYS];
	Size point_size = key->ncolumns * sizeof(Datum);
	int64 total = 1;

	for (int column = 0; column < key->ncolumns; column++)
	{
		counts[column] = values_of_column(index, keys, nkeys, column, &values[column]);
		total *= counts[column];
		if (counts[column] < 0 || total > limit)
			return -1;
	}
	if (total == 0)
		return 0;

	/* Form every combination of the columns' values. */
	*points = palloc_extended(total * point_size, MCXT_ALLOC_HUGE);
	for (int64 i = 0; i < total; i++)
	{
		int64 rest = i;

		for (int column = 0; column < key->ncolumns; column++)
		{
			(*points)[i * key->ncolumns + column] = values[column][rest % counts[column]];
			rest /= counts[column];
		}
	}
	return hm_key_sort_distinct(key, *points, total);
}
