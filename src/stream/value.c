/*
 * value.c
 *	  From a value's encoding to its column's type.
 *
 * Most encodings are turned into the text that PostgreSQL would print for the value, which the
 * column's input function then reads.  So a column need not have the very type of the source's.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"

#include "compat.h"
#include "stream/binary.h"
#include "stream/temporal.h"
#include "stream/value.h"

static HM_NORETURN void
report_form(const HmValueType *type, const char *wanted)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
					errmsg("the value of field \"%s\" is not %s", type->column, wanted)));
}

static HmChars
bytes_of_base64(const HmValueType *type, HmJson *value)
{
	HmChars bytes;

	if (!hm_json_is(value, HM_JSON_STRING) || !hm_read_base64(hm_json_chars(value), &bytes))
		report_form(type, "a base64 string");
	return bytes;
}

/* With include.unknown.datatypes, Debezium sends the text of any other type as bytes. */
static Datum
from_bytes(HmValueType *type, HmChars bytes)
{
	const char *converted;

	if (type->oid == BYTEAOID)
		return PointerGetDatum(cstring_to_text_with_len(bytes.data, bytes.length));
	converted = pg_any_to_server(bytes.data, bytes.length, PG_UTF8);
	return hm_value_of_text(type, converted == bytes.data ? bytes : hm_chars(converted));
}

/* The schema is the same for binary.handling.mode = base64 and hex. */
static Datum
from_binary_string(const HmStreamOptions *options, HmValueType *type, HmJson *value)
{
	HmChars text = hm_json_chars(value);
	HmChars of_base64;
	HmChars of_hex;
	bool is_base64 = options->binary != HM_BINARY_HEX && hm_read_base64(text, &of_base64);
	bool is_hex = options->binary != HM_BINARY_BASE64 && hm_read_hex(text, &of_hex);

	if (is_base64 && is_hex && text.length > 0)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				 errmsg("cannot tell whether field \"%s\" is in base64 or in hex", type->column),
				 errhint("Give the option \"binary_handling_mode\".")));
	if (!is_base64 && !is_hex)
		report_form(type, options->binary == HM_BINARY_HEX ? "a hex string" : "a base64 string");
	return from_bytes(type, is_hex ? of_hex : of_base64);
}

