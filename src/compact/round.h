/*
 * round.h
 *	  What one transaction does of a round of compaction.  The caller holds the compaction lock.
 */
#ifndef HM_ROUND_H
#define HM_ROUND_H

#include "compact/bulk_fold.h"
#include "compact/take_back.h"
#include "compact/unfoldable.h"
#include "storage/space.h"
#include "util/setting.h"

/* A round of a sorted table with no more keys than this is one transaction. */
#define HM_SORTED_SLICE_KEYS 200000

/* A round, or the slice of one that a transaction does */
typedef struct HmRound
{
	/* Set by the caller */
	Relation rel;
	HmInstant before;  /* see HmSweepOptions */
	Snapshot snapshot; /* the one to stay within, or NULL for the latest */
	void (*work)(struct HmRound *round);
	int64 limit; /* of keys in a slice */
	int elevel;	 /* for telling of keys that cannot be folded */

	bool to_heap;	/* whatever the table's layout */
	bool expires;	/* tombstones in the bottom runs */
	bool may_share; /* with parallel workers */
	HmTakeBack *pass;

	bool careful; /* see unfoldable.h */
	bool without_parts;
	bool sorts;
	TimestampTz expire_up_to;
	bool merged; /* it has only merged runs */
	bool more;	 /* the round goes on in another transaction */
	HmUnfoldable unfoldable;
	HmSavedUser saved;
	MemoryContext context;
	MemoryContext caller;
	HmSweepOptions options;
	HmReader reader;
	HmHeapSize heap_before;
	int64 folded;
} HmRound;

/* Run an HmRound's work, as the table's owner and with its reader open. */
extern void hm_run_round(void *arg);

/* Run the round in a subtransaction.  Returns false if it failed as one key could have caused. */
extern bool hm_attempt_round(HmRound *round);

/*
 * After such a failure, run it again carefully (see unfoldable.h).  If an index's expression fails
 * on a row that the bottom runs already have, they do without parts.
 */
extern void hm_run_round_past_errors(HmRound *round);

/* The rest are for HmRound.work. */

/* Do a whole round, however long. */
extern void hm_round_sweep_at_once(HmRound *round);

/*
 * Begin a round in steps: do it all if it fits in one slice, and else pack for slices.  A round
 * that goes past a prepared transaction is also done at once, as a progress row would cover its
 * records.
 */
extern void hm_round_sweep_or_pack(HmRound *round);

/*
 * Do one slice of a long round, whose loose entries are already packed.  The slice that runs out of
 * keys deletes the round's runs.
 */
extern void hm_round_sweep_slice(HmRound *round);

/* Merge runs as levels.h plans; the second does so only if that is due. */
extern void hm_round_merge_runs(HmRound *round);
extern void hm_round_merge_if_due(HmRound *round);

#endif
