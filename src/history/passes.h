/*
 * passes.h
 *	  Reading a range of commits in passes, so that the first rows cost little.
 *
 * Events must be sorted by key before any of them means something.  A reader that may be stopped
 * early therefore starts with a few commits from one end of its range, and takes eight times as
 * many records in each further pass.
 */
#ifndef HM_PASSES_H
#define HM_PASSES_H

#include "utils/snapshot.h"

#include "storage/history.h"

#define HM_FIRST_PASS_RECORDS 256
#define HM_PASS_GROWTH 8

/* The first commit in the range by which it has that many records; or else its 'until'. */
extern HmInstant hm_instant_after_records(Oid relid, const HmHistoryRange *range, int64 records,
										  Snapshot snapshot);

/*
 * For readers whose every pass begins at the same end of the range, and so reads again what the
 * last one did.  Narrow 'range' to its first commits, or its last, that have '*records' records,
 * and set that for the next pass.  Returns false, and changes nothing, unless that is a small part
 * of the range.  So all passes together cost little more than the last.
 */
extern bool hm_narrow_to_pass(Oid relid, HmHistoryRange *range, bool from_the_end, int64 *records,
							  Snapshot snapshot);

#endif
