/*
 * equal_image.c
 *	  Whether equal keys can be told apart.
 */
#include "postgres.h"

#include "access/nbtree.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "merge/equal_image.h"

bool
hm_equal_means_identical(Oid type, Oid collation)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
	Oid compared = entry->btree_opintype;
	Oid test = get_opfamily_proc(entry->btree_opf, compared, compared, BTEQUALIMAGE_PROC);

	/* bpchar passes the test, though it ignores trailing spaces. */
	return OidIsValid(test) && compared != BPCHAROID &&
		   DatumGetBool(OidFunctionCall1Coll(test, collation, ObjectIdGetDatum(compared)));
}
