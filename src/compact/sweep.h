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

#include "read/reader.h"

typedef struct HmSweep HmSweep;

typedef struct HmSweepOptions
{
	HmInstant before; /* fold the records stored before this; HM_INSTANT_NONE: all, and wait */
	CommandId cid;
	int64 expected; /* about how many records will come; 0 if few */
	Size bytes;		/* of memory to stay within */

	/*
	 * The caller took the gate in append mode before the reader's snapshot.  Until someone wants
	 * it, no row can be locked or change, and nothing needs checking.  The sweep releases it.
	 */
	bool holds_gate;
} HmSweepOptions;

extern HmSweep *hm_sweep_begin(HmReader *reader, const HmSweepOptions *options);

/* Groups come in key order. */
extern void hm_sweep_add(HmSweep *sweep, const HmGroup *group);

/* Returns how many records were folded. */
extern int64 hm_sweep_end(HmSweep *sweep);

#endif