/* For the numeric types.  money's own input function would go by lc_monetary. */
static Datum
from_number(HmValueType *type, HmChars text)
{
	if (hm_chars_equal(text, hm_chars("POSITIVE_INFINITY")))
		text = hm_chars("Infinity");
	else if (hm_chars_equal(text, hm_chars("NEGATIVE_INFINITY")))
		text = hm_chars("-Infinity");

	if (type->oid != MONEYOID)
		return hm_value_of_text(type, text);
	return DirectFunctionCall1(
		numeric_cash, DirectFunctionCall3(numeric_in, CStringGetDatum(hm_chars_to_cstring(text)),
										  ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

static Datum
from_decimal(HmValueType *type, HmJson *unscaled, int64 scale)
{
	HmChars bytes;

	/* So it comes under the JSON converter's decimal.format = NUMERIC. */
	if (hm_json_is(unscaled, HM_JSON_NUMBER))
		return from_number(type, hm_json_chars(unscaled));
	bytes = bytes_of_base64(type, unscaled);
	if (bytes.length == 0)
		report_form(type, "a decimal");
	return from_number(type, hm_decimal_to_text(bytes, scale));
}

static Datum
from_variable_decimal(HmValueType *type, HmJson *value)
{
	HmJson *unscaled = hm_json_member(value, "value");
	int64 scale;

	if (!hm_json_to_int64(hm_json_member(value, "scale"), &scale) ||
		!hm_json_is(unscaled, HM_JSON_STRING))
		report_form(type, "an object with a \"scale\" and a \"value\"");
	return from_decimal(type, unscaled, scale);
}

/* Debezium drops leading zeros, so only a column of fixed length gets them back. */
static Datum
from_bits(HmValueType *type, HmChars bytes)
{
	char *unscaled;

	if (type->oid == BYTEAOID)
		return from_bytes(type, bytes);
	if (type->category != TYPCATEGORY_NUMERIC)
		return hm_value_of_text(
			type, hm_bits_to_text(bytes, type->oid == BITOID ? Max(type->typmod, 1) : 1));

	unscaled = palloc0(bytes.length + 1);
	for (int i = 0; i < bytes.length; i++)
		unscaled[bytes.length - i] = bytes.data[i];
	return from_number(type, hm_decimal_to_text((HmChars){unscaled, bytes.length + 1}, 0));
}

/* A point from its coordinates, and anything else from the text that PostGIS reads. */
static Datum
from_geometry(HmValueType *type, HmJson *value)
{
	HmJson *x = hm_json_member(value, "x");
	HmJson *y = hm_json_member(value, "y");
	HmChars binary;
	char *hex;
	int64 srid;

	if (type->oid == JSONOID || type->oid == JSONBOID)
		return hm_value_of_text(type, hm_json_chars(value));
	if (type->oid == POINTOID)
	{
		if (x == NULL || y == NULL)
			report_form(type, "an object with an \"x\" and a \"y\"");
		return hm_value_of_text(type,
								hm_chars(psprintf("(%s,%s)", hm_chars_to_cstring(hm_json_chars(x)),
												  hm_chars_to_cstring(hm_json_chars(y)))));
	}

	binary = bytes_of_base64(type, hm_json_member(value, "wkb"));
	if (type->oid == BYTEAOID)
		return from_bytes(type, binary);
	hex = palloc0((Size) binary.length * 2 + 1);
	hex_encode(binary.data, binary.length, hex);
	if (hm_json_to_int64(hm_json_member(value, "srid"), &srid))
		hex = psprintf("SRID=%lld;%s", (long long) srid, hex);
	return hm_value_of_text(type, hm_chars(hex));
}

/* Quote a string as both hstore and an array's text do. */
static void
append_quoted(StringInfo text, HmChars string)
{
	appendStringInfoChar(text, '"');
	for (int i = 0; i < string.length; i++)
	{
		if (string.data[i] == '"' || string.data[i] == '\\')
			appendStringInfoChar(text, '\\');
		appendStringInfoChar(text, string.data[i]);
	}
	appendStringInfoChar(text, '"');
}

/* An hstore is an object, or a string that holds one, as hstore.handling.mode has it. */
static Datum
from_map(HmValueType *type, HmJson *value)
{
	StringInfoData text;

	if (value->kind == HM_JSON_STRING)
		value = hm_json_parse(hm_json_chars(value), NULL);
	if (value->kind != HM_JSON_OBJECT)
		report_form(type, "an object");

	initStringInfo(&text);
	for (HmJson *pair = hm_json_first(value); pair != NULL; pair = pair->next)
	{
		append_quoted(&text, pair->name);
		appendStringInfoString(&text, "=>");
		if (pair->kind == HM_JSON_NULL)
			appendStringInfoString(&text, "NULL");
		else
			append_quoted(&text, hm_json_chars(pair));
		if (pair->next != NULL)
			appendStringInfoChar(&text, ',');
	}
	return hm_value_of_text(type, (HmChars){text.data, text.len});
}

static Datum
from_set(HmValueType *type, HmChars labels)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoChar(&text, '{');
	for (int start = 0, end = 0; start < labels.length; start = ++end)
	{
		while (end < labels.length && labels.data[end] != ',')
			end++;
		if (start > 0)
			appendStringInfoChar(&text, ',');
		append_quoted(&text, (HmChars){labels.data + start, end - start});
	}
	appendStringInfoChar(&text, '}');
	return hm_value_of_text(type, (HmChars){text.data, text.len});
}

/* Debezium's arrays have one dimension. */
static Datum
from_array(const HmStreamOptions *options, HmValueType *element, const HmEncoding *encoding,
		   HmJson *value)
{
	bool holds_json = element->oid == JSONOID || element->oid == JSONBOID;
	int count = 0;
	Datum *values;
	bool *nulls;

	for (HmJson *item = hm_json_first(value); item != NULL; item = item->next)
		count++;
	values = palloc0(sizeof(Datum) * count);
	nulls = palloc(sizeof(bool) * count);

	count = 0;
	for (HmJson *item = hm_json_first(value); item != NULL; item = item->next, count++)
	{
		CHECK_FOR_INTERRUPTS();
		if (item->kind == HM_JSON_ARRAY && element->element == NULL && !holds_json)
			report_form(element, "an array of one dimension");
		nulls[count] = item->kind == HM_JSON_NULL;
		if (!nulls[count])
			values[count] = hm_decode_debezium(options, element, encoding, item);
		hm_value_check_domain(element, values[count], nulls[count]);
	}
	return PointerGetDatum(construct_md_array(values, nulls, 1, &count, (int[]){1},
											  element->declared, element->length, element->by_value,
											  element->alignment));
}

static Datum
from_plain(HmValueType *type, HmJson *value)
{
	HmChars text;

	if (type->is_hstore)
		return from_map(type, value);
	text = hm_json_chars(value);
	if (type->category == TYPCATEGORY_NUMERIC)
		return from_number(type, text);
	if (type->category == TYPCATEGORY_BITSTRING && value->kind == HM_JSON_BOOLEAN)
		return hm_value_of_text(type, hm_chars(text.data[0] == 't' ? "1" : "0"));

	/* An input function would take 20240101 for a date, and 5 for so many seconds. */
	if (value->kind == HM_JSON_NUMBER &&
		(type->category == TYPCATEGORY_DATETIME || type->category == TYPCATEGORY_TIMESPAN))
		report_form(type, "of a date or time type in the message's schema");
	return hm_value_of_text(type, text);
}

/* A numeric column keeps the count itself.  Older connectors send an interval's as a double. */
static Datum
from_count(HmValueType *type, const HmEncoding *encoding, HmJson *value)
{
	int64 count;

	if (type->category == TYPCATEGORY_NUMERIC)
		return from_plain(type, value);
	if (value->kind != HM_JSON_NUMBER)
		report_form(type, "a number");
	if (!hm_json_to_int64(value, &count))
	{
		if (encoding->natural_type != INTERVALOID)
			report_form(type, "a whole number that fits in 64 bits");
		count = DatumGetInt64(DirectFunctionCall1(
			numeric_int8,
			DirectFunctionCall3(numeric_in,
								CStringGetDatum(hm_chars_to_cstring(hm_json_chars(value))),
								ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1))));
	}
	return hm_time_of_count(type, encoding, count);
}

Datum
hm_decode_debezium(const HmStreamOptions *options, HmValueType *type, const HmEncoding *encoding,
				   HmJson *value)
{
	HmEncoding found = encoding != NULL ? *encoding : hm_encoding_of_value(options, type, value);

	switch (found.kind)
	{
		case HM_ENCODING_PLAIN:
			break;
		case HM_ENCODING_STRING:
			if (type->oid == BYTEAOID)
				return from_binary_string(options, type, value);
			break;
		case HM_ENCODING_BYTES:
			return from_bytes(type, bytes_of_base64(type, value));
		case HM_ENCODING_DECIMAL:
			return from_decimal(type, value, found.scale);
		case HM_ENCODING_VARIABLE_DECIMAL:
			return from_variable_decimal(type, value);
		case HM_ENCODING_BITS:
			return from_bits(type, bytes_of_base64(type, value));
		case HM_ENCODING_DATE:
		case HM_ENCODING_TIMESTAMP:
		case HM_ENCODING_TIME:
			return from_count(type, &found, value);
		case HM_ENCODING_ISO_TIME:
			if (value->kind != HM_JSON_STRING)
				report_form(type, "a string");
			return hm_time_of_iso(type, hm_json_chars(value));
		case HM_ENCODING_STRUCTURED_TIME:
			return hm_time_of_parts(type, found.natural_type, value);
		case HM_ENCODING_GEOMETRY:
			return from_geometry(type, value);
		case HM_ENCODING_SET:
			if (type->element != NULL)
				return from_set(type, hm_json_chars(value));
			break;
		case HM_ENCODING_ARRAY:
			if (value->kind != HM_JSON_ARRAY)
				report_form(type, "an array");
			if (type->element != NULL)
				return from_array(options, type->element, found.element, value);
			break;
	}
	return from_plain(type, value);
}

/* wal2json sends what the type's output function gives, but a plain bytea's without the \x. */
Datum
hm_decode_wal2json(HmValueType *type, HmJson *value)
{
	HmChars text = hm_json_chars(value);
	HmChars bytes;

	if (type->oid != BYTEAOID || (text.length > 0 && text.data[0] == '\\'))
		return hm_value_of_text(type, text);
	if (!hm_read_hex(text, &bytes))
		report_form(type, "a hex string");
	return from_bytes(type, bytes);
}
