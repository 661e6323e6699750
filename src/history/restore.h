/*
 * restore.h
 *	  Taking a table back to an instant, by writing the rows and marks that it had then.
 */
#ifndef HM_RESTORE_H
#define HM_RESTORE_H

#include "history/span.h"

/*
 * The caller keeps out whoever writes or locks rows, and fires the queued triggers of constraints.
 * Returns how many rows changed.
 */
extern int64 hm_restore(const HmSpan *span, HmInstant instant);

#endif
