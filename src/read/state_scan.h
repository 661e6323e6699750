/*
 * state_scan.h
 *	  The rows of all states that no barrier hides, unmerged: what the base has outside the heap.
 */
#ifndef HM_STATE_SCAN_H
#define HM_STATE_SCAN_H

#include "executor/tuptable.h"

#include "read/reader.h"
#include "util/row_store.h"

typedef struct HmStateScan HmStateScan;

/*
 * Begin in a child of the current memory context.  The reader must stay open until the end.
 *
 * 'columns' is NULL for all, or has a flag for each attribute; those without it may come out NULL.
 * 'except' is NULL, or has tuples with the keys to leave out, in key order.
 */
extern HmStateScan *hm_state_scan_begin(HmReader *reader, const bool *columns, HmRowStore *except);

/* The next row in key order, or NULL.  It lasts until the next call, and must not be changed. */
extern TupleTableSlot *hm_state_scan_next(HmStateScan *scan);
extern void hm_state_scan_end(HmStateScan *scan);

#endif
