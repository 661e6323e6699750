/*
 * periods.h
 *	  The rows that keys have had, each with the commits that began and ended it.
 */
#ifndef HM_PERIODS_H
#define HM_PERIODS_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

#include "storage/history.h"

typedef struct HmPeriod
{
	TupleTableSlot *row;
	HmInstant from; /* the range's 'after', if the key had the row by then */
	HmInstant to;	/* HM_INSTANT_NONE if the key still had it at the range's 'until' */
} HmPeriod;

typedef struct HmPeriods HmPeriods;

/*
 * Read the periods of a leaf table that began in a range and, with 'earlier_too', those under way
 * at its start.  'in_passes' makes the first ones cheap: see passes.h.  The caller has the table
 * locked, and 'snapshot' is its span's.  The result lives in a child of the current memory context.
 */
extern HmPeriods *hm_periods_begin(Relation rel, const HmHistoryRange *range, Snapshot snapshot,
								   bool earlier_too, bool in_passes);

/* Fill in the next period, in no order, or return false.  Its row lasts until the next call. */
extern bool hm_periods_next(HmPeriods *periods, HmPeriod *period);
extern void hm_periods_end(HmPeriods *periods);

#endif
