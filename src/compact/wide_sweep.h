/*
 * wide_sweep.h
 *	  A sweep of more records than memory holds, which still visits each page of the base once.
 */
#ifndef HM_WIDE_SWEEP_H
#define HM_WIDE_SWEEP_H

#include "compact/bulk_fold.h"
#include "read/cursor.h"

/*
 * Fold up to 'limit' of the keys that a cursor with these options returns, or as many as memory
 * allows.  Returns the last key if it stopped early, or else NULL, and adds the records to
 * '*folded'.  Several such cursors are opened, one after the other, so there should be few loose
 * entries.  There must be a run.
 */
extern HeapTuple hm_wide_sweep(HmReader *reader, const HmSweepOptions *options,
							   const HmCursorOptions *keys, int64 limit, int64 *folded);

#endif
