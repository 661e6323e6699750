/*
 * forward.c
 *	  Calling a function on the shards, and making one result of theirs.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "citus/call.h"
#include "citus/forward.h"
#include "ddl/tables.h"
#include "util/distributed.h"
#include "util/setting.h"

typedef struct Forwarded
{
	const char *function;
	bool writes;

	/*
	 * That of an HmShardCall, with the distributed table's OID as its second argument.  For a
	 * set-returning function it gives the result's rows.
	 */
	const char *query;

	/* For any other, the result, from the shards' answers in the column "answer"; NULL for void. */
	const char *result;
} Forwarded;

/* A field of the answer, for the queries that give theirs by to_jsonb(). */
#define FIELD(name, type) "(answer::jsonb ->> '" #name "')::" #type
#define SUM(name) "sum(" FIELD(name, int8) ")::int8"

/* A counter is unknown if it is on any shard. */
#define COUNTER(name) "CASE WHEN count(" FIELD(name, int8) ") = count(*) THEN " SUM(name) " END"

/* clang-format off */
static const Forwarded functions[] = {
	{"compact", true, "SELECT hudimerge.compact(%1$L)", "sum(answer::int8)::int8"},
	{"merge_runs", true, "SELECT hudimerge.merge_runs(%1$L)"},
	{"reset_counters", true, "SELECT hudimerge.reset_counters(%1$L)"},
	{"truncated_at", false, "SELECT hudimerge.truncated_at(%1$L)",
	 "min(nullif(answer, ''))::jsonb"},
	{"tombstones", false, "SELECT t FROM hudimerge.tombstones(%1$L) t"},
	{"read_optimized", false, "SELECT ROW(r.*) FROM hudimerge.read_optimized(NULL::%1$s) r"},
	{"verify", false,
	 "SELECT ROW(%2$L, part, concat('in shard ', table_name, ': ', problem)) "
	 "FROM hudimerge.verify(%1$L)"},
	{"repair", true,
	 "SELECT ROW(%2$L, key, concat('in shard ', table_name, ': ', action)) "
	 "FROM hudimerge.repair(%1$L)"},
	{"count_tombstones", false, "SELECT hudimerge.count_tombstones(%1$L)",
	 "sum(nullif(answer, '')::int8)::int8"},
	{"compaction_due", false, "SELECT hudimerge.compaction_due(%1$L)",
	 "bool_or(nullif(answer, '')::bool)"},
	{"table_size", false, "SELECT to_jsonb(s) FROM hudimerge.table_size(%1$L) s",
	 "ROW(" SUM(total_bytes) ", " SUM(base_bytes) ", " SUM(delta_bytes) ", " SUM(marks_bytes) ", "
	 SUM(history_bytes) ")"},
	{"table_layout", false, "SELECT to_jsonb(s) FROM hudimerge.table_layout(%1$L) s",
	 "ROW(min(" FIELD(base_layout, text) "), min(" FIELD(heap_base_because, text) "))"},
	{"table_status", false, "SELECT to_jsonb(s) FROM hudimerge.table_status(%1$L) s",
	 "ROW(min(" FIELD(merges_on_write_because, text) "), " SUM(pending_records) ", "
	 SUM(pending_bytes) ", max(" FIELD(last_compaction, timestamptz) "), "
	 "min(" FIELD(last_error, text) "), max(" FIELD(oldest_pending_age, interval) "), "
	 COUNTER(records_received) ", " COUNTER(records_won) ", " COUNTER(records_late) ", "
	 COUNTER(records_deleted) ", " COUNTER(records_superseded) ")"},
	{"table_levels", false, "SELECT to_jsonb(s) FROM hudimerge.table_levels(%1$L) s",
	 "ROW(" SUM(runs) ", max(" FIELD(levels, int4) "), " SUM(run_bytes) ", "
	 "avg(" FIELD(write_amplification, float8) "), sum(" FIELD(writers_slowed, interval) "), "
	 SUM(sorted_rows) ", " SUM(sorted_bytes) ")"},
};
/* clang-format on */

bool
hm_is_sharded(Oid relid)
{
	return hm_is_distributed(relid) && hm_has_rule(relid);
}

