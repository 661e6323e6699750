/*
 * pages.c
 *	  Taking, writing, reading and releasing the pages of runs.
 *
 * These pages have PD_ALL_VISIBLE set, and keep it when they are released.  Vacuum then never sets
 * their bits in the visibility map, and we clear those of a page that we take from the heap.  So a
 * search for lost pages can skip whatever the map marks.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/nbtxlog.h"
#include "access/relation.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "access/xloginsert.h"
#include "miscadmin.h"
#include "port/pg_crc32c.h"
#include "storage/bufmgr.h"
#include "storage/freespace.h"
#include "storage/lmgr.h"
#include "storage/smgr.h"
#include "utils/rel.h"

#include "storage/pages.h"
#include "storage/payload.h"

#define STAMP_OFFSET MAXALIGN(SizeOfPageHeaderData)

/* A writer takes this many pages in one go, so that two writers' pages do not alternate. */
#define BURST_PAGES 32

/* Just below the free space map's highest category, which is the one that we ask for */
#define NOT_QUITE_EMPTY (MaxHeapTupleSize - BLCKSZ / 256)

struct HmPageWriter
{
	const HmStore *store;
	HmPages pages; /* those that are placed */

	int nwaiting;
	int nallocated;
	char *waiting[BURST_PAGES];
	MemoryContext context;
};

static HmPageStamp *
stamp_of(Page page)
{
	return (HmPageStamp *) (page + STAMP_OFFSET);
}

static char *
data_of(Page page)
{
	return (char *) (stamp_of(page) + 1);
}

/* The page header is left out, as it changes with the LSN and the server's own checksum. */
static pg_crc32c
checksum(Page page)
{
	char *from = (char *) &stamp_of(page)->version;
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, from, page + BLCKSZ - from);
	FIN_CRC32C(crc);
	return crc;
}

static bool
checksum_matches(Page page)
{
	return EQ_CRC32C(stamp_of(page)->checksum, checksum(page));
}

/* Does any run have this page, which the caller has locked? */
static bool
page_is_of_run(Page page)
{
	return ((PageHeader) page)->pd_special == STAMP_OFFSET;
}

/* Replace the page of an exclusively locked buffer, log it, and release the buffer. */
static void
put_page(Relation rel, Buffer buffer, const char *image)
{
	START_CRIT_SECTION();
	memcpy(BufferGetPage(buffer), image, BLCKSZ);
	MarkBufferDirty(buffer);
	if (RelationNeedsWAL(rel))
		log_newpage_buffer(buffer, true);
	END_CRIT_SECTION();
	UnlockReleaseBuffer(buffer);
}

bool
hm_page_is_unused(Page page)
{
	if (PageIsNew(page))
		return true;
	if (PageGetSpecialSize(page) != 0)
		return false; /* a run's, even if damage has changed the size */
	for (OffsetNumber offset = FirstOffsetNumber; offset <= PageGetMaxOffsetNumber(page); offset++)
		if (ItemIdIsUsed(PageGetItemId(page, offset)))
			return false;
	return true;
}

/*
 * Clear a block's bits in the visibility map.  The caller has the block locked.  In replay only
 * heap's own WAL records clear bits, so the map's page is logged whole.
 */
static void
take_out_of_visibility_map(Relation rel, BlockNumber block)
{
	Buffer map = InvalidBuffer;

	if (visibilitymap_get_status(rel, block, &map) != 0)
	{
		visibilitymap_clear(rel, block, map, VISIBILITYMAP_VALID_BITS);
		LockBuffer(map, BUFFER_LOCK_EXCLUSIVE);
		START_CRIT_SECTION();
		MarkBufferDirty(map);
		if (RelationNeedsWAL(rel))
			log_newpage_buffer(map, false);
		END_CRIT_SECTION();
		LockBuffer(map, BUFFER_LOCK_UNLOCK);
	}
	if (BufferIsValid(map))
		ReleaseBuffer(map);
}

/*
 * Lock the block if it is empty and nobody is looking at it.  Otherwise return InvalidBuffer, and
 * set '*room' to what the free space map should say of it.
 */
