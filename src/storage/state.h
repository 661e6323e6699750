/*
 * state.h
 *	  State entries, which hold a key's row and marks in place of the heap and the side table.
 *
 * Each row of a bottom run is read as one.  It comes before all of its key's records, which are
 * merged into it, and any barrier hides it.  To whoever locks or writes the key, it is just a
 * pending record.  States are also in the delta, on their way from the heap or to it.
 *
 * The marks follow the data in the entry's tuple, so that any copy of that has them.
 */
#ifndef HM_STATE_H
#define HM_STATE_H

#include "storage/entry.h"

/* A list of marks as one value, in the current memory context.  NULL for NIL. */
extern bytea *hm_state_pack_marks(List *marks);
extern List *hm_state_unpack_marks(const bytea *packed);

/*
 * Make an entry, with its tuple as a chunk of the current memory context.  Without a row, only the
 * key's values count.  None may be a TOAST pointer.  The caller sets the xmin and the TID.
 */
extern void hm_state_form(HmEntry *entry, TupleDesc desc, Datum *values, bool *isnull, bool has_row,
						  const bytea *marks);

/* The row, which points into the entry, or NULL; and a copy of the marks. */
extern HeapTuple hm_state_row(HmEntry *entry);
extern List *hm_state_marks(const HmEntry *entry);

#endif
