/*
 * sorted_sweep.h
 *	  Merging a round's records into the bottom runs.
 *
 * Each bottom run that the round has anything for is written again, with the keys that lie beside
 * it.  Like a merge of runs that locks no row: whoever writes such a key meanwhile sees it pending,
 * and leaves a barrier that hides the new state as well as the old.  A key whose row or marks are
 * in the heap is folded there, as sweep.h does.
 */
#ifndef HM_SORTED_SWEEP_H
#define HM_SORTED_SWEEP_H

#include "compact/rewrite.h"
#include "compact/unfoldable.h"

/*
 * Sweep the keys that no slice has yet or, without 'in_slices', all.  Returns the last key if it
 * stopped before the end, and adds the records to '*folded'.  The caller takes those out of the
 * delta, or covers them with the progress row.
 */
extern HeapTuple hm_sorted_sweep(HmReader *reader, const HmSweepOptions *options,
								 HmRewriteOptions how, bool in_slices, int64 *folded,
								 HmUnfoldable *unfoldable);

/* Write a bottom run again as it is, but with the parts that the table's indexes now need. */
extern void hm_renew_parts(HmReader *reader, const HmRun *run, CommandId cid, bool parts);

/* Delete those of the manifest's bottom runs that are in a list. */
extern void hm_delete_bottom_runs(HmReader *reader, List *runs, CommandId cid);

#endif
