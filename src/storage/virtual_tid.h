/*
 * virtual_tid.h
 *	  TIDs for rows that are not in the base.
 *
 * A virtual TID has the top bit of its offset set, which no heap TID has.  The next two bits are
 * its kind and the other 45 a number.  For a merged row the number says where the key's newest
 * pending record is, so any backend can resolve it without having seen it before.
 */
#ifndef HM_VIRTUAL_TID_H
#define HM_VIRTUAL_TID_H

#include "access/htup_details.h"
#include "storage/itemptr.h"

/* A fourth kind would collide with the offsets that mark speculative and moved tuples. */
typedef enum HmTidKind
{
	HM_TID_LOOSE,
	HM_TID_IN_RUN,
	HM_TID_SENT /* a record as it was sent; the number is its place in the spool, from 1 */
} HmTidKind;

#define HM_TID_FLAG 0x8000
#define HM_TID_LOW_BITS 13
#define HM_TID_INDEX_BITS 8
#define HM_TID_OFFSET_BITS (MaxHeapTuplesPerPage < 512 ? 9 : 11)

/* The number's top bit marks a record on a run's page.  Below it are the block and the index. */
#define HM_TID_PAGED (UINT64CONST(1) << 44)
#define HM_TID_PAGED_INDEX_BITS 10

/* Otherwise the number has the TID of a row of "delta" or "blocks", whose block is below this. */
#define HM_TID_MAX_BLOCK ((BlockNumber) 1 << (44 - HM_TID_OFFSET_BITS - HM_TID_INDEX_BITS))

static inline bool
hm_tid_is_virtual(const ItemPointerData *tid)
{
	return (tid->ip_posid & HM_TID_FLAG) != 0;
}

static inline HmTidKind
hm_tid_kind(const ItemPointerData *tid)
{
	return (HmTidKind) ((tid->ip_posid >> HM_TID_LOW_BITS) & 3);
}

static inline bool
hm_tid_is_sent(const ItemPointerData *tid)
{
	return hm_tid_is_virtual(tid) && hm_tid_kind(tid) == HM_TID_SENT;
}

static inline uint64
hm_tid_number(const ItemPointerData *tid)
{
	return (uint64) ItemPointerGetBlockNumberNoCheck((ItemPointer) tid) << HM_TID_LOW_BITS |
		   (tid->ip_posid & ((1 << HM_TID_LOW_BITS) - 1));
}

static inline ItemPointerData
hm_tid_make(HmTidKind kind, uint64 number)
{
	ItemPointerData tid;

	ItemPointerSet(&tid, (BlockNumber) (number >> HM_TID_LOW_BITS),
				   HM_TID_FLAG | kind << HM_TID_LOW_BITS | (number & ((1 << HM_TID_LOW_BITS) - 1)));
	return tid;
}

/*
 * The virtual TID of the record at 'index' in the row of "delta" or "blocks" at 'row'.  Raises an
 * error if the row's block number does not fit.
 */
static inline ItemPointerData
hm_tid_of_record(HmTidKind kind, ItemPointer row, int index)
{
	uint64 number = (uint64) ItemPointerGetBlockNumber(row) << HM_TID_OFFSET_BITS |
					ItemPointerGetOffsetNumber(row);

	Assert(index >= 0 && index < (1 << HM_TID_INDEX_BITS));
	if (unlikely(ItemPointerGetBlockNumber(row) >= HM_TID_MAX_BLOCK))
		ereport(ERROR, (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
						errmsg("too many records are pending in this database"),
						errhint("Compact its hudimerge tables, then vacuum it.")));
	return hm_tid_make(kind, number << HM_TID_INDEX_BITS | index);
}

/* The reverse: sets 'row' and returns the index. */
static inline int
hm_tid_locate_record(const ItemPointerData *tid, ItemPointer row)
{
	uint64 number = hm_tid_number(tid);
	uint64 location = number >> HM_TID_INDEX_BITS;

	ItemPointerSet(row, (BlockNumber) (location >> HM_TID_OFFSET_BITS),
				   location & ((1 << HM_TID_OFFSET_BITS) - 1));
	return (int) (number & ((1 << HM_TID_INDEX_BITS) - 1));
}

/* The number of the first record of a node that starts at this block of the table. */
static inline uint64
hm_tid_number_of_page(BlockNumber block)
{
	return HM_TID_PAGED | (uint64) block << HM_TID_PAGED_INDEX_BITS;
}

/* The reverse.  Returns false if the record is not on a run's page. */
static inline bool
hm_tid_locate_page(const ItemPointerData *tid, BlockNumber *block, int *index)
{
	uint64 number = hm_tid_number(tid);

	*block = (BlockNumber) (number >> HM_TID_PAGED_INDEX_BITS);
	*index = (int) (number & ((1 << HM_TID_PAGED_INDEX_BITS) - 1));
	return number == hm_tid_number_of_page(*block) + *index;
}

#endif
