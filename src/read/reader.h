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

/* It lasts as long as the memory context that it was opened in, while 'snapshot' is registered. */
typedef struct HmReader
{
	Relation rel;
	HmTable *table;
	Snapshot snapshot;
	HmManifest *manifest;
	HmManifestPin *pin;
	HmReadCounts *counts; /* NULL unless hm_reader_count() was called */
} HmReader;

/* One key's entries. */
typedef struct HmGroup
{
	Datum key[INDEX_MAX_KEYS];
	HmEntry *entries;
	int nentries;
	int capacity;

	/* Set by hm_group_finish() */
	HmEntry *barrier; /* the last one, or NULL */
	HmEntry *records; /* the pending ones, in arrival order */
	int nrecords;
} HmGroup;

typedef struct HmBacklog
{
	int64 entries; /* including barriers, and records that the base already accounts for */
	int64 bytes;
	TimestampTz oldest; /* when the first was sent, if there is any */
	TimestampTz newest; /* ... and the last, or the first of its run */
	bool all_pending;	/* true only if every entry is certainly a pending record */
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

extern bool hm_reader_is_empty(HmReader *reader);

/* A block of one of the manifest's runs. */
extern void hm_reader_read_block(HmReader *reader, const HmRun *run, int number, HmBlock *block);

static inline void
hm_reader_count_loose(HmReader *reader)
{
	if (reader->counts != NULL)
		reader->counts->records_read++;
}

static inline void
hm_reader_count_merge(HmReader *reader, const HmGroup *group, bool supersedes)
{
	if (reader->counts == NULL)
		return;
	reader->counts->records_merged += group->nrecords;
	reader->counts->rows_superseded += supersedes;
}

/* Fill in and finish a key's group, in the current memory context.  It points into 'key'. */
extern void hm_reader_lookup(HmReader *reader, const Datum *key, HmGroup *group);

/*
 * Show 'visit' every entry, block by block, whether or not it is still pending.  Stops, and returns
 * false, when that does.  With 'keep' the tuples' data last as long as the current memory context;
 * without, only an entry's tuple and flags are set.
 */
extern bool hm_reader_visit(HmReader *reader, bool keep, bool (*visit)(HmEntry *entry, void *arg),
							void *arg);

/* The same for one block, and for the loose entries. */
extern bool hm_reader_visit_block(HmReader *reader, const HmRun *run, int number, bool keep,
								  bool (*visit)(HmEntry *entry, void *arg), void *arg);
extern bool hm_reader_visit_loose(HmReader *reader, bool keep,
								  bool (*visit)(HmEntry *entry, void *arg), void *arg);

/* Counts at most 'max_loose' loose entries, and says whether that was all of them. */
extern bool hm_reader_measure(HmReader *reader, int64 max_loose, HmBacklog *backlog);

extern void hm_group_add(HmGroup *group, const HmEntry *entry);

/*
 * Once all of a key's entries are added: drop the records that a compaction's progress covers, sort
 * the rest by arrival, and take those after the last barrier as pending.
 */
extern void hm_group_finish(HmGroup *group, const HmReader *reader);

static inline bool
hm_entry_is_own(const HmEntry *entry)
{
	return entry->arrival.instant == HM_INSTANT_OWN;
}

/*
 * Has this transaction written the key's row?  An older snapshot can then see two versions of it in
 * the base, if compaction came between, and only this transaction's counts.
 */
static inline bool
hm_group_has_own_barrier(const HmGroup *group)
{
	return group->barrier != NULL && hm_entry_is_own(group->barrier);
}

/* Can the key's row be other than what the base shows? */
static inline bool
hm_group_matters(const HmGroup *group)
{
	return group->nrecords > 0 || hm_group_has_own_barrier(group);
}

#endif
