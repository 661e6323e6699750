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

/*
 * With a hashed delta, after the last block: pool the keys that were met.  Returns true in the last
 * participant to finish, which must return the remaining keys.
 */
extern bool hm_parallel_finish_base(HmScan *scan);

/* Detach from the pool.  Safe after the executor has freed its shared memory. */
extern void hm_parallel_leave(HmScan *scan);

/* With an overlay: move on to a row that no other participant has, if one of 'count' is left. */
extern bool hm_parallel_next_row(HmScan *scan, int64 count);

/*
 * With a stream: the number of a range of keys that no other participant has, if it is below this.
 */
#define HM_PARALLEL_RANGES 16
extern int64 hm_parallel_next_range(HmScan *scan);

#endif
