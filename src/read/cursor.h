/*
 * cursor.h
 *	  Reading a table's delta and bottom runs in key order, in bounded memory.
 */
#ifndef HM_CURSOR_H
#define HM_CURSOR_H

#include "read/bottom.h"
#include "read/group.h"

typedef struct HmCursor HmCursor;

typedef enum HmBottomUse
{
	HM_BOTTOM_ALL,
	HM_BOTTOM_BENEATH, /* only the states of keys that the delta has entries for */
	HM_BOTTOM_NONE
} HmBottomUse;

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

	/* 'these_runs' and 'own_only' leave the bottom runs out too. */
	HmBottomUse bottom;
	const bool *columns; /* the attributes that its states need, as for hm_columns_entry() */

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

/* The next key that the delta has an entry for, or NULL.  It lasts until hm_cursor_next(). */
extern const Datum *hm_cursor_peek(HmCursor *cursor);

/*
 * Most keys of a sorted table have only a state, and are cheaper to take as they lie.  This takes
 * some that come next, below 'limit' unless that is NULL.  The cursor goes forward, with all of the
 * bottom.  The last group stays valid.
 */
extern bool hm_cursor_take_stretch(HmCursor *cursor, const Datum *limit, HmStretch *stretch);

/* The cursor's scan of the bottom runs, which the caller may move on; or NULL. */
extern HmBottomScan *hm_cursor_bottom(HmCursor *cursor);

/* The memory that a cursor needs to read a run in place */
extern Size hm_cursor_bytes_for(const HmRun *run);

/* Estimate the cursor's peak memory, for the memory budget. */
extern Size hm_cursor_size(const HmCursor *cursor);
extern void hm_cursor_end(HmCursor *cursor);

#endif
