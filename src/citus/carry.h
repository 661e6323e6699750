/*
 * carry.h
 *	  Carrying marks and floors into and out of a distributed table, as rows of dumped_marks.
 */
#ifndef HM_CITUS_CARRY_H
#define HM_CITUS_CARRY_H

#include "nodes/execnodes.h"

#include "compat.h"
#include "rule/types.h"

/* Can a record be a delete event by its values? */
extern bool hm_rule_has_delete_column(const HmRule *rule);

/* Can a record say nothing about some columns, by a NULL in the one that orders them? */
extern bool hm_rule_has_groups(const HmRule *rule);

/* Raise the error for stored rows that would be lost or changed if they were sent as records. */
extern HM_NORETURN void hm_refuse_uncopyable_rows(Oid relid, const char *verb, const char *hint);

/* Citus has just copied a table's local rows to its new shards.  Send its marks after them. */
extern void hm_carry_to_shards(Oid relid);

/*
 * Citus has copied a table's rows to the one that will replace it, which has no key yet.  Give that
 * the marks and the rejected records too.  Either table may be distributed.
 */
extern void hm_carry_to_successor(Oid relid, Oid successor);

/* Add the shards' marks and floor to a result of type dumped_marks, under the table's own name. */
extern void hm_dump_shards(Oid relid, ReturnSetInfo *result);

/* Restore one row of dumped_marks, a mark or a floor, on the shards that it is for. */
extern void hm_restore_on_shards(Oid relid, HeapTuple row, TupleDesc desc);

/* The same for the text of an array of such rows. */
extern void hm_spread_marks(Oid relid, const char *marks);

/*
 * For a shard, named by format()'s first argument: a query that prepares it for marks, if it has
 * any of its own or if the second argument is true.
 */
#define HM_CLEAR_MARKS_QUERY                                                                       \
	"SELECT hudimerge.clear_marks(%1$L) "                                                          \
	"WHERE %2$L OR EXISTS (SELECT FROM hudimerge.local_marks(%1$L))"

#endif
