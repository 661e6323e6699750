/*
 * key.c
 *	  Comparing and hashing keys.
 *
 * A primary key has its columns' collations, and the operator classes that were their defaults when
 * it was made.  A type can get another default later, so the order is taken from the index.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "lib/qunique.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "merge/equal_image.h"
#include "merge/key.h"

Oid
hm_key_operator(const HmKeyColumn *column, StrategyNumber strategy)
{
	return get_opfamily_member(column->family, column->input_type, column->input_type,
							   (int16) strategy);
}

/* Order a key column by its type's default btree class.  Raises an error if there is none. */
static void
choose_default_family(HmKeyColumn *key_column, Form_pg_attribute column)
{
	TypeCacheEntry *type = lookup_type_cache(column->atttypid, TYPECACHE_BTREE_OPFAMILY);

	if (!OidIsValid(type->btree_opf))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_FUNCTION),
						errmsg("could not identify an ordering operator for type %s",
							   format_type_be(column->atttypid))));
	key_column->family = type->btree_opf;
	key_column->input_type = type->btree_opintype;
}

static void
prepare_order(SortSupport order, const HmKeyColumn *column, Oid collation, bool abbreviate)
{
	order->ssup_cxt = CurrentMemoryContext;
	order->ssup_collation = collation;
	order->abbreviate = abbreviate;
	PrepareSortSupportFromOrderingOp(hm_key_operator(column, BTLessStrategyNumber), order);
}

/* name's hash function takes no notice of a collation under which other bytes can be equal. */
static bool
hash_ignores_collation(Form_pg_attribute column)
{
	Oid element = get_base_element_type(column->atttypid);

	return getBaseType(OidIsValid(element) ? element : column->atttypid) == NAMEOID &&
		   OidIsValid(column->attcollation) && !get_collation_isdeterministic(column->attcollation);
}

/*
 * Choose how to hash a column so that equal values hash alike: by its type's function, else by its
 * bytes if equal values are identical, else not at all.
 */
static void
prepare_hash(HmKeyColumn *key_column, Form_pg_attribute column)
{
	TypeCacheEntry *type =
		lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR | TYPECACHE_BTREE_OPFAMILY |
												TYPECACHE_HASH_EXTENDED_PROC);

	/* The type cache speaks for the default class, whose equality may no longer be the key's. */
	if (type->btree_opf != key_column->family)
		return;
	if (OidIsValid(type->hash_extended_proc) && !hash_ignores_collation(column))
	{
		fmgr_info(type->hash_extended_proc, &key_column->hash);
		return;
	}
	key_column->hash_bytes = hm_equal_means_identical(column->atttypid, column->attcollation);
}

/*
 * Is the column a UUID, or an integer, date or timestamp that is passed by value? Such values can
 * be compared and hashed by their bits, with no function call.
 */
static bool
is_plain(Form_pg_attribute column)
{
	switch (getBaseType(column->atttypid))
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return column->attbyval;
		case UUIDOID:
			return true;
		default:
			return false;
	}
}

/*
 * A column's offset in the data of a tuple with no NULL before it. -1 if it, or a column before it,
 * has a variable length.
 */
static int
fixed_offset(TupleDesc desc, AttrNumber attnum)
{
	Size offset = 0;

	for (int i = 0; i < attnum; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (column->attlen < 0)
			return -1;
		offset =
			att_align_nominal(offset, column->attalign) + (i < attnum - 1 ? column->attlen : 0);
	}
	return (int) offset;
}

/* Decide what goes into the key's prefix, and what comparing prefixes proves; see prefix.h. */
static void
prepare_prefix(HmKey *key)
{
	int words = 0;

	while (key->plain_columns < key->ncolumns && words < HM_PREFIX_WORDS)
	{
		Form_pg_attribute column =
			TupleDescAttr(key->desc, key->columns[key->plain_columns].attnum - 1);

		if (!is_plain(column))
			break;
		words += column->attlen == UUID_LEN ? 2 : 1;
		key->plain_columns++;
	}
	if (key->plain_columns > 0)
	{
		key->prefix_is_number = true;
		key->prefix_decides = key->plain_columns == key->ncolumns && words <= HM_PREFIX_WORDS;
		return;
	}
	prepare_order(&key->abbreviated, &key->columns[0], key->columns[0].order.ssup_collation, true);
	key->prefix_is_number = key->abbreviated.comparator == ssup_datum_unsigned_cmp;
	key->prefix_decides = key->ncolumns == 1 && key->abbreviated.abbrev_converter == NULL;
}

HmKey *
hm_key_create(TupleDesc desc, int ncolumns, const AttrNumber *attnums, Relation index)
{
	HmKey *key = palloc0(offsetof(HmKey, columns) + ncolumns * sizeof(HmKeyColumn));

	key->desc = desc;
	key->ncolumns = ncolumns;
	key->all_plain = key->all_plain_or_text = true;
	for (int i = 0; i < ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, attnums[i] - 1);

		key->columns[i].attnum = attnums[i];
		key->columns[i].length = column->attlen;
		if (index != NULL)
		{
			key->columns[i].family = index->rd_opfamily[i];
			key->columns[i].input_type = index->rd_opcintype[i];
		}
		else
			choose_default_family(&key->columns[i], column);
		prepare_order(&key->columns[i].order, &key->columns[i], column->attcollation, false);
		prepare_hash(&key->columns[i], column);
		key->columns[i].offset = fixed_offset(desc, attnums[i]);
		key->all_plain &= is_plain(column);
		key->all_plain_or_text &=
			is_plain(column) || column->atttypid == TEXTOID || column->atttypid == VARCHAROID;
	}
	prepare_prefix(key);
	return key;
}

