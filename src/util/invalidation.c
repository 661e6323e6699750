/*
 * invalidation.c
 *	  Passing a relcache invalidation on to the library's callbacks.
 */
#include "postgres.h"

#include "util/invalidation.h"

static RelcacheCallbackFunction callbacks[8];
static size_t ncallbacks = 0;

static void
call_all(Datum arg, Oid relid)
{
	for (size_t i = 0; i < ncallbacks; i++)
		callbacks[i](arg, relid);
}

void
hm_on_relcache_invalidation(RelcacheCallbackFunction callback)
{
	if (ncallbacks == lengthof(callbacks))
		elog(ERROR, "too many relcache callbacks");
	if (ncallbacks == 0)
		CacheRegisterRelcacheCallback(call_all, (Datum) 0);
	callbacks[ncallbacks++] = callback;
}
