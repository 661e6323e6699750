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
	bool finds_nothing;			/* see hm_skip_exclusion_check() */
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
extern bool hm_base_index_fetch(IndexScanDesc scan, TupleTableSlot *slot);

/* Any kind of snapshot will do. */
extern void hm_probe_begin(HmProbe *probe, Relation rel, const HmTable *table, Snapshot snapshot);

/* These return a tuple in a pinned buffer, which lasts until the next call; or NULL. */
extern HeapTuple hm_probe_first(HmProbe *probe, const Datum *key);
extern HeapTuple hm_probe_next(HmProbe *probe);

/*
 * The same in two steps: the key's index entries, in 'root', and later the version that each
 * leads to.
 */
extern void hm_probe_seek(HmProbe *probe, const Datum *key);
extern bool hm_probe_next_entry(HmProbe *probe);
extern HeapTuple hm_probe_fetch(HmProbe *probe, ItemPointer tid); /* sets it to the version's */

/*
 * Before fetching a version that is to be replaced by one of about 'room' bytes.  Left to itself,
 * the fetch would prune the whole page for each dead version, though there may be room for several.
 */
extern void hm_probe_move_to_page(HmProbe *probe, BlockNumber block, Size room);

/* Is the current version visible to another snapshot than the probe's? */
extern bool hm_probe_sees(HmProbe *probe, Snapshot snapshot);

/* Who has updated or deleted it, committed or not, or InvalidTransactionId.  Sets its t_ctid. */
extern TransactionId hm_probe_updater(HmProbe *probe, ItemPointer next);

extern void hm_probe_end(HmProbe *probe);

/* Does the key have a version under a registered snapshot, which this unregisters? */
extern bool hm_probe_once(Relation rel, const HmTable *table, const Datum *key, Snapshot snapshot);

#endif
