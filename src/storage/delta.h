/*
 * delta.h
 *	  The "delta" relation: a table's directory of runs, and its loose entries.
 *
 * Entries too few for a run are loose: a row each, indexed by the hash of the key.
 */
#ifndef HM_DELTA_H
#define HM_DELTA_H

#include "lib/stringinfo.h"

#include "storage/catalog.h"
#include "storage/entry.h"

/*
 * Who writes rows.  If the instant is HM_INSTANT_NONE, the transaction must add itself to the
 * timeline before it commits.
 */
typedef struct HmOrigin
{
	const HmStore *store;
	CommandId cid;
	HmInstant instant;
} HmOrigin;

typedef struct HmDeltaScan
{
	const HmStore *store;
	Snapshot snapshot;
	HmCatalogScan rows;
} HmDeltaScan;

/* The directory has the runs in order of id, after at most one progress row. */
#define HM_PROGRESS_ID 0

extern void hm_delta_scan_directory(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot);
extern void hm_delta_scan_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot);
extern void hm_delta_scan_hash(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot,
							   uint64 hash);

/* The first is a quick look, whose "no" holds for every snapshot taken before it. */
extern bool hm_delta_may_have_rows(const HmStore *store);
extern bool hm_delta_has_rows(int64 store_id, Snapshot snapshot);

/* Stand on the loose entry whose row is at 'tid', if there is one.  End the scan either way. */
extern bool hm_delta_fetch_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot,
								 ItemPointer tid);

static inline bool
hm_delta_next(HmDeltaScan *scan)
{
	return hm_catalog_next(&scan->rows);
}

static inline void
hm_delta_end(HmDeltaScan *scan)
{
	hm_catalog_end(&scan->rows);
}

/* About the current row */
extern int64 hm_delta_id(const HmDeltaScan *scan);
extern bool hm_delta_is_under_hash(const HmDeltaScan *scan, uint64 hash);
extern Datum hm_delta_payload(const HmDeltaScan *scan);
extern HmInstant hm_delta_instant(const HmDeltaScan *scan);
extern HmInstant hm_delta_commit(const HmDeltaScan *scan, TimestampTz *committed_at);
extern TimestampTz hm_delta_sent_at(const HmDeltaScan *scan);

/* Set all of 'entry' but its tuple and flags from the current row. */
extern void hm_delta_describe(const HmDeltaScan *scan, HmEntry *entry);

/* Set its tuple and flags, and no more, from a loose row.  Returns what to free afterwards. */
extern void *hm_delta_read_tuple(const HmDeltaScan *scan, HmEntry *entry);

/* Both of the above. */
extern void *hm_delta_read_loose(const HmDeltaScan *scan, HmEntry *entry);

/* Writing uses an entry's tuple, flags and arrival, and the instant only if it is repacked. */
extern ItemPointerData hm_delta_add_loose(const HmOrigin *origin, const HmEntry *entry,
										  uint64 hash);
extern void hm_delta_add_to_directory(const HmOrigin *origin, int64 id, const HmArrival *arrival,
									  Datum payload);

/* An entry as items of a payload.  Reading leaves the arrival alone unless it is repacked. */
struct HmPayloadReader;
extern void hm_entry_put(StringInfo payload, const HmEntry *entry);
extern void hm_entry_get(struct HmPayloadReader *reader, HmEntry *entry);

/*
 * The progress of a compaction that works in slices: the base accounts for the records stored
 * before 'instant' whose key is at most that of 'key'.  NULL means no key yet.
 */
extern void hm_delta_add_progress(const HmStore *store, CommandId cid, HmInstant instant,
								  HeapTuple key);
extern HeapTuple hm_delta_read_progress(const HmDeltaScan *scan);

#endif
