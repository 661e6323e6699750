/*
 * bottom.h
 *	  Reading the bottom runs of a manifest: by key, and in key order.
 */
#ifndef HM_BOTTOM_H
#define HM_BOTTOM_H

#include "storage/columns.h"
#include "table/manifest.h"

/*
 * A whole block of a bottom run.  The transaction keeps the last, as a statement comes back to a
 * key several times.  It lasts until the next call of this or the next two functions.
 */
extern HmColumnBlock *hm_bottom_block(const HmTable *table, const HmRun *run, uint32 page);

typedef struct HmStatePlace
{
	int run; /* among the manifest's bottom runs */
	HmColumnBlock *block;
	int row;
} HmStatePlace;

/* Find a key's state, if it has one there.  The block is that of hm_bottom_block(). */
extern bool hm_bottom_find(const HmTable *table, const HmManifest *manifest, const Datum *key,
						   HmStatePlace *found);

/* The same, but make the state as hm_columns_entry() does. */
extern bool hm_bottom_lookup(const HmTable *table, const HmManifest *manifest, const Datum *key,
							 const bool *wanted, HmEntry *entry);

/* The key that a virtual TID names, as a tuple, if it is in the block that is kept; or NULL. */
extern HeapTuple hm_bottom_recall(const HmTable *table, ItemPointer tid);

/* Consecutive rows of one block, which lasts until its scan moves on */
typedef struct HmStretch
{
	HmColumnBlock *block;
	int row;
	int end;
} HmStretch;

typedef struct HmBottomScan
{
	const HmTable *table;
	const HmManifest *manifest;
	HmKeyLocator locate; /* may be NULL */
	void *arg;
	int step; /* 1 or -1 */
	MemoryContext per_block;

	/* The run that has the next row, or NULL at the end; and how far it is to be read */
	const HmRun *run;
	int place;
	int last_page;
	int64 rows_left; /* of the run, if the range has all of it */

	/* NULL until the next row is asked for */
	HmColumnBlock *block;
	int next_page;
	int row;
	int end; /* the row at which to leave the block */

	/* Blocks of the run that end here or before are known to lie before the next limit. */
	int clear_until;
} HmBottomScan;

/* Scan the keys in a range.  The scan lives in the current memory context, and needs no ending. */
extern HmBottomScan *hm_bottom_scan_begin(const HmTable *table, const HmManifest *manifest,
										  HmKeyLocator locate, void *arg, bool descending);

/* Get the next key, which lasts until the scan has moved on.  Returns false at the end. */
extern bool hm_bottom_scan_peek(HmBottomScan *scan, Datum *key);

/* Go past the row that was peeked at, or past what is left of its run. */
extern void hm_bottom_scan_advance(HmBottomScan *scan);
extern void hm_bottom_scan_pass_run(HmBottomScan *scan);

/*
 * In a forward scan, take some of the next rows, whose keys are below 'limit' unless that is NULL.
 * Returns false if there is none.  Limits must not go down.
 */
extern bool hm_bottom_scan_take(HmBottomScan *scan, const Datum *limit, HmStretch *stretch);

#endif
