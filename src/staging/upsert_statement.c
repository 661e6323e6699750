/*
 * upsert_statement.c
 *	  Building and running upsert()'s statements, and the functions that they call back.
 *
 * Parameter $1 is the number of rows.  Parameter $(attnum + 1) is a NULL of that column's base
 * type, which tells upsert_value() what to return without naming the type.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "rule/columns.h"
#include "staging/upsert.h"
#include "util/relation.h"
#include "util/setting.h"

PG_FUNCTION_INFO_V1(hm_upsert_value);
PG_FUNCTION_INFO_V1(hm_upsert_action);

typedef struct Statement
{
	const HmUpsert *upsert;
	HmUpsertFeed *feed;
	Oid *parameter_types;
	Oid user;
	bool deciding;
} Statement;

/* The innermost that is running; a trigger may start another. */
static Statement *running;

const char *
hm_upsert_column_in_sql(const HmUpsert *upsert, AttrNumber attnum)
{
	return quote_identifier(hm_column_name(upsert->spec.rule->desc, attnum));
}

void
hm_upsert_append_target(StringInfo sql, const HmUpsert *upsert)
{
	/* A primary key does not cover a table's inheritance children. */
	bool only =
		upsert->target->rd_rel->relkind != RELKIND_PARTITIONED_TABLE && !upsert->is_distributed;

	appendStringInfo(sql, " %s%s AS t", only ? "ONLY " : "", hm_relation_in_sql(upsert->target));
}

void
hm_upsert_append_value(StringInfo sql, const char *row, AttrNumber attnum)
{
	appendStringInfo(sql, "hudimerge.upsert_value(%s, %d, $%d)", row, attnum, attnum + 1);
}

void
hm_upsert_append_keys(StringInfo sql, const HmUpsert *upsert)
{
	const HmRule *rule = upsert->spec.rule;

	/* Citus runs a WITH query here, where the batch is, and sends the shards its result. */
	appendStringInfoString(sql, upsert->is_distributed ? " (WITH batch AS MATERIALIZED (SELECT n"
													   : " (SELECT n");
	for (int i = 0; i < rule->nkeys; i++)
	{
		Oid collation = TupleDescAttr(rule->desc, rule->key[i] - 1)->attcollation;

		appendStringInfoString(sql, ", ");
		hm_upsert_append_value(sql, "n", rule->key[i]);
		if (OidIsValid(collation))
			appendStringInfo(sql, " COLLATE %s", generate_collation_name(collation));
		appendStringInfo(sql, " AS k%d", i);
	}

	/* In FROM, the function's rows would all be stored first. */
	appendStringInfoString(sql, " FROM (SELECT pg_catalog.generate_series(1, $1) AS n) AS g)");
	appendStringInfoString(sql, upsert->is_distributed ? " TABLE batch) AS s" : " AS s");
}

void
hm_upsert_append_join(StringInfo sql, const HmUpsert *upsert)
{
	const HmRule *rule = upsert->spec.rule;

	for (int i = 0; i < rule->nkeys; i++)
	{
		Oid type = TupleDescAttr(rule->desc, rule->key[i] - 1)->atttypid;

		appendStringInfoString(sql, i == 0 ? " ON " : " AND ");
		generate_operator_clause(sql,
								 psprintf("t.%s", hm_upsert_column_in_sql(upsert, rule->key[i])),
								 type, lookup_type_cache(type, TYPECACHE_EQ_OPR)->eq_opr,
								 psprintf("s.k%d", i), getBaseType(type));
	}
}

/* The plan is made now and kept, so that triggers' queries do not get these settings. */
static void
plan_index_probes(SPIPlanPtr plan)
{
	static const char *const disabled[] = {"enable_hashjoin", "enable_mergejoin", "enable_seqscan",
										   "enable_material", "enable_memoize",	  "jit"};
	int nest_level = NewGUCNestLevel();

	for (size_t i = 0; i < lengthof(disabled); i++)
		hm_set_for_now(disabled[i], "off");
	hm_set_for_now("enable_nestloop", "on");
	hm_set_for_now("enable_indexscan", "on");
	hm_set_for_now("plan_cache_mode", "auto");
	ReleaseCachedPlan(SPI_plan_get_cached_plan(plan), NULL);
	AtEOXact_GUC(true, nest_level);
}

