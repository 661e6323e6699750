/*
 * parallel_agg.h
 *	  Letting merge_agg() run in parallel where its rule allows.
 */
#ifndef HM_PARALLEL_AGG_H
#define HM_PARALLEL_AGG_H

/* Install the planner hook.  Call it once, at load. */
extern void hm_parallel_agg_init(void);

#endif
