/*
 * truncate_event.c
 *	  hudimerge.truncate_event() and hudimerge.truncated_at()
 *
 * The keys that have a row get a delete event each, and the others are covered by a floor: see
 * write/floor.h.  The lock keeps writers out, so that no record is missed by both.  Like TRUNCATE,
 * it is not subject to row security.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "api/json_row.h"
#include "api/named_table.h"
#include "api/owner_call.h"
#include "api/truncate_event.h"
#include "citus/forward.h"
#include "compat.h"
#include "table/activity.h"
#include "table/cache.h"
#include "util/to_jsonb.h"
#include "write/batch.h"
#include "write/floor.h"
#include "write/send.h"
#include "write/tombstone.h"
#include "write/triggers.h"

static void
check_rule(Relation rel, const HmRule *rule)
{
	const char *name = RelationGetRelationName(rel);

	hm_require_key(rel, rule->nkeys > 0);
	if (rule->mode != HM_EVENT_TIME)
		ereport(ERROR,
				(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				 errmsg("table \"%s\" does not merge by event time", name),
				 errdetail("A truncate event needs ordering columns."), errhint("Use TRUNCATE.")));
	if (!hm_rule_allows_deletes(rule))
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("the rule of table \"%s\" does not allow delete events", name),
						errdetail("Under event time they go neither with column_merge nor with "
								  "column_groups."),
						errhint("Use TRUNCATE or DELETE.")));
}

/* The user's ordering values, as a tuple of the table. */
static HeapTuple
read_ordering(Relation rel, const HmRule *rule, Jsonb *ordering)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(rule->desc, &TTSOpsVirtual);
	List *columns = NIL;
	HeapTuple tuple;

	for (int i = 0; i < rule->nordering; i++)
		columns = list_append_unique_int(columns, rule->ordering[i].attnum);
	hm_read_json_row(rel, columns, ordering, "truncate event", slot);
	tuple = ExecCopySlotHeapTuple(slot);
	ExecDropSingleTupleTableSlot(slot);
	hm_check_max_future(rule, tuple);
	return tuple;
}

/*
 * Does a key need the delete event?  A row that is newer than it may hold values of records that
 * are not, but only if it has column versions.
 */
static bool
is_affected(HmTable *table, HeapTuple floor, HeapTuple row, HeapTuple event)
{
	if (hm_lines_up_after(table->merger, floor, row))
		return true;

	/* The event has the key's value in an ordering column that is part of the key. */
	return hm_merger_keeps_versions(table->merger) &&
		   hm_compare_ordering(table->merger, event, floor) <= 0;
}

/* Send a delete event for each of a leaf's rows that the floor affects. */
static void
delete_rows(Relation leaf, Oid named, const HmStoredFloor *floor, EState *estate)
{
	HmTable *table = hm_table_get(leaf);
	HmMark tombstone = {HM_MARK_TOMBSTONE, .values = hm_tuple_of_floor(table->rule, floor)};
	TupleTableSlot *found;
	TupleTableSlot *event;
	HmSender *sender;
	Snapshot snapshot;
	TableScanDesc scan;

	if (hm_is_below_floor(table, tombstone.values))
		return;
	if (hm_table_keeps_history(table))
		hm_note_activity(table->relid, HM_ACTION_TRUNCATE, 0);

	/* Writers may have committed while the lock was awaited. */
	snapshot = RegisterSnapshot(GetLatestSnapshot());
	estate->es_output_cid = GetCurrentCommandId(true);
	sender = hm_sender_create(table, estate->es_output_cid, NULL);
	sender->named = named;
	found = table_slot_create(leaf, NULL);
	event = MakeSingleTupleTableSlot(RelationGetDescr(leaf), &TTSOpsHeapTuple);

	scan = table_beginscan(leaf, snapshot, 0, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, found))
	{
		MemoryContext caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(estate));
		HeapTuple row = ExecFetchSlotHeapTuple(found, false, NULL);
		Datum key[INDEX_MAX_KEYS];
		HeapTuple tuple;

		CHECK_FOR_INTERRUPTS();
		hm_key_extract(table->key, row, key);
		tuple = hm_event_of_tombstone(table, key, &tombstone);
		if (is_affected(table, tombstone.values, row, tuple))
		{
			MemoryContextSwitchTo(caller);
			hm_send(sender, leaf, ExecStoreHeapTuple(tuple, event, false), true, true);
			ExecClearTuple(event);
		}
		MemoryContextSwitchTo(caller);
		ResetPerTupleExprContext(estate);
	}
	table_endscan(scan);
	hm_batches_at_statement_end(table->relid, estate->es_output_cid);

	ExecDropSingleTupleTableSlot(event);
	ExecDropSingleTupleTableSlot(found);
	UnregisterSnapshot(snapshot);
}

