/*
 * sorted_rows.h
 *	  A sorted table's rows in key order, with only the columns that are asked for.
 *
 * It merges three streams: the bottom runs, the delta, and the heap by its primary key.  It keeps
 * one block of each run, and no row.
 */
#ifndef HM_SORTED_ROWS_H
#define HM_SORTED_ROWS_H

#include "am/bounds.h"
#include "read/key_range.h"

/* It lasts as long as the rows are read. */
typedef struct HmRowsWanted
{
	int ncolumns;
	AttrNumber *attnums; /* of the slot's columns */
	HmBounds bounds;

	/* Counted for EXPLAIN */
	int64 blocks_read;
	int64 blocks_skipped;
} HmRowsWanted;

typedef struct HmSortedRows HmSortedRows;

/* Begin in a child of the current memory context.  The reader must stay open until the end. */
extern HmSortedRows *hm_sorted_rows_begin(HmReader *reader, HmRowsWanted *wanted,
										  HmKeyRange *range);

/*
 * Put the next row in a virtual slot, with its TID, or return false.  It lasts until the next call.
 */
extern bool hm_sorted_rows_next(HmSortedRows *rows, TupleTableSlot *slot);
extern void hm_sorted_rows_end(HmSortedRows *rows);

#endif
