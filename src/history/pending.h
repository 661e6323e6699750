/*
 * pending.h
 *	  The keys that have a pending record in a range of instants.
 */
#ifndef HM_PENDING_H
#define HM_PENDING_H

#include "read/group.h"
#include "storage/history.h"

typedef struct HmPendingKeys HmPendingKeys;

/*
 * It lives in a child of the current memory context.  The reader must stay open until the end.
 *
 * With 'only_to_compare', a key's state may lack all but the key and the ordering columns.  It is
 * then certain to differ in those from any row that replaces it.
 */
extern HmPendingKeys *hm_pending_keys_begin(HmReader *reader, const HmHistoryRange *range,
											bool only_to_compare);

/*
 * All the entries of the next such key, in key order, or NULL.  They last until the next call.  If
 * the range names keys, each of those is returned, whether or not anything is pending for it.
 */
extern HmGroup *hm_pending_keys_next(HmPendingKeys *pending);
extern void hm_pending_keys_end(HmPendingKeys *pending);

#endif
