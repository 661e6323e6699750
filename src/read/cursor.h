/*
 * cursor.h
 *	  Reading a table's delta in key order, in bounded memory.
 */
#ifndef HM_CURSOR_H
#define HM_CURSOR_H

#include "read/reader.h"

typedef struct HmCursor HmCursor;

/* Zeroes ask for everything. */
typedef struct HmCursorOptions
{
	HmKeyLocator locate; /* only the keys in this range */
	void *locate_arg;
	HmInstant stored_before; /* only the records stored before this, but every barrier */
	HmInstant stored_after;	 /* only the records stored after this, but every barrier */
	bool loose_only;
	bool descending;

	/* Kilobytes for a block of each run, and for sorting all else.  Zero means work_mem. */
	int runs_kb;
	int sort_kb;

	/* Only this transaction's records: its runs, and the loose rows at these TIDs. */
	bool own_only;
	ItemPointer own_loose;
	int64 nown_loose;
} HmCursorOptions;

extern HmCursor *hm_cursor_begin(HmReader *reader, const HmCursorOptions *options);

/* The next key, or NULL.  The group lasts until the next call, and may have no pending record. */
extern HmGroup *hm_cursor_next(HmCursor *cursor);

/* About as much memory as it will ever take. */
extern Size hm_cursor_size(const HmCursor *cursor);
extern void hm_cursor_end(HmCursor *cursor);

#endif
