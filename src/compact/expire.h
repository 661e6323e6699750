/*
 * expire.h
 *	  Dropping tombstones that are older than tombstone_retention.
 */
#ifndef HM_EXPIRE_H
#define HM_EXPIRE_H

#include "datatype/timestamp.h"
#include "utils/relcache.h"

extern bool hm_has_expired_tombstones(Relation rel);

/*
 * Drop up to 'limit', passing over keys that are locked.  Returns whether it reached the limit. The
 * caller holds the compaction lock.
 */
extern bool hm_expire_tombstones(Relation rel, int64 limit);

/*
 * A round expires those of the bottom runs as it writes them: the ones sent by the time that this
 * returns, which may be DT_NOBEGIN.  Call it before the round's snapshot is taken.
 */
extern TimestampTz hm_begin_expiry_in_bottom(Relation rel);

#endif