void
hm_upsert_run(const HmUpsert *upsert, const char *sql, HmUpsertFeed *feed, bool in_key_order)
{
	int nparameters = upsert->ncolumns + 1;
	Oid *types = palloc(sizeof(Oid) * nparameters);
	Datum *values = palloc0(sizeof(Datum) * nparameters);
	char *nulls = palloc(nparameters);
	Statement statement = {upsert, feed, types, GetUserId(), false};
	Statement *outer = running;
	MemoryContext caller = CurrentMemoryContext;
	SPIPlanPtr plan;

	types[0] = INT4OID;
	values[0] = Int32GetDatum(feed->nrows);
	nulls[0] = ' ';
	for (int attnum = 1; attnum < nparameters; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(upsert->spec.rule->desc, attnum - 1);

		types[attnum] = column->attisdropped ? INT4OID : getBaseType(column->atttypid);
		nulls[attnum] = 'n';
	}

	plan = SPI_prepare_cursor(sql, nparameters, types,
							  in_key_order ? CURSOR_OPT_GENERIC_PLAN : CURSOR_OPT_CUSTOM_PLAN);
	if (plan == NULL)
		elog(ERROR, "could not prepare \"%s\": %s", sql, SPI_result_code_string(SPI_result));
	if (in_key_order)
		plan_index_probes(plan);

	running = &statement;
	PG_TRY();
	{
		int result = in_key_order ? hm_upsert_execute_in_key_order(upsert, plan, values, nulls)
								  : SPI_execute_plan(plan, values, nulls, false, 0);

		if (result < 0)
			elog(ERROR, "could not run \"%s\": %s", sql, SPI_result_code_string(result));
	}
	PG_FINALLY();
	{
		running = outer;
	}
	PG_END_TRY();

	SPI_freeplan(plan);
	MemoryContextSwitchTo(caller);
}

/* Anyone can call these functions, from a trigger or a merge function too. */
static void
require(bool is_proper_call)
{
	if (!is_proper_call)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("this function is only for the statements that upsert() runs")));
}

static HmUpsertFeed *
current_feed(void)
{
	require(running != NULL && !running->deciding && running->user == GetUserId());
	return running->feed;
}

static Oid
type_asked_for(FmgrInfo *call)
{
	if (call->fn_extra == NULL)
	{
		Oid *type = MemoryContextAlloc(call->fn_mcxt, sizeof(Oid));

		*type = get_fn_expr_argtype(call, 2);
		call->fn_extra = type;
	}
	return *(Oid *) call->fn_extra;
}

/* upsert_value(row, attnum, NULL::type) */
Datum
hm_upsert_value(PG_FUNCTION_ARGS)
{
	HmUpsertFeed *feed = current_feed();
	TupleDesc desc = running->upsert->spec.rule->desc;
	int row = PG_ARGISNULL(0) ? -1 : PG_GETARG_INT32(0);
	int attnum = PG_ARGISNULL(1) ? -1 : PG_GETARG_INT32(1);
	Form_pg_attribute column;
	Datum value;

	require(row >= 0 && row <= feed->nrows && feed->rows[row] != NULL && attnum >= 1 &&
			attnum <= running->upsert->ncolumns);
	column = TupleDescAttr(desc, attnum - 1);
	require(!column->attisdropped &&
			type_asked_for(fcinfo->flinfo) == running->parameter_types[attnum]);

	value = heap_getattr(feed->rows[row], attnum, desc, &fcinfo->isnull);
	return fcinfo->isnull ? (Datum) 0 : datumCopy(value, column->attbyval, column->attlen);
}

/* upsert_action(row, stored) decides; upsert_action(NULL, NULL) repeats the decision. */
Datum
hm_upsert_action(PG_FUNCTION_ARGS)
{
	HmUpsertFeed *feed = current_feed();
	int row;

	if (PG_ARGISNULL(0))
		PG_RETURN_INT32(feed->decision);

	row = PG_GETARG_INT32(0);
	require(feed->decide != NULL && row >= 1 && row <= feed->nrows);

	/* If this fails the flag stays set, so a caller that traps the error can go no further. */
	running->deciding = true;
	feed->decision = feed->decide(feed, row, PG_ARGISNULL(1) ? NULL : PG_GETARG_HEAPTUPLEHEADER(1));
	running->deciding = false;
	PG_RETURN_INT32(feed->decision);
}
