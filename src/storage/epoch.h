/*
 * epoch.h
 *	  Epochs, which keep readers away from the delta's dead rows.
 *
 * A table's rows in the delta are indexed by epoch first.  Compaction sends writers on to the next
 * epoch, empties the ones before it, and takes those off the table's list.  A reader looks only in
 * the epochs on its snapshot's list.  So what an old snapshot, a standby or a slow vacuum keeps
 * around costs it nothing.
 */
#ifndef HM_EPOCH_H
#define HM_EPOCH_H

#include "storage/store.h"

/* The epochs to look in, ascending */
typedef struct HmEpochs
{
	int count;
	int64 *numbers;
} HmEpochs;

/*
 * What the last step of compaction found in the table's file, for the planner.  It is stored with
 * the list of epochs.
 *
 * Our VACUUM and ANALYZE put only the heap's pages in pg_class.relpages, but other commands, such
 * as CREATE INDEX, count the whole file.  So the last two fields say what relpages was then, and
 * how many pages of the heap it stood for.
 */
typedef struct HmPageCounts
{
	BlockNumber heap;
	BlockNumber others; /* of runs, retired or not, and empty ones */
	BlockNumber relpages;
	BlockNumber heap_in_relpages;
} HmPageCounts;

/* The epochs that can have a row that an MVCC snapshot sees, in the current memory context */
extern HmEpochs hm_epochs_of(const HmStore *store, Snapshot snapshot);

/* Those, and every epoch that anyone has written in since the snapshot. */
extern HmEpochs hm_epochs_since(const HmStore *store, Snapshot snapshot);

/* The epochs that can have a row that is live now, or whose writer is still running */
extern HmEpochs hm_epochs_now(const HmStore *store);

/* A number that grows with every step of compaction that commits, or is our own. */
extern int64 hm_epochs_version(Oid relid);

/* Has another transaction done a step of compaction since 'snapshot'? */
extern bool hm_compacted_since(const HmStore *store, Snapshot snapshot);

/* Was an epoch left open for a writer that has finished since?  Packing would close it. */
extern bool hm_epochs_linger(const HmStore *store, Snapshot snapshot);

/* The epoch for a row that command 'cid' writes.  It stays open until the transaction ends. */
extern int64 hm_epoch_to_write(const HmStore *store, CommandId cid);

/*
 * Send writers on to the next epoch, and give those in the current one a moment to finish.  The
 * caller holds the compaction lock, and calls hm_epochs_close() before it commits.
 */
extern void hm_epoch_leave(const HmStore *store);

/*
 * Take off the list each epoch that has been left, and has neither a writer nor a loose entry.  Its
 * directory rows move to the new epoch.  This advances the command counter.
 */
extern void hm_epochs_close(const HmStore *store, HmPageCounts pages);

/*
 * The stored counts, or zeroes if there has been no step since the file was new.  To reset them,
 * the caller holds AccessExclusiveLock.
 */
extern HmPageCounts hm_page_counts(Oid relid);
extern void hm_reset_page_counts(const HmStore *store);

/*
 * A private epoch is for loose records, and is on no list, so only its own transaction looks there.
 * The transaction may begin another whenever it has emptied the last, and must empty and end the
 * last before it commits.
 */
typedef struct HmPrivateEpoch
{
	int64 number;		/* 0 if there is none */
	CommandId since;	/* the command that began it */
	int64 loose_before; /* stored for write/own_runs.c, and not used here */
} HmPrivateEpoch;

extern HmPrivateEpoch hm_private_epoch(const HmStore *store, Snapshot snapshot);
extern HmPrivateEpoch hm_begin_private_epoch(const HmStore *store, int64 loose_before,
											 CommandId cid);
extern void hm_end_private_epoch(const HmStore *store, CommandId cid);

/* For repair: list every epoch that has a row of the table.  The caller keeps everyone out. */
extern void hm_epochs_reopen(const HmStore *store);

#endif
