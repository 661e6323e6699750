/*
 * temporal.c
 *	  Dates, times and intervals from counts, from Java's ISO 8601, and from their parts.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/date.h"
#include "utils/json.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/temporal.h"

#define DAYS_1970_TO_2000 (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE)

/* The JDBC driver's stand-ins for an infinite timestamp, which Debezium sends as microseconds */
#define JDBC_INFINITY INT64CONST(9223372036825200000)
#define JDBC_MINUS_INFINITY INT64CONST(-9223372036832400000)

/* PostgreSQL's infinite dates, counted from 1970 in 32 bits that overflow */
#define WRAPPED_INFINITY (-2147472692)
#define WRAPPED_MINUS_INFINITY (-2147472691)

static HM_NORETURN void
report_range(const HmValueType *type, int64 count)
{
	ereport(ERROR, (errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
					errmsg("value %lld of field \"%s\" is out of range for type %s",
						   (long long) count, type->column, format_type_be(type->oid))));
}

static int64
to_microseconds(const HmValueType *type, int64 count, int per_second)
{
	int64 result = count;

	if (per_second == HM_NANOSECONDS)
		return count / 1000 - (count % 1000 < 0);
	if (per_second == HM_MILLISECONDS && pg_mul_s64_overflow(count, 1000, &result))
		report_range(type, count);
	return result;
}

/* Convert by way of ISO 8601, which no setting affects. */
static Datum
convert(HmValueType *type, Datum value, Oid from)
{
	return hm_value_of_text(type, hm_chars(JsonEncodeDateTime(NULL, value, from, NULL)));
}

