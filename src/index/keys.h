/*
 * keys.h
 *	  An index scan's conditions, applied to rows that are not in the index.
 *
 * 'values' and 'isnull' are the index's key columns.  Only hm_index_keys_match() serves other kinds
 * of index than btrees.
 */
#ifndef HM_INDEX_KEYS_H
#define HM_INDEX_KEYS_H

#include "access/skey.h"
#include "utils/relcache.h"

#include "merge/key.h"

typedef struct HmIndexKeys HmIndexKeys;

/*
 * Prepare scan keys for the functions below, in the current memory context.  The result points
 * into 'keys', which must outlast it.
 */
extern HmIndexKeys *hm_index_keys_prepare(Relation index, ScanKey keys, int nkeys);

/* Does a row satisfy every condition? */
extern bool hm_index_keys_match(HmIndexKeys *keys, const Datum *values, const bool *isnull);

/*
 * Negative if a row comes before every match in the index's order, positive if after, else zero.
 * Zero does not imply a match: only the leading conditions that bound the scan are used.  'isnull'
 * may be NULL if no value is.
 */
extern int hm_index_keys_locate(HmIndexKeys *keys, const Datum *values, const bool *isnull);

/* The same as an HmKeyLocator, whose argument is the HmIndexKeys of the primary key */
extern int hm_locate_by_index_keys(const Datum *key, void *keys);

/* A stretch of the index that has no match, such as that between two values of an IN list */
typedef struct HmIndexGap
{
	HmIndexKeys *keys;
	int ncolumns;
	int ranks[INDEX_MAX_KEYS];
} HmIndexGap;

/* Is a row in a gap?  If so, hm_index_gap_locate() says on which side of it another row is. */
extern bool hm_index_keys_find_gap(HmIndexKeys *keys, const Datum *values, const bool *isnull,
								   HmIndexGap *gap);
extern int hm_index_gap_locate(const HmIndexGap *gap, const Datum *values, const bool *isnull);

/*
 * Will the btree return the matches in index order?  Before PostgreSQL 17 it may not if there is an
 * array condition on a column other than the first.
 */
extern bool hm_index_keys_keep_order(const HmIndexKeys *keys);

/* Compare two values of a column that has these INDOPTION flags. */
extern int hm_compare_in_order(FmgrInfo *compare, Oid collation, int16 options, Datum a,
							   bool a_isnull, Datum b, bool b_isnull);

/* Compare two rows in the order of a btree. */
extern int hm_compare_in_index(Relation index, const Datum *a, const bool *a_isnull, const Datum *b,
							   const bool *b_isnull);

/* Set '*arguments' to a scan key's argument or its array's elements, less NULLs, and count them. */
extern int hm_scan_key_arguments(ScanKey key, Datum **arguments);
extern Oid hm_scan_key_type(Relation index, ScanKey key);

#endif