static Buffer
try_block(Relation rel, BlockNumber block, Size *room)
{
	Buffer buffer = ReadBuffer(rel, block);

	*room = NOT_QUITE_EMPTY;
	if (!ConditionalLockBufferForCleanup(buffer))
	{
		ReleaseBuffer(buffer);
		return InvalidBuffer;
	}
	if (hm_page_is_unused(BufferGetPage(buffer)))
	{
		take_out_of_visibility_map(rel, block);
		*room = 0;
		return buffer;
	}
	*room = Min(PageGetHeapFreeSpace(BufferGetPage(buffer)), NOT_QUITE_EMPTY);
	UnlockReleaseBuffer(buffer);
	return InvalidBuffer;
}

/*
 * Write a page to an empty block, or a new one, and return which.  '*candidate' is the free space
 * map's next offer.  The caller holds the extension lock.
 */
static BlockNumber
place_page(Relation rel, BlockNumber *candidate, const char *image)
{
	BlockNumber block;
	Buffer buffer;

	while (BlockNumberIsValid(*candidate))
	{
		Size room;

		block = *candidate;
		buffer = try_block(rel, block, &room);
		if (BufferIsValid(buffer))
			put_page(rel, buffer, image);
		*candidate = RecordAndGetPageWithFreeSpace(rel, block, room, MaxHeapTupleSize);
		if (BufferIsValid(buffer))
			return block;
	}
	buffer = ReadBufferExtended(rel, MAIN_FORKNUM, P_NEW, RBM_ZERO_AND_LOCK, NULL);
	block = BufferGetBlockNumber(buffer);
	put_page(rel, buffer, image);
	return block;
}

void
hm_pages_append(HmPages *pages, BlockNumber block)
{
	if (pages->count == 0 || hm_pages_block(pages, pages->count - 1) + 1 != block)
	{
		/* The array doubles whenever its length is a power of two. */
		if (pages->nextents == 0)
			pages->extents = palloc(sizeof(HmExtent));
		else if ((pages->nextents & (pages->nextents - 1)) == 0)
			pages->extents = repalloc(pages->extents, sizeof(HmExtent) * 2 * pages->nextents);
		pages->extents[pages->nextents++] = (HmExtent){pages->count, block};
	}
	pages->count++;
}

/* Write the pages that wait in the writer's memory to the table's file. */
static void
place_waiting(HmPageWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->context);
	Relation rel = relation_open(writer->store->relid, NoLock);
	BlockNumber candidate;

	LockRelationForExtension(rel, ExclusiveLock);
	candidate = GetPageWithFreeSpace(rel, MaxHeapTupleSize);
	for (int i = 0; i < writer->nwaiting; i++)
		hm_pages_append(&writer->pages, place_page(rel, &candidate, writer->waiting[i]));
	UnlockRelationForExtension(rel, ExclusiveLock);
	writer->nwaiting = 0;
	relation_close(rel, NoLock);
	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
}

HmPageWriter *
hm_page_writer_begin(const HmStore *store, int64 run)
{
	HmPageWriter *writer = palloc0(sizeof(HmPageWriter));

	writer->store = store;
	writer->context = CurrentMemoryContext;
	writer->pages.run = run;
	return writer;
}

/* An empty heap page, with the flag that the head of this file explains */
static void
init_page(Page page)
{
	PageInit(page, BLCKSZ, 0);
	PageSetAllVisible(page);
}

/* Start another page in the writer's memory.  All its room is special space. */
static Page
next_waiting(HmPageWriter *writer)
{
	PageHeader header;

	if (writer->nwaiting == BURST_PAGES)
		place_waiting(writer);
	if (writer->nwaiting == writer->nallocated)
		writer->waiting[writer->nallocated++] = MemoryContextAlloc(writer->context, BLCKSZ);
	header = (PageHeader) writer->waiting[writer->nwaiting++];
	init_page((Page) header);
	header->pd_upper = header->pd_special = STAMP_OFFSET;
	return (Page) header;
}

uint32
hm_page_writer_count(const HmPageWriter *writer)
{
	return writer->pages.count + writer->nwaiting;
}

static void
add_page(HmPageWriter *writer, HmPageKind kind, uint32 continues, const char *data, Size size)
{
	uint32 number = hm_page_writer_count(writer);
	Page page = next_waiting(writer);

	*stamp_of(page) = (HmPageStamp){.version = HM_FORMAT_PAGED,
									.kind = kind,
									.run = writer->pages.run,
									.writer = GetCurrentFullTransactionId(),
									.number = number,
									.continues = continues};
	memcpy(data_of(page), data, Min(size, HM_PAGE_BYTES));
	stamp_of(page)->checksum = checksum(page);
}

