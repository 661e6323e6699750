/*
 * run.h
 *	  Runs: entries sorted by key, on pages of the table's own.
 *
 * A run never changes.  Its header is a row of the directory.  Its pages have a tree of its
 * entries, whose leaves are called blocks, and a Bloom filter of its keys.  One key's entries may
 * span blocks.  run_writer.h writes runs, and space.h deletes them.
 *
 * The bottom runs of a sorted base have only states, at most one for a key, and their ranges of
 * keys do not overlap.  Their blocks are those of columns.h, and bottom_writer.h writes them.
 */
#ifndef HM_RUN_H
#define HM_RUN_H

#include "storage/delta.h"
#include "storage/payload.h"
#include "storage/tree.h"
#include "storage/virtual_tid.h"

/* A run's entries in the order of one btree: see index/part.h.  This struct is stored. */
typedef struct HmRunPart
{
	Oid index;
	Oid index_file;
	HmTree tree;
} HmRunPart;

/* A transaction whose records were merged into a run.  This struct is stored. */
typedef struct HmRunCommit
{
	HmInstant instant;
	TimestampTz at;
	int64 records;
} HmRunCommit;

typedef struct HmRun
{
	int64 id;
	HmEntry shared; /* what its entries have in common, and the first one's step */
	int64 nentries;
	int64 nbytes;
	Size block_bytes; /* the memory that its largest block takes, about */
	int level;		  /* how often its records have been merged, at most */
	bool has_barriers;
	bool has_states;
	bool has_marks;	  /* in some state */
	bool repacked;	  /* by compaction */
	bool copied_down; /* by hm_run_copy_down() */
	Datum *first_key;
	Datum *last_key;

	int nblocks; /* blocks have numbers below this; a large one has several */
	HmPages pages;
	HmTree entries;
	HmTree commits;
	List *parts; /* of HmRunPart */

	uint32 filter_words;
	uint32 filter_page;
	const uint64 *filter; /* NULL if it is on pages */

	bool is_bottom;
	int64 nrows; /* this and the next are set only for a bottom run */
	TimestampTz oldest_tombstone;

	Datum *fences; /* set only for a run of format 1: see old_run.h */

	MemoryContext context; /* its own */
	int users;			   /* for the code that caches it */
} HmRun;

typedef struct HmBlock
{
	const HmRun *run;
	HmNode node;	  /* 'page' is the block's number, and 'end' the next one's */
	uint64 first_tid; /* the number in its first entry's virtual TID */
} HmBlock;

/*
 * Decode the run at the current row of a directory scan, which must not be the progress row.  The
 * run gets its own memory context, under 'context'.
 */
extern HmRun *hm_run_read_header(const HmDeltaScan *scan, MemoryContext context);
extern void hm_run_free(HmRun *run);

/* The same for a run that may yet be rolled back.  Its entries have no place in arrival order. */
extern HmRun *hm_run_read_undated(const HmDeltaScan *scan, MemoryContext context);

/* Only where its pages are, whatever key and rule it was written under.  Format 1 has none. */
extern HmPages hm_run_read_pages(const HmDeltaScan *scan);

/* How many rows the bottom run at the scan's row has, whatever key and rule it was written under */
extern int64 hm_run_read_rows(const HmDeltaScan *scan);

/* False if the run's filter shows that it has no key with this hash */
extern bool hm_run_may_have(const HmStore *store, const HmRun *run, uint64 hash);

/* The first block that can hold a key in the range that 'locate' describes; nblocks if none can. */
extern int hm_run_seek(const HmStore *store, const HmRun *run, HmKeyLocator locate, void *arg);

/* The last such block; -1 if there is none. */
extern int hm_run_seek_last(const HmStore *store, const HmRun *run, HmKeyLocator locate, void *arg);

/*
 * Read a block into the current memory context.  'snapshot' must see the run's header.  A bottom
 * run's block is converted to tuples row by row; hm_columns_open() is faster for a caller that
 * needs only some rows or columns.
 */
extern void hm_run_read_block(const HmStore *store, const HmRun *run, int number, Snapshot snapshot,
							  HmBlock *block);

/* The place in the block of the first entry whose key is not before the range, or after it. */
extern int hm_block_search(const HmStore *store, const HmBlock *block, bool after,
						   HmKeyLocator locate, void *arg);

/* How many of its entries have a key that is at most this one */
extern int64 hm_run_count_through(const HmStore *store, const HmRun *run, const Datum *key,
								  Snapshot snapshot);

/*
 * Show 'visit' the transactions whose records are in the current row of a scan, which is loose or
 * of the directory.  One can come more than once.
 */
extern void hm_visit_commits_of_row(const HmDeltaScan *scan, bool loose,
									void (*visit)(const HmRunCommit *commit, void *arg), void *arg);

/* Does a virtual TID name the first page of a node?  If so, get its stamp and the item's index. */
extern bool hm_run_stamp_at(const HmStore *store, ItemPointer tid, HmPageStamp *stamp, int *index);

/*
 * A copy of the tuple that a virtual TID names in a run of this store, dead or alive; or NULL.
 * Only its key is sure to be there.  It leaves garbage in the current memory context.
 */
extern HeapTuple hm_run_fetch_tuple(const HmStore *store, ItemPointer tid);

/* Copy the run at a directory scan's row to the lowest free blocks.  The caller deletes the row. */
extern void hm_run_copy_down(const HmDeltaScan *scan, CommandId cid);

/* Where a repacked entry has its xmin, in the padding of its minimal tuple */
#define HM_XMIN_PADDING 2

/*
 * Fill in one of a block's entries.  Its tuple points into the block.
 *
 * An entry that its own transaction repacked had no instant yet.  It stores -1 - cid in place of
 * one, and takes the run's.
 */
static inline void
hm_block_entry(const HmBlock *block, int index, HmEntry *entry)
{
	MinimalTuple item = (MinimalTuple) hm_node_item(&block->node, index);

	*entry = block->run->shared;
	entry->flags = hm_payload_item_tuple(item, &entry->tuple);
	entry->tuple.t_self = hm_tid_make(HM_TID_IN_RUN, block->first_tid + index);
	if (!(entry->flags & HM_ENTRY_REPACKED))
	{
		entry->arrival.step += block->node.first_item + index;
		return;
	}
	entry->arrival = *(HmArrival *) ((char *) item + MAXALIGN(item->t_len));
	if (unlikely(entry->arrival.instant < 0))
	{
		if (entry->cmin != InvalidCommandId)
			entry->cmin = (CommandId) (-1 - entry->arrival.instant);
		entry->arrival.instant = entry->stored_at;
	}
	if (block->run->fences == NULL)
		memcpy(&entry->xmin, item->mt_padding + HM_XMIN_PADDING, sizeof(TransactionId));
}

static inline void
hm_block_free(HmBlock *block)
{
	pfree(block->node.memory);
}

#endif
