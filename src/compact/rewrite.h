/*
 * rewrite.h
 *	  Writing the bottom runs for one range of keys.
 *
 * It writes only pages, so that parallel workers can do it.  sorted_sweep.c does the rest.
 */
#ifndef HM_REWRITE_H
#define HM_REWRITE_H

#include "compact/holdup.h"
#include "read/cursor.h"
#include "read/key_range.h"
#include "read/merged.h"
#include "storage/bottom_writer.h"

/* It is copied to parallel workers, and then holds no pointer. */
typedef struct HmRewriteOptions
{
	HmInstant before;		  /* as in HmSweepOptions */
	bool deletes_loose;		  /* the round's loose entries go with this transaction */
	bool takes_own;			  /* the caller keeps lockers out until it commits */
	bool careful;			  /* leave every key with records to the heap: see unfoldable.h */
	bool without_parts;		  /* run no index expression */
	TimestampTz expire_up_to; /* drop the tombstones sent by then; DT_NOBEGIN for none */
	int workers;			  /* that may help */
	HmHoldup *holdup;		  /* as in HmSweepOptions; only without workers */

	/* Set by hm_size_rewrite() */
	int memory_kb;
	int64 run_entries;
} HmRewriteOptions;

typedef struct HmRewritten
{
	List *written;	/* HmNewRuns */
	List *replaced; /* the places of bottom runs in the manifest, as integers */
	int64 folded;
	int64 heap_keys; /* that it left for the heap */
	HmTally tally;
} HmRewritten;

/* Choose the size of runs, so that their parts can be sorted in a participant's memory. */
extern void hm_size_rewrite(const HmTable *table, HmRewriteOptions *options);
extern HmPartMaker *hm_rewrite_parts(HmReader *reader, const HmRewriteOptions *options);
extern int hm_rewrite_block_rows(void);

/*
 * Rewrite a range, which splits no bottom run, and add to 'result' in the current memory context.
 * With 'may_stop' it stops after about one run, and then returns its last key.
 */
extern HeapTuple hm_rewrite_range(HmReader *reader, const HmRewriteOptions *options,
								  HmKeyRange *range, bool may_stop, HmRewritten *result);

/* Tells which of a round's keys go to the heap, alike for all who have equal snapshots. */
typedef struct HmRouter
{
	const HmRewriteOptions *options;
	HmKeyReader keys;
	bool heap_is_empty;
} HmRouter;

extern void hm_router_begin(HmRouter *router, HmReader *reader, const HmRewriteOptions *options);
extern bool hm_goes_to_heap(HmRouter *router, const HmGroup *group);
extern void hm_router_end(HmRouter *router);

/* The outcome of a key that does not, in the current memory context */
struct HmOutcome;
extern void hm_outcome_in_bottom(HmRouter *router, const HmGroup *group, bool with_events,
								 struct HmOutcome *outcome);

/* A cursor on the round's entries in a range */
extern HmCursor *hm_rewrite_cursor(HmReader *reader, const HmRewriteOptions *options,
								   HmKeyRange *range, HmBottomUse bottom);

#endif