uint32
hm_page_writer_add(HmPageWriter *writer, HmPageKind kind, const void *data, Size size)
{
	uint32 first = hm_page_writer_count(writer);

	for (uint32 i = 0; i < hm_pages_for(size); i++)
		add_page(writer, kind, i, (const char *) data + i * HM_PAGE_BYTES,
				 size - i * HM_PAGE_BYTES);
	return first;
}

HmPages
hm_page_writer_end(HmPageWriter *writer)
{
	if (writer->nwaiting > 0)
		place_waiting(writer);
	return writer->pages;
}

BlockNumber
hm_pages_block(const HmPages *pages, uint32 number)
{
	uint32 low = 0;
	uint32 high = pages->nextents;

	Assert(number < pages->count);
	while (high - low > 1)
	{
		uint32 middle = low + (high - low) / 2;

		if (pages->extents[middle].number <= number)
			low = middle;
		else
			high = middle;
	}
	return pages->extents[low].block + (number - pages->extents[low].number);
}

BlockNumber
hm_pages_last_block(const HmPages *pages)
{
	BlockNumber last = 0;

	for (uint32 i = 1; i <= pages->nextents; i++)
	{
		uint32 end = i < pages->nextents ? pages->extents[i].number : pages->count;

		last = Max(last, hm_pages_block(pages, end - 1));
	}
	return last;
}

static bool
is_page(Page page, const HmPages *pages, uint32 number)
{
	return page_is_of_run(page) && stamp_of(page)->run == pages->run &&
		   stamp_of(page)->number == number;
}

static void
name_the_table(void *rel)
{
	errcontext("reading stored records of table \"%s\"", RelationGetRelationName((Relation) rel));
}

/* The server's errors for a block that it cannot read name only the file. */
static Buffer
read_block(const HmStore *store, BlockNumber block)
{
	Relation rel = relation_open(store->relid, NoLock);
	ErrorContextCallback context = {error_context_stack, name_the_table, rel};
	Buffer buffer;

	error_context_stack = &context;
	buffer = ReadBuffer(rel, block);
	error_context_stack = context.previous;
	relation_close(rel, NoLock);
	return buffer;
}

/* Pin and share-lock one of a run's pages, and make sure that it is whole. */
static Buffer
lock_page(const HmStore *store, const HmPages *pages, uint32 number)
{
	BlockNumber block;
	Buffer buffer;
	Page page;

	if (number >= pages->count)
		hm_report_damage(store, "A run has fewer pages than it needs.");
	block = hm_pages_block(pages, number);
	buffer = read_block(store, block);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	page = BufferGetPage(buffer);
	if (!is_page(page, pages, number))
	{
		UnlockReleaseBuffer(buffer);
		hm_report_damage(store, psprintf("Block %u is not the page that a run has there.", block));
	}
	if (pages->checked != NULL && (pages->checked[number / 8] & 1 << number % 8) != 0)
		return buffer;
	if (!checksum_matches(page))
	{
		UnlockReleaseBuffer(buffer);
		hm_report_damage(store, psprintf("The checksum of block %u does not match.", block));
	}
	if (pages->checked != NULL)
		pages->checked[number / 8] |= 1 << number % 8;
	return buffer;
}

HmPageStamp
hm_pages_read(const HmStore *store, const HmPages *pages, uint32 number, Size offset, void *into,
			  Size size)
{
	Buffer buffer = lock_page(store, pages, number);
	HmPageStamp stamp = *stamp_of(BufferGetPage(buffer));

	Assert(offset + size <= HM_PAGE_BYTES);
	memcpy(into, data_of(BufferGetPage(buffer)) + offset, size);
	UnlockReleaseBuffer(buffer);
	return stamp;
}

static bool
read_stamp(Relation rel, BlockNumber block, BufferAccessStrategy strategy, bool verify,
		   HmPageStamp *stamp)
{
	Buffer buffer = ReadBufferExtended(rel, MAIN_FORKNUM, block, RBM_NORMAL, strategy);
	Page page = BufferGetPage(buffer);
	bool found;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	found = page_is_of_run(page) && (!verify || checksum_matches(page));
	if (found)
		*stamp = *stamp_of(page);
	UnlockReleaseBuffer(buffer);
	return found;
}

bool
hm_page_stamp_at(Relation rel, BlockNumber block, HmPageStamp *stamp)
{
	return read_stamp(rel, block, NULL, false, stamp);
}

