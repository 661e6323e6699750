/*
 * encoding.c
 *	  Telling a value's encoding from Kafka Connect's schema, or without one.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/binary.h"
#include "stream/encoding.h"

/* The default of the PostgreSQL connector's money.fraction.digits */
#define MONEY_SCALE 2

typedef struct NamedEncoding
{
	const char *name;
	HmEncoding encoding;
} NamedEncoding;

#define CONNECT "org.apache.kafka.connect.data."
#define DATA "io.debezium.data."
#define TIME "io.debezium.time."

/* By a schema's "name" */
static const NamedEncoding semantic_types[] = {
	{CONNECT "Decimal", {HM_ENCODING_DECIMAL, NUMERICOID}},
	{CONNECT "Date", {HM_ENCODING_DATE, DATEOID}},
	{CONNECT "Time", {HM_ENCODING_TIME, TIMEOID, HM_MILLISECONDS}},
	{CONNECT "Timestamp", {HM_ENCODING_TIMESTAMP, TIMESTAMPOID, HM_MILLISECONDS}},
	{DATA "VariableScaleDecimal", {HM_ENCODING_VARIABLE_DECIMAL, NUMERICOID}},
	{DATA "Bits", {HM_ENCODING_BITS, VARBITOID}},
	{DATA "Json", {HM_ENCODING_PLAIN, JSONBOID}},
	{DATA "Uuid", {HM_ENCODING_PLAIN, UUIDOID}},
	{DATA "EnumSet", {HM_ENCODING_SET, TEXTOID}},
	{DATA "geometry.Point", {HM_ENCODING_GEOMETRY, POINTOID}},
	{DATA "geometry.Geometry", {HM_ENCODING_GEOMETRY, TEXTOID}},
	{DATA "geometry.Geography", {HM_ENCODING_GEOMETRY, TEXTOID}},
	{TIME "Date", {HM_ENCODING_DATE, DATEOID}},
	{TIME "Time", {HM_ENCODING_TIME, TIMEOID, HM_MILLISECONDS}},
	{TIME "MicroTime", {HM_ENCODING_TIME, TIMEOID, HM_MICROSECONDS}},
	{TIME "NanoTime", {HM_ENCODING_TIME, TIMEOID, HM_NANOSECONDS}},
	{TIME "Timestamp", {HM_ENCODING_TIMESTAMP, TIMESTAMPOID, HM_MILLISECONDS}},
	{TIME "MicroTimestamp", {HM_ENCODING_TIMESTAMP, TIMESTAMPOID, HM_MICROSECONDS}},
	{TIME "NanoTimestamp", {HM_ENCODING_TIMESTAMP, TIMESTAMPOID, HM_NANOSECONDS}},
	{TIME "MicroDuration", {HM_ENCODING_TIME, INTERVALOID, HM_MICROSECONDS}},
	{TIME "NanoDuration", {HM_ENCODING_TIME, INTERVALOID, HM_NANOSECONDS}},
	{TIME "Interval", {HM_ENCODING_PLAIN, INTERVALOID}},
	{TIME "IsoDate", {HM_ENCODING_ISO_TIME, DATEOID}},
	{TIME "IsoTime", {HM_ENCODING_ISO_TIME, TIMEOID}},
	{TIME "IsoTimestamp", {HM_ENCODING_ISO_TIME, TIMESTAMPOID}},
	{TIME "ZonedTime", {HM_ENCODING_ISO_TIME, TIMETZOID}},
	{TIME "ZonedTimestamp", {HM_ENCODING_ISO_TIME, TIMESTAMPTZOID}},
	{TIME "StructuredDate", {HM_ENCODING_STRUCTURED_TIME, DATEOID}},
	{TIME "StructuredTime", {HM_ENCODING_STRUCTURED_TIME, TIMEOID}},
	{TIME "StructuredTimestamp", {HM_ENCODING_STRUCTURED_TIME, TIMESTAMPOID}},
	{TIME "StructuredZonedTime", {HM_ENCODING_STRUCTURED_TIME, TIMETZOID}},
	{TIME "StructuredZonedTimestamp", {HM_ENCODING_STRUCTURED_TIME, TIMESTAMPTZOID}},
	{TIME "StructuredDuration", {HM_ENCODING_STRUCTURED_TIME, INTERVALOID}},
	{NULL}};

