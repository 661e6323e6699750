/*
 * unfoldable.h
 *	  Keys whose folding raises an error, as when an index cannot take the merged row.
 *
 * Such a key stays pending, and holds up no other.  A round that meets one is rolled back, and done
 * again carefully: a few keys at a time in subtransactions, fewer after each error, until the error
 * is one key's.  That key's records are carried forward with a flag, by which later rounds know to
 * try it apart from the rest.
 */
#ifndef HM_UNFOLDABLE_H
#define HM_UNFOLDABLE_H

#include "compact/sweep.h"

typedef struct HmCarefulSweep HmCarefulSweep;

typedef struct HmUnfoldable
{
	int64 records;
	char *message; /* names the first key and its error; NULL if there was none */
} HmUnfoldable;

/*
 * Could the error be down to one key's values, and not to the server, the disk or a cancellation?
 */
extern bool hm_may_be_fault_of_key(const ErrorData *error);

/* Did an earlier round flag this key's records as unfoldable? */
extern bool hm_failed_before(const HmGroup *group);

/* It lives in the current memory context, as does the message. */
extern HmCarefulSweep *hm_careful_sweep_begin(HmReader *reader, const HmSweepOptions *options);

/* Groups come in key order, and are copied. */
extern void hm_careful_sweep_add(HmCarefulSweep *sweep, const HmGroup *group);

/* Returns how many records were folded. */
extern int64 hm_careful_sweep_end(HmCarefulSweep *sweep, HmUnfoldable *unfoldable);

#endif
