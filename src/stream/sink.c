/*
 * sink.c
 *	  Running the executor's steps for an insertion around hm_send().
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "executor/nodeModifyTable.h"
#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "utils/snapmgr.h"

#include "api/delete_event.h"
#include "compat.h"
#include "rule/columns.h"
#include "statement/upsert_rights.h"
#include "stream/sink.h"
#include "table/cache.h"
#include "write/batch.h"
#include "write/send.h"

/* The table itself, or a partition that a row has been routed to */
typedef struct Leaf
{
	Oid relid;
	Relation rel;
	ResultRelInfo *result; /* NULL for the sink's leaf_for_deletes */
	TupleTableSlot *slot;
	AttrMap *map; /* from the replica's columns; NULL for the table itself */
	HmSender *sender;
	Bitmapset *checked_columns; /* see columns_in_checks() */
	bool knows_checked_columns;
} Leaf;

struct HmSink
{
	const HmReplica *replica;
	Relation rel;
	EState *estate; /* the sink lives in its memory */
	ResultRelInfo *root;
	ModifyTableState *modify;
	PartitionTupleRouting *routing; /* NULL unless the table is partitioned */
	TupleTableSlot *slot;
	ExprState **defaults; /* by attnum - 1, once they are needed */
	bool may_delete;	  /* the right has been checked */
	HTAB *leaves;
	Leaf *last_leaf;
	Leaf leaf_for_deletes; /* under a global key, once there has been one */
};

/*
 * The executor wants a range table to report a violation.  No column is listed as inserted, so its
 * message shows only what the user may select: a row may have values of another.
 */
static void
prepare_result(HmSink *sink)
{
	ParseState *parsing = make_parsestate(NULL);

	addRangeTableEntryForRelation(parsing, sink->rel, RowExclusiveLock, NULL, false, false);
#if PG_VERSION_NUM >= 180000
	ExecInitRangeTable(sink->estate, parsing->p_rtable, parsing->p_rteperminfos,
					   bms_make_singleton(1));
#elif PG_VERSION_NUM >= 160000
	ExecInitRangeTable(sink->estate, parsing->p_rtable, parsing->p_rteperminfos);
#else
	ExecInitRangeTable(sink->estate, parsing->p_rtable);
#endif
	sink->root = makeNode(ResultRelInfo);
	ExecInitResultRelation(sink->estate, sink->root, 1);

	/* Tuple routing needs a ModifyTableState, so fake one. */
	sink->modify = makeNode(ModifyTableState);
	sink->modify->ps.state = sink->estate;
	sink->modify->operation = CMD_INSERT;
	sink->modify->mt_nrels = 1;
	sink->modify->resultRelInfo = sink->modify->rootResultRelInfo = sink->root;
	if (sink->rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		sink->routing = ExecSetupPartitionTupleRouting(sink->estate, sink->rel);
}

HmSink *
hm_sink_open(const HmReplica *replica)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	HASHCTL hashing = {
		.keysize = sizeof(Oid), .entrysize = sizeof(Leaf), .hcxt = CurrentMemoryContext};
	HmSink *sink = palloc0(sizeof(HmSink));

	sink->replica = replica;
	sink->rel = hm_replica_open(replica);
	sink->estate = estate;
	sink->slot = table_slot_create(sink->rel, &estate->es_tupleTable);
	sink->leaves =
		hash_create("hudimerge leaves", 8, &hashing, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	estate->es_snapshot = GetActiveSnapshot();
	estate->es_output_cid = GetCurrentCommandId(true);
	prepare_result(sink);

	AfterTriggerBeginQuery();
	sink->modify->mt_transition_capture =
		MakeTransitionCaptureState(sink->rel->trigdesc, replica->relid, CMD_INSERT);
	ExecBSInsertTriggers(estate, sink->root);

	MemoryContextSwitchTo(caller);
	return sink;
}

void
hm_sink_close(HmSink *sink)
{
	EState *estate = sink->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	hm_batches_at_statement_end(InvalidOid, estate->es_output_cid);
	ExecASInsertTriggers(estate, sink->root, sink->modify->mt_transition_capture);
	AfterTriggerEndQuery(estate);

	ExecResetTupleTable(estate->es_tupleTable, false);
	if (sink->routing != NULL)
		ExecCleanupTupleRouting(sink->modify, sink->routing);
	ExecCloseResultRelations(estate);
	ExecCloseRangeTableRelations(estate);
	if (sink->leaf_for_deletes.rel != NULL)
		table_close(sink->leaf_for_deletes.rel, NoLock);
	table_close(sink->rel, NoLock);

	MemoryContextSwitchTo(caller);
	FreeExecutorState(estate);
	PopActiveSnapshot();
	CommandCounterIncrement();
}

static Leaf
describe_leaf(HmSink *sink, Relation rel, ResultRelInfo *result)
{
	Oid named = sink->replica->relid;
	Leaf leaf = {RelationGetRelid(rel), rel, result, sink->slot};

	if (!hm_is_table(rel) || !hm_table_has_key(hm_table_get(rel)))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot apply messages to \"%s\"", RelationGetRelationName(rel)),
						errdetail("It is not a hudimerge table with a key.")));
	hm_check_upsert_rights(rel, named, GetUserId());
	leaf.sender = hm_sender_create(hm_table_get(rel), sink->estate->es_output_cid,
								   hm_policy_create(rel, named, GetUserId()));
	leaf.sender->named = named;
	if (rel != sink->rel)
	{
		leaf.slot = table_slot_create(rel, &sink->estate->es_tupleTable);
		leaf.map = hm_attribute_map(sink->replica->desc, RelationGetDescr(rel));
	}
	return leaf;
}

