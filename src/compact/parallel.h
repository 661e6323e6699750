/*
 * parallel.h
 *	  Sharing out the bottom runs of a round among parallel workers.
 */
#ifndef HM_COMPACT_PARALLEL_H
#define HM_COMPACT_PARALLEL_H

#include "compact/rewrite.h"

/* How many workers may help with this table now.  It follows max_parallel_maintenance_workers. */
extern int hm_rewrite_workers(HmReader *reader);

/*
 * Rewrite the bottom runs from place 'first' up to 'end', each with the keys before it, but not
 * those that an earlier slice had if 'from_progress'.  The manifest's last run also has the keys
 * that follow it.
 */
extern void hm_rewrite_in_parallel(HmReader *reader, const HmRewriteOptions *options, int first,
								   int end, bool from_progress, HmRewritten *result);

#endif
