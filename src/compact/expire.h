/*
 * expire.h
 *	  Dropping tombstones that are older than tombstone_retention.
 */
#ifndef HM_EXPIRE_H
#define HM_EXPIRE_H

#include "utils/relcache.h"

extern bool hm_has_expired_tombstones(Relation rel);

/* Drop up to 'limit', passing over keys that are locked.  The caller holds the compaction lock. */
extern void hm_expire_tombstones(Relation rel, int64 limit);

#endif
