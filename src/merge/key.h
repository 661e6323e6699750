/*
 * key.h
 *	  Comparing and hashing keys the way that their primary key index does.
 *
 * A key is passed as an array of Datums, one for each key column, none of them NULL.
 */
#ifndef HM_KEY_H
#define HM_KEY_H

#include "access/htup_details.h"
#include "access/stratnum.h"
#include "fmgr.h"
#include "utils/sortsupport.h"

#include "util/sort.h"

/* The length of a key's prefix in 64-bit words; see prefix.h. */
#define HM_PREFIX_WORDS 2

typedef struct HmKeyColumn
{
	AttrNumber attnum;
	int16 length;
	Oid family;		/* the btree operator family that orders it */
	Oid input_type; /* ... as this type */
	SortSupportData order;
	FmgrInfo hash;	 /* fn_oid is invalid if the type has no hash function */
	bool hash_bytes; /* ... in which case, are equal values always the same bytes? */
	int offset;		 /* in a tuple that has no NULL before it; -1 if that varies */
} HmKeyColumn;

typedef struct HmKey
{
	TupleDesc desc;
	int ncolumns;
	bool all_plain; /* see hm_key_quick_hashes() */
	bool all_plain_or_text;

	/* See prefix.h */
	int plain_columns;			 /* how many leading ones go into a prefix as they are */
	SortSupportData abbreviated; /* for the first column, if that is none */
	bool prefix_is_number;		 /* prefixes order as unsigned numbers */
	bool prefix_decides;		 /* equal prefixes mean equal keys */

	HmKeyColumn columns[FLEXIBLE_ARRAY_MEMBER];
} HmKey;

/* Says whether a key lies before (negative), inside (zero) or after a range of keys. */
typedef int (*HmKeyLocator)(const Datum *values, void *arg);

/* The range of one key, as the argument of the HmKeyLocator that follows */
typedef struct HmKeyPoint
{
	HmKey *definition;
	const Datum *key;
} HmKeyPoint;

extern int hm_locate_point(const Datum *values, void *point);

/*
 * The key of a primary key's index or, if 'index' is NULL, of one that would be made on these
 * columns now.  The result points to 'desc', and lives in the current memory context.
 */
extern HmKey *hm_key_create(TupleDesc desc, int ncolumns, const AttrNumber *attnums,
							Relation index);

/* The operator of a key column for a btree strategy. */
extern Oid hm_key_operator(const HmKeyColumn *column, StrategyNumber strategy);

/*
 * A sort of rows that have the key's columns and then 'nmore' of the given types.  They are ordered
 * by the key and by the first 'nleading' of the others.
 */
extern HmSort *hm_key_sort_begin(const HmKey *key, int nmore, const Oid *more, int nleading,
								 bool descending, int memory_kb);

/* Fetch a tuple's key into 'values', which point into the tuple.  A NULL in it is an error. */
extern void hm_key_extract(const HmKey *key, HeapTuple tuple, Datum *values);

/* Equal keys have equal hashes, in every version of PostgreSQL.  Hashes are stored. */
extern uint64 hm_key_hash(HmKey *key, const Datum *values);

/* Could an upgrade, or DDL on a type, give its keys another order or hash? */
static inline bool
hm_key_can_change(const HmKey *key)
{
	return !key->all_plain;
}

/* Could a column's type gain or lose an attribute or an operator class? */
static inline bool
hm_key_hashing_can_change(const HmKey *key)
{
	return !key->all_plain_or_text;
}

/* Does every column count towards the hash? One that cannot be hashed adds a constant. */
extern bool hm_key_hashes_well(const HmKey *key);

/* A tuple that has the key, free of TOAST pointers, and NULL in every other column. */
extern HeapTuple hm_key_tuple(HmKey *key, const Datum *values);

/*
 * The key as PostgreSQL's messages show it, (a, b)=(1, 2), with long values cut short.  The caller
 * checks that the user may see the values.
 */
extern char *hm_key_to_text(const HmKey *key, const Datum *values);

/* Sort an array of keys, drop the repeats, and return how many are left. */
extern int64 hm_key_sort_distinct(HmKey *key, Datum *keys, int64 count);

/* Hashes of tuples' keys that are much quicker for the usual types, and are never stored. */
extern void hm_key_quick_hashes(HmKey *key, const HeapTupleHeader *tuples, int count,
								uint64 *hashes);

static inline int
hm_key_compare(HmKey *key, const Datum *a, const Datum *b)
{
	for (int i = 0; i < key->ncolumns; i++)
	{
		SortSupport order = &key->columns[i].order;
		int result = order->comparator(a[i], b[i], order);

		if (result != 0)
			return result;
	}
	return 0;
}

#endif
