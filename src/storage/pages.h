/*
 * pages.h
 *	  The pages of runs, which lie in the table's main fork among the heap's.
 *
 * Such a page has no line pointer and no free space, so heap code passes over it.  It is written
 * once, and stamped with its run and its number in that run.  Releasing it makes it an empty heap
 * page, which the free space map offers to the heap and to later runs alike.
 */
#ifndef HM_PAGES_H
#define HM_PAGES_H

#include "access/transam.h"
#include "storage/bufpage.h"

#include "storage/store.h"

/* These values are stored. */
typedef enum HmPageKind
{
	HM_PAGE_ENTRIES = 1,
	HM_PAGE_INNER,
	HM_PAGE_FILTER,
	HM_PAGE_COMMITS,
	HM_PAGE_INDEX,
	HM_PAGE_COLUMNS
} HmPageKind;

/* This struct is stored, at the start of a page's special space. */
typedef struct HmPageStamp
{
	uint32 checksum; /* of all that follows it in the page */
	uint16 version;
	uint16 kind;
	int64 run;
	FullTransactionId writer; /* the subtransaction */
	uint32 number;
	uint32 continues; /* how many pages before it have the start of its data */
} HmPageStamp;

#define HM_PAGE_BYTES (BLCKSZ - MAXALIGN(SizeOfPageHeaderData) - sizeof(HmPageStamp))

/* This struct is stored.  An extent ends where the next begins, or with the run. */
typedef struct HmExtent
{
	uint32 number; /* of its first page, in the run */
	BlockNumber block;
} HmExtent;

/* Where a run's pages are */
typedef struct HmPages
{
	int64 run;
	uint32 count;
	uint32 nextents;
	HmExtent *extents;
	bits8 *checked; /* pages whose checksum this backend has verified; NULL to do it every time */
} HmPages;

typedef struct HmPageWriter HmPageWriter;

/* The writer lives in the current memory context.  The caller has the table locked. */
extern HmPageWriter *hm_page_writer_begin(const HmStore *store, int64 run);

/* Add data that starts on a new page and takes as many as it needs.  Returns the first's number. */
extern uint32 hm_page_writer_add(HmPageWriter *writer, HmPageKind kind, const void *data,
								 Size size);
extern uint32 hm_page_writer_count(const HmPageWriter *writer);
extern HmPages hm_page_writer_end(HmPageWriter *writer);

/* The block of the table's file that has the run's page of this number */
extern BlockNumber hm_pages_block(const HmPages *pages, uint32 number);

/* Add a block at the end, in the current memory context. */
extern void hm_pages_append(HmPages *pages, BlockNumber block);

/* Does each of the blocks have the stamp that it should? */
extern bool hm_pages_are_whole(const HmStore *store, const HmPages *pages);

/*
 * Copy 'size' bytes from 'offset' in one page, and return the page's stamp.  A page that is not the
 * one asked for, or fails its checksum, is reported as damage.
 */
extern HmPageStamp hm_pages_read(const HmStore *store, const HmPages *pages, uint32 number,
								 Size offset, void *into, Size size);

/* Does any run have this block?  If so, set '*stamp'.  No checksum is verified. */
extern bool hm_page_stamp_at(Relation rel, BlockNumber block, HmPageStamp *stamp);

/* The same, but false if the checksum does not match, as the stamp could then say anything. */
extern bool hm_page_sound_stamp_at(Relation rel, BlockNumber block, BufferAccessStrategy strategy,
								   HmPageStamp *stamp);

/* Is this page, which the caller has locked, free of both rows and a run's data? */
extern bool hm_page_is_unused(Page page);

/* Have standbys cancel the queries that do not see this transaction, if it is valid. */
extern void hm_pages_warn_standbys(Relation rel, FullTransactionId deleted_by);

/*
 * Release the pages that still belong to the run.  No snapshot here may see it any more, and
 * standbys are warned first.
 */
extern void hm_pages_release(Relation rel, const HmPages *pages, FullTransactionId deleted_by);

/* Write a copy of the pages for another run, in the lowest free blocks. */
extern HmPages hm_pages_duplicate(const HmStore *store, const HmPages *pages, int64 run);

/* The highest of its blocks */
extern BlockNumber hm_pages_last_block(const HmPages *pages);

/*
 * Append a copy of the pages to another relation, and return the block of the first.  Nobody else
 * may be able to extend that relation.
 */
extern BlockNumber hm_pages_copy(const HmStore *store, const HmPages *pages, Relation to);

static inline uint32
hm_pages_for(Size size)
{
	return (uint32) ((size + HM_PAGE_BYTES - 1) / HM_PAGE_BYTES);
}

#endif
