/*
 * ordering.h
 *	  A record's place in the line.
 */
#ifndef HM_MERGE_ORDERING_H
#define HM_MERGE_ORDERING_H

#include "utils/sortsupport.h"

#include "merge/types.h"

/* An array with a SortSupport for each ordering column, in the current memory context. */
extern SortSupport hm_ordering_create(const HmRule *rule);

/*
 * Form the tuple of a mark: the ordering columns of 'source', 'value' in column 'attnum' if that is
 * valid, and NULL elsewhere.  It holds no TOAST pointer.
 */
extern HeapTuple hm_ordering_tuple(HmMerger *merger, HeapTuple source, AttrNumber attnum,
								   NullableDatum value);

/* Compare by the ordering columns alone: positive if 'a' lines up after 'b'. */
extern int hm_compare_ordering(HmMerger *merger, HeapTuple a, HeapTuple b);

/* Does 'arriving' line up after 'earlier', which arrived before it? on_tie settles a tie. */
extern bool hm_lines_up_after(HmMerger *merger, HeapTuple arriving, HeapTuple earlier);

#endif