/* By its "type", if the name is none of those */
static const NamedEncoding literal_types[] = {{"boolean", {HM_ENCODING_PLAIN, BOOLOID}},
											  {"int8", {HM_ENCODING_PLAIN, INT2OID}},
											  {"int16", {HM_ENCODING_PLAIN, INT2OID}},
											  {"int32", {HM_ENCODING_PLAIN, INT4OID}},
											  {"int64", {HM_ENCODING_PLAIN, INT8OID}},
											  {"float", {HM_ENCODING_PLAIN, FLOAT4OID}},
											  {"float32", {HM_ENCODING_PLAIN, FLOAT4OID}},
											  {"double", {HM_ENCODING_PLAIN, FLOAT8OID}},
											  {"float64", {HM_ENCODING_PLAIN, FLOAT8OID}},
											  {"string", {HM_ENCODING_STRING, TEXTOID}},
											  {"bytes", {HM_ENCODING_BYTES, BYTEAOID}},
											  {"array", {HM_ENCODING_ARRAY}},
											  {"map", {HM_ENCODING_PLAIN, JSONBOID}},
											  {"struct", {HM_ENCODING_PLAIN, JSONBOID}},
											  {NULL}};

static const HmEncoding *
find_encoding(const NamedEncoding *list, HmJson *name)
{
	for (; list->name != NULL; list++)
		if (hm_json_is_string(name, list->name))
			return &list->encoding;
	return NULL;
}

static HmJson *
first_field(HmJson *struct_schema)
{
	HmJson *fields = hm_json_member(struct_schema, "fields");

	return hm_json_is(fields, HM_JSON_ARRAY) ? hm_json_first(fields) : NULL;
}

HmJson *
hm_field_schemas(HmJson *schema)
{
	HmJson *before = NULL;

	for (HmJson *part = first_field(schema); part != NULL; part = part->next)
	{
		if (hm_json_is_string(hm_json_member(part, "field"), "after"))
			return first_field(part);
		if (hm_json_is_string(hm_json_member(part, "field"), "before"))
			before = part;
	}
	return first_field(before);
}

static HM_NORETURN void
report_schema(HmJson *field_schema, const char *lacking)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("a field's schema in the message has no valid \"%s\"", lacking),
			 errdetail("The schema is %s.", hm_chars_to_cstring(hm_json_chars(field_schema)))));
}

HmEncoding *
hm_encoding_of_schema(HmJson *field_schema)
{
	const HmEncoding *found = find_encoding(semantic_types, hm_json_member(field_schema, "name"));
	HmEncoding *encoding = palloc(sizeof(HmEncoding));

	check_stack_depth();
	if (found == NULL)
		found = find_encoding(literal_types, hm_json_member(field_schema, "type"));
	if (found == NULL)
		report_schema(field_schema, "type");
	*encoding = *found;

	if (encoding->kind == HM_ENCODING_DECIMAL)
	{
		HmJson *parameters = hm_json_member(field_schema, "parameters");
		int64 scale;

		if (!hm_json_to_int64(hm_json_member(parameters, "scale"), &scale) || scale != (int) scale)
			report_schema(field_schema, "scale");
		encoding->scale = (int) scale;
	}
	else if (encoding->kind == HM_ENCODING_ARRAY)
	{
		HmJson *items = hm_json_member(field_schema, "items");

		if (items == NULL)
			report_schema(field_schema, "items");
		encoding->element = hm_encoding_of_schema(items);
		encoding->natural_type = encoding->element->kind == HM_ENCODING_ARRAY
									 ? JSONBOID
									 : get_array_type(encoding->element->natural_type);
	}
	return encoding;
}

static HM_NORETURN void
report_absent_schema(const HmValueType *type, const char *what, const char *remedy)
{
	ereport(ERROR,
			(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			 errmsg("cannot tell the %s of field \"%s\" without the message's schema", what,
					type->column),
			 errhint("Set schemas.enable for the connector's value converter, or %s.", remedy)));
}

