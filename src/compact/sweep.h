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
#include "storage/leaves.h"

typedef struct HmSweep HmSweep;

extern HmSweep *hm_sweep_begin(HmReader *reader, const HmSweepOptions *options);

/* Groups come in key order. */
extern void hm_sweep_add(HmSweep *sweep, const HmGroup *group);

/* Returns how many records were folded. */
extern int64 hm_sweep_end(HmSweep *sweep);

/* The rest is shared with wide_sweep.c.  This returns the memory that is left for the records. */
extern Size hm_sweep_begin_fold(HmBulkFold *fold, HmReader *reader, const HmSweepOptions *options);

/* Between two keys: free the last one's memory, and give up the gate if a statement wants it. */
extern void hm_sweep_tick(HmBulkFold *fold, MemoryContext per_key);

/* Remember how many entries the primary key had for so many keys. */
static inline void
hm_sweep_note_found(HmBulkFold *fold, int64 entries, int64 keys)
{
	if (keys > 0)
		fold->reader->table->mostly_adds = entries < keys / 4;
}

/* Note each entry that the primary key has for a key.  All but one lead to dead versions. */
extern void hm_sweep_look_up(HmBulkFold *fold, HmLeafReader *leaves, const Datum *key,
							 void (*note)(ItemPointer tid, void *arg), void *arg);

#endif
