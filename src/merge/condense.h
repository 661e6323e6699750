/*
 * condense.h
 *	  Precombining under column_merge, where no record can simply be dropped.
 */
#ifndef HM_MERGE_CONDENSE_H
#define HM_MERGE_CONDENSE_H

#include "merge/types.h"

/* Does the column take every record's value into account, as sum, min, max and union do? */
static inline bool
hm_rule_combines(const HmRule *rule, AttrNumber attnum)
{
	HmColumnMerge how = rule->column_merge ? rule->column_merge[attnum - 1] : HM_COLUMN_PLAIN;

	return how != HM_COLUMN_PLAIN && how != HM_COLUMN_FIRST && how != HM_COLUMN_LAST;
}

/*
 * Replace one key's records, given in arrival order, by a few that merge to the same row, whatever
 * other records come among them.  None of these or those may be a delete event.  Returns how many
 * are left, still in order.  Their tuples are new, in the current memory context.
 */
extern int hm_condense(HmMerger *merger, HmRecord *records, int nrecords);

#endif
