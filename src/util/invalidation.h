/*
 * invalidation.h
 *	  One relcache callback for the whole library.
 *
 * A backend has room for ten, and ends with FATAL beyond that.  PostgreSQL takes up to four in a
 * replication worker, and Citus takes five.
 */
#ifndef HM_INVALIDATION_H
#define HM_INVALIDATION_H

#include "utils/inval.h"

/* CacheRegisterRelcacheCallback(), with an argument of 0. */
extern void hm_on_relcache_invalidation(RelcacheCallbackFunction callback);

#endif
