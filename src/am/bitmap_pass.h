/*
 * bitmap_pass.h
 *	  Which base rows a bitmap scan skips, and which merged rows it returns.
 */
#ifndef HM_BITMAP_PASS_H
#define HM_BITMAP_PASS_H

#include "am/scan.h"

/* Let the node's table scan find its conditions, for as long as the query's memory lasts. */
extern void hm_bitmap_note_node(BitmapHeapScanState *node);

/* Call it at the first fetch of a pass, with the slot that the executor gives. */
extern void hm_bitmap_begin_pass(HmScan *scan, TupleTableSlot *slot);

/*
 * Should the slot's base row be returned?  It may be replaced by its key's merged row, which meets
 * the conditions.  'recheck' is the bitmap's word for its page.
 */
extern bool hm_bitmap_keeps_row(HmScan *scan, TupleTableSlot *slot, bool recheck);

/* Store the next of the other merged rows, which the executor must recheck. */
extern bool hm_bitmap_next_merged_row(HmScan *scan, TupleTableSlot *slot);

#endif