/* A string such as "1234" is both a number and the base64 of another. */
static HmEncoding
encoding_of_decimal(const HmStreamOptions *options, const HmValueType *type, HmJson *value)
{
	HmEncoding encoding = {HM_ENCODING_DECIMAL, .scale = MONEY_SCALE};
	HmChars bytes;

	if (options->decimals == HM_DECIMALS_READABLE || !hm_read_base64(hm_json_chars(value), &bytes))
		return (HmEncoding){HM_ENCODING_PLAIN};
	if (options->decimals == HM_DECIMALS_UNKNOWN)
		report_absent_schema(type, "scale", "give the option \"decimal_handling_mode\"");
	if (type->oid == MONEYOID)
		return encoding;
	if (type->typmod < (int32) VARHDRSZ)
		report_absent_schema(type, "scale", "declare the column with the source's scale");

	/* The scale is the low 11 bits, and has a sign. */
	encoding.scale = (((type->typmod - VARHDRSZ) & 0x7ff) ^ 1024) - 1024;
	return encoding;
}

/* In the adaptive modes the unit follows the source's precision, which the column must share. */
static int
unit_of_count(const HmStreamOptions *options, const HmValueType *type)
{
	if (options->times == HM_TIMES_UNKNOWN)
		report_absent_schema(type, "unit", "give the option \"time_precision_mode\"");
	if (options->times == HM_TIMES_MILLISECONDS)
		return HM_MILLISECONDS;
	if (options->times == HM_TIMES_NANOSECONDS)
		return HM_NANOSECONDS;
	if (options->times == HM_TIMES_MICROSECONDS ||
		(options->times == HM_TIMES_ADAPTIVE_TIME_MICROSECONDS && type->oid == TIMEOID))
		return HM_MICROSECONDS;
	return type->typmod >= 0 && type->typmod <= 3 ? HM_MILLISECONDS : HM_MICROSECONDS;
}

static HmEncoding
encoding_of_number(const HmStreamOptions *options, const HmValueType *type)
{
	switch (type->oid)
	{
		case DATEOID:
			return (HmEncoding){HM_ENCODING_DATE};
		case TIMEOID:
		case TIMETZOID:
			return (HmEncoding){HM_ENCODING_TIME, TIMEOID, unit_of_count(options, type)};
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return (HmEncoding){HM_ENCODING_TIMESTAMP, TIMESTAMPOID, unit_of_count(options, type)};
		case INTERVALOID:
			return (HmEncoding){HM_ENCODING_TIME, INTERVALOID, HM_MICROSECONDS};
		default:
			return (HmEncoding){HM_ENCODING_PLAIN};
	}
}

static HmEncoding
encoding_of_string(const HmStreamOptions *options, const HmValueType *type, HmJson *value)
{
	if (type->oid == NUMERICOID || type->oid == MONEYOID)
		return encoding_of_decimal(options, type, value);
	if (type->oid == BYTEAOID)
		return (HmEncoding){options->binary == HM_BINARY_HEX ? HM_ENCODING_STRING
															 : HM_ENCODING_BYTES};
	if (type->category == TYPCATEGORY_BITSTRING)
		return (HmEncoding){HM_ENCODING_BITS};
	if (type->category == TYPCATEGORY_DATETIME)
		return (HmEncoding){HM_ENCODING_ISO_TIME};
	return (HmEncoding){HM_ENCODING_PLAIN};
}

static HmEncoding
encoding_of_object(const HmValueType *type, HmJson *value)
{
	if (type->category == TYPCATEGORY_NUMERIC)
		return (HmEncoding){HM_ENCODING_VARIABLE_DECIMAL};
	if (type->category == TYPCATEGORY_DATETIME || type->oid == INTERVALOID)
		return (HmEncoding){HM_ENCODING_STRUCTURED_TIME, type->oid};
	if (type->oid == POINTOID || (type->oid != JSONOID && type->oid != JSONBOID &&
								  !type->is_hstore && hm_json_member(value, "wkb") != NULL))
		return (HmEncoding){HM_ENCODING_GEOMETRY};
	return (HmEncoding){HM_ENCODING_PLAIN};
}

HmEncoding
hm_encoding_of_value(const HmStreamOptions *options, const HmValueType *type, HmJson *value)
{
	switch (value->kind)
	{
		case HM_JSON_NUMBER:
			return encoding_of_number(options, type);
		case HM_JSON_STRING:
			return encoding_of_string(options, type, value);
		case HM_JSON_OBJECT:
			return encoding_of_object(type, value);
		case HM_JSON_ARRAY:
			return (HmEncoding){HM_ENCODING_ARRAY};
		default:
			return (HmEncoding){HM_ENCODING_PLAIN};
	}
}
