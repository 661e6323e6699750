/*
 * past_scan.h
 *	  The rows that a leaf table had at an instant, one at a time.
 */
#ifndef HM_PAST_SCAN_H
#define HM_PAST_SCAN_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "storage/history.h"
#include "util/row_store.h"

typedef struct HmPastScan HmPastScan;

/*
 * Scan the rows that the range's keys had at its 'until', in no order.  The snapshot must stay
 * registered.  'in_passes' makes the first rows cheap: see passes.h.  Otherwise 'except' may give
 * tuples with keys to leave out, in key order.  'columns' is as for hm_state_scan_begin().
 */
extern HmPastScan *hm_past_scan_begin(Relation rel, const HmHistoryRange *range, Snapshot snapshot,
									  bool in_passes, HmRowStore *except, const bool *columns);

/* A row lasts until the next call; NULL ends the scan. */
extern TupleTableSlot *hm_past_scan_next(HmPastScan *scan);
extern void hm_past_scan_end(HmPastScan *scan);

#endif
