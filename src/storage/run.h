/*
 * run.h
 *	  Runs: entries sorted by key and packed into blocks of about a page.
 *
 * A run never changes.  Its header, a row of the directory, has a Bloom filter of its keys and the
 * first key of each block.  One key's entries are in arrival order, and may span blocks.
 */
#ifndef HM_RUN_H
#define HM_RUN_H

#include "storage/delta.h"
#include "storage/filter.h"

typedef struct HmRun
{
	int64 id;
	HmEntry shared; /* what its entries have in common, and the first one's step */
	int64 nentries;
	int64 nbytes;
	bool has_barriers;
	bool repacked;

	int nblocks;
	Datum *fences; /* nblocks + 1 keys: each block's first, then the run's last */
	uint32 filter_words;
	const uint64 *filter;

	MemoryContext context; /* its own */

	/* For the code that caches the run; not used in this folder */
	int users;
	struct HmKept *kept_filter;
	List *digests;
} HmRun;

typedef struct HmBlock
{
	int64 first_entry; /* its place in the run */
	int nentries;
	HmEntry *entries;
	void *memory;
} HmBlock;

/* Writes runs block by block, in a child of the memory context that is current when it begins. */
typedef struct HmRunWriter HmRunWriter;

/*
 * Add entries in key order, each with its key's hash.  Unless they are repacked, their steps must
 * be consecutive, since only the first is stored.  When a run is full the writer starts another.
 * Readers find a run once its header is written, at the latest by hm_run_writer_end().
 */
extern HmRunWriter *hm_run_writer_begin(const HmOrigin *origin);
extern void hm_run_writer_add(HmRunWriter *writer, const HmEntry *entry, uint64 hash);
extern void hm_run_writer_end(HmRunWriter *writer);

/*
 * Decode the run at the current row of a directory scan, which must not be the progress row.  The
 * run gets its own memory context, under 'context'.
 */
extern HmRun *hm_run_read_header(const HmDeltaScan *scan, MemoryContext context);
extern void hm_run_free(HmRun *run);

/* Free the filter to save memory, at most once.  hm_run_may_have() is then always true. */
extern void hm_run_drop_filter(HmRun *run);

static inline Datum *
hm_run_fence(const HmStore *store, const HmRun *run, int number)
{
	return &run->fences[(Size) number * store->key->ncolumns];
}

/*
 * The first block that can hold a key in the range that 'locate' describes, judging by the fences;
 * nblocks if none can.
 */
extern int hm_run_seek(const HmStore *store, const HmRun *run, HmKeyLocator locate, void *arg);

/* The last such block; -1 if there is none. */
extern int hm_run_seek_last(const HmStore *store, const HmRun *run, HmKeyLocator locate, void *arg);

/*
 * Read a block into the current memory context.  'snapshot' must see the run's header: a block that
 * it does not see is reported as damage.
 */
extern void hm_run_read_block(const HmStore *store, const HmRun *run, int number, Snapshot snapshot,
							  HmBlock *block);
extern void hm_block_free(HmBlock *block);

/* How many of its entries have a key that is at most this one */
extern int64 hm_run_count_through(const HmStore *store, const HmRun *run, const Datum *key,
								  Snapshot snapshot);

/* A copy of the tuple that a virtual TID names in a block of this store, dead or alive; or NULL. */
extern HeapTuple hm_run_fetch_tuple(const HmStore *store, ItemPointer tid);

/* Delete the current row of a directory scan and, if it is a run's header, the run's blocks. */
extern void hm_run_delete(HmDeltaScan *scan, CommandId cid);

static inline bool
hm_run_may_have(const HmRun *run, uint64 hash)
{
	return hm_filter_has(run->filter, run->filter_words, hash);
}

#endif
