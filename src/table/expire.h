/*
 * expire.h
 *	  Dropping tombstones that are older than tombstone_retention.
 */
#ifndef HM_EXPIRE_H
#define HM_EXPIRE_H

#include "utils/relcache.h"

extern bool hm_has_expired_tombstones(Relation rel);

/*
 * Drop up to 'limit' of them, passing over keys that are locked.  Returns whether it stopped at the
 * limit.  The caller holds the compaction lock.
 */
extern bool hm_expire_tombstones(Relation rel, int64 limit);

#endif
