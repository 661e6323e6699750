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

	bool descending; /* they grew backward, and are numbered down from -1 */

	HmKey *key;			 /* if set, the entries are the overlay's rows themselves */
	int64 forgotten;	 /* ... of which it has dropped so many */
	HmRowStore *entries; /* otherwise: tuples of the values and the row's position */
	TupleDesc desc;
} HmIndexRows;

/* Create an indexer in the current memory context.  The index must stay open while it is used. */
extern HmIndexer *hm_indexer_create(Relation index, Relation rel, const HmTable *table);

/* Does the row satisfy the index's predicate, if it has one? */
extern bool hm_indexer_admits(HmIndexer *indexer, HeapTuple row);

/*
 * Compute a row's index columns, or its distances for the scan's ORDER BY.  The values are valid
 * until the next call on this indexer.  Index expressions may raise any error.
 */
extern void hm_indexer_columns(HmIndexer *indexer, HeapTuple row, Datum *values, bool *isnull);
extern void hm_indexer_distances(HmIndexer *indexer, HeapTuple row, Datum *values, bool *isnull);

/*
 * Entries for the primary key, in the current memory context.  The overlay is in that order
 * already.
 */
extern HmIndexRows *hm_index_rows_of_key(HmOverlay *overlay, HmKey *key);

/*
 * No entries yet, for a secondary btree, with an empty overlay.  Append one for each row that is
 * about to be added to that, in the order of the scan.
 */
extern HmIndexRows *hm_index_rows_to_grow(HmIndexer *indexer);
extern void hm_index_rows_append(HmIndexRows *rows, HmIndexer *indexer, HeapTuple row);

/* Entries sorted by the scan's distances, in the current memory context. */
extern HmIndexRows *hm_index_rows_by_distance(HmOverlay *overlay, HmIndexer *indexer);

/*
 * Entries for any other scan: in index order for a btree, else in the overlay's order.  The result
 * is cached in the overlay and freed with it.
 */
extern HmIndexRows *hm_index_rows(HmOverlay *overlay, HmIndexer *indexer);

/*
 * Read entry 'i' into arrays of HM_MAX_ORDER_VALUES elements, and return the position of its row in
 * the overlay.  The values are valid until the next read of the overlay.
 */
extern int64 hm_index_rows_get(HmIndexRows *rows, int64 i, Datum *values, bool *isnull);

#endif
