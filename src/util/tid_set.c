/*
 * tid_set.c
 *	  A set of heap TIDs that spills.
 *
 * Each block has a bitmap.  The first to be added are in a hash table, and the others in a sparse
 * file, at a position given by the block number.
 */
#include "postgres.h"

#include "common/hashfn.h"

#include "util/budget.h"
#include "util/spill_file.h"
#include "util/tid_set.h"

typedef struct PageEntry
{
	BlockNumber block;
	char status;
	uint64 offsets[HM_PAGE_WORDS];
} PageEntry;

#define SH_PREFIX bitmaps
#define SH_ELEMENT_TYPE PageEntry
#define SH_KEY_TYPE BlockNumber
#define SH_KEY block
#define SH_HASH_KEY(table, key) murmurhash32(key)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* A hash table doubles, and has both arrays for a moment. */
#define BYTES_PER_PAGE (3 * sizeof(PageEntry))

/* This many pages are outside the memory budget, so that a small set never needs a file. */
#define FREE_PAGES 16

struct HmTidSet
{
	bitmaps_hash *pages;
	HmShare share;
	HmSpillFile *file;
	PageEntry loaded; /* from the file */
};

HmTidSet *
hm_tid_set_create(void)
{
	HmTidSet *set = palloc0(sizeof(HmTidSet));

	set->pages = bitmaps_create(CurrentMemoryContext, 2, NULL);
	set->loaded.block = InvalidBlockNumber;
	hm_share_begin(&set->share);
	return set;
}

static off_t
place_in_file(BlockNumber block)
{
	return (off_t) block * (off_t) (HM_PAGE_WORDS * sizeof(uint64));
}

/* Read a block's bitmap from the file into set->loaded, unless it is there already. */
static PageEntry *
load_page(HmTidSet *set, BlockNumber block)
{
	if (set->loaded.block != block)
	{
		set->loaded.block = InvalidBlockNumber;
		hm_spill_file_read(set->file, set->loaded.offsets, sizeof(set->loaded.offsets),
						   place_in_file(block));
		set->loaded.block = block;
	}
	return &set->loaded;
}

/* A block's entry in memory or else in the file.  NULL only if there is no file yet. */
static PageEntry *
find_page(HmTidSet *set, BlockNumber block)
{
	PageEntry *page = bitmaps_lookup(set->pages, block);

	return page != NULL || set->file == NULL ? page : load_page(set, block);
}

/* Add an empty entry for a block: in memory if the budget allows, else in a new file. */
static PageEntry *
add_page(HmTidSet *set, BlockNumber block)
{
	PageEntry *page;
	bool found;

	if (set->pages->members >= FREE_PAGES && !hm_share_try_add(&set->share, BYTES_PER_PAGE))
	{
		set->file = hm_spill_file_create(set->pages->ctx);
		return load_page(set, block);
	}
	page = bitmaps_insert(set->pages, block, &found);
	memset(page->offsets, 0, sizeof(page->offsets));
	return page;
}

void
hm_tid_set_add(HmTidSet *set, ItemPointer tid)
{
	BlockNumber block = ItemPointerGetBlockNumber(tid);
	PageEntry *page = find_page(set, block);

	if (page == NULL)
		page = add_page(set, block);
	if (hm_page_has(page->offsets, ItemPointerGetOffsetNumber(tid)))
		return;
	hm_page_add(page->offsets, ItemPointerGetOffsetNumber(tid));
	if (page == &set->loaded)
		hm_spill_file_write(set->file, page->offsets, sizeof(page->offsets), place_in_file(block));
}

const uint64 *
hm_tid_set_page(HmTidSet *set, BlockNumber block)
{
	PageEntry *page = find_page(set, block);

	return page != NULL ? page->offsets : NULL;
}

bool
hm_tid_set_spilled(const HmTidSet *set)
{
	return set->file != NULL;
}
