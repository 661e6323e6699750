/*
 * merge.h
 *	  The merge kernel: one key's stored state and its records in, its row and marks out.
 *
 * The kernel knows the rules and nothing about storage.  Every tuple has the rule's descriptor,
 * though it may have fewer attributes, and only its data and null bitmap are read: the header may
 * be that of a minimal tuple.  Stored rows may hold TOAST pointers, and so may the result.
 *
 * "The line" is a key's records in the order that the rule gives them: by the ordering columns, if
 * any, and then by arrival, which on_tie = 'first' reverses.  A delete event hides itself and all
 * before it.  The "last record" is the last one left in the line.
 *
 * The one property that everything rests on: for any records r1..rn and any k, merging r1..rk,
 * finishing, and merging the rest into that row and those marks gives the same row and marks as
 * merging them all at once.
 *
 * Work is allocated in the current memory context.  A state points into the tuples it was given,
 * which must last as long as it does.
 */
#ifndef HM_MERGE_H
#define HM_MERGE_H

#include "merge/merger.h"
#include "merge/ordering.h"
#include "merge/types.h"
#include "merge/values.h"
#include "rule/rule.h"

/* Copy marks and their tuples into the current memory context.  Neighbours still share a tuple. */
extern List *hm_copy_marks(List *marks);

/* Free a list that hm_copy_marks() returned. */
extern void hm_free_marks(List *copies);

/*
 * Begin a merge from a key's stored row, which may be NULL, and its marks, which may be NIL.  Marks
 * that the rule has no use for are ignored, and left out of the result.  A finished state takes no
 * more records: start again from its row and marks.
 */
extern void hm_merge_start(HmMerger *merger, HmKeyState *state, HeapTuple row, List *marks);

/*
 * Merge the next record in arrival order.  Afterwards state->row is NULL if the key has no row.  A
 * merge function, or a sum that overflows or violates a domain, can raise an error here.
 */
extern void hm_merge_record(HmMerger *merger, HmKeyState *state, const HmRecord *record);

/*
 * Set the state's final row, marks and marks_changed.  A union that violates its column's domain
 * raises an error here.
 */
extern void hm_merge_finish(HmMerger *merger, HmKeyState *state);

/*
 * Drop from one key's records, given in arrival order, those that can affect neither the row nor
 * the marks, whatever came before and comes after.  Returns how many are left, still in order.
 */
extern int hm_precombine(HmMerger *merger, HmRecord *records, int nrecords);

/* The same, and count the dropped records in 'dropped', as late or superseded. */
extern int hm_precombine_and_tally(HmMerger *merger, HmRecord *records, int nrecords,
								   HmTally *dropped);

#endif
