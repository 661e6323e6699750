/*
 * reader.h
 *	  Reading a table's delta under one snapshot, a key at a time.
 */
#ifndef HM_READER_H
#define HM_READER_H

#include "nodes/bitmapset.h"

#include "table/manifest.h"

/* The work of a scan, for EXPLAIN */
typedef struct HmReadCounts
{
	int64 records_read;	   /* all the entries of the blocks that it read, and loose ones */
	int64 records_merged;  /* the pending records of the keys that it merged */
	int64 rows_superseded; /* the base rows that those replace or delete */

	int nruns;
	Bitmapset *runs_read;  /* by their place in the manifest */
	MemoryContext context; /* for that */
} HmReadCounts;

#define HM_MAX_KEPT_BLOCKS 64

/*
 * The block of each run that the last lookup ended in, so that one of a neighbouring key reads no
 * page.  It starts as zeroes but for the context, and may serve many readers of one snapshot.
 */
typedef struct HmKeptBlocks
{
	MemoryContext context;
	int count;						/* of the places that have been used */
	int64 runs[HM_MAX_KEPT_BLOCKS]; /* 0 where there is no block */
	HmBlock blocks[HM_MAX_KEPT_BLOCKS];
} HmKeptBlocks;

/* It lasts as long as the memory context that it was opened in, while 'snapshot' is registered. */
typedef struct HmReader
{
	Relation rel;
	HmTable *table;
	Snapshot snapshot;
	HmManifest *manifest;
	HmManifestPin *pin;
	HmReadCounts *counts; /* NULL unless hm_reader_count() was called */
	HmKeptBlocks *kept;	  /* NULL unless the caller sets it */
} HmReader;

/* The entry and its tuple last only until it returns. */
typedef void (*HmEntryVisitor)(HmEntry *entry, void *arg);

typedef struct HmBacklog
{
	int64 entries; /* including barriers, and records that the base already accounts for */
	int64 bytes;
	int64 folded; /* of the entries, those that a round under way is done with */
	int64 loose;
	int64 loose_bytes;
	TimestampTz oldest; /* when the first was sent, if there is any */
	TimestampTz newest; /* ... and the last, or the first of its run */
	bool all_pending;	/* true only if every entry is certainly a pending record */

	/* What of all this the current transaction has written, and nobody can compact yet */
	int64 own_entries;
	int64 own_loose;
	int own_runs;
} HmBacklog;

/*
 * Open a reader on a table that the caller has locked.  Returns false, and needs no closing, if the
 * base is all there is to read: the table cannot have a delta, or the snapshot is not an MVCC one.
 * Raises an error if the table's key has changed since the snapshot.
 *
 * It first flushes those of the transaction's batches that the snapshot should see.  That may
 * write, wait for rows and raise the errors of a fold: see hm_xact_flush_to_read().
 */
extern bool hm_reader_open(HmReader *reader, Relation rel, Snapshot snapshot);
extern void hm_reader_close(HmReader *reader);

/* The same under hm_latest_snapshot(). */
extern bool hm_reader_open_latest(HmReader *reader, Relation rel);
extern void hm_reader_close_latest(HmReader *reader);

/* Add what the reader does from now on to 'counts', which starts as zeroes. */
extern void hm_reader_count(HmReader *reader, HmReadCounts *counts, MemoryContext context);
extern void hm_read_counts_add(HmReadCounts *counts, const HmReadCounts *more);

/* Is the heap all there is to read?  And is the delta empty, whatever the bottom runs have? */
extern bool hm_reader_is_empty(HmReader *reader);
extern bool hm_reader_has_no_delta(HmReader *reader);

/* A block of one of the manifest's runs. */
extern void hm_reader_read_block(HmReader *reader, const HmRun *run, int number, HmBlock *block);

/* A copy of the record that a virtual TID names, if it is in a kept block; or else NULL. */
extern HeapTuple hm_kept_record(const HmKeptBlocks *kept, ItemPointer tid);

static inline void
hm_reader_count_loose(HmReader *reader)
{
	if (reader->counts != NULL)
		reader->counts->records_read++;
}

/* Has a round under way gone past this key? */
static inline bool
hm_reader_has_folded(const HmReader *reader, const Datum *key)
{
	return reader->manifest->folded_through != NULL &&
		   hm_key_compare(reader->table->key, key, reader->manifest->folded_through) <= 0;
}

/*
 * Does a round that has gone past its key account for this entry?  A loose barrier may have become
 * visible after the round's slice, and stays for the records that this had to carry forward.
 */
static inline bool
hm_round_covers(const HmManifest *manifest, const HmEntry *entry)
{
	return entry->stored_at < manifest->folded_before && entry->stored_at != HM_INSTANT_OF_STATES &&
		   !((entry->flags & HM_ENTRY_BARRIER) &&
			 hm_tid_kind(&entry->tuple.t_self) == HM_TID_LOOSE);
}

/* The run's first block that can have an entry that still counts */
extern int hm_reader_first_block(HmReader *reader, const HmRun *run);

/*
 * Visit entries, in no order.  They include all that are pending, and may include others.  With
 * 'for_barriers', records and states may be left out.
 */
extern void hm_reader_visit_key(HmReader *reader, const Datum *key, bool for_barriers,
								HmEntryVisitor visit, void *arg);
extern void hm_reader_visit_run(HmReader *reader, const HmRun *run, HmEntryVisitor visit,
								void *arg);
extern void hm_reader_visit_loose(HmReader *reader, HmEntryVisitor visit, void *arg);

/* Begin a scan of the loose entries, unless the manifest knows that there is none. */
extern void hm_reader_scan_loose(const HmReader *reader, HmDeltaScan *scan);

/* Counts at most 'max_loose' loose entries, and says whether that was all of them. */
extern bool hm_reader_measure(HmReader *reader, int64 max_loose, HmBacklog *backlog);

static inline bool
hm_entry_is_own(const HmEntry *entry)
{
	return entry->arrival.instant == HM_INSTANT_OWN;
}

#endif
