/*
 * change.c
 *	  The envelopes of Debezium and of wal2json.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/pg_lsn.h"

#include "compat.h"
#include "stream/change.h"

static HM_NORETURN void
report_field(const char *field, const char *wanted)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("field \"%s\" of the message must be %s", field, wanted)));
}

static HmJson *
optional_member(HmJson *object, const char *name, HmJsonKind kind)
{
	HmJson *member = hm_json_member(object, name);

	if (member != NULL && member->kind != kind)
		report_field(name, kind == HM_JSON_STRING  ? "a string"
						   : kind == HM_JSON_ARRAY ? "an array"
												   : "an object");
	return member;
}

/* The letter that a message gives its operation, or 0 if that is not one letter. */
static char
letter_of(HmJson *operation)
{
	HmChars chars = hm_json_chars(operation);

	if (operation->kind != HM_JSON_STRING || chars.length != 1)
		return 0;
	return chars.data[0];
}

static void
require_rows(const HmChange *change, const char *before, const char *after)
{
	if (change->kind == HM_CHANGE_DELETE && change->before == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the message is a delete, but has no field \"%s\"", before),
						errhint("The source table needs a replica identity.")));
	if (change->kind != HM_CHANGE_NONE && change->kind != HM_CHANGE_DELETE &&
		change->kind != HM_CHANGE_TRUNCATE && change->after == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the message has no field \"%s\" with its row", after)));
}

/* Read a count that has at most this many digits. */
static uint64
count_of(HmJson *json, const char *field, int digits)
{
	int64 count;

	if (!hm_json_to_int64(json, &count) || count < 0 || hm_json_chars(json).length > digits)
		report_field(field, "a whole number in the range of a log position");
	return (uint64) count;
}

/* An LSN is a number for Debezium, and a string in pg_lsn's form for wal2json. */
static HmPosition
position_of_lsn(HmJson *lsn)
{
	HmPosition position = {HM_POSITION_LSN};

	if (lsn->kind == HM_JSON_STRING)
		position.offset = DatumGetLSN(DirectFunctionCall1(
			pg_lsn_in, CStringGetDatum(hm_chars_to_cstring(hm_json_chars(lsn)))));
	else
		position.offset = count_of(lsn, "lsn", MAXINT8LEN);
	return position;
}

/* A binlog's name ends in its number, as in mysql-bin.000003. */
static HmPosition
position_in_binlog(HmJson *source, HmJson *file)
{
	HmChars name = hm_json_chars(file);
	HmJson *row = hm_json_member(source, "row");
	int start = name.length;
	int64 number;

	while (start > 0 && isdigit((unsigned char) name.data[start - 1]))
		start--;
	if (!hm_chars_to_int64((HmChars){name.data + start, name.length - start}, &number))
		report_field("file", "the name of a binary log, which ends in a number");
	return (HmPosition){HM_POSITION_BINLOG, (uint64) number,
						count_of(hm_json_member(source, "pos"), "pos", HM_BINLOG_OFFSET_DIGITS),
						row != NULL ? count_of(row, "row", HM_BINLOG_ROW_DIGITS) : 0};
}

/* Is a message without an operation a heartbeat, a transaction mark or a change of schema? */
static bool
is_debezium_note(HmJson *message)
{
	HmJson *status = hm_json_member(message, "status");
	HmJson *first = hm_json_first(message);

	if (hm_json_is_string(status, "BEGIN") || hm_json_is_string(status, "END"))
		return true;
	if (hm_json_member(message, "ddl") != NULL || hm_json_member(message, "tableChanges") != NULL)
		return true;
	return first != NULL && first->next == NULL && hm_chars_equal(first->name, hm_chars("ts_ms"));
}

/* Older MySQL connectors send snapshot rows as inserts, with only this to mark them. */
static bool
is_from_snapshot(HmJson *source)
{
	HmJson *snapshot = hm_json_member(source, "snapshot");

	return snapshot != NULL && !hm_chars_equal(hm_json_chars(snapshot), hm_chars("false"));
}

static HmChangeKind
debezium_kind(HmJson *operation, HmJson *source)
{
	switch (letter_of(operation))
	{
		case 'r':
			return HM_CHANGE_SNAPSHOT;
		case 'c':
			return is_from_snapshot(source) ? HM_CHANGE_SNAPSHOT : HM_CHANGE_INSERT;
		case 'u':
			return HM_CHANGE_UPDATE;
		case 'd':
			return HM_CHANGE_DELETE;
		case 't':
			return HM_CHANGE_TRUNCATE;
		case 'm':
			return HM_CHANGE_NONE;
		default:
			report_field("op", "one of r, c, u, d, t and m");
	}
}

/* Is this the wrapper of Kafka Connect's JSON converter?  Its payload may be null. */
static bool
is_wrapper(HmJson *message)
{
	for (HmJson *member = hm_json_first(message); member != NULL; member = member->next)
		if (hm_chars_equal(member->name, hm_chars("payload")))
			return true;
	return false;
}

