/*
 * levels.h
 *	  Which runs to merge, so that readers have few to open and no record is copied often.
 */
#ifndef HM_LEVELS_H
#define HM_LEVELS_H

#include "read/reader.h"

typedef struct HmMergePlan
{
	List *runs;
	int64 nloose;	   /* the first so many, in the order of a scan */
	bool all_loose;	   /* that is all of them */
	HmRun *bottom_run; /* if set, this is written again for its parts instead */
	bool is_due;
} HmMergePlan;

/*
 * Plan a merge of entries that are stored before an instant, and are not part of a round under way.
 * A plan that is not due still takes the loose entries, all of which 'backlog' must have counted.
 */
extern HmMergePlan hm_plan_merge(HmReader *reader, const HmBacklog *backlog, HmInstant before);

/* The first that would gain a part by being written again, or NULL */
extern HmRun *hm_bottom_run_without_parts(HmReader *reader);

#endif
