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

/* A round, or the slice of one that a transaction does */
typedef struct HmRound
{
	/* Set by the caller */
	Relation rel;
	HmInstant before;					 /* the watermark: see HmSweepOptions */
	Snapshot snapshot;					 /* the one to stay within, or NULL for the latest */
	void (*work)(struct HmRound *round); /* see round_work.h */
	int64 limit;						 /* of keys in a slice */
	int elevel;							 /* for reporting keys that cannot be folded */
	bool to_heap;						 /* fold into the heap, whatever the table's layout */
	bool expires;						 /* drop the expired tombstones of the bottom runs */
	bool may_share;						 /* parallel workers may help */
	HmTakeBack *pass;					 /* only for taking rows back */

	/* Set by hm_run_round_past_errors() */
	bool careful;
	bool without_parts;

	/* Set as the round begins */
	bool sorts; /* it folds into the bottom runs */
	TimestampTz expire_up_to;
	HmSavedUser saved;
	MemoryContext context;
	MemoryContext caller;
	HmSweepOptions options;
	HmReader reader;
	HmHeapSize heap_before;

	/* Set by the work */
	bool merged; /* it has moved entries or rows, but folded none */
	bool more;	 /* the round goes on in another transaction */
	int64 folded;
	int64 carried; /* see HmSweepOptions; with those of earlier slices */
	HmUnfoldable unfoldable;
} HmRound;

/* Run an HmRound's work, as the table's owner and with its reader open. */
extern void hm_run_round(HmRound *round);

/* Run the round in a subtransaction.  Returns false if it failed as one key could have caused. */
extern bool hm_attempt_round(HmRound *round);

/*
 * After such a failure, run it again carefully (see unfoldable.h).  If an index's expression fails
 * on a row that the bottom runs already have, they do without parts.
 */
extern void hm_run_round_past_errors(HmRound *round);

#endif