/* Find the leaf for the row in the sink's slot, and put the row into the leaf's. */
static Leaf *
enter_leaf(HmSink *sink)
{
	MemoryContext caller = MemoryContextSwitchTo(sink->estate->es_query_cxt);
	ResultRelInfo *result =
		sink->routing != NULL
			? ExecFindPartition(sink->modify, sink->root, sink->routing, sink->slot, sink->estate)
			: sink->root;
	Leaf *leaf = sink->last_leaf;

	if (leaf == NULL || leaf->result != result)
		leaf =
			hash_search(sink->leaves, &RelationGetRelid(result->ri_RelationDesc), HASH_FIND, NULL);
	if (leaf == NULL)
	{
		Leaf described = describe_leaf(sink, result->ri_RelationDesc, result);

		leaf = hash_search(sink->leaves, &described.relid, HASH_ENTER, NULL);
		*leaf = described;
	}
	sink->last_leaf = leaf;
	MemoryContextSwitchTo(caller);

	if (leaf->map != NULL)
		execute_attr_map_slot(leaf->map, sink->slot, leaf->slot);
	return leaf;
}

/* The same for a global key's delete event, which may lack the partition columns. */
static Leaf *
enter_leaf_for_deletes(HmSink *sink)
{
	Leaf *leaf = &sink->leaf_for_deletes;

	if (leaf->rel == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(sink->estate->es_query_cxt);

		*leaf = describe_leaf(sink, hm_open_leaf_for_deletes(sink->rel), NULL);
		MemoryContextSwitchTo(caller);
	}
	if (leaf->map != NULL)
		execute_attr_map_slot(leaf->map, sink->slot, leaf->slot);
	return leaf;
}

static void
prepare_defaults(HmSink *sink)
{
	const HmReplica *replica = sink->replica;
	MemoryContext caller = MemoryContextSwitchTo(sink->estate->es_query_cxt);

	sink->defaults = palloc0(sizeof(ExprState *) * replica->desc->natts);
	for (int i = 0; i < replica->desc->natts; i++)
	{
		/* A column merge would take a default for one more value. */
		if (replica->columns[i].type == NULL ||
			(replica->rule->column_merge != NULL &&
			 replica->rule->column_merge[i] != HM_COLUMN_PLAIN &&
			 !TupleDescAttr(replica->desc, i)->attnotnull))
			continue;
		sink->defaults[i] =
			ExecPrepareExpr((Expr *) build_column_default(sink->rel, i + 1), sink->estate);
	}
	MemoryContextSwitchTo(caller);
}

/*
 * Would this missing column's default displace what is stored?  A column merge would take it for a
 * new value.  In a group's ordering column it would set a group that the row says nothing about.
 */
