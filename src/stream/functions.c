/*
 * functions.c
 *	  hudimerge.apply_changes() and hudimerge.apply_messages()
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "api/named_table.h"
#include "api/result_row.h"
#include "compat.h"
#include "rule/columns.h"
#include "stream/rejecting.h"
#include "util/relation.h"
#include "util/setting.h"

#define ROWS_PER_FETCH 64

typedef struct Call
{
	HmStreamOptions *options;
	HmApplier *applier;
	HmRejecter *rejecter; /* NULL under on_error = fail */
	MemoryContext per_message;
	int64 nmessages;
} Call;

/* Check the arguments and the right to insert, and lock the target. */
static Call
begin_call(FunctionCallInfo fcinfo, const char *function)
{
	Call call = {0};
	Relation rel;
	Oid relid;

	/* A strict function would report success for work that it had not done. */
	if (PG_ARGISNULL(0) || PG_ARGISNULL(2))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the target and the options must not be null")));
	relid = PG_GETARG_OID(0);
	call.options = hm_stream_options(PG_GETARG_JSONB_P(2));

	hm_require_right(relid, ACL_INSERT);
	PreventCommandDuringRecovery(function);
	rel = hm_open_named_table(relid, RowExclusiveLock);
	if (!rel->rd_islocaltemp)
		PreventCommandIfReadOnly(function);
	relation_close(rel, NoLock);

	call.applier = hm_applier_create(relid, call.options);
	call.rejecter = call.options->rejects ? hm_rejecter_create(call.applier) : NULL;
	call.per_message =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge input", ALLOCSET_DEFAULT_SIZES);
	return call;
}

/* Take the next message, which may be TOASTed, and then reset call->per_message. */
static void
take_message(Call *call, bool is_text, Datum value, bool isnull)
{
	MemoryContext caller = MemoryContextSwitchTo(call->per_message);
	HmMessage message = {++call->nmessages, is_text};

	if (!isnull)
		message.value =
			PointerGetDatum(is_text ? PG_DETOAST_DATUM_PACKED(value) : PG_DETOAST_DATUM(value));
	if (call->rejecter != NULL)
		hm_rejecter_add(call->rejecter, &message);
	else
		hm_apply_message(call->applier, &message);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(call->per_message);
}

static void
end_messages(Call *call)
{
	if (call->rejecter != NULL)
		hm_rejecter_finish(call->rejecter);
	else
		hm_applier_flush(call->applier);
}

static Datum
counts_as_row(FunctionCallInfo fcinfo, const HmStreamCounts *counts)
{
	Datum values[] = {Int64GetDatum(counts->applied), Int64GetDatum(counts->skipped),
					  Int64GetDatum(counts->rejected)};
	bool nulls[lengthof(values)] = {0};

	return hm_result_row(fcinfo, values, nulls);
}

/* The source's column of messages.  '*is_text' is set unless it is jsonb. */
static const char *
message_column(Relation source, const char *name, bool *is_text)
{
	TupleDesc desc = RelationGetDescr(source);
	AttrNumber attnum = hm_find_column(desc, name);
	Oid type;

	if (attnum == InvalidAttrNumber)
		ereport(ERROR,
				(errcode(ERRCODE_UNDEFINED_COLUMN),
				 errmsg("column \"%s\" does not exist in \"%s\"", name,
						RelationGetRelationName(source)),
				 errhint("Name the column that has the messages with the option \"column\".")));
	type = getBaseType(TupleDescAttr(desc, attnum - 1)->atttypid);
	if (type != JSONBOID && type != JSONOID && type != TEXTOID && type != VARCHAROID)
		ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("column \"%s\" of \"%s\" is of type %s, not json, jsonb or text",
							   name, RelationGetRelationName(source), format_type_be(type))));
	*is_text = type != JSONBOID;
	return hm_column_name(desc, attnum);
}

/*
 * A cursor for a plain SELECT, so rights and row security are PostgreSQL's own.  A table is read in
 * its physical order.
 */
