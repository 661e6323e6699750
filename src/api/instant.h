/*
 * instant.h
 *	  Instants as users give them: a bigint, a timestamptz, or text.
 */
#ifndef HM_INSTANT_H
#define HM_INSTANT_H

#include "fmgr.h"

#include "history/span.h"

/*
 * Convert a user's instant to an internal one, without checking it against the span.  A time may
 * make it wait, and renew the span's snapshot.  Zero stands for the table's creation, if its
 * history goes back that far.  Raises an error for NULL, for a time before the history's start, and
 * for text that names nothing.
 */
extern HmInstant hm_read_instant(HmSpan *span, NullableDatum given, Oid type);

/*
 * The same, but also wait until the span's snapshot sees every commit up to the instant, and raise
 * an error unless the instant is retained and has been reached.
 */
extern HmInstant hm_read_final_instant(HmSpan *span, NullableDatum given, Oid type);

/* Expands to the 'given' and 'type' arguments of the two functions above. */
#define HM_INSTANT_ARGUMENT(n) fcinfo->args[n], get_fn_expr_argtype(fcinfo->flinfo, n)

/* Would this text be read as something other than the name of a savepoint? */
extern bool hm_looks_like_instant(const char *text);

/* Lock and open the leaves of an open table, and open its span. */
extern void hm_open_span(HmSpan *span, Relation rel, LOCKMODE lock);

/* Close the span, its leaves and the table itself.  The locks are kept. */
extern void hm_close_span(HmSpan *span);

#endif
