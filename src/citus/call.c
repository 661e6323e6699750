/*
 * call.c
 *	  The coordinator's side of a call: a statement that Citus routes, and on_shard.c replaces.
 *
 * run_command_on_shards() would not do.  It runs outside the transaction, and takes none of the
 * locks that keep a write from a shard that is being moved.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "citus/call.h"
#include "rule/settings.h"
#include "storage/side_table.h"
#include "util/distributed.h"
#include "util/relation.h"
#include "util/setting.h"

/* With this on, Citus plans a statement for a shard of its own node without the planner's hook. */
#define LOCAL_FAST_PATH "citus.enable_local_fast_path_query_optimization"

typedef struct Receiver
{
	DestReceiver dest; /* first, so that it can stand for the whole */
	HmShardRowReceiver receive;
	void *arg;
	MemoryContext per_row;
	int nshards;
} Receiver;

typedef struct Answers
{
	MemoryContext context;
	List *rows;
} Answers;

char *
hm_value_as_text(Oid type, Datum value)
{
	int level = hm_fix_value_styles();
	Oid output;
	bool is_varlena;
	char *text;

	getTypeOutputInfo(type, &output, &is_varlena);
	text = OidOutputFunctionCall(output, value);
	AtEOXact_GUC(true, level);
	return text;
}

void
hm_return_text_row(ReturnSetInfo *result, FmgrInfo *record_in, const char *row)
{
	TupleDesc desc = result->setDesc;
	HeapTupleHeader header = DatumGetHeapTupleHeader(
		InputFunctionCall(record_in, unconstify(char *, row), desc->tdtypeid, desc->tdtypmod));
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};

	tuplestore_puttuple(result->setResult, &tuple);
}

Datum
hm_text_array(List *strings)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, true);
	ListCell *cell;

	foreach (cell, strings)
		array = accumArrayResult(array, CStringGetTextDatum(lfirst(cell)), false, TEXTOID,
								 CurrentMemoryContext);
	return makeArrayResult(array, CurrentMemoryContext);
}

/* on_shard() needs a column, or it would be evaluated here as a constant. */
static Form_pg_attribute
column_to_pass(Relation rel, AttrNumber distributed_by)
{
	TupleDesc desc = RelationGetDescr(rel);

	if (distributed_by != InvalidAttrNumber)
		return TupleDescAttr(desc, distributed_by - 1);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			return TupleDescAttr(desc, i);
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("distributed table \"%s\" has no columns", RelationGetRelationName(rel)));
}

static char *
statement_for(const HmShardCall *call, Relation rel)
{
	AttrNumber distributed_by = hm_distribution_column(call->relid);
	Form_pg_attribute column = column_to_pass(rel, distributed_by);
	const char *name = quote_identifier(NameStr(column->attname));
	char *output = psprintf(
		"hudimerge.on_shard(%s, %s, %s)", name, quote_literal_cstr(call->query),
		quote_literal_cstr(hm_value_as_text(TEXTARRAYOID, hm_text_array(call->arguments))));
	StringInfoData sql;

	initStringInfo(&sql);
	if (call->writes)
		appendStringInfo(&sql, "DELETE FROM %s", hm_relation_in_sql(rel));
	else
		appendStringInfo(&sql, "SELECT %s FROM %s", output, hm_relation_in_sql(rel));
	if (call->value != NULL && distributed_by != InvalidAttrNumber)
	{
		Oid type = getBaseType(column->atttypid);
		Oid equals = lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr;
		Oid left;
		Oid right;

		/* Citus finds no shard for a column with a cast written on it, so leave that implicit. */
		op_input_types(equals, &left, &right);
		if (get_typtype(left) == TYPTYPE_PSEUDO)
			left = column->atttypid;
		appendStringInfoString(&sql, " WHERE ");
		generate_operator_clause(
			&sql, name, left, equals,
			psprintf("%s::%s", quote_literal_cstr(call->value),
					 format_type_extended(type, -1,
										  FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY)),
			type);
	}
	if (call->writes)
		appendStringInfo(&sql, " RETURNING %s", output);
	return sql.data;
}

static bool
receive_slot(TupleTableSlot *slot, DestReceiver *dest)
{
	Receiver *receiver = (Receiver *) dest;
	bool isnull;
	Datum row = slot_getattr(slot, 1, &isnull);

	if (isnull)
		receiver->nshards++;
	else if (receiver->receive != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(receiver->per_row);

		receiver->receive(TextDatumGetCString(row), receiver->arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(receiver->per_row);
	}
	return true;
}

void
hm_call_shards(const HmShardCall *call, HmShardRowReceiver receive, void *arg)
{
	Receiver receiver = {*None_Receiver, receive, arg};
	SPIExecuteOptions options = {.dest = &receiver.dest};
	Relation rel = relation_open(call->relid, call->writes ? RowExclusiveLock : AccessShareLock);
	int level = NewGUCNestLevel();
	int result;

	hm_side_require(HM_FLOORS, "a distributed table");
	if (GetConfigOption(LOCAL_FAST_PATH, true, false) != NULL)
		hm_set_for_now(LOCAL_FAST_PATH, "off");

	SPI_connect();
	receiver.dest.receiveSlot = receive_slot;
	receiver.dest.mydest = DestTuplestore;
	receiver.per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge shard row", ALLOCSET_DEFAULT_SIZES);
	result = SPI_execute_extended(statement_for(call, rel), &options);
	if (result < 0)
		elog(ERROR, "could not call the shards: %s", SPI_result_code_string(result));
	SPI_finish();
	AtEOXact_GUC(true, level);

	/* Row security that hides every row, for one, makes Citus skip the shards. */
	if (receiver.nshards == 0 || (call->value != NULL && receiver.nshards > 1))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("Citus did not route the call to the right shards of table \"%s\"",
					   RelationGetRelationName(rel)),
				errdetail("%d shards answered.", receiver.nshards));
	relation_close(rel, NoLock);
}

static void
keep_answer(const char *row, void *arg)
{
	Answers *answers = arg;
	MemoryContext caller = MemoryContextSwitchTo(answers->context);

	answers->rows = lappend(answers->rows, pstrdup(row));
	MemoryContextSwitchTo(caller);
}

List *
hm_ask_shards(const HmShardCall *call)
{
	Answers answers = {CurrentMemoryContext};

	hm_call_shards(call, keep_answer, &answers);
	return answers.rows;
}
