/*
 * forward.h
 *	  The SQL functions, called on a distributed table.
 */
#ifndef HM_CITUS_FORWARD_H
#define HM_CITUS_FORWARD_H

#include "executor/tuptable.h"
#include "fmgr.h"
#include "utils/relcache.h"

/* Is it a hudimerge table, or a partitioned one with a rule, whose rows are in shards? */
extern bool hm_is_sharded(Oid relid);

/*
 * Make the running SQL function's call on every shard, and return its result.  The function must
 * be one that forward.c lists, and the caller has checked the arguments and the rights.  Closes the
 * table, and keeps its lock.
 */
extern Datum hm_forward(FunctionCallInfo fcinfo, Relation rel);

/*
 * Call hudimerge.function(shard, object) on the one shard of a row's key, or on all.  The object
 * has the row's values that are not NULL.  Returns a shard's result as text.
 */
extern char *hm_forward_object(Oid relid, const char *function, TupleTableSlot *row, bool to_all);

/* Raise an error that names 'function' if the table is distributed: it deals in instants. */
extern void hm_refuse_instants(Oid relid, const char *function);

#endif
