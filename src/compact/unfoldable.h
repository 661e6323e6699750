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

/*
 * A sweep that tries such keys apart from the rest or, if it is careful, all keys.  It starts as
 * zeroes but for the first three fields, and grows in the current memory context.
 */
typedef struct HmHeapSweep
{
	HmReader *reader;
	const HmSweepOptions *options;
	bool careful;
	HmSweep *plain;
	struct HmCarefulSweep *one_by_one;
} HmHeapSweep;

/* Groups come in key order, and are copied. */
extern void hm_heap_sweep_add(HmHeapSweep *sweep, const HmGroup *group);

/* Returns how many records were folded. */
extern int64 hm_heap_sweep_end(HmHeapSweep *sweep, HmUnfoldable *unfoldable);

#endif
