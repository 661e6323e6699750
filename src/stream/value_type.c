/*
 * value_type.c
 *	  Input functions and domains.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "pgtime.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/uuid.h"
#include "utils/xml.h"

#include "stream/value_type.h"
#include "util/attempt.h"

#define UUID_FORM "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

HmValueType *
hm_value_type_create(const char *column, Oid declared, int32 typmod)
{
	HmValueType *type = palloc0(sizeof(HmValueType));
	HeapTuple tuple;
	Form_pg_type form;

	type->column = column;
	type->declared = declared;
	type->oid = getBaseTypeAndTypmod(declared, &typmod);
	type->typmod = typmod;

	tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type->oid));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type->oid);
	form = (Form_pg_type) GETSTRUCT(tuple);
	type->category = form->typcategory;
	type->length = form->typlen;
	type->by_value = form->typbyval;
	type->alignment = form->typalign;
	type->is_hstore =
		form->typtype == TYPTYPE_BASE && strcmp(NameStr(form->typname), "hstore") == 0;
	type->input_parameter = getTypeIOParam(tuple);
	fmgr_info(form->typinput, &type->input);

	/* int2vector and oidvector have elements too, but are not the array types of those. */
	if (OidIsValid(form->typelem) && get_array_type(form->typelem) == type->oid)
		type->element = hm_value_type_create(column, form->typelem, typmod);
	ReleaseSysCache(tuple);
	return type;
}

/* A UUID in its usual form, or else NULL.  uuid_in() would take a sixth of a message's time. */
static pg_uuid_t *
read_uuid(HmChars text)
{
	char digits[2 * UUID_LEN];
	int ndigits = 0;
	pg_uuid_t *uuid;

	if (text.length != (int) sizeof(UUID_FORM) - 1)
		return NULL;
	for (int i = 0; i < text.length; i++)
	{
		if (UUID_FORM[i] == '-' ? text.data[i] != '-' : !isxdigit((unsigned char) text.data[i]))
			return NULL;
		if (UUID_FORM[i] != '-')
			digits[ndigits++] = text.data[i];
	}
	uuid = palloc(sizeof(pg_uuid_t));
	hex_decode(digits, sizeof(digits), (char *) uuid->data);
	return uuid;
}

/*
 * Call the input function in UTC, and with array_nulls and xmloption at their defaults, so that a
 * message means the same in every session.  Changing the settings themselves would be too slow for
 * each value, and for a whole call it would affect triggers and defaults.
 */
static Datum
read_in_fixed_settings(HmValueType *type, char *text)
{
	static pg_tz *utc = NULL;
	pg_tz *saved_timezone = session_timezone;
	bool saved_array_nulls = Array_nulls;
	int saved_xmloption = xmloption;
	volatile Datum value = (Datum) 0;

	if (utc == NULL)
		utc = pg_tzset("GMT");
	PG_TRY();
	{
		session_timezone = utc;
		Array_nulls = true;
		xmloption = XMLOPTION_CONTENT;
		value = InputFunctionCall(&type->input, text, type->input_parameter, type->typmod);
	}
	PG_FINALLY();
	{
		session_timezone = saved_timezone;
		Array_nulls = saved_array_nulls;
		xmloption = saved_xmloption;
	}
	PG_END_TRY();
	return value;
}

Datum
hm_value_of_text(HmValueType *type, HmChars text)
{
	int64 number;
	pg_uuid_t *uuid;

	/* The commonest types need no terminated copy. */
	if (type->oid == TEXTOID)
		return PointerGetDatum(cstring_to_text_with_len(text.data, text.length));
	if (type->oid == INT8OID && hm_chars_to_int64(text, &number))
		return Int64GetDatum(number);
	if (type->oid == INT4OID && hm_chars_to_int64(text, &number) && number == (int32) number)
		return Int32GetDatum((int32) number);
	if (type->oid == UUIDOID && (uuid = read_uuid(text)) != NULL)
		return UUIDPGetDatum(uuid);

	if (type->category != TYPCATEGORY_NUMERIC && type->category != TYPCATEGORY_STRING &&
		type->category != TYPCATEGORY_BOOLEAN)
		return read_in_fixed_settings(type, hm_chars_to_cstring(text));
	return InputFunctionCall(&type->input, hm_chars_to_cstring(text), type->input_parameter,
							 type->typmod);
}

void
hm_value_check_domain(HmValueType *type, Datum value, bool isnull)
{
	if (type->declared != type->oid)
		domain_check(value, isnull, type->declared, &type->domain_state, type->input.fn_mcxt);
}

static void
check_null(void *type)
{
	hm_value_check_domain(type, (Datum) 0, true);
}

bool
hm_domain_refuses_null(HmValueType *type)
{
	ErrorData *error = type->declared != type->oid ? hm_attempt(check_null, type) : NULL;

	if (error != NULL &&
		ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION)
		ReThrowError(error);
	return error != NULL;
}