static bool
is_timestamp(Oid type)
{
	return type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

static Datum
from_timestamp(HmValueType *type, Datum timestamp)
{
	if (!is_timestamp(type->oid))
		return convert(type, timestamp, TIMESTAMPOID);
	return type->typmod < 0
			   ? timestamp
			   : DirectFunctionCall2(timestamp_scale, timestamp, Int32GetDatum(type->typmod));
}

static Datum
date_of_count(HmValueType *type, int64 days)
{
	DateADT date;

	if (days == WRAPPED_INFINITY)
		DATE_NOEND(date);
	else if (days == WRAPPED_MINUS_INFINITY)
		DATE_NOBEGIN(date);
	else if (days == (int32) days && IS_VALID_DATE(days - DAYS_1970_TO_2000))
		date = (DateADT) (days - DAYS_1970_TO_2000);
	else
		report_range(type, days);

	if (type->oid == DATEOID)
		return DateADTGetDatum(date);
	if (is_timestamp(type->oid))
		return DirectFunctionCall1(date_timestamp, DateADTGetDatum(date));
	return convert(type, DateADTGetDatum(date), DATEOID);
}

static Datum
timestamp_of_count(HmValueType *type, int64 count, int per_second)
{
	/* The stand-ins come as they are in any unit, or else cut down to milliseconds. */
	int64 micros = count >= JDBC_INFINITY || count <= JDBC_MINUS_INFINITY
					   ? count
					   : to_microseconds(type, count, per_second);
	Timestamp timestamp;

	if (micros >= JDBC_INFINITY)
		TIMESTAMP_NOEND(timestamp);
	else if (micros <= JDBC_MINUS_INFINITY)
		TIMESTAMP_NOBEGIN(timestamp);
	else if (pg_sub_s64_overflow(micros, DAYS_1970_TO_2000 * USECS_PER_DAY, &timestamp) ||
			 !IS_VALID_TIMESTAMP(timestamp))
		report_range(type, count);
	return from_timestamp(type, TimestampGetDatum(timestamp));
}

/* MySQL's TIME can be negative or longer than a day, so it may be meant for an interval. */
static Datum
time_of_count(HmValueType *type, int64 count, int per_second)
{
	int64 micros = to_microseconds(type, count, per_second);
	uint64 magnitude = micros < 0 ? -(uint64) micros : (uint64) micros;
	int64 seconds = (int64) (magnitude / USECS_PER_SEC);

	if (type->oid == INTERVALOID)
	{
		Interval *interval = palloc0(sizeof(Interval));

		interval->time = micros;
		return DirectFunctionCall2(interval_scale, IntervalPGetDatum(interval),
								   Int32GetDatum(type->typmod));
	}
	if (type->category == TYPCATEGORY_DATETIME && (micros < 0 || micros > USECS_PER_DAY))
		report_range(type, count);
	if (type->oid == TIMEOID)
		return DirectFunctionCall2(time_scale, TimeADTGetDatum(micros),
								   Int32GetDatum(type->typmod));
	return hm_value_of_text(
		type,
		hm_chars(psprintf("%s%02lld:%02d:%02d.%06d%s", micros < 0 ? "-" : "",
						  (long long) (seconds / SECS_PER_HOUR),
						  (int) (seconds / SECS_PER_MINUTE % MINS_PER_HOUR),
						  (int) (seconds % SECS_PER_MINUTE), (int) (magnitude % USECS_PER_SEC),
						  type->oid == TIMETZOID ? "Z" : "")));
}

Datum
hm_time_of_count(HmValueType *type, const HmEncoding *encoding, int64 count)
{
	if (encoding->kind == HM_ENCODING_DATE)
		return date_of_count(type, count);
	if (encoding->kind == HM_ENCODING_TIMESTAMP)
		return timestamp_of_count(type, count, encoding->per_second);
	return time_of_count(type, count, encoding->per_second);
}

/* Java puts a plus sign before a year of five digits, and counts 1 BC as 0 and 2 BC as -1. */
Datum
hm_time_of_iso(HmValueType *type, HmChars text)
{
	const char *dash = text.length > 1 ? memchr(text.data + 1, '-', text.length - 1) : NULL;
	int64 year;

	if (dash == NULL || type->category != TYPCATEGORY_DATETIME)
		return hm_value_of_text(type, text);
	if (text.data[0] == '+')
		return hm_value_of_text(type, (HmChars){text.data + 1, text.length - 1});
	if (hm_chars_to_int64((HmChars){text.data, (int) (dash - text.data)}, &year) && year <= 0 &&
		year > PG_INT32_MIN)
		text = hm_chars(psprintf("%04lld%.*s BC", (long long) (1 - year),
								 (int) (text.data + text.length - dash), dash));
	return hm_value_of_text(type, text);
}

static long long
required_part(const HmValueType *type, HmJson *object, const char *name)
{
	int64 value;

	/* The limit leaves room to negate and to add. */
	if (!hm_json_to_int64(hm_json_member(object, name), &value) || value > PG_INT64_MAX / 1000 ||
		value < PG_INT64_MIN / 1000)
		ereport(ERROR, (errcode(ERRCODE_INVALID_DATETIME_FORMAT),
						errmsg("field \"%s\" has no valid \"%s\"", type->column, name)));
	return value;
}

static long long
optional_part(const HmValueType *type, HmJson *object, const char *name)
{
	return hm_json_member(object, name) != NULL ? required_part(type, object, name) : 0;
}

static long long
microseconds_part(const HmValueType *type, HmJson *object)
{
	return optional_part(type, object, "nanos") / 1000 +
		   optional_part(type, object, "picoseconds") / 1000000;
}

/* Every part has a sign of its own, so that IntervalStyle cannot spread the first one. */
static char *
interval_of_parts(const HmValueType *type, HmJson *object)
{
	return psprintf("%+lld years %+lld months %+lld days %+lld hours %+lld minutes %+lld seconds "
					"%+lld microseconds",
					optional_part(type, object, "years"), optional_part(type, object, "months"),
					optional_part(type, object, "days"), optional_part(type, object, "hours"),
					optional_part(type, object, "minutes"), required_part(type, object, "seconds"),
					microseconds_part(type, object));
}

static void
append_clock(StringInfo text, const HmValueType *type, HmJson *object)
{
	long long offset = optional_part(type, object, "offsetSeconds");

	appendStringInfo(text, "%02lld:%02lld:%02lld.%06lld%c%02lld:%02lld:%02lld",
					 required_part(type, object, "hour"), required_part(type, object, "minute"),
					 required_part(type, object, "second"), microseconds_part(type, object),
					 offset < 0 ? '-' : '+', llabs(offset) / SECS_PER_HOUR,
					 llabs(offset) / SECS_PER_MINUTE % MINS_PER_HOUR,
					 llabs(offset) % SECS_PER_MINUTE);
}

Datum
hm_time_of_parts(HmValueType *type, Oid natural_type, HmJson *object)
{
	HmJson *special = hm_json_member(object, "specialValue");
	StringInfoData text;

	if (hm_json_is_string(special, "POSITIVE_INFINITY"))
		return hm_value_of_text(type, hm_chars("infinity"));
	if (hm_json_is_string(special, "NEGATIVE_INFINITY"))
		return hm_value_of_text(type, hm_chars("-infinity"));
	if (natural_type == INTERVALOID)
		return hm_value_of_text(type, hm_chars(interval_of_parts(type, object)));

	initStringInfo(&text);
	if (natural_type == DATEOID || is_timestamp(natural_type))
		appendStringInfo(&text, "%04lld-%02lld-%02lld%s", required_part(type, object, "year"),
						 required_part(type, object, "month"), required_part(type, object, "day"),
						 natural_type == DATEOID ? "" : "T");
	if (natural_type != DATEOID)
		append_clock(&text, type, object);
	return hm_time_of_iso(type, (HmChars){text.data, text.len});
}
