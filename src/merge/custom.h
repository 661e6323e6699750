/*
 * custom.h
 *	  Calling the user's merge function.  Private to src/merge.
 */
#ifndef HM_MERGE_CUSTOM_H
#define HM_MERGE_CUSTOM_H

#include "merge/types.h"

typedef struct HmCustom HmCustom;

/* Allocate the call state in the current memory context.  The function is looked up when called. */
extern HmCustom *hm_custom_create(const HmRule *rule, bool chosen_by_caller);

/*
 * Call the merge function on two rows.  Returns NULL if it deletes the key, by returning NULL or a
 * delete event; 'stored' itself if it changes nothing; or else a new tuple.
 *
 * Raises the function's own errors, and one if the function is no longer fit or permitted to run,
 * or changes the key.  After an error only a (sub)transaction abort restores the user ID.
 */
extern HeapTuple hm_custom_merge(HmMerger *merger, HeapTuple stored, HeapTuple incoming);

#endif