static const Forwarded *
find_function(Oid function)
{
	const char *name = get_func_name(function);

	for (size_t i = 0; i < lengthof(functions); i++)
		if (strcmp(functions[i].function, name) == 0)
			return &functions[i];
	elog(ERROR, "function \"%s\" is not forwarded to shards", name);
}

/* A set-returning function's result, and how to read a row of it. */
typedef struct Rows
{
	ReturnSetInfo *result;
	FmgrInfo input;
} Rows;

static void
return_row(const char *row, void *arg)
{
	Rows *rows = arg;

	hm_return_text_row(rows->result, &rows->input, row);
}

static Datum
combine(FunctionCallInfo fcinfo, const char *expression, List *answers)
{
	Datum array = hm_text_array(answers);
	int level = NewGUCNestLevel();
	Form_pg_attribute column;
	Datum result;

	hm_set_for_now("search_path", "pg_catalog, pg_temp");
	SPI_connect();
	if (SPI_execute_with_args(psprintf("SELECT %s FROM unnest($1) answer", expression), 1,
							  (Oid[]){TEXTARRAYOID}, &array, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not combine the answers of shards");
	column = TupleDescAttr(SPI_tuptable->tupdesc, 0);
	result = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 1, &fcinfo->isnull);
	if (!fcinfo->isnull)
		result = SPI_datumTransfer(result, column->attbyval, column->attlen);
	SPI_finish();
	AtEOXact_GUC(true, level);
	return result;
}

Datum
hm_forward(FunctionCallInfo fcinfo, Relation rel)
{
	Oid relid = RelationGetRelid(rel);
	const Forwarded *forwarded = find_function(fcinfo->flinfo->fn_oid);
	HmShardCall call = {relid, forwarded->writes, NULL, forwarded->query,
						list_make1(psprintf("%u", relid))};
	List *answers;

	relation_close(rel, NoLock);
	if (fcinfo->flinfo->fn_retset)
	{
		Rows rows = {(ReturnSetInfo *) fcinfo->resultinfo};

		InitMaterializedSRF(fcinfo, 0);
		BlessTupleDesc(rows.result->setDesc);
		fmgr_info(F_RECORD_IN, &rows.input);
		hm_call_shards(&call, return_row, &rows);
		return (Datum) 0;
	}
	answers = hm_ask_shards(&call);
	return forwarded->result != NULL ? combine(fcinfo, forwarded->result, answers) : (Datum) 0;
}

/* The caller's own object would not do: a shard would read it in another time zone and style. */
static char *
object_of(TupleTableSlot *row)
{
	const char *separator = "";
	StringInfoData object;

	slot_getallattrs(row);
	initStringInfo(&object);
	appendStringInfoChar(&object, '{');
	for (int i = 0; i < row->tts_tupleDescriptor->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, i);
		char *value;
		Oid type;

		if (row->tts_isnull[i])
			continue;
		type = getBaseType(column->atttypid);
		value = hm_value_as_text(type, row->tts_values[i]);
		appendStringInfoString(&object, separator);
		escape_json(&object, NameStr(column->attname));
		appendStringInfoChar(&object, ':');
		if (type == JSONBOID || type == JSONOID)
			appendStringInfoString(&object, value);
		else
			escape_json(&object, value);
		separator = ",";
	}
	appendStringInfoChar(&object, '}');
	return object.data;
}

char *
hm_forward_object(Oid relid, const char *function, TupleTableSlot *row, bool to_all)
{
	AttrNumber column = hm_distribution_column(relid);
	HmShardCall call = {relid, true, NULL, psprintf("SELECT hudimerge.%s(%%1$L, %%2$L)", function),
						list_make1(object_of(row))};

	if (!to_all && column != InvalidAttrNumber)
	{
		bool isnull;
		Datum value = slot_getattr(row, column, &isnull);

		if (isnull)
			elog(ERROR, "the key lacks the distribution column");
		call.value = hm_value_as_text(get_atttype(relid, column), value);
	}
	return linitial(hm_ask_shards(&call));
}

void
hm_refuse_instants(Oid relid, const char *function)
{
	if (hm_is_distributed(relid))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("%s() cannot be used on distributed table \"%s\"", function,
					   get_rel_name(relid)),
				errdetail("Each shard has its own instants and history."),
				errhint("Call it on a shard, as run_command_on_shards() does."));
}
