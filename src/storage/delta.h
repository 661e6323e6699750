/*
 * delta.h
 *	  The "delta" relation: a table's directory of runs, and its loose entries.
 *
 * Entries too few for a run are loose: a row each, indexed by the hash of the key.  Key locks are
 * indexed in the same way, apart from the entries.
 */
#ifndef HM_DELTA_H
#define HM_DELTA_H

#include "lib/stringinfo.h"
#include "nodes/lockoptions.h"

#include "storage/side_table.h"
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
	TransactionId sender; /* of the records, if it is not the subtransaction that writes them */
} HmOrigin;

/* What a fold wrote for a key that had no version in the base.  It is stored behind the barrier. */
typedef struct HmFirstVersion
{
	HmInstant at;		 /* a WAL position, which orders it among folds and compactions */
	ItemPointerData tid; /* invalid if the records left no row */
	uint16 unused;
} HmFirstVersion;

typedef struct HmDeltaScan
{
	const HmStore *store;
	Snapshot snapshot;
	HmSideScan rows;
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

/* Has the table any row in another generation than the store's?  It should not.  Gives its id. */
extern bool hm_delta_other_generation(const HmStore *store, Snapshot snapshot, int64 *store_id);

/* Stand on the loose entry whose row is at 'tid', if there is one.  End the scan either way. */
extern bool hm_delta_fetch_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot,
								 ItemPointer tid);

static inline bool
hm_delta_next(HmDeltaScan *scan)
{
	return hm_side_next(&scan->rows);
}

static inline void
hm_delta_end(HmDeltaScan *scan)
{
	hm_side_end(&scan->rows);
}

/* About the current row */
extern int64 hm_delta_id(const HmDeltaScan *scan);
extern bool hm_delta_is_under_hash(const HmDeltaScan *scan, uint64 hash);
extern Datum hm_delta_payload(const HmDeltaScan *scan);
extern HmInstant hm_delta_instant(const HmDeltaScan *scan);
extern int64 hm_delta_awaited_xid(const HmDeltaScan *scan); /* 0 if the row has its instant */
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
/* 'first' may be NULL. */
extern ItemPointerData hm_delta_add_barrier(const HmOrigin *origin, const Datum *key, int64 step,
											const HmFirstVersion *first);
extern void hm_delta_add_to_directory(const HmOrigin *origin, int64 id, const HmArrival *arrival,
									  Datum payload);

/* Is the current row this key's barrier?  '*first' is zeroes unless it has one. */
extern bool hm_delta_read_barrier(const HmDeltaScan *scan, const Datum *key, HmFirstVersion *first);

/*
 * A key lock is deleted as soon as it is written, so no MVCC snapshot sees it and it needs no
 * cleaning up.  It is in force while its xmin is in progress.  Reading returns false for another
 * key's.
 */
extern void hm_delta_add_lock(const HmStore *store, const Datum *key, uint64 hash,
							  LockTupleMode mode);
extern void hm_delta_scan_locks(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot,
								uint64 hash);
extern bool hm_delta_read_lock(const HmDeltaScan *scan, const Datum *key, LockTupleMode *mode);

/* An entry as items of a payload.  Reading leaves the arrival alone unless it is repacked. */
struct HmPayloadReader;
extern void hm_entry_put(StringInfo payload, const HmEntry *entry);
extern void hm_entry_get(struct HmPayloadReader *reader, HmEntry *entry);

/* This struct is stored. */
typedef struct HmRunProgress
{
	int64 run;
	int64 entries; /* how many of its first ones */
} HmRunProgress;

/*
 * The progress of a compaction that works in slices: the base accounts for the records stored
 * before its instant whose key is at most 'key'.  The same may be given for each run, as a count.
 */
typedef struct HmSliceProgress
{
	HeapTuple key; /* NULL before the first slice */
	int nruns;
	HmRunProgress *runs;
} HmSliceProgress;

extern void hm_delta_add_progress(const HmStore *store, CommandId cid, HmInstant instant,
								  const HmSliceProgress *progress);
extern HmSliceProgress hm_delta_read_progress(const HmDeltaScan *scan);

#endif
