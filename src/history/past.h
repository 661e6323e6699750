/*
 * past.h
 *	  A table as it was at an instant: its base, with later events undone and earlier records
 *	  merged.
 */
#ifndef HM_PAST_H
#define HM_PAST_H

#include "read/merged.h"

typedef struct HmPastKey
{
	const Datum *key;
	HeapTuple base;	  /* its version in the base now, or NULL */
	bool is_in_state; /* that row, and not in the heap */
	ItemPointerData base_root;

	HeapTuple row;		  /* at the instant, or NULL */
	bool has_other_marks; /* stored events have changed its marks since */
	List *marks;		  /* at the instant, if has_other_marks */
} HmPastKey;

/*
 * Visit, in key order, each key whose row or marks at the instant may differ from the stored ones.
 * The caller has checked that the instant is retained.  The visitor runs in a memory context that
 * is reset afterwards.
 */
extern void hm_visit_past(HmReader *reader, HmInstant instant,
						  void (*visit)(const HmPastKey *past, void *arg), void *arg);

typedef struct HmPastScan HmPastScan;

/* The snapshot must stay registered.  A row lasts until the next call; NULL ends the scan. */
extern HmPastScan *hm_past_scan_begin(Relation rel, HmInstant instant, Snapshot snapshot);
extern TupleTableSlot *hm_past_scan_next(HmPastScan *scan);
extern void hm_past_scan_end(HmPastScan *scan);

#endif
