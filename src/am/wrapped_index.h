/*
 * wrapped_index.h
 *	  The routine that a wrapped index's relcache entry points to.  See index_wrap.h.
 */
#ifndef HM_WRAPPED_INDEX_H
#define HM_WRAPPED_INDEX_H

#include "access/amapi.h"
#include "utils/rel.h"

typedef struct HmWrappedRoutine
{
	IndexAmRoutine routine; /* with the extension's callbacks */
	IndexAmRoutine own;
} HmWrappedRoutine;

/* The index's own callbacks. */
static inline const IndexAmRoutine *
hm_index_routine(Relation index)
{
	return &((HmWrappedRoutine *) index->rd_indam)->own;
}

#endif
