/*
 * probe.h
 *	  Finding a key's versions in the base, with no merging.
 */
#ifndef HM_PROBE_H
#define HM_PROBE_H

#include "access/genam.h"
#include "access/heapam.h"

#include "table/table.h"

/* The fetch state of every index scan on a hudimerge table. */
typedef struct HmIndexFetch
{
	IndexFetchHeapData heap;
	bool base_only;
	bool finds_nothing;			/* see checks_record() in am/index_scan.c */
	HeapTuple conflict;			/* if set, the one row that this dirty scan returns */
	struct HmIndexScan *merged; /* see index/pass.h */
} HmIndexFetch;

typedef struct HmProbe
{
	Relation index;
	IndexScanDesc scan;
	TupleTableSlot *slot;
	int nkeys;
	ScanKey keys;

	ItemPointerData root; /* the TID under which the indexes know the current version */
	bool met_entry;		  /* the index had an entry for the key, visible or not */
} HmProbe;

/*
 * A scan of any index of the table that does not merge.  Read it only through the two functions
 * that follow, which keep it out of the index's statistics: those tell people whether queries use
 * it.
 */
extern IndexScanDesc hm_base_index_scan(Relation rel, Relation index, Snapshot snapshot, int nkeys);
extern ItemPointer hm_base_index_next_tid(IndexScanDesc scan);

/*
 * Prepare to look keys up in the primary key, in the current memory context.  The caller holds a
 * lock on the table.  This takes AccessShareLock on the index, which hm_probe_end() does not
 * release.  The snapshot may be of any kind, and must stay valid until then.
 */
extern void hm_probe_begin(HmProbe *probe, Relation rel, const HmTable *table, Snapshot snapshot);

/* The same, for going through the versions that meet some conditions with hm_probe_next(). */
extern void hm_probe_begin_range(HmProbe *probe, Relation rel, const HmTable *table,
								 Snapshot snapshot, ScanKey keys, int nkeys);

/*
 * Return the key's first, or next, version that the probe's snapshot sees, or NULL.  The tuple is
 * in a pinned buffer, and is valid until the next call.
 */
extern HeapTuple hm_probe_first(HmProbe *probe, const Datum *key);
extern HeapTuple hm_probe_next(HmProbe *probe);

/*
 * The same in two steps, for callers that fetch in another order than they search.  After
 * hm_probe_seek(), each hm_probe_next_entry() puts the TID of one of the key's index entries in
 * 'root', or returns false.  hm_probe_fetch() returns the visible version that such a TID leads to,
 * or NULL.
 */
extern void hm_probe_seek(HmProbe *probe, const Datum *key);
extern bool hm_probe_next_entry(HmProbe *probe);
extern HeapTuple hm_probe_fetch(HmProbe *probe, ItemPointer tid); /* may change '*tid' */

/*
 * Call this before fetching a version that is to be replaced by one of about 'room' bytes.  It pins
 * the page, and tries to prune it only if that much is not free.  The fetch alone would prune a
 * nearly full page on every visit, even when there is room for several more versions.
 */
extern void hm_probe_move_to_page(HmProbe *probe, BlockNumber block, Size room);

/* Is the current version visible to another snapshot than the probe's? */
extern bool hm_probe_sees(HmProbe *probe, Snapshot snapshot);

/*
 * Return the transaction that updated or deleted the current version, whether or not it committed,
 * or InvalidTransactionId.  Sets '*next' to the version's t_ctid.  Takes a share lock on the
 * buffer, so the caller must hold no lock on it.
 */
extern TransactionId hm_probe_updater(HmProbe *probe, ItemPointer next);

extern void hm_probe_end(HmProbe *probe);

/*
 * A walk along the primary key's leaves, which reads no page for a key near the last.  It starts as
 * zeroes but for the context, holds no pin, and serves one snapshot.
 */
typedef struct HmKeyWalk
{
	MemoryContext context;
	struct HmLeafReader *leaves;
	Relation rel; /* those that it was begun on; only ever compared */
	Relation index;
	HeapTuple last_key;
	int count;
	ItemPointer tids;
} HmKeyWalk;

/*
 * Put the key's index entries in 'count' and 'tids'.  Returns false if it takes a probe to tell, as
 * for a key that lies behind the walk.  The snapshot is an MVCC one.
 */
extern bool hm_key_walk_to(HmKeyWalk *walk, Relation rel, Relation index, const HmTable *table,
						   Snapshot snapshot, const Datum *key);
extern void hm_key_walk_end(HmKeyWalk *walk);

/* Does the snapshot see a version of the key?  It must be registered, and this unregisters it. */
extern bool hm_probe_once(Relation rel, const HmTable *table, const Datum *key, Snapshot snapshot);

#endif
