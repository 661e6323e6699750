/*
 * writer.c
 *	  Writing the base through heap's own routines.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "catalog/index.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/nodeModifyTable.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "rule/constraint_read.h"
#include "storage/side_table.h"
#include "table/cache.h"
#include "table/key_index.h"
#include "write/spool.h"
#include "write/triggers.h"
#include "write/writer.h"

void
hm_writer_begin(HmWriter *writer, Relation rel, HmTable *table, bool queue_triggers)
{
	*writer = (HmWriter){.rel = rel, .table = table, .queue_triggers = queue_triggers};
	writer->context = CurrentMemoryContext;
}

/*
 * Disable all triggers in our copy but those of foreign keys and deferred constraints.  Users'
 * triggers fire for the records that are sent, not for the writes that merge them.
 */
static void
keep_constraint_triggers(TriggerDesc *triggers)
{
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
		if (!hm_trigger_is_for_constraint(&triggers->triggers[i]))
			triggers->triggers[i].tgenabled = TRIGGER_DISABLED;
}

void
hm_skip_rule_constraint(ResultRelInfo *result, EState *estate)
{
	Relation rel = result->ri_RelationDesc;

	if (rel->rd_rel->relchecks == 1 && hm_has_rule_constraint(rel))
		result->ri_CheckConstraintExprs =
			MemoryContextAllocZero(estate->es_query_cxt, sizeof(ExprState *));
}

/* On first use, lock the table for writing, open its indexes and make the executor state. */
static void
prepare(HmWriter *writer)
{
	MemoryContext caller;
	ResultRelInfo *result;

	if (writer->estate != NULL)
		return;

	/* SELECT FOR UPDATE can get here, and its own lock does not keep CREATE INDEX out. */
	LockRelationOid(RelationGetRelid(writer->rel), RowExclusiveLock);

	caller = MemoryContextSwitchTo(writer->context);
	writer->estate = CreateExecutorState();
	MemoryContextSwitchTo(writer->estate->es_query_cxt);
	writer->result = result = makeNode(ResultRelInfo);
	InitResultRelInfo(result, writer->rel, 0, NULL, 0);
	keep_constraint_triggers(result->ri_TrigDesc);
	hm_skip_rule_constraint(result, writer->estate);
	writer->slot =
		ExecInitExtraTupleSlot(writer->estate, RelationGetDescr(writer->rel), &TTSOpsHeapTuple);

	/* The key's uniqueness is already settled, so the executor is left the other indexes only. */
	ExecOpenIndices(result, false);
	for (int i = 0; i < result->ri_NumIndices; i++)
	{
		IndexInfo *info = result->ri_IndexRelationInfo[i];

		if (!info->ii_ReadyForInserts ||
			!hm_index_is_key(writer->table, result->ri_IndexRelationDescs[i]))
			continue;
		writer->key_indexes = lappend_int(writer->key_indexes, i);
		info->ii_ReadyForInserts = false;
	}
	if (writer->key_indexes == NIL && !writer->table->rule->key_is_global)
		elog(ERROR, "primary key of \"%s\" has gone", RelationGetRelationName(writer->rel));
	MemoryContextSwitchTo(caller);
}

/* Put a row in the writer's slot.  This frees the previous row's per-tuple memory. */
static TupleTableSlot *
load(HmWriter *writer, HeapTuple row)
{
	prepare(writer);
	ResetPerTupleExprContext(writer->estate);
	ExecStoreHeapTuple(row, writer->slot, false);
	writer->slot->tts_tableOid = RelationGetRelid(writer->rel);
	return writer->slot;
}

static void
check_domain(TupleTableSlot *slot, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, attnum - 1);
	bool isnull;
	Datum value = slot_getattr(slot, attnum, &isnull);

	if (!column->attisdropped && DomainHasConstraints(column->atttypid))
		domain_check(value, isnull, column->atttypid, NULL, NULL);
}

/* A group that no record has spoken of holds defaults, which were never cast to their domains. */
static void
check_silent_groups(const HmRule *rule, TupleTableSlot *slot)
{
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		AttrNumber group = hm_rule_group_of(rule, attnum);

		if (group != InvalidAttrNumber && slot_attisnull(slot, group))
			check_domain(slot, attnum);
	}
}

HeapTuple
hm_writer_validate(HmWriter *writer, HeapTuple row)
{
	TupleConstr *constraints = RelationGetDescr(writer->rel)->constr;
	TupleTableSlot *slot = load(writer, row);

	if (writer->table->rule->column_group != NULL && !writer->table->groups_take_blanks)
		check_silent_groups(writer->table->rule, slot);
	if (constraints != NULL && constraints->has_generated_stored)
	{
		ExecComputeStoredGenerated(writer->result, writer->estate, slot, CMD_INSERT);
		row = ExecCopySlotHeapTuple(slot);
	}
	if (constraints != NULL)
		ExecConstraints(writer->result, slot, writer->estate);
	return row;
}

HeapTuple
hm_writer_validate_old_row(HmWriter *writer, HeapTuple row)
{
	TupleDesc desc = RelationGetDescr(writer->rel);

	row = hm_writer_validate(writer, row);
	if (writer->rel->rd_rel->relispartition)
		ExecPartitionCheck(writer->result, writer->slot, writer->estate, true);
	for (AttrNumber attnum = 1; attnum <= desc->natts; attnum++)
		check_domain(writer->slot, attnum);
	return row;
}

