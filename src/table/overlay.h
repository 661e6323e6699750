/*
 * overlay.h
 *	  How the table differs from its base: the base rows to skip, and the rows to add.
 *
 * Every kind of scan reads the base in its own way and applies an overlay to that, so they cannot
 * disagree.  A key whose base row wins is in neither part.
 */
#ifndef HM_OVERLAY_H
#define HM_OVERLAY_H

#include "table/cursor.h"
#include "table/row_store.h"

#define HM_PAGE_WORDS (MaxHeapTuplesPerPage / 64 + 1)

typedef struct HmOverlay
{
	MemoryContext context;
	HmRowStore *rows; /* in key order, under virtual TIDs */
	struct hm_pages_hash *superseded;
	int64 records_read;
	List *by_index; /* for index_rows.c */
} HmOverlay;

/* An empty one, in the current memory context. */
extern HmOverlay *hm_overlay_create(void);
extern void hm_overlay_supersede(HmOverlay *overlay, ItemPointer root, ItemPointer version);

/* Of the whole table.  It belongs to the reader's view. */
extern HmOverlay *hm_overlay_of_table(HmReader *reader);

/*
 * Of a range of keys, or of a sorted array of distinct ones.  These live in the current memory
 * context.  The second returns NULL if none of the keys has anything pending.
 */
extern HmOverlay *hm_overlay_of_range(HmReader *reader, HmKeyLocator locate, void *arg);
extern HmOverlay *hm_overlay_of_keys(HmReader *reader, const Datum *keys, int64 nkeys);

/* A bit for each offset of a base page that is superseded, or NULL if none is. */
extern const uint64 *hm_overlay_page(HmOverlay *overlay, BlockNumber block);

static inline void
hm_page_add(uint64 *page, OffsetNumber offset)
{
	page[offset / 64] |= UINT64CONST(1) << (offset % 64);
}

static inline bool
hm_page_has(const uint64 *page, OffsetNumber offset)
{
	return page != NULL && (page[offset / 64] >> (offset % 64) & 1) != 0;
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