bool
hm_page_sound_stamp_at(Relation rel, BlockNumber block, BufferAccessStrategy strategy,
					   HmPageStamp *stamp)
{
	return read_stamp(rel, block, strategy, true, stamp);
}

bool
hm_pages_are_whole(const HmStore *store, const HmPages *pages)
{
	Relation rel = relation_open(store->relid, NoLock);
	BlockNumber nblocks = RelationGetNumberOfBlocks(rel);
	bool whole = true;

	for (uint32 number = 0; whole && number < pages->count; number++)
	{
		BlockNumber block = hm_pages_block(pages, number);
		HmPageStamp stamp;

		CHECK_FOR_INTERRUPTS();
		whole = block < nblocks && hm_page_stamp_at(rel, block, &stamp) &&
				stamp.run == pages->run && stamp.number == number;
	}
	relation_close(rel, NoLock);
	return whole;
}

/* The record by which nbtree announces the reuse of a page does nothing else, so it serves us. */
void
hm_pages_warn_standbys(Relation rel, FullTransactionId deleted_by)
{
	xl_btree_reuse_page record = {rel->rd_locator, 0, deleted_by};

	if (!FullTransactionIdIsValid(deleted_by) || !RelationNeedsWAL(rel) || !XLogStandbyInfoActive())
		return;
	XLogBeginInsert();
	XLogRegisterData((char *) &record, SizeOfBtreeReusePage);
	XLogInsert(RM_BTREE_ID, XLOG_BTREE_REUSE_PAGE);
}

void
hm_pages_release(Relation rel, const HmPages *pages, FullTransactionId deleted_by)
{
	BlockNumber nblocks = RelationGetNumberOfBlocks(rel);
	BlockNumber lowest = InvalidBlockNumber;
	BlockNumber highest = 0;
	PGAlignedBlock empty;

	init_page(empty.data);
	for (uint32 number = 0; number < pages->count; number++)
	{
		BlockNumber block = hm_pages_block(pages, number);
		Buffer buffer;

		/* Vacuum may have released it before us, and cut it off. */
		if (block >= nblocks)
			continue;
		CHECK_FOR_INTERRUPTS();
		buffer = ReadBuffer(rel, block);
		LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
		if (!page_is_of_run(BufferGetPage(buffer)) ||
			stamp_of(BufferGetPage(buffer))->run != pages->run)
		{
			UnlockReleaseBuffer(buffer);
			continue;
		}
		if (!BlockNumberIsValid(lowest))
			hm_pages_warn_standbys(rel, deleted_by);
		put_page(rel, buffer, empty.data);
		RecordPageWithFreeSpace(rel, block, PageGetHeapFreeSpace(empty.data));
		lowest = Min(lowest, block);
		highest = Max(highest, block);
	}
	if (BlockNumberIsValid(lowest))
		FreeSpaceMapVacuumRange(rel, lowest, highest + 1);
}

HmPages
hm_pages_duplicate(const HmStore *store, const HmPages *pages, int64 run)
{
	HmPageWriter *writer = hm_page_writer_begin(store, run);
	Relation rel = relation_open(store->relid, NoLock);

	/* This sends the map's searches back to the start of the file. */
	FreeSpaceMapVacuum(rel);
	relation_close(rel, NoLock);
	for (uint32 number = 0; number < pages->count; number++)
	{
		PGAlignedBlock data;
		HmPageStamp stamp = hm_pages_read(store, pages, number, 0, data.data, HM_PAGE_BYTES);

		add_page(writer, (HmPageKind) stamp.kind, stamp.continues, data.data, HM_PAGE_BYTES);
	}
	return hm_page_writer_end(writer);
}

BlockNumber
hm_pages_copy(const HmStore *store, const HmPages *pages, Relation to)
{
	BlockNumber first = RelationGetNumberOfBlocks(to);

	for (uint32 number = 0; number < pages->count; number++)
	{
		Buffer from = lock_page(store, pages, number);
		PGAlignedBlock image;

		memcpy(image.data, BufferGetPage(from), BLCKSZ);
		UnlockReleaseBuffer(from);
		put_page(to, ReadBufferExtended(to, MAIN_FORKNUM, P_NEW, RBM_ZERO_AND_LOCK, NULL),
				 image.data);
		CHECK_FOR_INTERRUPTS();
	}
	return first;
}
