/*
 * tid_set.h
 *	  A set of heap TIDs that goes on in a temporary file when its budget is spent.
 *
 * A TIDBitmap cannot be asked about one TID, and turns lossy.
 */
#ifndef HM_TID_SET_H
#define HM_TID_SET_H

#include "access/htup_details.h"

#define HM_PAGE_WORDS (MaxHeapTuplesPerPage / 64 + 1)

typedef struct HmTidSet HmTidSet;

/* The set and its file last as long as the current memory context. */
extern HmTidSet *hm_tid_set_create(void);
extern void hm_tid_set_add(HmTidSet *set, ItemPointer tid);

/*
 * A block's bitmap, for hm_page_has(), valid until the next call on the set.  For a block with no
 * member it is NULL or, once the set has spilled, all zeroes.
 */
extern const uint64 *hm_tid_set_page(HmTidSet *set, BlockNumber block);

extern bool hm_tid_set_spilled(const HmTidSet *set);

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

#endif
