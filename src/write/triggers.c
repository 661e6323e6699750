/*
 * triggers.c
 *	  Calling the executor's routines for AFTER triggers, with copies of the triggers to choose by.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/tupconvert.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "rule/rule.h"
#include "table/cache.h"
#include "write/triggers.h"

/*
 * The table stays open until hm_end_executor_state().  A partition gets only its map to 'root': the
 * executor would look a root up in the range table, and there is none.
 */
static ResultRelInfo *
open_result(EState *estate, Oid relid, ResultRelInfo *root)
{
	ResultRelInfo *result = makeNode(ResultRelInfo);

	InitResultRelInfo(result, table_open(relid, RowExclusiveLock), 0, NULL, 0);
	if (root != NULL)
		result->ri_ChildToRootMap = convert_tuples_by_name(
			RelationGetDescr(result->ri_RelationDesc), RelationGetDescr(root->ri_RelationDesc));
	result->ri_ChildToRootMapValid = true;
	estate->es_trig_target_relations = lappend(estate->es_trig_target_relations, result);
	return result;
}

static TupleTableSlot *
fetch_version(EState *estate, Relation rel, ItemPointer tid)
{
	TupleTableSlot *slot = table_slot_create(rel, &estate->es_tupleTable);

	if (!table_tuple_fetch_row_version(rel, tid, SnapshotAny, slot))
		elog(ERROR, "could not fetch the new row of \"%s\"", RelationGetRelationName(rel));
	return slot;
}

bool
hm_trigger_is_for_constraint(const Trigger *trigger)
{
	return trigger->tgfoid == F_UNIQUE_KEY_RECHECK ||
		   RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_NONE;
}

/*
 * Turn off the triggers that the writer has queued.  An upsert sets every column but the key's and
 * the insert-only ones, so a trigger for UPDATE OF any other is one for every update.
 */
static void
choose_users_triggers(ResultRelInfo *result)
{
	Relation rel = result->ri_RelationDesc;
	TriggerDesc *triggers = result->ri_TrigDesc;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];
		const HmRule *rule = NULL;

		if (hm_trigger_is_for_constraint(trigger))
			trigger->tgenabled = TRIGGER_DISABLED;
		if (trigger->tgnattr > 0)
			rule = hm_is_table(rel) ? hm_table_get(rel)->rule : hm_rule_of_table(rel);
		for (int j = 0; rule != NULL && j < trigger->tgnattr; j++)
			if (!hm_rule_is_key(rule, trigger->tgattr[j]) &&
				!hm_rule_is_insert_only(rule, trigger->tgattr[j]))
				trigger->tgnattr = 0;
	}
}

static bool
is_within(Oid relid, Oid named)
{
	return relid == named || (get_rel_relispartition(relid) &&
							  list_member_oid(get_partition_ancestors(relid), named));
}

static bool
has_triggers(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	bool found = rel->trigdesc != NULL;

	table_close(rel, NoLock);
	return found;
}

/* One operation on a table.  'before' or 'after' is NULL if there is no such version. */
static void
queue_for(Oid named, Oid relid, ItemPointer before, ItemPointer after)
{
	CmdType operation = before == NULL ? CMD_INSERT : after == NULL ? CMD_DELETE : CMD_UPDATE;
	TransitionCaptureState *capture;
	TupleTableSlot *slot = NULL;
	ResultRelInfo *root;
	ResultRelInfo *leaf;
	EState *estate;

	if (!has_triggers(named) && !has_triggers(relid))
		return;
	estate = CreateExecutorState();
	root = leaf = open_result(estate, is_within(relid, named) ? named : relid, NULL);
	choose_users_triggers(root);
	if (RelationGetRelid(root->ri_RelationDesc) != relid)
	{
		leaf = open_result(estate, relid, root);
		choose_users_triggers(leaf);
	}
	capture = MakeTransitionCaptureState(root->ri_TrigDesc, RelationGetRelid(root->ri_RelationDesc),
										 operation);
	if (after != NULL)
		slot = fetch_version(estate, leaf->ri_RelationDesc, after);

	/* A statement trigger that is queued again gives up its earlier place. */
	if (operation == CMD_INSERT)
		ExecARInsertTriggers(estate, leaf, slot, NIL, capture);
	else if (operation == CMD_UPDATE)
	{
		ExecARUpdateTriggers(estate, leaf, NULL, NULL, before, NULL, slot, NIL, capture, false);
		ExecASUpdateTriggers(estate, root, capture);
	}
	else
	{
		ExecARDeleteTriggers(estate, leaf, before, NULL, capture, false);
		ExecASDeleteTriggers(estate, root, capture);
	}
	hm_end_executor_state(estate);
}