static bool
default_displaces(const HmRule *rule, const HmChangeRow *row, AttrNumber attnum)
{
	if (rule->column_merge != NULL && rule->column_merge[attnum - 1] != HM_COLUMN_PLAIN)
		return rule->column_merge[attnum - 1] != HM_COLUMN_SUM &&
			   bms_is_member(attnum, row->withheld);
	if (hm_rule_group_of(rule, attnum) != attnum ||
		TupleDescAttr(rule->desc, attnum - 1)->attnotnull)
		return false;
	for (AttrNumber member = 1; member <= rule->desc->natts; member++)
		if (hm_rule_group_of(rule, member) == attnum && !bms_is_member(member, row->missing))
			return false;
	return true;
}

/* Put a row into the sink's slot.  A missing column gets its default, in case the key is new. */
static void
store_row(HmSink *sink, const HmChangeRow *row)
{
	TupleTableSlot *slot = sink->slot;
	int natts = sink->replica->desc->natts;
	int attnum = -1;

	ExecClearTuple(slot);
	ResetPerTupleExprContext(sink->estate);
	memcpy(slot->tts_values, row->values, sizeof(Datum) * natts);
	memcpy(slot->tts_isnull, row->nulls, sizeof(bool) * natts);

	if (row->missing != NULL && sink->defaults == NULL)
		prepare_defaults(sink);
	while (row->missing != NULL && (attnum = bms_next_member(row->missing, attnum)) >= 0)
		if (sink->defaults[attnum - 1] != NULL &&
			!default_displaces(sink->replica->rule, row, (AttrNumber) attnum))
			slot->tts_values[attnum - 1] = ExecEvalExprSwitchContext(
				sink->defaults[attnum - 1], GetPerTupleExprContext(sink->estate),
				&slot->tts_isnull[attnum - 1]);
	ExecStoreVirtualTuple(slot);
}

Relation
hm_sink_route(HmSink *sink, const HmChangeRow *row)
{
	store_row(sink, row);
	return enter_leaf(sink)->rel;
}

static int
column_in_replica(const Leaf *leaf, int attnum)
{
	return leaf->map != NULL ? leaf->map->attnums[attnum - 1] : attnum;
}

/* The columns that CHECK constraints and generated columns read, as pull_varattnos() gives them */
static Bitmapset *
columns_in_checks(Relation rel)
{
	const TupleConstr *constraints = RelationGetDescr(rel)->constr;
	Bitmapset *columns = NULL;

	/* The rule constraint simplifies to true. */
	for (int i = 0; constraints != NULL && i < constraints->num_check; i++)
		pull_varattnos(eval_const_expressions(NULL, stringToNode(constraints->check[i].ccbin)), 1,
					   &columns);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
		if (TupleDescAttr(RelationGetDescr(rel), i)->attgenerated)
			pull_varattnos(build_column_default(rel, i + 1), 1, &columns);
	return columns;
}

/* Might a constraint or a policy refuse what stands in for the value of this column of the leaf? */
static bool
may_refuse_gap(const HmSink *sink, Leaf *leaf, int attnum)
{
	if (!leaf->knows_checked_columns)
	{
		MemoryContext caller = MemoryContextSwitchTo(sink->estate->es_query_cxt);

		leaf->checked_columns = columns_in_checks(leaf->rel);
		leaf->knows_checked_columns = true;
		MemoryContextSwitchTo(caller);
	}
	return leaf->sender->policy != NULL ||
		   bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, leaf->checked_columns) ||
		   bms_is_member(-FirstLowInvalidHeapAttributeNumber, leaf->checked_columns) ||
		   (TupleDescAttr(RelationGetDescr(leaf->rel), attnum - 1)->attnotnull &&
			slot_attisnull(leaf->slot, attnum));
}

/* Tell the sender which columns the row leaves out, and if only the merged row can be checked. */
static void
declare_left_out(const HmSink *sink, Leaf *leaf, const HmChangeRow *row)
{
	HmSender *sender = leaf->sender;

	sender->left_out = NULL;
	sender->is_unchecked = false;
	for (int i = 0; row->missing != NULL && i < RelationGetNumberOfAttributes(leaf->rel); i++)
	{
		int attnum = column_in_replica(leaf, i + 1);

		if (!bms_is_member(attnum, row->missing))
			continue;
		if (bms_is_member(attnum, sink->replica->versioned))
			sender->left_out = bms_add_member(sender->left_out, i + 1);
		else if (!bms_is_member(attnum, row->withheld))
			continue;
		sender->is_unchecked |= may_refuse_gap(sink, leaf, i + 1);
	}
}

