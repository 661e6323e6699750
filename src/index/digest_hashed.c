/*
 * digest_hashed.c
 *	  A digest for equality on an index's first column: a chained hash table of block numbers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "index/digest_kind.h"

typedef struct Posting
{
	uint32 hash;
	int32 block;
	uint32 next;
} Posting;

/* Postings are numbered from 1, so that 0 ends a chain. */
typedef struct Hashed
{
	FmgrInfo function;
	Oid collation;
	uint32 mask;
	uint32 *chains;
	uint32 count;
	Posting *postings;
} Hashed;

/* Asked for together, the type cache gives a hash function only if it agrees with the btree. */
static TypeCacheEntry *
type_of_first_column(Relation index, TupleDesc table_desc)
{
	return lookup_type_cache(
		TupleDescAttr(table_desc, index->rd_index->indkey.values[0] - 1)->atttypid,
		TYPECACHE_BTREE_OPFAMILY | TYPECACHE_EQ_OPR | TYPECACHE_HASH_PROC);
}

bool
hm_hashed_digest_serves(Relation index, TupleDesc table_desc, HmIndexKeys *conditions)
{
	TypeCacheEntry *type = type_of_first_column(index, table_desc);
	Oid collation = index->rd_indcollation[0];
	Datum *values;

	/* Not every type's hash function heeds a nondeterministic collation: name's does not. */
	return hm_index_keys_first_values(conditions, &values) >= 0 &&
		   type->btree_opf == index->rd_opfamily[0] && OidIsValid(type->hash_proc) &&
		   (!OidIsValid(collation) || get_collation_isdeterministic(collation));
}

static uint32
number_of_chains(int64 nrecords)
{
	return pg_nextpower2_32((uint32) (nrecords / 2 + 1));
}

static Size
size(Relation index, int64 nrecords)
{
	return number_of_chains(nrecords) * sizeof(uint32) + (nrecords + 1) * sizeof(Posting);
}

static void *
begin(Relation index, TupleDesc table_desc, int64 nrecords)
{
	Hashed *hashed = palloc0(sizeof(Hashed));

	fmgr_info(type_of_first_column(index, table_desc)->hash_proc, &hashed->function);
	hashed->collation = index->rd_indcollation[0];
	hashed->mask = number_of_chains(nrecords) - 1;
	hashed->chains = palloc0(number_of_chains(nrecords) * sizeof(uint32));
	hashed->postings = palloc((nrecords + 1) * sizeof(Posting));
	return hashed;
}

static uint32
hash_of(Hashed *hashed, Datum value)
{
	return DatumGetUInt32(FunctionCall1Coll(&hashed->function, hashed->collation, value));
}

static void
add(void *digest, const Datum *values, const bool *isnull, int block)
{
	Hashed *hashed = digest;
	uint32 hash;
	uint32 *chain;

	if (isnull[0])
		return;
	hash = hash_of(hashed, values[0]);
	chain = &hashed->chains[hash & hashed->mask];
	hashed->postings[++hashed->count] = (Posting){hash, block, *chain};
	*chain = hashed->count;
}

static Bitmapset *
search(void *digest, HmIndexKeys *conditions, Bitmapset *blocks)
{
	Hashed *hashed = digest;
	Datum *values;
	int nvalues = hm_index_keys_first_values(conditions, &values);

	for (int i = 0; i < nvalues; i++)
	{
		uint32 hash = hash_of(hashed, values[i]);

		CHECK_FOR_INTERRUPTS();
		for (uint32 at = hashed->chains[hash & hashed->mask]; at != 0;
			 at = hashed->postings[at].next)
			if (hashed->postings[at].hash == hash)
				blocks = bms_add_member(blocks, hashed->postings[at].block);
	}
	return blocks;
}

const HmDigestKind hm_hashed_digest = {
	.searches_before = 0, .size = size, .begin = begin, .add = add, .search = search};
