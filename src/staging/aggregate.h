/*
 * aggregate.h
 *	  What the aggregates share with each other, and with the plan node that stands in for them.
 */
#ifndef HM_AGGREGATE_H
#define HM_AGGREGATE_H

#include "fmgr.h"

/* The memory context for a transition state.  Raises an error unless an aggregate is calling. */
static inline MemoryContext
hm_aggregate_context(FunctionCallInfo fcinfo)
{
	MemoryContext context;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "aggregate support function called in non-aggregate context");
	return context;
}

/* Raise event_time_agg()'s error for a NULL in that ordering argument, counted from 1. */
extern void hm_reject_null_ordering(int argument);

#endif
