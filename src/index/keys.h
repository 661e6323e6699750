/*
 * keys.h
 *	  A btree scan's conditions, applied to rows that are not in the btree.
 *
 * 'values' and 'isnull' are the index's key columns.
 */
#ifndef HM_INDEX_KEYS_H
#define HM_INDEX_KEYS_H

#include "access/skey.h"
#include "utils/relcache.h"

#include "merge/key.h"

typedef struct HmIndexKeys HmIndexKeys;

/* It points to 'keys', and lives in the current memory context. */
extern HmIndexKeys *hm_index_keys_prepare(Relation index, ScanKey keys, int nkeys);

extern bool hm_index_keys_match(HmIndexKeys *keys, const Datum *values, const bool *isnull);

/*
 * Negative if a row comes before every match in the index's order, positive if after, else zero.
 * 'isnull' may be NULL.
 */
extern int hm_index_keys_locate(HmIndexKeys *keys, const Datum *values, const bool *isnull);

/* Does the btree return the matches in its order? */
extern bool hm_index_keys_keep_order(const HmIndexKeys *keys);

/* Compare two values of a column that has these INDOPTION flags. */
extern int hm_compare_in_order(FmgrInfo *compare, Oid collation, int16 options, Datum a,
							   bool a_isnull, Datum b, bool b_isnull);

/*
 * If the only condition names values for the first column, return how many, and set '*values' to
 * them, in the column's own type.  Otherwise return -1.
 */
extern int hm_index_keys_first_values(HmIndexKeys *keys, Datum **values);

/*
 * If the conditions on a primary key name whole keys, and not too many, return how many, and set
 * '*points' to them in order.  Otherwise return -1.
 */
extern int64 hm_index_keys_points(Relation index, ScanKey keys, int nkeys, HmKey *key, int64 limit,
								  Datum **points);

#endif
