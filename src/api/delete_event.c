/*
 * delete_event.c
 *	  hudimerge.delete_event()
 *
 * The record is not a whole row, so it is not checked against the table's constraints, other than
 * partition bounds, and it fires the user's triggers only under report = outcome.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/partition.h"
#include "commands/trigger.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"

#include "api/delete_event.h"
#include "api/json_row.h"
#include "api/named_table.h"
#include "citus/forward.h"
#include "compat.h"
#include "table/cache.h"
#include "write/send.h"
#include "write/triggers.h"

/* The columns that a delete event must have: those of the key, and the ordering columns. */
static List *
columns_of_event(const HmRule *rule)
{
	List *columns = NIL;

	for (int i = 0; i < rule->nkeys; i++)
		columns = list_append_unique_int(columns, rule->key[i]);
	for (int i = 0; i < rule->nordering; i++)
		columns = list_append_unique_int(columns, rule->ordering[i].attnum);
	return columns;
}

/* Convert the event to the leaf's columns, and send it under the named table's row security. */
static void
send_to(Relation leaf, Relation named, TupleTableSlot *event, EState *estate)
{
	AttrMap *map = hm_attribute_map(RelationGetDescr(named), RelationGetDescr(leaf));
	TupleTableSlot *slot = table_slot_create(leaf, &estate->es_tupleTable);
	HmPolicy *policy = hm_policy_create(leaf, RelationGetRelid(named), GetUserId());
	HmSender *sender = hm_sender_create(hm_table_get(leaf), estate->es_output_cid, policy);

	sender->named = RelationGetRelid(named);
	execute_attr_map_slot(map, event, slot);
	hm_send(sender, leaf, slot, false, true);
}

/*
 * An event for a global key finds the key's partition from any other.  If it has none, the
 * tombstone is best kept by one that will not be dropped soon: the DEFAULT partition or the newest.
 */
Relation
hm_open_leaf_for_deletes(Relation rel)
{
	List *leaves = hm_open_leaves(rel, RowExclusiveLock);
	Relation chosen = NULL;
	ListCell *cell;

	foreach (cell, leaves)
	{
		Relation leaf = lfirst(cell);

		if (chosen == NULL || RelationGetRelid(leaf) > RelationGetRelid(chosen))
			chosen = leaf;
		if (RelationGetRelid(leaf) == get_default_partition_oid(RelationGetRelid(rel)))
		{
			chosen = leaf;
			break;
		}
	}
	if (chosen == NULL || !hm_table_has_key(hm_table_get(chosen)))
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("table \"%s\" has no partition for the delete event",
					   RelationGetRelationName(rel)));
	hm_close_leaves(list_delete_ptr(leaves, chosen));
	return chosen;
}

static void
send_to_any(Relation rel, TupleTableSlot *event, EState *estate)
{
	Relation leaf = hm_open_leaf_for_deletes(rel);

	send_to(leaf, rel, event, estate);
	table_close(leaf, NoLock);
}

/* Send the event to its partition.  Tuple routing needs a ModifyTableState, so fake one. */
static void
route_and_send(Relation rel, TupleTableSlot *event, EState *estate)
{
	ResultRelInfo *root = makeNode(ResultRelInfo);
	ModifyTableState *modify = makeNode(ModifyTableState);
	PartitionTupleRouting *routing;

	InitResultRelInfo(root, rel, 0, NULL, 0);
	if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
	{
		if (rel->rd_rel->relispartition)
			ExecPartitionCheck(root, event, estate, true);
		send_to(rel, rel, event, estate);
		return;
	}

	modify->ps.state = estate;
	modify->operation = CMD_INSERT;
	modify->resultRelInfo = modify->rootResultRelInfo = root;
	routing = ExecSetupPartitionTupleRouting(estate, rel);
	send_to(ExecFindPartition(modify, root, routing, event, estate)->ri_RelationDesc, rel, event,
			estate);
	ExecCleanupTupleRouting(modify, routing);
	estate->es_tuple_routing_result_relations = NIL;
}

static void
check_rule(Relation rel, const HmRule *rule)
{
	hm_require_key(rel, rule->nkeys > 0);
	if (!hm_rule_allows_deletes(rule))
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the rule of table \"%s\" does not allow delete events",
					RelationGetRelationName(rel)),
			 errdetail(
				 "They go neither with column_merge or column_groups under event time, nor with on_tie = 'first' under commit time."),
			 errhint("Use DELETE.")));
}

void
hm_check_delete_rights(Relation rel, const HmRule *rule)
{
	if (!rule->insert_is_enough &&
		pg_class_aclcheck(RelationGetRelid(rel), GetUserId(), ACL_DELETE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, RelationGetRelationName(rel));
}

PG_FUNCTION_INFO_V1(hm_sql_delete_event);

Datum
hm_sql_delete_event(PG_FUNCTION_ARGS)
{
	Oid relid;
	Relation rel;
	HmRule *rule;
	EState *estate;
	TupleTableSlot *event;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the table and the record must not be null")));
	relid = PG_GETARG_OID(0);
	if (get_rel_name(relid) != NULL &&
		pg_class_aclcheck(relid, GetUserId(), ACL_DELETE | ACL_INSERT) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, get_rel_name(relid));
	rel = hm_open_named_table(relid, RowExclusiveLock);
	if (!rel->rd_islocaltemp)
		PreventCommandIfReadOnly("delete_event()");
	rule = hm_is_table(rel) && hm_table_has_key(hm_table_get(rel)) ? hm_table_get(rel)->rule
																   : hm_rule_of_table(rel);
	hm_check_delete_rights(rel, rule);
	check_rule(rel, rule);

	estate = CreateExecutorState();
	event = ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsVirtual);
	hm_read_json_row(rel, columns_of_event(rule), PG_GETARG_JSONB_P(1), "delete event", event);

	/* A command of its own, as if the caller had run an INSERT. */
	CommandCounterIncrement();
	estate->es_output_cid = GetCurrentCommandId(true);
	AfterTriggerBeginQuery();
	if (hm_is_sharded(relid))
		(void) hm_forward_object(relid, "delete_event", event, false);
	else
		(rule->key_is_global ? send_to_any : route_and_send)(rel, event, estate);
	AfterTriggerEndQuery(estate);
	CommandCounterIncrement();

	hm_end_executor_state(estate);
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}