static void
read_debezium(HmJson *message, HmChange *change)
{
	HmJson *operation = hm_json_member(message, "op");
	HmJson *source;
	HmJson *position;

	if (operation == NULL && is_wrapper(message))
	{
		change->schema = optional_member(message, "schema", HM_JSON_OBJECT);
		message = optional_member(message, "payload", HM_JSON_OBJECT);
		if (message == NULL)
			return;
		operation = hm_json_member(message, "op");
	}
	if (operation == NULL && is_debezium_note(message))
		return;
	if (operation == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the message has no field \"op\""),
						errhint("Format \"debezium\" takes whole change events, not the rows that "
								"ExtractNewRecordState makes of them.")));

	source = optional_member(message, "source", HM_JSON_OBJECT);
	change->kind = debezium_kind(operation, source);
	change->table_name = optional_member(source, "table", HM_JSON_STRING);
	change->schema_name = optional_member(source, "schema", HM_JSON_STRING);
	if (change->schema_name == NULL)
		change->schema_name = optional_member(source, "db", HM_JSON_STRING);
	change->before = optional_member(message, "before", HM_JSON_OBJECT);
	change->after = optional_member(message, "after", HM_JSON_OBJECT);
	require_rows(change, "before", "after");

	/* An incremental snapshot's rows have a null LSN, or an empty file name. */
	if ((position = hm_json_member(source, "lsn")) != NULL)
		change->position = position_of_lsn(position);
	else if ((position = hm_json_member(source, "file")) != NULL &&
			 !hm_json_is_string(position, ""))
		change->position = position_in_binlog(source, position);
}

static HmChangeKind
wal2json_kind(HmJson *action)
{
	switch (letter_of(action))
	{
		case 'I':
			return HM_CHANGE_INSERT;
		case 'U':
			return HM_CHANGE_UPDATE;
		case 'D':
			return HM_CHANGE_DELETE;
		case 'T':
			return HM_CHANGE_TRUNCATE;
		case 'B':
		case 'C':
		case 'M':
			return HM_CHANGE_NONE;
		default:
			report_field("action", "one of I, U, D, T, B, C and M");
	}
}

static void
read_wal2json(HmJson *message, HmChange *change)
{
	HmJson *action = hm_json_member(message, "action");
	HmJson *lsn = hm_json_member(message, "lsn");

	if (action == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the message has no field \"action\""),
						errhint("Read the slot with wal2json's option format-version set to 2.")));
	change->kind = wal2json_kind(action);
	if (change->kind == HM_CHANGE_NONE)
		return;

	change->schema_name = optional_member(message, "schema", HM_JSON_STRING);
	change->table_name = optional_member(message, "table", HM_JSON_STRING);
	change->before = optional_member(message, "identity", HM_JSON_ARRAY);
	change->after = optional_member(message, "columns", HM_JSON_ARRAY);
	require_rows(change, "identity", "columns");
	if (lsn != NULL)
		change->position = position_of_lsn(lsn);
}

void
hm_read_change(HmStreamFormat format, HmJson *message, HmChange *change)
{
	*change = (HmChange){HM_CHANGE_NONE};
	if (message == NULL || message->kind == HM_JSON_NULL)
		return;
	if (message->kind != HM_JSON_OBJECT)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("a message must be a JSON object or null")));
	if (format == HM_FORMAT_DEBEZIUM)
		read_debezium(message, change);
	else
		read_wal2json(message, change);
}

/* wal2json has an object for each column, with its name, type and value. */
static HmField
wal2json_field(HmJson *column)
{
	HmField field = {0};
	HmJson *name = NULL;

	for (HmJson *member = column->kind == HM_JSON_OBJECT ? hm_json_first(column) : NULL;
		 member != NULL; member = member->next)
	{
		if (hm_chars_equal(member->name, hm_chars("name")))
			name = member;
		else if (hm_chars_equal(member->name, hm_chars("value")))
			field.value = member;
		else if (hm_chars_equal(member->name, hm_chars("type")) && member->kind == HM_JSON_STRING)
			field.type_name = member;
	}
	if (!hm_json_is(name, HM_JSON_STRING) || field.value == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("each column in the message must have a \"name\" and a \"value\"")));
	field.name = hm_json_chars(name);
	return field;
}

int
hm_fields_of(HmStreamFormat format, HmJson *row, HmField **fields)
{
	int count = 0;

	for (HmJson *member = hm_json_first(row); member != NULL; member = member->next)
		count++;
	*fields = palloc(sizeof(HmField) * count);

	count = 0;
	for (HmJson *member = hm_json_first(row); member != NULL; member = member->next)
		(*fields)[count++] =
			format == HM_FORMAT_WAL2JSON ? wal2json_field(member) : (HmField){member->name, member};
	return count;
}
