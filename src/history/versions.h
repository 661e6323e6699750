/*
 * versions.h
 *	  All that is retained about one key, judged against the row that it has now.
 */
#ifndef HM_VERSIONS_H
#define HM_VERSIONS_H

#include "merge/judge.h"
#include "storage/commits.h"

typedef struct HmVersion
{
	HmInstant instant; /* HM_INSTANT_NONE for the state before the first event that is retained */
	const char *action;
	HeapTuple record; /* what was sent or written; for a deletion, the row that went */
	HmJudgement judgement;

	/* The key's row before and after it, or NULL */
	HeapTuple before;
	HeapTuple after;
	bool is_delete_event;
} HmVersion;

/*
 * A list of HmVersion in arrival order, in the current memory context.  'leaves' are one table with
 * a key or, if that is global, several, and the caller has them locked.  The rows have the columns
 * of the first.  They need not keep history: then only the stored state and the pending records are
 * listed.
 */
extern List *hm_versions(List *leaves, const Datum *key, Snapshot snapshot);

#endif
