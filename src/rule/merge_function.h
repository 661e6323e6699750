/*
 * merge_function.h
 *	  Finding and checking the function of a custom rule.
 */
#ifndef HM_MERGE_FUNCTION_H
#define HM_MERGE_FUNCTION_H

#include "access/tupdesc.h"

#include "rule/options.h"

/*
 * Look up the function that the option names, in the search path unless it has a schema.  Of
 * several, take the one whose arguments fit rows of 'desc' best.  Raises an error if none fits, if
 * two fit equally well, or if the current user may not execute it.
 */
extern Oid hm_find_merge_function(const HmGivenOption *given, TupleDesc desc);

/*
 * Raise an error unless the function takes two rows of 'desc' and returns one, is IMMUTABLE, and is
 * not SECURITY DEFINER.  Privileges are not checked.
 */
extern void hm_check_merge_function(Oid function, TupleDesc desc);

/* Raise an error unless the current user has EXECUTE on the function. */
extern void hm_check_may_execute(Oid function);

/* The row type that the function returns, or InvalidOid if that is anyelement. */
extern Oid hm_merge_function_type(Oid function);

/* The function's name, schema-qualified and quoted as needed. */
extern char *hm_merge_function_name(Oid function);

#endif