void
hm_writer_insert(HmWriter *writer, HeapTuple row, CommandId cid, HmNewVersion *version)
{
	TupleTableSlot *slot = load(writer, row);

	hm_note_write(writer->table->relid, cid, false);
	GetHeapamTableAmRoutine()->tuple_insert(writer->rel, slot, cid,
											writer->only_moves ? HEAP_INSERT_NO_LOGICAL : 0, NULL);
	writer->only_moves = false;
	version->tid = slot->tts_tid;
	version->indexes = TU_All;
	ItemPointerSetInvalid(&version->replaces);
}

/*
 * Before replacing a version of our own without queuing triggers, spool it, so that a deferred
 * foreign key check on it still runs.  See hm_spool_note_folded().
 */
static void
keep_queued_checks(HmWriter *writer, ItemPointer old)
{
	HeapTupleData version = {.t_self = *old};
	Buffer buffer;

	if (writer->queue_triggers || writer->rel->trigdesc == NULL ||
		!heap_fetch(writer->rel, SnapshotAny, &version, &buffer, false))
		return;
	if (hm_own_command(&version) != InvalidCommandId)
		hm_spool_note_folded(writer->table, &version);
	ReleaseBuffer(buffer);
}

bool
hm_writer_update(HmWriter *writer, ItemPointer old, HeapTuple row, CommandId cid,
				 HmNewVersion *version)
{
	TupleTableSlot *slot = load(writer, row);
	TM_FailureData failure;
	LockTupleMode mode;

	keep_queued_checks(writer, old);
	hm_note_write(writer->table->relid, cid, false);
	if (GetHeapamTableAmRoutine()->tuple_update(writer->rel, old, slot, cid, InvalidSnapshot,
												InvalidSnapshot, true, &failure, &mode,
												&version->indexes) != TM_Ok)
		return false;
	version->tid = slot->tts_tid;
	version->replaces = *old;
	return true;
}

static TupleTableSlot *
load_version(HmWriter *writer, HeapTuple row, const HmNewVersion *version)
{
	TupleTableSlot *slot = load(writer, row);

	slot->tts_tid = version->tid;
	return slot;
}

void
hm_writer_index_key(HmWriter *writer, HeapTuple row, const HmNewVersion *version)
{
	bool is_update = ItemPointerIsValid(&version->replaces);
	TupleTableSlot *slot;
	ListCell *cell;

	if (version->indexes != TU_All)
		return;
	slot = load_version(writer, row, version);

	foreach (cell, writer->key_indexes)
	{
		IndexInfo *info = writer->result->ri_IndexRelationInfo[lfirst_int(cell)];
		Datum values[INDEX_MAX_KEYS];
		bool isnull[INDEX_MAX_KEYS];

		FormIndexDatum(info, slot, writer->estate, values, isnull);
		index_insert(writer->result->ri_IndexRelationDescs[lfirst_int(cell)], values, isnull,
					 &slot->tts_tid, writer->rel, UNIQUE_CHECK_NO, is_update, info);
	}
}

/* Make the entries in all indexes but the key's.  Returns the deferred constraints to recheck. */
static List *
index_others(HmWriter *writer, HeapTuple row, const HmNewVersion *version)
{
	if (version->indexes == TU_None)
		return NIL;
	prepare(writer);
	if (writer->result->ri_NumIndices == list_length(writer->key_indexes))
		return NIL;
	return hm_insert_index_tuples(writer->result, load_version(writer, row, version),
								  writer->estate, version->indexes);
}

void
hm_writer_index_rest(HmWriter *writer, HeapTuple row, const HmNewVersion *version)
{
	HmSavedUser saved;

	if (!writer->table->indexes_run_user_code)
	{
		index_others(writer, row, version);
		return;
	}
	hm_become_owner(writer->rel, &saved);
	index_others(writer, row, version);
	hm_stop_being_owner(&saved);
}

void
hm_writer_index(HmWriter *writer, HeapTuple row, HmNewVersion *version)
{
	TupleTableSlot *slot;
	List *recheck;

	hm_writer_index_key(writer, row, version);
	recheck = index_others(writer, row, version);
	if (!writer->queue_triggers)
		return;

	slot = load_version(writer, row, version);
	if (ItemPointerIsValid(&version->replaces))
		ExecARUpdateTriggers(writer->estate, writer->result, NULL, NULL, &version->replaces, NULL,
							 slot, recheck, NULL, false);
	else
		ExecARInsertTriggers(writer->estate, writer->result, slot, recheck, NULL);
}

bool
hm_writer_delete(HmWriter *writer, ItemPointer old, CommandId cid)
{
	TM_FailureData failure;

	prepare(writer);
	keep_queued_checks(writer, old);
	hm_note_write(writer->table->relid, cid, false);
	if (heap_delete(writer->rel, old, cid, InvalidSnapshot, true, &failure,
					writer->changes_partition) != TM_Ok)
		return false;
	if (writer->queue_triggers && !writer->leaves_deletions)
		ExecARDeleteTriggers(writer->estate, writer->result, old, NULL, NULL,
							 writer->changes_partition);
	return true;
}

void
hm_writer_end(HmWriter *writer)
{
	if (writer->estate == NULL)
		return;
	ExecCloseIndices(writer->result);
	hm_end_executor_state(writer->estate);
}

TM_Result
hm_lock_version(Relation rel, ItemPointer tid, CommandId cid, LockTupleMode mode,
				LockWaitPolicy wait)
{
	HeapTupleData version = {.t_self = *tid};
	TM_FailureData failure;
	Buffer buffer;
	TM_Result result = heap_lock_tuple(rel, &version, cid, mode, wait, true, &buffer, &failure);

	ReleaseBuffer(buffer);
	return result;
}
