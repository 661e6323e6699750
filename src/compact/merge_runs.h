/*
 * merge_runs.h
 *	  Replacing runs and loose entries by one run.  It takes no row lock, and touches no index.
 */
#ifndef HM_MERGE_RUNS_H
#define HM_MERGE_RUNS_H

#include "compact/levels.h"

/*
 * Carry out a plan that was made with this reader and this watermark.  The caller holds the
 * compaction lock.  Without 'parts', no index expression is run.  Returns how many runs and loose
 * entries it replaced.
 */
extern int64 hm_merge_runs(HmReader *reader, const HmMergePlan *plan, HmInstant before,
						   CommandId cid, bool parts);

#endif
