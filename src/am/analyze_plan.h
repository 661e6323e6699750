/*
 * analyze_plan.h
 *	  How the merged table is shown to ANALYZE.
 *
 * ANALYZE asks for a table's size, picks blocks at random, and scales up what it finds in them.  It
 * also divides a parent's sample among the children by their sizes, and passes over those that have
 * no block.  So it is told the size that the merged rows would have as a heap.  The first of those
 * made-up blocks each stand for a stretch of the file, and the others for a stretch of the overlay.
 * Every row is in exactly one, so all have the same chance, however many pages hold none.
 *
 * Merging a key costs a probe, and the snapshot keeps retired runs meanwhile.  So with much
 * pending, only one key in so many takes part, chosen by its hash, and stands for the others.
 */
#ifndef HM_ANALYZE_PLAN_H
#define HM_ANALYZE_PLAN_H

#include "am/analyzed_size.h"
#include "read/overlay.h"

typedef struct HmSamplePlan
{
	Oid relid;
	bool for_parent; /* its sample is part of its own or another table's inheritance tree */
	bool sampled;

	/* NULL if heap can take the sample, and then nothing below is set. */
	char *snapshot; /* serialized, so that a child that is passed over has nothing to release */
	HmReader reader;
	HmOverlay *overlay;
	int one_key_in;
	HmAnalyzedSize analyzed;

	BlockNumber file_blocks;
	BlockNumber base_blocks; /* made up, as are the next */
	BlockNumber overlay_blocks;
} HmSamplePlan;

/*
 * Merge the delta and fill in the plan, in the current memory context.  It is left alone if heap
 * can take the sample.  The caller has the lock that ANALYZE takes.
 */
extern void hm_plan_sample(HmSamplePlan *plan, Relation rel, BlockNumber file_blocks);

/* Does the key take part in the sample?  'arg' is the plan. */
extern bool hm_key_is_sampled(const Datum *key, void *arg);

#endif
