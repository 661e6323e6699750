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

#include "storage/entry.h"
#include "storage/epoch.h"
#include "storage/side_table.h"

/*
 * What the rows of one write have in common.  If the instant is HM_INSTANT_NONE, the transaction
 * must call hm_commits_add_commit() before it commits.
 */
typedef struct HmOrigin
{
	const HmStore *store;
	CommandId cid;
	HmInstant instant;
	TransactionId sender; /* of the records, if it is not the subtransaction that writes them */
	int64 private_epoch;  /* for loose records; 0 for none */
} HmOrigin;

/*
 * What a fold wrote for a key that had no version in the base.  It is stored behind the barrier. If
 * the key had one, all but 'lock' is zero.
 */
typedef struct HmFirstVersion
{
	HmInstant at;		 /* a WAL position, which orders it among folds and compactions */
	ItemPointerData tid; /* invalid if the records left no row */
	uint16 lock;		 /* if the barrier is also a key lock, 1 more than its mode */
} HmFirstVersion;

typedef enum HmScanKind
{
	HM_SCAN_DIRECTORY,
	HM_SCAN_LOOSE,
	HM_SCAN_HASH /* the loose entries under one hash, which may belong to several keys */
} HmScanKind;

typedef struct HmDeltaScan
{
	const HmStore *store;
	Snapshot snapshot;
	HmSideScan rows;

	HmScanKind kind;
	uint64 hash;
	HmEpochs epochs;
	int next_epoch;
	bool owns_epochs;
} HmDeltaScan;

/* The directory has the runs and at most one progress row, in no order. */
#define HM_PROGRESS_ID 0

/*
 * Begin a scan of these epochs.  They, the store and the snapshot must last until it ends.  'hash'
 * is used only by HM_SCAN_HASH.
 */
extern void hm_delta_scan(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot,
						  HmEpochs epochs, HmScanKind kind, uint64 hash);

/* The same in the snapshot's epochs, or in the present ones if it is not an MVCC snapshot. */
extern void hm_delta_scan_directory(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot);
extern void hm_delta_scan_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot);

/* One hash, in the present epochs or, if 'since' is not NULL, in all since that snapshot. */
extern void hm_delta_scan_hash(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot,
							   Snapshot since, uint64 hash);

/*
 * The directory or the loose entries of every epoch, listed or not.  This is slow, as it has to
 * step over every dead row.
 */
extern void hm_delta_scan_all(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot,
							  bool loose);

/*
 * Each directory row of format 2 that some snapshot may still see, even if it is deleted.
 * 'snapshot' is only storage: it is filled in here, and must last until the scan ends.
 */
extern void hm_delta_scan_undead_runs(HmDeltaScan *scan, const HmStore *store,
									  SnapshotData *snapshot);

/* A cheap test on the index.  False means that no snapshot taken before the call sees a row. */
extern bool hm_delta_may_have_rows(const HmStore *store);

/* The exact test, for one snapshot. */
extern bool hm_delta_has_rows(int64 store_id, Snapshot snapshot);

/*
 * Does the table have a row in a generation other than the store's?  That is damage.  If so, set
 * '*store_id' to that generation's store id.
 */
extern bool hm_delta_other_generation(const HmStore *store, Snapshot snapshot, int64 *store_id);

/*
 * Position the scan on the row at 'tid', and return whether it is a visible loose entry of this
 * store.  Call hm_delta_end() either way.
 */
extern bool hm_delta_fetch_loose(HmDeltaScan *scan, const HmStore *store, Snapshot snapshot,
								 ItemPointer tid);

extern bool hm_delta_next(HmDeltaScan *scan);
extern void hm_delta_end(HmDeltaScan *scan);

/*
 * Fields of the current row.  In the directory, the id is a run's or HM_PROGRESS_ID.  A row
 * that has no instant of its own gets it from "commits", or HM_INSTANT_OWN if this transaction
 * wrote it.
 */
