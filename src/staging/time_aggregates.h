/*
 * time_aggregates.h
 *	  What event_time_agg() shares with the plan node that stands in for it.
 */
#ifndef HM_TIME_AGGREGATES_H
#define HM_TIME_AGGREGATES_H

/* Raises the error for a NULL in that ordering argument, counted from 1. */
extern void hm_reject_null_ordering(int argument);

#endif