static Portal
open_source(Oid relid, const char *column, bool *is_text)
{
	Relation source = hm_open_named_relation(relid, AccessShareLock);
	char *query =
		psprintf("SELECT %s FROM %s", quote_identifier(message_column(source, column, is_text)),
				 hm_relation_in_sql(source));
	int nest_level = NewGUCNestLevel();
	Portal cursor;

	if (source->rd_rel->relkind != RELKIND_VIEW)
	{
		hm_set_for_now("enable_seqscan", "on");
		hm_set_for_now("enable_indexscan", "off");
		hm_set_for_now("enable_indexonlyscan", "off");
	}
	cursor =
		SPI_cursor_open_with_args(NULL, query, 0, NULL, NULL, NULL, false, CURSOR_OPT_NO_SCROLL);
	AtEOXact_GUC(true, nest_level);
	relation_close(source, NoLock);

	/* A trigger must not close it. */
	PinPortal(cursor);
	return cursor;
}

static void
take_rows(Call *call, Portal cursor, bool is_text)
{
	for (uint64 count = ROWS_PER_FETCH; count == ROWS_PER_FETCH;)
	{
		SPITupleTable *rows;

		SPI_cursor_fetch(cursor, true, ROWS_PER_FETCH);
		rows = SPI_tuptable;
		count = SPI_processed;
		for (uint64 i = 0; i < count; i++)
		{
			bool isnull;
			Datum value = heap_getattr(rows->vals[i], 1, rows->tupdesc, &isnull);

			take_message(call, is_text, value, isnull);
		}
		SPI_freetuptable(rows);
	}
}

PG_FUNCTION_INFO_V1(hm_sql_apply_changes);

Datum
hm_sql_apply_changes(PG_FUNCTION_ARGS)
{
	Call call = begin_call(fcinfo, "apply_changes()");
	int nest_level;
	Portal cursor;
	bool is_text;

	if (PG_ARGISNULL(1))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the source must not be null")));

	/* A scan must begin at its first page, and a partition's begins only when its turn comes. */
	nest_level = NewGUCNestLevel();
	hm_set_for_now("synchronize_seqscans", "off");
	SPI_connect();
	cursor = open_source(PG_GETARG_OID(1),
						 call.options->column != NULL ? call.options->column : "message", &is_text);
	take_rows(&call, cursor, is_text);
	end_messages(&call);
	UnpinPortal(cursor);
	SPI_cursor_close(cursor);
	SPI_finish();
	AtEOXact_GUC(true, nest_level);
	return counts_as_row(fcinfo, &call.applier->counts);
}

static void
take_elements(Call *call, Jsonb *array)
{
	JsonbIterator *iterator = JsonbIteratorInit(&array->root);
	JsonbIteratorToken token;
	JsonbValue element;

	while ((token = JsonbIteratorNext(&iterator, &element, true)) != WJB_DONE)
	{
		MemoryContext caller;
		Jsonb *message;

		if (token != WJB_ELEM)
			continue;
		caller = MemoryContextSwitchTo(call->per_message);
		message = JsonbValueToJsonb(&element);
		MemoryContextSwitchTo(caller);
		take_message(call, false, JsonbPGetDatum(message), false);
	}
}

PG_FUNCTION_INFO_V1(hm_sql_apply_messages);

Datum
hm_sql_apply_messages(PG_FUNCTION_ARGS)
{
	Call call = begin_call(fcinfo, "apply_messages()");
	Jsonb *messages = PG_ARGISNULL(1) ? NULL : PG_GETARG_JSONB_P(1);

	if (call.options->column != NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("option \"column\" is only for apply_changes()")));

	/* jsonb keeps a scalar as an array of one. */
	if (messages != NULL && JB_ROOT_IS_ARRAY(messages))
		take_elements(&call, messages);
	else
		take_message(&call, false, JsonbPGetDatum(messages), messages == NULL);
	end_messages(&call);
	return counts_as_row(fcinfo, &call.applier->counts);
}
