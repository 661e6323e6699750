/*
 * forget.c
 *	  hudimerge.forget()
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"

#include "api/json_key.h"
#include "api/json_row.h"
#include "api/named_table.h"
#include "api/owner_call.h"
#include "citus/forward.h"
#include "history/forget.h"
#include "rule/rule.h"
#include "storage/rejected.h"

static bool
forget_on_shard(Relation rel, Jsonb *key)
{
	const HmRule *rule = hm_rule_of_table(rel);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(rule->desc, &TTSOpsVirtual);
	List *columns = NIL;

	hm_require_key(rel, rule->nkeys > 0);
	for (int i = 0; i < rule->nkeys; i++)
		columns = lappend_int(columns, rule->key[i]);
	hm_read_json_row(rel, columns, key, "key", slot);
	return strcmp(hm_forward_object(RelationGetRelid(rel), "forget", slot, false), "true") == 0;
}

PG_FUNCTION_INFO_V1(hm_sql_forget);

Datum
hm_sql_forget(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_to_change(fcinfo, "forget", RowExclusiveLock);
	List *leaves = NIL;
	List *holders = NIL;
	List *keys = NIL;
	bool found = false;
	ListCell *leaf;
	ListCell *key;

	if (PG_ARGISNULL(1))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the key must not be null")));
	hm_refuse_row_security(rel, "forget a key of");
	if (hm_is_sharded(RelationGetRelid(rel)))
		found = forget_on_shard(rel, PG_GETARG_JSONB_P(1));
	else
		leaves = hm_open_leaves(rel, RowExclusiveLock);

	/* The key's history would stay in the other partitions, and restore() could bring it back. */
	hm_refuse_part_of_global(rel, leaves, "forget a key in");
	foreach (leaf, leaves)
	{
		Datum *values = palloc(INDEX_MAX_KEYS * sizeof(Datum));

		if (!hm_leaf_may_have_key(lfirst(leaf),
								  hm_read_json_key(lfirst(leaf), PG_GETARG_JSONB_P(1), values)))
			continue;
		hm_lock_to_forget(lfirst(leaf));
		holders = lappend(holders, lfirst(leaf));
		keys = lappend(keys, values);
	}

	AfterTriggerBeginQuery();
	forboth (leaf, holders, key, keys)
		found |= hm_forget_key(lfirst(leaf), lfirst(key));
	hm_fire_queued_triggers();
	found |= hm_forget_rejected(RelationGetRelid(rel), PG_GETARG_JSONB_P(1));
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	PG_RETURN_BOOL(found);
}
