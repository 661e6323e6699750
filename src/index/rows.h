/*
 * rows.h
 *	  An overlay's rows as one index would hold them: those of its predicate, in its order.
 */
#ifndef HM_INDEX_ROWS_H
#define HM_INDEX_ROWS_H

#include "nodes/execnodes.h"

#include "read/overlay.h"

/* The size of an array for hm_index_rows_get() */
#define HM_MAX_ORDER_VALUES (INDEX_MAX_KEYS + 1)

/* Works out an index's columns, and a scan's ordering, from rows of the table. */
typedef struct HmIndexer
{
	Relation index;
	Relation run_as_owner_of; /* the table, if its indexes run users' functions; else NULL */
	IndexInfo *info;
	EState *estate;
	ExprState *predicate;
	TupleTableSlot *slot;

	/* The scan's ORDER BY operators; the caller sets these. */
	ScanKey distances;
	int ndistances;
} HmIndexer;

/* Each entry has the values that the scan is ordered by, if any, and names a row. */
typedef struct HmIndexRows
{
	Oid index;
	HmOverlay *overlay;
	int64 count;
	int nvalues;

	HmKey *key;			 /* if set, the entries are the overlay's rows themselves */
	bool descending;	 /* ... last first, and numbered down from -1 */
	HmRowStore *entries; /* otherwise: tuples of the values and the row's position */
	TupleDesc desc;
} HmIndexRows;

/* It lives in the current memory context. */
extern HmIndexer *hm_indexer_create(Relation index, const HmReader *reader);

/* These two return values that last until the next call of either. */
extern void hm_indexer_columns(HmIndexer *indexer, HeapTuple row, Datum *values, bool *isnull);
extern void hm_indexer_distances(HmIndexer *indexer, HeapTuple row, Datum *values, bool *isnull);

/* These two live in the current memory context. */
extern HmIndexRows *hm_index_rows_of_key(HmOverlay *overlay, HmKey *key);
extern HmIndexRows *hm_index_rows_by_distance(HmOverlay *overlay, HmIndexer *indexer);

/* This one is kept with the overlay. */
extern HmIndexRows *hm_index_rows(HmOverlay *overlay, HmIndexer *indexer);

/* Returns the position of the entry's row.  The values last until the next read of the overlay. */
extern int64 hm_index_rows_get(HmIndexRows *rows, int64 i, Datum *values, bool *isnull);

#endif
