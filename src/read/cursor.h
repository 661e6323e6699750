/*
 * cursor.h
 *	  Reading a table's delta in key order, in bounded memory.
 */
#ifndef HM_CURSOR_H
#define HM_CURSOR_H

#include "read/group.h"

typedef struct HmCursor HmCursor;

/* Zeroes ask for everything. */
typedef struct HmCursorOptions
{
	HmKeyLocator locate; /* only the keys in this range */
	void *locate_arg;
	HmInstant stored_before; /* only the records stored before this, but every barrier */
	HmInstant stored_after;	 /* only the records stored after this, but every barrier */
	bool these_runs;		 /* only those in 'runs', and the first 'max_loose' loose entries */
	List *runs;
	int64 max_loose;
	bool descending;

	/* For a key with very many entries: see HmGroup, or return it in several groups. */
	bool may_overflow;
	bool in_pieces;

	/* Kilobytes for a block of each run, and for sorting all else.  Zero means work_mem. */
	int runs_kb;
	int sort_kb;

	/* Only this transaction's records: its runs, and the loose rows at these TIDs. */
	bool own_only;
	ItemPointer own_loose;
	int64 nown_loose;
} HmCursorOptions;

/*
 * Open a cursor under the reader's snapshot, in a child of the current memory context.  The reader
 * must stay open until hm_cursor_end().  Loose entries are read and sorted here, and runs on demand
 * as far as there is memory for a block of each.
 */
extern HmCursor *hm_cursor_begin(HmReader *reader, const HmCursorOptions *options);

/*
 * Return the next key's entries, or NULL at the end.  The group is valid until the next call, and
 * may have no pending record.  Checks for interrupts, and raises an error on a damaged block.
 */
extern HmGroup *hm_cursor_next(HmCursor *cursor);

/* The memory that a cursor needs to read a run in place */
extern Size hm_cursor_bytes_for(const HmRun *run);

/* Estimate the cursor's peak memory, for the memory budget. */
extern Size hm_cursor_size(const HmCursor *cursor);
extern void hm_cursor_end(HmCursor *cursor);

#endif
