/*
 * merge_function.h
 *	  Finding and checking the function of a custom rule.
 */
#ifndef HM_MERGE_FUNCTION_H
#define HM_MERGE_FUNCTION_H

#include "access/tupdesc.h"

#include "rule/options.h"

/* The function of that name in the search path that takes such rows, if the user may run it. */
extern Oid hm_find_merge_function(const HmGivenOption *given, TupleDesc desc);

/* Raise an error unless it is fit to merge such rows.  This does not depend on who asks. */
extern void hm_check_merge_function(Oid function, TupleDesc desc);
extern void hm_check_may_execute(Oid function);

/* The row type that it names, or InvalidOid if it takes anyelement. */
extern Oid hm_merge_function_type(Oid function);

/* With its schema, and quoted. */
extern char *hm_merge_function_name(Oid function);

#endif
