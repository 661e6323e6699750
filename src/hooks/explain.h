/*
 * explain.h
 *	  Showing the merge in EXPLAIN.
 */
#ifndef HM_EXPLAIN_H
#define HM_EXPLAIN_H

#include "executor/execdesc.h"

/* For a query that will not run, or has finished. */
extern void hm_explain_merges(QueryDesc *query);

#endif
