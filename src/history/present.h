/*
 * present.h
 *	  One key's row and marks, with its pending records merged in.
 */
#ifndef HM_PRESENT_H
#define HM_PRESENT_H

#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "read/outcome.h"

/*
 * Copies of them as an MVCC snapshot sees them, in the current memory context.  The table is locked
 * and has a key.  It may be temporary or unlogged.
 */
extern HmReplay hm_present_state(Relation rel, const Datum *key, Snapshot snapshot);

#endif
