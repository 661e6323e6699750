/*
 * named_keys.h
 *	  The keys that a scan of the primary key names, which can be looked up one by one.
 */
#ifndef HM_INDEX_NAMED_KEYS_H
#define HM_INDEX_NAMED_KEYS_H

#include "access/skey.h"

#include "merge/key.h"

/*
 * If equality conditions on a primary key name at most 'limit' whole keys, return how many, and set
 * '*points' to them, sorted and distinct.  Otherwise return -1.  Other conditions are ignored, so
 * not every key returned need match the scan.
 */
extern int64 hm_named_keys(Relation index, ScanKey keys, int nkeys, HmKey *key, int64 limit,
						   Datum **points);

#endif
