/*
 * scan_parallel.h
 *	  What the participants of a parallel sequential scan share, beside the base's blocks.
 *
 * With an overlay, each builds the same one, and they share out its rows.  With a hashed delta,
 * each loads the same one and merges the base rows that it is given.  The last to finish returns
 * the keys that none of them met, so nobody waits.
 */
#ifndef HM_SCAN_PARALLEL_H
#define HM_SCAN_PARALLEL_H

#include "am/scan_method.h"

/* Before the first block is taken: make the scan's method the one that all participants use. */
extern void hm_parallel_join(HmScan *scan);

/* With a hashed delta, after the last block.  Returns whether the other keys are for this one. */
extern bool hm_parallel_finish_base(HmScan *scan);

/* Needs no shared memory of the executor's, which may be gone. */
extern void hm_parallel_leave(HmScan *scan);

/* With an overlay: move on to a row that no other participant has, if one of 'count' is left. */
extern bool hm_parallel_next_row(HmScan *scan, int64 count);

#endif