/* Foreign keys are checked once all the leaves are done, as after one statement. */
static void
delete_from_leaves(Relation rel, const HmStoredFloor *floor)
{
	List *leaves = hm_open_leaves(rel, ExclusiveLock);
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	ListCell *cell;

	hm_refuse_foreign_partitions(rel);

	/* Its floor would drop the delete events that pass through it for the others' keys. */
	hm_refuse_part_of_global(rel, leaves, "send a truncate event to");
	AfterTriggerBeginQuery();
	foreach (cell, leaves)
	{
		CommandCounterIncrement();
		if (hm_table_has_key(hm_table_get(lfirst(cell))))
			delete_rows(lfirst(cell), RelationGetRelid(rel), floor, estate);
	}
	AfterTriggerEndQuery(estate);
	CommandCounterIncrement();

	MemoryContextSwitchTo(caller);
	hm_end_executor_state(estate);
	hm_close_leaves(leaves);
}

void
hm_truncate_event(Oid relid, Jsonb *ordering)
{
	char *name = get_rel_name(relid);
	HmStoredFloor floor;
	HeapTuple event;
	Relation rel;
	HmRule *rule;

	if (name != NULL && pg_class_aclcheck(relid, GetUserId(), ACL_TRUNCATE) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, name);
	PreventCommandDuringRecovery("truncate_event()");
	hm_side_require(HM_FLOORS, "truncate_event()");
	rel = hm_open_named_table(relid, ExclusiveLock);
	if (!rel->rd_islocaltemp)
		PreventCommandIfReadOnly("truncate_event()");
	rule = hm_rule_of_table(rel);
	check_rule(rel, rule);

	event = read_ordering(rel, rule, ordering);
	floor = hm_floor_of_tuple(rule, event, GetCurrentTransactionStartTimestamp());
	if (hm_is_sharded(relid))
	{
		TupleTableSlot *slot = MakeSingleTupleTableSlot(rule->desc, &TTSOpsHeapTuple);

		(void) hm_forward_object(relid, "truncate_event", ExecStoreHeapTuple(event, slot, false),
								 true);
		ExecDropSingleTupleTableSlot(slot);
	}
	else
	{
		delete_from_leaves(rel, &floor);
		hm_raise_floor(rule, &floor);
	}
	table_close(rel, NoLock);
}

PG_FUNCTION_INFO_V1(hm_sql_truncate_event);

Datum
hm_sql_truncate_event(PG_FUNCTION_ARGS)
{
	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the table and the ordering values must not be null")));
	hm_truncate_event(PG_GETARG_OID(0), PG_GETARG_JSONB_P(1));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(hm_sql_truncated_at);

Datum
hm_sql_truncated_at(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_table_to_read(PG_GETARG_OID(0));
	const HmRule *rule = hm_rule_of_table(rel);
	const HmStoredFloor *floor;
	bool isnull[INDEX_MAX_KEYS] = {0};
	Datum values[INDEX_MAX_KEYS];
	TupleDesc desc;

	if (hm_is_sharded(RelationGetRelid(rel)))
		return hm_forward(fcinfo, rel);
	floor = hm_floor_in_force(rule);
	table_close(rel, NoLock);
	if (floor == NULL)
		PG_RETURN_NULL();
	desc = CreateTemplateTupleDesc(rule->nordering);
	for (int i = 0; i < rule->nordering; i++)
	{
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), rule->desc, rule->ordering[i].attnum);
		values[i] = floor->values[i];
	}
	BlessTupleDesc(desc);
	PG_RETURN_JSONB_P(
		hm_row_to_jsonb(heap_copy_tuple_as_datum(heap_form_tuple(desc, values, isnull), desc)));
}
