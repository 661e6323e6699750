/*
 * overlay.h
 *	  How the table differs from its base: the base rows to skip, and the rows to add.
 *
 * Every kind of scan reads the base in its own way and applies an overlay to that, so they cannot
 * disagree.  A key whose base row wins is in neither part.
 */
#ifndef HM_OVERLAY_H
#define HM_OVERLAY_H

#include "read/cursor.h"
#include "util/row_store.h"
#include "util/tid_set.h"

typedef struct HmOverlay
{
	MemoryContext context;
	HmRowStore *rows; /* in key order, under virtual TIDs */
	HmTidSet *superseded;
	HmReadCounts counts; /* of making the whole table's */
	List *by_index;		 /* for index/rows.c */
} HmOverlay;

/* An empty one, in the current memory context. */
extern HmOverlay *hm_overlay_create(void);
extern void hm_overlay_supersede(HmOverlay *overlay, ItemPointer root, ItemPointer version);

/* Of the whole table.  It belongs to the reader's view, and the caller adds up its counts. */
extern HmOverlay *hm_overlay_of_table(HmReader *reader);

/*
 * Of a sorted array of distinct keys, in the current memory context.  NULL if none of them has
 * anything pending.
 */
extern HmOverlay *hm_overlay_of_keys(HmReader *reader, const Datum *keys, int64 nkeys);

/*
 * An overlay of a range that is made as a scan goes along it, so that one that stops early pays for
 * no more.  Its rows are in the order of that scan.
 */
typedef struct HmGrowth HmGrowth;

/* Adds to an empty overlay, and lives in its memory context. */
extern HmGrowth *hm_growth_begin(HmOverlay *overlay, HmReader *reader, HmKeyLocator locate,
								 void *arg, bool descending);

/* Does the overlay account for every key of the range up to this one, or with NULL for all? */
extern bool hm_growth_covers(const HmGrowth *growth, const Datum *key);

/* Account for some more keys, of which there must be one. */
extern void hm_growth_step(HmGrowth *growth);
extern void hm_growth_end(HmGrowth *growth);

/* A bit for each superseded offset of a base page, or NULL.  They last until the next call. */
static inline const uint64 *
hm_overlay_page(HmOverlay *overlay, BlockNumber block)
{
	return hm_tid_set_page(overlay->superseded, block);
}

/* Takes the TID of a version, or the one that indexes have for it. */
static inline bool
hm_overlay_supersedes(HmOverlay *overlay, ItemPointer tid)
{
	return hm_page_has(hm_overlay_page(overlay, ItemPointerGetBlockNumber(tid)),
					   ItemPointerGetOffsetNumber(tid));
}

/* Put a copy of a tuple that is in no buffer into a slot of the table. */
extern void hm_store_row(TupleTableSlot *slot, HeapTuple row, Oid relid);

#endif
