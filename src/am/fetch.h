/*
 * fetch.h
 *	  Fetching rows by their TIDs.
 */
#ifndef HM_FETCH_H
#define HM_FETCH_H

#include "read/reader.h"

/* The work of the fetches into a slot, which is all that a TID scan shows of itself; or NULL. */
extern const HmReadCounts *hm_fetch_counts(const TupleTableSlot *slot);

#endif
