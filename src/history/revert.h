/*
 * revert.h
 *	  Making a table what it would be had one commit's records never been sent.
 */
#ifndef HM_REVERT_H
#define HM_REVERT_H

#include "history/span.h"

typedef struct HmReverted
{
	int64 rows_changed;
	int64 keys_left; /* alone, because something other than a record wrote them later */
} HmReverted;

/*
 * Revert a retained commit, unless that has been done.  The caller holds ExclusiveLock on the
 * span's tables, and fires the queued triggers of constraints.  Raises an error if the commit did
 * more than send records, and otherwise as hm_restore() does.
 */
extern HmReverted hm_revert(const HmSpan *span, HmInstant commit);

#endif
