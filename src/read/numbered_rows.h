/*
 * numbered_rows.h
 *	  The rows of a sorted table that are not in its heap, to be read by number.
 *
 * The overlay of the whole table would copy every row of the bottom runs, which a scan that reads
 * few of them must not pay for.  Here only the keys that the delta has an entry for are merged.
 * Their rows have the first numbers, and the states of the bottom runs the others.
 */
#ifndef HM_NUMBERED_ROWS_H
#define HM_NUMBERED_ROWS_H

#include "read/overlay.h"
#include "storage/columns.h"

typedef struct HmNumberedRows
{
	HmReader *reader;
	MemoryContext context;
	HmOverlay *overlay; /* of the delta's keys */
	HmTidSet *outdated; /* the states of those keys, by their place among all */
	int64 *run_starts;	/* the place of each bottom run's first state, and then their count */

	MemoryContext per_row;
	MemoryContext per_block;
	HmColumnBlock *block; /* the last that was read, or NULL */
	int64 block_start;
} HmNumberedRows;

/* Merge the delta, in a child of the current memory context.  The reader must stay open. */
extern HmNumberedRows *hm_numbered_rows_create(HmReader *reader);

/* Put a state's row in a slot of the table.  Returns false if it has none, or is outdated. */
extern bool hm_numbered_rows_store_state(HmNumberedRows *rows, int64 place, TupleTableSlot *slot);

#endif
