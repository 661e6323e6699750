/*
 * insertion.c
 *	  Reading the state of a running INSERT or COPY.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "commands/copy.h"
#include "commands/copyfrom_internal.h"
#include "commands/trigger.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "rule/columns.h"
#include "statement/find_executor.h"
#include "statement/insertion.h"
#include "statement/returning.h"
#include "table/cache.h"

#define MEMBER(attnum) ((attnum) -FirstLowInvalidHeapAttributeNumber)

static AttrNumber
column_in_named(const HmSender *sender, AttrNumber attnum)
{
	return sender->named == sender->table->relid
			   ? attnum
			   : get_attnum(sender->named, hm_column_name(sender->table->rule->desc, attnum));
}

/*
 * Tell the sender which columns are left out, and whether the id is generated.  'listed' are
 * columns of the named table, and 'targets' the expressions of all of them, if known.
 */
static void
note_columns(HmSender *sender, Relation rel, const Bitmapset *listed, List *targets)
{
	const HmTable *table = sender->table;

	sender->left_out = NULL;
	for (AttrNumber attnum = 1; table->rule->partial_update == HM_PARTIAL_IGNORE_UNLISTED &&
								attnum <= table->rule->desc->natts;
		 attnum++)
		if (!TupleDescAttr(table->rule->desc, attnum - 1)->attisdropped &&
			!bms_is_member(MEMBER(column_in_named(sender, attnum)), listed))
			sender->left_out = bms_add_member(sender->left_out, attnum);

	if (OidIsValid(table->identity_index))
	{
		AttrNumber id = column_in_named(sender, table->identity_column);
		TargetEntry *target = get_tle_by_resno(targets, id);

		/* A BEFORE trigger could replace it. */
		sender->id_is_generated = (!bms_is_member(MEMBER(id), listed) ||
								   (target != NULL && IsA(target->expr, NextValueExpr))) &&
								  (rel->trigdesc == NULL || !rel->trigdesc->trig_insert_before_row);
	}
}

/* The entry of the range table that names this result, or the table that routes rows to it */
static Index
entry_of(const ResultRelInfo *result)
{
	if (result->ri_RangeTableIndex == 0 && result->ri_RootResultRelInfo != NULL)
		result = result->ri_RootResultRelInfo;
	return result->ri_RangeTableIndex;
}

/* For a global key: have the sender tell the entry's RETURNING list where each row is. */
static void
link_returning(HmSender *sender, EState *estate, Relation rel, Index entry)
{
	ListCell *cell;

	sender->returned_table = NULL;
	foreach (cell, hm_results_of(estate, rel))
	{
		ResultRelInfo *result = lfirst(cell);

		if (result->ri_projectReturning != NULL && entry_of(result) == entry)
			sender->returned_table = hm_redirect_returning(estate, result);
	}
}

/*
 * The executor has its own copy of the table's triggers, for each entry of the range table that
 * leads to it.  'entry' is 0 for any.
 */
static void
silence_row_triggers(EState *estate, Relation rel, Index entry)
{
	ListCell *cell;

	foreach (cell, hm_results_of(estate, rel))
	{
		ResultRelInfo *result = lfirst(cell);

		if (result->ri_TrigDesc != NULL && (entry == 0 || entry_of(result) == entry))
			result->ri_TrigDesc->trig_insert_after_row = false;
	}
}

static void
silence_capture(TransitionCaptureState *capture)
{
	if (capture != NULL)
		capture->tcs_insert_new_table = false;
}

static bool
captures_rows(EState *estate, Index entry)
{
	ResultRelInfo *root = estate->es_result_relations[entry - 1];

	return root != NULL && root->ri_TrigDesc != NULL && root->ri_TrigDesc->trig_insert_new_table;
}

void
hm_describe_insert(HmSender *sender, Relation rel, EState *estate, const ModifyTable *node,
				   ModifyTableState *state)
{
	const PlannedStmt *statement = estate->es_plannedstmt;
	Index place = node->nominalRelation;
	RangeTblEntry *entry = rt_fetch(place, statement->rtable);

	sender->described_by = node;
	sender->named = entry->relid;
#if PG_VERSION_NUM >= 160000
	note_columns(sender, rel, getRTEPermissionInfo(statement->permInfos, entry)->insertedCols,
				 outerPlan(node)->targetlist);
#else
	note_columns(sender, rel, entry->insertedCols, outerPlan(node)->targetlist);
#endif
	if (sender->table->rule->report != HM_REPORT_OUTCOME)
		return;

	if (sender->table->rule->key_is_global)
		link_returning(sender, estate, rel, place);
	silence_row_triggers(estate, rel, place);
	if (state != NULL)
		silence_capture(state->mt_transition_capture);
	else if (captures_rows(estate, place))
		hm_report_loaded_late(rel, "cannot fill the transition tables");
}

/* COPY keeps its state where its error context can find it. */
static CopyFromState
running_copy(Relation rel)
{
	for (ErrorContextCallback *context = error_context_stack; context != NULL;
		 context = context->previous)
	{
		CopyFromState copy = context->arg;

		if (context->callback == CopyFromErrorCallback &&
			(copy->rel == rel ||
			 list_member_oid(hm_table_get(rel)->ancestors, RelationGetRelid(copy->rel))))
			return copy;
	}
	return NULL;
}

/*
 * COPY flushes its buffers, in the order in which it made them, whenever it turns to a partition
 * that has BEFORE triggers.  So the partition seems to have some from its second turn on.
 */
void
hm_keep_copy_in_order(Relation rel)
{
	CopyFromState copy = running_copy(rel);
	EState *estate;
	ListCell *cell;

	if (copy == NULL || copy->rel == rel || !hm_table_get(rel)->rule->key_is_global)
		return;
	estate = hm_find_executor_without_plan(rel);
	foreach (cell, estate != NULL ? hm_results_of(estate, rel) : NIL)
	{
		ResultRelInfo *result = lfirst(cell);

		if (result->ri_TrigDesc == NULL)
			result->ri_TrigDesc = MemoryContextAllocZero(estate->es_query_cxt, sizeof(TriggerDesc));
		result->ri_TrigDesc->trig_insert_before_row = true;
	}
}

void
hm_describe_copy(HmSender *sender, Relation rel)
{
	CopyFromState copy = running_copy(rel);
	Bitmapset *listed = NULL;
	EState *estate;
	ListCell *cell;

	sender->named = RelationGetRelid(copy != NULL ? copy->rel : rel);
	if (copy != NULL)
	{
		foreach (cell, copy->attnumlist)
			listed = bms_add_member(listed, MEMBER(lfirst_int(cell)));
		note_columns(sender, rel, listed, NIL);
	}
	if (sender->table->rule->report != HM_REPORT_OUTCOME)
		return;

	if (rel->trigdesc != NULL && (estate = hm_find_executor_without_plan(rel)) != NULL)
		silence_row_triggers(estate, rel, 0);
	if (copy != NULL)
		silence_capture(copy->transition_capture);
}
