/*
 * overlay.h
 *	  How the table differs from its base: the base rows to skip, and the rows to add.
 *
 * A scan reads the base in its own way and applies an overlay to that, so scans cannot disagree.
 * A key whose base row wins is in neither part.
 *
 * An overlay is valid only under the snapshot of the reader that built it, or an equal one.
 * Building one probes the primary key, under AccessShareLock on that index, and runs the table's
 * rule.  It may raise a serialization failure.
 */
#ifndef HM_OVERLAY_H
#define HM_OVERLAY_H

#include "read/cursor.h"
#include "util/row_store.h"
#include "util/tid_set.h"

typedef struct HmOverlay
{
	MemoryContext context;
	MemoryContext contents; /* of the next two, once hm_overlay_forget() has made them anew */
	HmRowStore *rows;		/* under virtual TIDs, and in key order unless added key by key */
	HmTidSet *superseded;
	bool has_stale;		 /* it hides a row only because an older version of it is visible too */
	HmReadCounts counts; /* the work of building it, if it is of the whole table */
	List *by_index;		 /* its rows as sorted for each index; see index/rows.c */
} HmOverlay;

/* An empty one, in the current memory context. */
extern HmOverlay *hm_overlay_create(void);

/*
 * Hide a base row.  Both of its TIDs are recorded: index scans know it by the root of its HOT
 * chain, and other scans by the visible version.
 */
extern void hm_overlay_supersede(HmOverlay *overlay, ItemPointer root, ItemPointer version);

/*
 * Return the overlay of the whole table, building it on first use.  It belongs to the reader's
 * manifest, so do not free it.  The work is counted in overlay->counts and not in the reader's
 * counts; the caller adds it to those.
 */
extern HmOverlay *hm_overlay_of_table(HmReader *reader);

/*
 * Of a sorted array of distinct keys, in the current memory context.  NULL if none of them has
 * anything pending.
 */
extern HmOverlay *hm_overlay_of_keys(HmReader *reader, const Datum *keys, int64 nkeys);

/*
 * The same as that of the whole table, but with NULL for its rows, in the current memory context.
 */
extern HmOverlay *hm_overlay_of_superseded(HmReader *reader);

/*
 * Of the keys that 'wants' picks, in the current memory context, with its counts.  It is asked
 * about every key that a cursor returns, whether or not anything is pending for it.
 */
extern HmOverlay *hm_overlay_of_some(HmReader *reader, HmBottomUse bottom,
									 bool (*wants)(const Datum *key, void *arg), void *arg);

/* Says whether to add a merged row.  'base' is the TID of the row that it supersedes, or NULL. */
typedef bool (*HmRowFilter)(HeapTuple row, ItemPointer tid, ItemPointer base, void *arg);

/*
 * Merge one more key, perhaps again, and return how many entries that took.  It leaves garbage in
 * the current memory context.
 */
extern int64 hm_overlay_add_key(HmOverlay *overlay, HmReader *reader, const Datum *key,
								HmRowFilter filter, void *arg);

/*
 * An overlay of a range that is made as a scan goes along it, so that one that stops early pays for
 * no more.  Its rows are in the order of that scan.
 */
typedef struct HmGrowth HmGrowth;

/*
 * Start filling an empty overlay with the keys for which 'locate' returns zero, or with all keys if
 * it is NULL.  The result lives in the overlay's memory context, and the reader must stay open
 * until it has ended.  When the memory budget is exhausted this may fill the whole range at once.
 */
extern HmGrowth *hm_growth_begin(HmOverlay *overlay, HmReader *reader, HmKeyLocator locate,
								 void *arg, bool descending);

/*
 * Does the overlay account for every key of the range up to and including 'key', in the scan's
 * direction?  With NULL, is the range complete?
 */
extern bool hm_growth_covers(const HmGrowth *growth, const Datum *key);

/* Add the next few keys, more with each call.  The range must not be complete yet. */
extern void hm_growth_step(HmGrowth *growth);

/* How many keys it has gone past */
extern int64 hm_growth_keys(const HmGrowth *growth);

/* Empty the overlay, which the scan has left behind.  Returns how many rows it had. */
extern int64 hm_overlay_forget(HmOverlay *overlay);

/* Free the cursor, and keep the overlay.  It is safe to call this twice. */
extern void hm_growth_end(HmGrowth *growth);

/* A bit for each superseded offset of a base page, or NULL.  They last until the next call. */
static inline const uint64 *
hm_overlay_page(HmOverlay *overlay, BlockNumber block)
{
	return hm_tid_set_page(overlay->superseded, block);
}

/* Must a scan skip this base row?  'tid' may be the version's or the root's of its HOT chain. */
static inline bool
hm_overlay_supersedes(HmOverlay *overlay, ItemPointer tid)
{
	return hm_page_has(hm_overlay_page(overlay, ItemPointerGetBlockNumber(tid)),
					   ItemPointerGetOffsetNumber(tid));
}

/* Put a copy of a tuple that is in no buffer into a slot of the table. */
extern void hm_store_row(TupleTableSlot *slot, HeapTuple row, Oid relid);

/* The same for a group's merged row, which gets its header and virtual TID. */
extern void hm_store_merged_row(TupleTableSlot *slot, HeapTuple row, const HmGroup *group,
								Oid relid);

#endif