void
hm_queue_outcome_triggers(Oid named, HmVersionPlace before, HmVersionPlace after)
{
	if (before.relid == after.relid)
	{
		queue_for(named, before.relid, &before.tid, &after.tid);
		return;
	}
	if (OidIsValid(before.relid))
		queue_for(named, before.relid, &before.tid, NULL);
	if (OidIsValid(after.relid))
		queue_for(named, after.relid, NULL, &after.tid);
}

/* Leave on only the triggers of foreign keys that point at this very table.  Is there one? */
static bool
choose_own_foreign_keys(TriggerDesc *triggers)
{
	bool found = false;

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgisclone || RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_PK)
			trigger->tgenabled = TRIGGER_DISABLED;
		else
			found = true;
	}
	return found;
}

void
hm_queue_move_triggers(HmVersionPlace before, HmVersionPlace after)
{
	List *ancestors = get_partition_ancestors(before.relid);
	EState *estate = CreateExecutorState();
	ListCell *cell;

	foreach (cell, ancestors)
	{
		ResultRelInfo *parent = open_result(estate, lfirst_oid(cell), NULL);
		ResultRelInfo *target;

		if (!choose_own_foreign_keys(parent->ri_TrigDesc))
			continue;
		if (lnext(ancestors, cell) != NULL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot move a row out of partition \"%s\"", get_rel_name(before.relid)),
					errdetail("A foreign key points at \"%s\", which is itself a partition.",
							  RelationGetRelationName(parent->ri_RelationDesc)));
		target = open_result(estate, after.relid, parent);
		ExecARUpdateTriggers(
			estate, parent, open_result(estate, before.relid, parent), target, &before.tid, NULL,
			fetch_version(estate, target->ri_RelationDesc, &after.tid), NIL, NULL, true);
	}
	hm_end_executor_state(estate);
}

void
hm_queue_delete_triggers(HmVersionPlace deleted, List *except, bool moves)
{
	EState *estate = CreateExecutorState();
	ResultRelInfo *leaf = open_result(estate, deleted.relid, NULL);

	for (int i = 0; leaf->ri_TrigDesc != NULL && i < leaf->ri_TrigDesc->numtriggers; i++)
	{
		Trigger *trigger = &leaf->ri_TrigDesc->triggers[i];

		if (!hm_trigger_is_for_constraint(trigger) || list_member_oid(except, trigger->tgoid))
			trigger->tgenabled = TRIGGER_DISABLED;
	}
	ExecARDeleteTriggers(estate, leaf, &deleted.tid, NULL, NULL, moves);
	hm_end_executor_state(estate);
}

/* Does the trigger check a referencing row, for a foreign key that all rows are known to meet? */
static bool
checks_valid_reference(const Trigger *trigger)
{
	HeapTuple constraint;
	bool is_valid;

	if (trigger->tgfoid != F_RI_FKEY_CHECK_INS)
		return false;
	constraint = SearchSysCache1(CONSTROID, ObjectIdGetDatum(trigger->tgconstraint));
	if (!HeapTupleIsValid(constraint))
		elog(ERROR, "cache lookup failed for constraint %u", trigger->tgconstraint);
	is_valid = ((Form_pg_constraint) GETSTRUCT(constraint))->convalidated;
	ReleaseSysCache(constraint);
	return is_valid;
}

void
hm_queue_reference_checks(HmVersionPlace version)
{
	EState *estate = CreateExecutorState();
	ResultRelInfo *leaf = open_result(estate, version.relid, NULL);

	for (int i = 0; leaf->ri_TrigDesc != NULL && i < leaf->ri_TrigDesc->numtriggers; i++)
		if (!checks_valid_reference(&leaf->ri_TrigDesc->triggers[i]))
			leaf->ri_TrigDesc->triggers[i].tgenabled = TRIGGER_DISABLED;
	ExecARInsertTriggers(estate, leaf, fetch_version(estate, leaf->ri_RelationDesc, &version.tid),
						 NIL, NULL);
	hm_end_executor_state(estate);
}

void
hm_end_executor_state(EState *estate)
{
	ExecCloseResultRelations(estate);
	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
}
