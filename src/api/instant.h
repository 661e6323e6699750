/*
 * instant.h
 *	  Instants as users give them: a bigint, a timestamptz, or text.
 */
#ifndef HM_INSTANT_H
#define HM_INSTANT_H

#include "fmgr.h"

#include "history/span.h"

/*
 * It is not yet checked against the span, whose snapshot this may renew.  Zero, which is below
 * every instant, stands for the creation of a table whose history goes back that far.
 */
extern HmInstant hm_read_instant(HmSpan *span, NullableDatum given, Oid type);

/* The same, once the span's snapshot sees all up to it, and it is known to be retained. */
extern HmInstant hm_read_final_instant(HmSpan *span, NullableDatum given, Oid type);

/* A function's argument, for the two above */
#define HM_INSTANT_ARGUMENT(n) fcinfo->args[n], get_fn_expr_argtype(fcinfo->flinfo, n)

/* Would this text be read as something other than the name of a savepoint? */
extern bool hm_looks_like_instant(const char *text);

/* Open the span of an open table, and its leaves; and close all three. */
extern void hm_open_span(HmSpan *span, Relation rel, LOCKMODE lock);
extern void hm_close_span(HmSpan *span);

#endif
