/*
 * instant.c
 *	  Reading an instant.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "common/int.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "api/instant.h"
#include "api/named_table.h"
#include "history/savepoints.h"
#include "util/attempt.h"

/* yyyyMMddHHmmssSSS.  An instant has had more digits than that since 2003. */
#define HUDI_DIGITS 17

/* Remove the users' offset.  On overflow return HM_INSTANT_NONE, which no span retains. */
static HmInstant
from_number(const HmSpan *span, int64 number)
{
	HmInstant instant;

	if (number == 0 && span->oldest.action == HM_ACTION_CREATION)
		return span->oldest.instant;
	if (pg_sub_s64_overflow(number, hm_instant_offset(), &instant))
		return HM_INSTANT_NONE;
	return instant;
}

static TimestampTz
parse_time(const char *text)
{
	return DatumGetTimestampTz(DirectFunctionCall3(
		timestamptz_in, CStringGetDatum(text), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

/*
 * Read yyyyMMddHHmmssSSS, in UTC, as the last microsecond of that millisecond.  A commit's time,
 * truncated to this format, then still includes the commit.
 */
static TimestampTz
parse_hudi_time(const char *digits)
{
	return parse_time(psprintf("%.4s-%.2s-%.2s %.2s:%.2s:%.2s.%.3s999+00", digits, digits + 4,
							   digits + 6, digits + 8, digits + 10, digits + 12, digits + 14));
}

typedef struct TimeReading
{
	const char *text;
	TimestampTz time;
} TimeReading;

static void
read_time(void *arg)
{
	TimeReading *reading = arg;

	reading->time = parse_time(reading->text);
}

/* Before PostgreSQL 16, an input function can only fail by raising an error. */
static bool
try_parse_time(const char *text, TimestampTz *time)
{
	TimeReading reading = {text};
	ErrorData *error = hm_attempt(read_time, &reading);

	if (error != NULL && ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
		ReThrowError(error);
	*time = reading.time;
	return error == NULL;
}

static bool
is_integer(const char *text)
{
	const char *digits = text + (*text == '-' || *text == '+');

	return *digits != '\0' && digits[strspn(digits, "0123456789")] == '\0';
}

static bool
is_earliest(const char *text)
{
	return pg_strcasecmp(text, "earliest") == 0;
}

static char *
trimmed(const char *given)
{
	return TextDatumGetCString(
		DirectFunctionCall2(btrim, CStringGetTextDatum(given), CStringGetTextDatum(" \t\r\n")));
}

bool
hm_looks_like_instant(const char *text)
{
	TimestampTz unused;

	text = trimmed(text);
	return is_earliest(text) || is_integer(text) || try_parse_time(text, &unused);
}

/* Try in turn: 'earliest', Hudi's time format, an integer, a savepoint's name, a timestamp. */
static HmInstant
from_text(HmSpan *span, const char *given)
{
	const char *text = trimmed(given);
	HmInstant instant;
	TimestampTz time;

	if (is_earliest(text))
		return span->oldest.instant;
	if (strlen(text) == HUDI_DIGITS && strspn(text, "0123456789") == HUDI_DIGITS)
		return hm_span_instant_at(span, parse_hudi_time(text));
	if (is_integer(text))
		return from_number(span, pg_strtoint64(text));

	instant = hm_savepoint_find(RelationGetRelid(span->rel), given, span->snapshot);
	if (instant != HM_INSTANT_NONE)
		return instant;
	if (!try_parse_time(text, &time))
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("\"%s\" is neither an instant nor a savepoint of table \"%s\"",
							   given, RelationGetRelationName(span->rel)),
						errhint("Give an integer, a timestamp, yyyyMMddHHmmssSSS, earliest, or the "
								"name of a savepoint.")));
	return hm_span_instant_at(span, time);
}

HmInstant
hm_read_instant(HmSpan *span, NullableDatum given, Oid type)
{
	if (given.isnull)
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("an instant must not be null"),
				 errhint("'earliest' is the oldest instant available.")));
	type = getBaseType(type);
	if (type == INT8OID)
		return from_number(span, DatumGetInt64(given.value));
	if (type == TIMESTAMPTZOID)
		return hm_span_instant_at(span, DatumGetTimestampTz(given.value));
	return from_text(span, TextDatumGetCString(given.value));
}

HmInstant
hm_read_final_instant(HmSpan *span, NullableDatum given, Oid type)
{
	HmInstant instant = hm_read_instant(span, given, type);

	/* Check twice: waiting renews the snapshot, and clean-up may have run in between. */
	hm_span_check(span, instant);
	hm_span_await(span, instant);
	hm_span_check(span, instant);
	return instant;
}

void
hm_open_span(HmSpan *span, Relation rel, LOCKMODE lock)
{
	hm_span_open(span, rel, hm_open_leaves(rel, lock));
}

void
hm_close_span(HmSpan *span)
{
	hm_span_close(span);
	hm_close_leaves(span->leaves);
	table_close(span->rel, NoLock);
}
