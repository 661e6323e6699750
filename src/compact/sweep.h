/*
 * sweep.h
 *	  Folding many keys at once, without waiting for row locks.
 *
 * A sweep leaves no barriers: its caller takes the records out of the delta in the same
 * transaction.  The records of a key that it cannot lock are carried forward, as new loose entries
 * that keep their place in arrival order.
 */
#ifndef HM_SWEEP_H
#define HM_SWEEP_H

#include "compact/bulk_fold.h"

typedef struct HmSweep HmSweep;

extern HmSweep *hm_sweep_begin(HmReader *reader, const HmSweepOptions *options);

/* Groups come in key order. */
extern void hm_sweep_add(HmSweep *sweep, const HmGroup *group);

/* Returns how many records were folded. */
extern int64 hm_sweep_end(HmSweep *sweep);

#endif
