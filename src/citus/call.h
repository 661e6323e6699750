/*
 * call.h
 *	  Running a query on a distributed table's shards, as part of this transaction.
 */
#ifndef HM_CITUS_CALL_H
#define HM_CITUS_CALL_H

#include "nodes/execnodes.h"

typedef struct HmShardCall
{
	Oid relid;

	/*
	 * A write reaches every placement of a shard, waits for a move, and commits in two phases.  It
	 * needs the DELETE privilege.  Any call needs SELECT on the distribution column.
	 */
	bool writes;

	/* A value of the distribution column, from hm_value_as_text(); NULL stands for all shards. */
	const char *value;

	/*
	 * A SELECT with one column, as a string for format().  Its first argument is the shard's
	 * qualified name, and the strings in 'arguments' follow.  Its search path is pg_catalog.
	 */
	const char *query;
	List *arguments;
} HmShardCall;

/* Gets one row's column as text, empty for NULL, in a memory context that is reset afterwards. */
typedef void (*HmShardRowReceiver)(const char *row, void *arg);

/* 'receive' may be NULL.  Raises the shards' errors. */
extern void hm_call_shards(const HmShardCall *call, HmShardRowReceiver receive, void *arg);

/* The same, but returns the rows, as strings in the current memory context. */
extern List *hm_ask_shards(const HmShardCall *call);

/* Add a row that came as text to a materializing function's result, whose descriptor is blessed. */
extern void hm_return_text_row(ReturnSetInfo *result, FmgrInfo *record_in, const char *row);

/* A value as text that another server reads back, whatever the two sessions' styles. */
extern char *hm_value_as_text(Oid type, Datum value);

/* A list of strings as a text[]. */
extern Datum hm_text_array(List *strings);

#endif