/* A group comes from one record and has no column versions, so a value left out would be lost. */
static void
refuse_gaps_in_groups(const Leaf *leaf, const HmChangeRow *row)
{
	const HmRule *rule = leaf->sender->table->rule;

	for (AttrNumber attnum = 1; row->withheld != NULL && attnum <= rule->desc->natts; attnum++)
	{
		AttrNumber group = hm_rule_group_of(rule, attnum);

		if (group != InvalidAttrNumber && !slot_attisnull(leaf->slot, group) &&
			bms_is_member(column_in_replica(leaf, attnum), row->withheld))
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot leave column \"%s\" out of a record that sets its group",
						   hm_column_name(rule->desc, attnum)),
					errhint("Give the source REPLICA IDENTITY FULL, or take the column out of "
							"\"column_groups\"."));
	}
}

static bool
lacks_id(const Leaf *leaf, const HmChangeRow *row)
{
	const HmTable *table = leaf->sender->table;

	return OidIsValid(table->identity_index) &&
		   bms_is_member(column_in_replica(leaf, table->identity_column), row->missing);
}

/* Check a record as the executor checks a row. */
static void
check_record(HmSink *sink, Leaf *leaf)
{
	if (leaf->sender->policy != NULL)
		hm_policy_check_new_row(leaf->sender->policy, NULL,
								ExecFetchSlotHeapTuple(leaf->slot, true, NULL));
	if (RelationGetDescr(leaf->rel)->constr != NULL)
		ExecConstraints(leaf->result, leaf->slot, sink->estate);
}

void
hm_sink_send(HmSink *sink, const HmChangeRow *row)
{
	Leaf *leaf;
	Relation rel;
	bool has_before_trigger;

	store_row(sink, row);
	leaf = enter_leaf(sink);
	rel = leaf->rel;
	leaf->slot->tts_tableOid = leaf->relid;
	has_before_trigger =
		leaf->result->ri_TrigDesc != NULL && leaf->result->ri_TrigDesc->trig_insert_before_row;
	if (has_before_trigger && !ExecBRInsertTriggers(sink->estate, leaf->result, leaf->slot))
		return;

	if (rel->rd_att->constr != NULL && rel->rd_att->constr->has_generated_stored)
		ExecComputeStoredGenerated(leaf->result, sink->estate, leaf->slot, CMD_INSERT);
	refuse_gaps_in_groups(leaf, row);
	declare_left_out(sink, leaf, row);
	leaf->sender->id_is_generated = !has_before_trigger && lacks_id(leaf, row);
	if (!leaf->sender->is_unchecked)
		check_record(sink, leaf);
	if (rel->rd_rel->relispartition && (sink->routing == NULL || has_before_trigger))
		ExecPartitionCheck(leaf->result, leaf->slot, sink->estate, true);

	hm_send(leaf->sender, rel, leaf->slot, true, false);
	if (leaf->sender->table->rule->report == HM_REPORT_RECORD)
		ExecARInsertTriggers(sink->estate, leaf->result, leaf->slot, NIL,
							 sink->modify->mt_transition_capture);

	/* Otherwise each of many partitions would hold on to its last row. */
	ExecClearTuple(leaf->slot);
}

void
hm_sink_delete(HmSink *sink, const HmChangeRow *row)
{
	Leaf *leaf;

	if (!sink->may_delete)
		hm_check_delete_rights(sink->rel, sink->replica->rule);
	sink->may_delete = true;

	store_row(sink, row);
	leaf = sink->replica->rule->key_is_global ? enter_leaf_for_deletes(sink) : enter_leaf(sink);
	if (leaf->result == sink->root && leaf->rel->rd_rel->relispartition)
		ExecPartitionCheck(leaf->result, leaf->slot, sink->estate, true);
	declare_left_out(sink, leaf, row);
	hm_send(leaf->sender, leaf->rel, leaf->slot, true, true);
	ExecClearTuple(leaf->slot);
}
