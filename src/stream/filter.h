/*
 * filter.h
 *	  Choosing a stream's changes by the table that they are about.
 */
#ifndef HM_STREAM_FILTER_H
#define HM_STREAM_FILTER_H

#include "stream/change.h"

typedef struct HmTableFilter
{
	List *wanted;		   /* the option source_table */
	char *first_seen;	   /* if that is not given */
	MemoryContext context; /* for 'first_seen' */
} HmTableFilter;

/*
 * Is the change about a wanted table?  If none is named, all are wanted, but a change about a
 * second table raises an error.
 */
extern bool hm_filter_passes(HmTableFilter *filter, const HmChange *change);

#endif
