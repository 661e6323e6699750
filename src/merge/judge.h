/*
 * judge.h
 *	  Why each of a key's records is, or is not, its row.
 */
#ifndef HM_JUDGE_H
#define HM_JUDGE_H

#include "merge/merge.h"

typedef struct HmJudgement
{
	bool won; /* it is the last record in the line, or the delete event that left no row */
	const char *reason;
} HmJudgement;

/*
 * Merge one key's records, and return a palloc'd array with a judgement for each.  Raises whatever
 * hm_merge_record() does.
 *
 * Records come in arrival order.  The first 'nstored' stand for the stored state: the tombstone
 * among 'marks', with that mark's own tuple, and then the row.
 */
extern HmJudgement *hm_judge_records(HmMerger *merger, List *marks, const HmRecord *records,
									 int nstored, int nrecords);

#endif