extern int64 hm_delta_id(const HmDeltaScan *scan);
extern bool hm_delta_is_old(const HmDeltaScan *scan); /* of format 1 */
extern bool hm_delta_is_bottom(const HmDeltaScan *scan);
extern bool hm_delta_is_live(const HmDeltaScan *scan); /* SnapshotSelf sees it */
extern bool hm_delta_is_under_hash(const HmDeltaScan *scan, uint64 hash);
extern uint32 hm_delta_short_hash(const HmDeltaScan *scan); /* see hm_short_hash() */
extern Datum hm_delta_payload(const HmDeltaScan *scan);
extern HmInstant hm_delta_instant(const HmDeltaScan *scan);
extern int64 hm_delta_awaited_xid(const HmDeltaScan *scan); /* 0 if the row has its instant */
extern int64 hm_delta_writer(const HmDeltaScan *scan); /* its top-level transaction's full id */
extern HmInstant hm_delta_commit(const HmDeltaScan *scan, TimestampTz *committed_at);
extern TimestampTz hm_delta_sent_at(const HmDeltaScan *scan);

/* The bits of a key's hash that a loose row shows without its payload */
extern uint32 hm_short_hash(uint64 hash);

/* Set all of 'entry' but its tuple and flags from the current row. */
extern void hm_delta_describe(const HmDeltaScan *scan, HmEntry *entry);

/*
 * Read the payload of a loose row into 'entry': its tuple and flags, and its original arrival and
 * its sender if those are stored.  The tuple points into the returned memory, which the caller may
 * pfree.
 */
extern void *hm_delta_read_tuple(const HmDeltaScan *scan, HmEntry *entry);

/* hm_delta_describe(), then hm_delta_read_tuple(). */
extern void *hm_delta_read_loose(const HmDeltaScan *scan, HmEntry *entry);

/*
 * Store an entry under 'hash', the hash of its key, and return the row's TID.  The entry's tuple,
 * flags, step and sent_at are stored; its instant only if it is repacked.  Raises an error if the
 * delta has grown beyond what a virtual TID can address.
 */
extern ItemPointerData hm_delta_add_loose(const HmOrigin *origin, const HmEntry *entry,
										  uint64 hash);

/* Store a barrier for 'key' as a loose entry.  'first' may be NULL. */
extern ItemPointerData hm_delta_add_barrier(const HmOrigin *origin, const Datum *key, int64 step,
											const HmFirstVersion *first);

/* Store the header of run 'id', of the delta or of the bottom. */
extern void hm_delta_add_to_directory(const HmOrigin *origin, int64 id, TimestampTz sent_at,
									  Datum payload);
extern void hm_delta_add_to_bottom(const HmStore *store, int64 id, Datum payload, CommandId cid);

/* Store the header of a run that takes the place of the scan's current one in every respect. */
extern void hm_delta_add_like(const HmDeltaScan *scan, int64 id, Datum payload, CommandId cid);

/*
 * Is the current loose row a barrier for 'key'?  '*first' is zeroed unless one is stored with it.
 */
extern bool hm_delta_read_barrier(const HmDeltaScan *scan, const Datum *key, HmFirstVersion *first);

/*
 * A key lock is deleted as soon as it is written, so no MVCC snapshot sees it and it needs no
 * cleaning up.  It is in force while its xmin is in progress.  hm_delta_read_lock() returns false
 * if the current row locks another key with the same tag.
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
	int64 entries; /* how many of its first entries are folded */
} HmRunProgress;

/*
 * The progress of a compaction that works in slices: the base accounts for the records stored
 * before its instant whose key is at most 'key'.  'runs' may say how many entries of each run that
 * is.
 */
typedef struct HmSliceProgress
{
	HeapTuple key; /* NULL before the first slice */
	int nruns;
	HmRunProgress *runs;
} HmSliceProgress;

/* Store a progress row.  The caller deletes the previous one. */
extern void hm_delta_add_progress(const HmStore *store, CommandId cid, HmInstant instant,
								  const HmSliceProgress *progress);

/* Decode the current row, whose id is HM_PROGRESS_ID, into the current memory context. */
extern HmSliceProgress hm_delta_read_progress(const HmDeltaScan *scan);

#endif
