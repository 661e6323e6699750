/*
 * convert.h
 *	  Making a hudimerge table of a heap, in place.
 */
#ifndef HM_DDL_CONVERT_H
#define HM_DDL_CONVERT_H

#include "nodes/pg_list.h"

/*
 * Convert an ordinary or partitioned table, and give it the rule of a list of HmGivenOptions.  This
 * is a DDL command of its own.  The caller has the table in AccessExclusiveLock, but not open, and
 * has checked that the user owns it.
 */
extern void hm_convert(Oid relid, List *given);

#endif
