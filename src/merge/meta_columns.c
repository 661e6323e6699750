/*
 * meta_columns.c
 *	  Filling in Hudi's meta columns.
 *
 *	column					a string type					bigint, numeric		timestamp[tz]
 *	_hoodie_commit_time		yyyyMMddHHmmssSSS				the same digits		the time itself
 *	_hoodie_commit_seqno	<commit time>_<process>_<n>		a growing number
 *	_hoodie_record_key		value, or col:value,col:value
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_type.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "merge/meta_columns.h"
#include "util/setting.h"

/* The settings that output functions consult, and what they are for a record key. */
static const char *const output_settings[][2] = {
	{"DateStyle", "ISO, YMD"},		  {"TimeZone", "UTC"},
	{"IntervalStyle", "postgres"},	  {"extra_float_digits", "1"},
	{"bytea_output", "hex"},		  {"lc_monetary", "C"},
	{"quote_all_identifiers", "off"}, {"search_path", "pg_catalog, pg_temp"},
};

/* The transaction's start time, rounded down to Hudi's precision of a millisecond. */
static TimestampTz
commit_time(void)
{
	TimestampTz start = GetCurrentTransactionStartTimestamp();

	return start - start % 1000;
}

/* commit_time() as yyyyMMddHHmmssSSS in UTC, in a static buffer. */
static const char *
commit_time_digits(void)
{
	static TimestampTz formatted_time;
	static char digits[64];
	TimestampTz time = commit_time();
	struct pg_tm tm;
	fsec_t microseconds;

	if (time == formatted_time)
		return digits;
	if (timestamp2tm(time, NULL, &tm, &microseconds, NULL, NULL) != 0)
		elog(ERROR, "transaction start time is out of range");
	snprintf(digits, sizeof(digits), "%04d%02d%02d%02d%02d%02d%03d", tm.tm_year, tm.tm_mon,
			 tm.tm_mday, tm.tm_hour, tm.tm_min, tm.tm_sec, (int) (microseconds / 1000));
	formatted_time = time;
	return digits;
}

/* Convert a string by the column's input function, which applies its length limit and domain. */
static Datum
from_string(Form_pg_attribute column, const char *string)
{
	Oid input;
	Oid input_parameter;

	if (column->atttypid == TEXTOID)
		return CStringGetTextDatum(string);
	getTypeInputInfo(column->atttypid, &input, &input_parameter);
	return OidInputFunctionCall(input, unconstify(char *, string), input_parameter,
								column->atttypmod);
}

static Datum
commit_time_value(Form_pg_attribute column)
{
	Oid type = getBaseType(column->atttypid);
	const char *digits = commit_time_digits();

	/* ISO 8601's basic format reads the same under every DateStyle. */
	if (type == TIMESTAMPTZOID || type == TIMESTAMPOID)
		return from_string(column, psprintf("%.8sT%.6s.%.3sZ", digits, digits + 8, digits + 14));
	return from_string(column, digits);
}

/*
 * The next _hoodie_commit_seqno.  A numeric column gets the clock in microseconds, raised if need
 * be so that it grows within this backend.
 */
static Datum
commit_seqno_value(Form_pg_attribute column)
{
	static TimestampTz numbered_time;
	static int64 next_in_transaction;
	static int64 last_number;
	Oid type = getBaseType(column->atttypid);

	if (type == INT8OID || type == NUMERICOID)
	{
		TimestampTz now = GetCurrentTimestamp();

		last_number = Max(last_number + 1, now);
		return from_string(column, psprintf(INT64_FORMAT, last_number));
	}

	if (numbered_time != commit_time())
	{
		numbered_time = commit_time();
		next_in_transaction = 0;
	}
	return from_string(column, psprintf("%s_%d_" INT64_FORMAT, commit_time_digits(), MyProcPid,
										next_in_transaction++));
}

static bool
output_ignores_settings(Oid type)
{
	switch (getBaseType(type))
	{
		case BOOLOID:
		case BPCHAROID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case NUMERICOID:
		case TEXTOID:
		case UUIDOID:
		case VARCHAROID:
			return true;
		default:
			return false;
	}
}

/* A key column's value as text that does not depend on the session's settings. */
static char *
key_part_as_string(Oid type, Datum value)
{
	Oid output;
	bool is_varlena;
	int nest_level;
	char *string;

	getTypeOutputInfo(type, &output, &is_varlena);
	if (output_ignores_settings(type))
		return OidOutputFunctionCall(output, value);

	nest_level = NewGUCNestLevel();
	for (size_t i = 0; i < lengthof(output_settings); i++)
		hm_set_for_now(output_settings[i][0], output_settings[i][1]);
	string = OidOutputFunctionCall(output, value);
	AtEOXact_GUC(true, nest_level);
	return string;
}

static Datum
record_key_value(const HmRule *rule, Form_pg_attribute column, TupleTableSlot *slot)
{
	StringInfoData key;

	initStringInfo(&key);
	for (int i = 0; i < rule->nkeys; i++)
	{
		Form_pg_attribute part = TupleDescAttr(rule->desc, rule->key[i] - 1);
		bool isnull;
		Datum value = slot_getattr(slot, rule->key[i], &isnull);

		if (rule->nkeys > 1)
			appendStringInfo(&key, "%s%s:", i > 0 ? "," : "", NameStr(part->attname));

		/* A record with a NULL in its key is about to be refused. */
		if (!isnull)
			appendStringInfoString(&key, key_part_as_string(part->atttypid, value));
	}
	return from_string(column, key.data);
}

void
hm_fill_meta_columns(const HmRule *rule, TupleTableSlot *slot)
{
	TupleDesc desc = slot->tts_tupleDescriptor;
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);
	ItemPointerData tid = slot->tts_tid;
	Oid table = slot->tts_tableOid;
	MemoryContext caller;

	slot_getallattrs(slot);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		nulls[i] = false;
		if (i + 1 == rule->commit_time_column)
			values[i] = commit_time_value(column);
		else if (i + 1 == rule->commit_seqno_column)
			values[i] = commit_seqno_value(column);
		else if (i + 1 == rule->record_key_column && rule->nkeys > 0)
			values[i] = record_key_value(rule, column, slot);
		else
		{
			values[i] = slot->tts_values[i];
			nulls[i] = slot->tts_isnull[i];
		}
	}

	caller = MemoryContextSwitchTo(slot->tts_mcxt);
	ExecForceStoreHeapTuple(heap_form_tuple(desc, values, nulls), slot, true);
	MemoryContextSwitchTo(caller);
	slot->tts_tid = tid;
	slot->tts_tableOid = table;
	pfree(values);
	pfree(nulls);
}
