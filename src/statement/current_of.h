/*
 * current_of.h
 *	  The cursor that WHERE CURRENT OF names.
 */
#ifndef HM_CURRENT_OF_H
#define HM_CURRENT_OF_H

#include "access/relscan.h"
#include "utils/snapshot.h"

/* The cursor's snapshot, if this is the running statement's scan for such a clause; or NULL. */
extern Snapshot hm_snapshot_of_cursor(TableScanDesc scan);

#endif
