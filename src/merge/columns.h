/*
 * columns.h
 *	  Rules that build the row column by column.  Private to src/merge.
 */
#ifndef HM_MERGE_COLUMNS_H
#define HM_MERGE_COLUMNS_H

#include "merge/types.h"

/*
 * Merge a record that is not a delete event and that lines up after the tombstone.  It becomes
 * state->row if it is now the last in the line.
 */
extern void hm_columns_add(HmMerger *merger, HmKeyState *state, HeapTuple tuple);

/* Take a record as the stored row, which the state's marks describe.  The state has no row. */
extern void hm_columns_restore(HmMerger *merger, HmKeyState *state, HeapTuple tuple);

/*
 * Forget the column values that came from records before 'delete_event' in the line.  The key has a
 * row, whose last record lines up after the event.
 */
extern void hm_columns_hide(HmMerger *merger, HmKeyState *state, HeapTuple delete_event);

/*
 * Replace state->row, which is the last record and not NULL, with the merged row.  Returns the
 * marks of its columns.
 */
extern List *hm_columns_finish(HmMerger *merger, HmKeyState *state);

/* What a merge function returned, with the insert-only columns of the row that it was given */
extern HeapTuple hm_keep_insert_only(HmMerger *merger, HeapTuple stored, HeapTuple row);

/* Is 'tuple' the last record so far, or the supplier of a column's value? */
extern bool hm_columns_use(HmMerger *merger, const HmKeyState *state, HeapTuple tuple);

/* Did 'tuple' supply the column's value, or part of a combined one? state->work must be set. */
extern bool hm_column_comes_from(HmMerger *merger, const HmKeyState *state, AttrNumber attnum,
								 HeapTuple tuple);

#endif
