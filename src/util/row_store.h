/*
 * row_store.h
 *	  An array of tuples that goes on in a temporary file when its budget is spent.
 *
 * A tuplestore cannot be read by position, and drops the tuples' TIDs and headers.
 */
#ifndef HM_ROW_STORE_H
#define HM_ROW_STORE_H

#include "access/htup.h"

typedef struct HmRowStore HmRowStore;

/* The store and its file last as long as the current memory context, across transactions too. */
extern HmRowStore *hm_row_store_create(void);

/* Append a copy of the tuple.  The caller may change the returned header until the next call. */
extern HeapTupleHeader hm_row_store_add(HmRowStore *store, HeapTuple tuple);

/* Point 'tuple' at a stored one, which lasts until the next call on this store. */
extern void hm_row_store_get(HmRowStore *store, int64 position, HeapTuple tuple);

extern int64 hm_row_store_count(const HmRowStore *store);
extern bool hm_row_store_spilled(const HmRowStore *store);

#endif
