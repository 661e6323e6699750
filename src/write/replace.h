/*
 * replace.h
 *	  Giving a key another row and other marks, without a merge.
 */
#ifndef HM_REPLACE_H
#define HM_REPLACE_H

#include "storage/event.h"

/*
 * Lock a key, fold what is pending for it, and set its row, which may be NULL, and its marks.  The
 * caller has validated the row.  With history, one event of this kind says what was replaced; with
 * HM_EVENT_NONE there is none, not even for the pending records.
 *
 * It is a command of its own, and queues the triggers of foreign keys, so the caller has begun a
 * query for those.  Returns whether the key had a row, marks or pending records.
 *
 * If 'deleted' is given and a version is deleted, it is set to that, whose triggers are not queued.
 */
extern bool hm_replace_key(Relation rel, const Datum *key, HeapTuple row, List *marks,
						   HmEventKind kind, ItemPointer deleted);

#endif