HmSort *
hm_key_sort_begin(const HmKey *key, int nmore, const Oid *more, int nleading, bool descending,
				  int memory_kb)
{
	TupleDesc desc = CreateTemplateTupleDesc(key->ncolumns);
	Oid *operators = palloc0((key->ncolumns + nleading) * sizeof(Oid));

	for (int i = 0; i < key->ncolumns; i++)
	{
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), key->desc, key->columns[i].attnum);
		operators[i] = hm_key_operator(&key->columns[i],
									   descending ? BTGreaterStrategyNumber : BTLessStrategyNumber);
	}
	return hm_sort_begin_with(hm_sort_desc(desc, nmore, more), key->ncolumns + nleading, operators,
							  descending, memory_kb);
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

static inline uint64
mix(uint64 hash, uint64 word)
{
	hash = (hash ^ word) * UINT64CONST(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

/* Are the tuple's first 'count' columns all present and not NULL, so that fixed offsets hold? */
static inline bool
has_first_columns(HeapTupleHeader tuple, int count)
{
	if (HeapTupleHeaderGetNatts(tuple) < count)
		return false;
	for (int i = 0; (tuple->t_infomask & HEAP_HASNULL) && i < count; i++)
		if (att_isnull(i, tuple->t_bits))
			return false;
	return true;
}

/* The slow path of mix_column(): fetch a key column that is not at a fixed offset. */
static pg_noinline Datum
find_value(const HmKey *key, HeapTupleHeader tuple, int column)
{
	Datum values[INDEX_MAX_KEYS];

	hm_key_extract(key, &(HeapTupleData){.t_data = tuple}, values);
	return values[column];
}

/*
 * Mix key column 'number', which is plain, into the hash of each tuple.  Callers pass 'length' as a
 * constant, so that the compiler makes a loop for each width.
 */
static pg_attribute_always_inline void
mix_column(const HmKey *key, int number, int length, const HeapTupleHeader *tuples, int count,
		   uint64 *hashes)
{
	int offset = key->columns[number].offset;
	AttrNumber attnum = key->columns[number].attnum;

	for (int i = 0; i < count; i++)
	{
		HeapTupleHeader tuple = tuples[i];
		uint64 hash = number > 0 ? hashes[i] : 0;
		uint64 words[2];
		Datum value =
			likely(offset >= 0 && has_first_columns(tuple, attnum))
				? fetch_att((char *) tuple + tuple->t_hoff + offset, length != UUID_LEN, length)
				: find_value(key, tuple, number);

		if (length == UUID_LEN)
		{
			memcpy(words, DatumGetPointer(value), UUID_LEN);
			hashes[i] = mix(mix(mix(hash, words[0]), words[1]), 0);
		}
		else
			hashes[i] = mix(mix(hash, value), 0);
	}
}

void
hm_key_quick_hashes(HmKey *key, const HeapTupleHeader *tuples, int count, uint64 *hashes)
{
	for (int i = 0; !key->all_plain && i < count; i++)
	{
		Datum values[INDEX_MAX_KEYS];

		hm_key_extract(key, &(HeapTupleData){.t_data = tuples[i]}, values);
		hashes[i] = hm_key_hash(key, values);
	}
	for (int number = 0; key->all_plain && number < key->ncolumns; number++)
	{
		int length = key->columns[number].length;

		if (length == UUID_LEN)
			mix_column(key, number, UUID_LEN, tuples, count, hashes);
		else if (length == sizeof(Datum))
			mix_column(key, number, sizeof(Datum), tuples, count, hashes);
		else if (length == sizeof(int32))
			mix_column(key, number, sizeof(int32), tuples, count, hashes);
		else
			mix_column(key, number, sizeof(int16), tuples, count, hashes);
	}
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

#define MAX_SHOWN_BYTES 256

char *
hm_key_to_text(const HmKey *key, const Datum *values)
{
	StringInfoData names;
	StringInfoData shown;

	initStringInfo(&names);
	initStringInfo(&shown);
	for (int i = 0; i < key->ncolumns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(key->desc, key->columns[i].attnum - 1);
		const char *separator = i > 0 ? ", " : "";
		bool is_varlena;
		Oid output;
		char *text;
		int length;

		getTypeOutputInfo(column->atttypid, &output, &is_varlena);
		text = OidOutputFunctionCall(output, values[i]);
		length = pg_mbcliplen(text, (int) strlen(text), MAX_SHOWN_BYTES);
		appendStringInfo(&names, "%s%s", separator, quote_identifier(NameStr(column->attname)));
		appendStringInfo(&shown, "%s%.*s%s", separator, length, text,
						 text[length] != '\0' ? "..." : "");
	}
	return psprintf("(%s)=(%s)", names.data, shown.data);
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

int
hm_locate_point(const Datum *values, void *point)
{
	return hm_key_compare(((HmKeyPoint *) point)->definition, values, ((HmKeyPoint *) point)->key);
}
