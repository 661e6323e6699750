/*
 * key.c
 *	  Comparing and hashing keys.
 *
 * A primary key always uses its columns' default operator classes and collations, so the type
 * cache gives the same order as the index.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/nbtree.h"
#include "common/hashfn.h"
#include "lib/qunique.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "merge/key.h"

static void
prepare_order(SortSupport order, Form_pg_attribute column, bool abbreviate)
{
	Oid less_than = lookup_type_cache(column->atttypid, TYPECACHE_LT_OPR)->lt_opr;

	if (!OidIsValid(less_than))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not identify an ordering operator for type %s",
							   format_type_be(column->atttypid))));
	order->ssup_cxt = CurrentMemoryContext;
	order->ssup_collation = column->attcollation;
	order->abbreviate = abbreviate;
	PrepareSortSupportFromOrderingOp(less_than, order);
}

static void
prepare_hash(HmKeyColumn *key_column, Form_pg_attribute column)
{
	TypeCacheEntry *type =
		lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY |
												TYPECACHE_HASH_EXTENDED_PROC);
	Oid equal_image;

	if (OidIsValid(type->hash_extended_proc))
	{
		fmgr_info(type->hash_extended_proc, &key_column->hash);
		return;
	}
	equal_image = get_opfamily_proc(type->btree_opf, type->btree_opintype, type->btree_opintype,
									BTEQUALIMAGE_PROC);
	key_column->hash_bytes =
		OidIsValid(equal_image) &&
		DatumGetBool(OidFunctionCall1Coll(equal_image, column->attcollation,
										  ObjectIdGetDatum(type->btree_opintype)));
}

HmKey *
hm_key_create(TupleDesc desc, int ncolumns, const AttrNumber *attnums)
{
	HmKey *key = palloc0(offsetof(HmKey, columns) + ncolumns * sizeof(HmKeyColumn));

	key->desc = desc;
	key->ncolumns = ncolumns;
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, attnums[i] - 1);

		key->columns[i].attnum = attnums[i];
		prepare_order(&key->columns[i].order, column, false);
		prepare_hash(&key->columns[i], column);
	}
	prepare_order(&key->abbreviated, TupleDescAttr(desc, attnums[0] - 1), true);
	return key;
}

void
hm_key_extract(const HmKey *key, HeapTuple tuple, Datum *values)
{
	for (int i = 0; i < key->ncolumns; i++)
	{
		bool isnull;

		values[i] = heap_getattr(tuple, key->columns[i].attnum, key->desc, &isnull);
		if (unlikely(isnull))
			ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION), errmsg("key column is null")));
	}
}

uint64
hm_key_hash(HmKey *key, const Datum *values)
{
	uint64 hash = 0;

	for (int i = 0; i < key->ncolumns; i++)
	{
		HmKeyColumn *column = &key->columns[i];
		uint64 part = 0; /* a column that cannot be hashed costs speed only */

		if (OidIsValid(column->hash.fn_oid))
			part = DatumGetUInt64(FunctionCall2Coll(&column->hash, column->order.ssup_collation,
													values[i], Int64GetDatum(0)));
		else if (column->hash_bytes)
		{
			Form_pg_attribute attr = TupleDescAttr(key->desc, column->attnum - 1);

			part = hash_bytes_uint32_extended(
				datum_image_hash(values[i], attr->attbyval, attr->attlen), 0);
		}
		hash = i == 0 ? part : hash_combine64(hash, part);
	}
	return hash;
}

bool
hm_key_hashes_well(const HmKey *key)
{
	for (int i = 0; i < key->ncolumns; i++)
		if (!OidIsValid(key->columns[i].hash.fn_oid) && !key->columns[i].hash_bytes)
			return false;
	return true;
}

HeapTuple
hm_key_tuple(HmKey *key, const Datum *values)
{
	int natts = key->desc->natts;
	Datum *all = palloc0(natts * sizeof(Datum));
	bool *isnull = palloc(natts * sizeof(bool));
	HeapTuple tuple;

	memset(isnull, true, natts * sizeof(bool));
	for (int i = 0; i < key->ncolumns; i++)
	{
		all[key->columns[i].attnum - 1] = values[i];
		isnull[key->columns[i].attnum - 1] = false;
	}
	tuple = toast_build_flattened_tuple(key->desc, all, isnull);
	pfree(all);
	pfree(isnull);
	return tuple;
}

static int
compare_keys(const void *a, const void *b, void *key)
{
	return hm_key_compare(key, a, b);
}

int64
hm_key_sort_distinct(HmKey *key, Datum *keys, int64 count)
{
	Size size = key->ncolumns * sizeof(Datum);

	if (count <= 1)
		return count;
	qsort_arg(keys, count, size, compare_keys, key);
	return (int64) qunique_arg(keys, count, size, compare_keys, key);
}
