/*
 * placeholder.c
 *	  Recognising Debezium's stand-in for an unchanged TOASTed value, in each type.
 *
 *	string types		the placeholder itself
 *	bytea				its bytes
 *	json, jsonb			a JSON string
 *	hstore				one pair, with the placeholder as both key and value
 *	arrays of those		one such element
 *	int[], bigint[]		an element for each byte, which is signed as in Java
 *	date[]				the same numbers, as days since 1970
 *	uuid[]				one element: the version 3 UUID of the bytes, with no namespace
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/md5.h"
#include "datatype/timestamp.h"
#include "fmgr.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/json.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/uuid.h"

#include "merge/placeholder.h"

struct HmPlaceholder
{
	bool is_array;
	ArrayMetaState scalar; /* the base type of the column, or of its elements */
	int nvalues;
	Datum *values;
	Size max_array_size; /* spares fetching a large array only to find that it is not this */
};

/* hstore is an extension's type, with no fixed OID, so it is recognized by its name. */
static bool
is_hstore(Oid type)
{
	HeapTuple tuple = SearchSysCache1(TYPEOID, ObjectIdGetDatum(type));
	Form_pg_type form;
	bool result;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for type %u", type);
	form = (Form_pg_type) GETSTRUCT(tuple);
	result = form->typtype == TYPTYPE_BASE && strcmp(NameStr(form->typname), "hstore") == 0;
	ReleaseSysCache(tuple);
	return result;
}

/* The text form of the placeholder in 'type', or NULL. */
static char *
text_form(const char *placeholder, Oid type)
{
	StringInfoData form;
	char category;
	bool preferred;

	get_type_category_preferred(type, &category, &preferred);
	initStringInfo(&form);
	if (category == TYPCATEGORY_STRING)
		appendStringInfoString(&form, placeholder);
	else if (type == JSONOID || type == JSONBOID)
		escape_json(&form, placeholder);
	else if (is_hstore(type))
	{
		for (int side = 0; side < 2; side++)
		{
			appendStringInfoString(&form, side == 0 ? "\"" : "=>\"");
			for (const char *c = placeholder; *c != '\0'; c++)
			{
				if (*c == '"' || *c == '\\')
					appendStringInfoChar(&form, '\\');
				appendStringInfoChar(&form, *c);
			}
			appendStringInfoChar(&form, '"');
		}
	}
	else
		return NULL;
	return form.data;
}

/* Make the version 3 UUID of a string.  Returns false if the server's cryptography has no MD5. */
static bool
name_based_uuid(const char *bytes, Datum *result)
{
	pg_uuid_t *uuid = palloc(sizeof(pg_uuid_t));
	const char *problem;

	if (!pg_md5_binary(bytes, strlen(bytes), uuid->data, &problem))
		return false;
	uuid->data[6] = (uuid->data[6] & 0x0f) | 0x30;
	uuid->data[8] = (uuid->data[8] & 0x3f) | 0x80;
	*result = UUIDPGetDatum(uuid);
	return true;
}

/*
 * Set result->values to the placeholder's scalar or array elements, as listed at the top of the
 * file.  Returns false if the type has no placeholder.
 */
static bool
make_values(HmPlaceholder *result, const char *placeholder)
{
	Oid type = result->scalar.element_type;
	const char *bytes = pg_server_to_any(placeholder, strlen(placeholder), PG_UTF8);
	int nbytes = strlen(bytes);
	char *form;
	Oid input;
	Oid input_parameter;

	result->nvalues = 1;
	result->values = palloc(sizeof(Datum) * Max(nbytes, 1));

	if (result->is_array && (type == INT4OID || type == INT8OID || type == DATEOID))
	{
		int epoch = type == DATEOID ? UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE : 0;

		result->nvalues = nbytes;
		for (int i = 0; i < nbytes; i++)
		{
			int number = epoch + (int8) bytes[i];

			result->values[i] = type == INT8OID ? Int64GetDatum(number) : Int32GetDatum(number);
		}
		return true;
	}
	if (result->is_array && type == UUIDOID)
		return name_based_uuid(bytes, &result->values[0]);
	if (type == BYTEAOID)
	{
		result->values[0] = PointerGetDatum(cstring_to_text_with_len(bytes, nbytes));
		return true;
	}

	form = text_form(placeholder, type);
	if (form == NULL)
		return false;
	getTypeInputInfo(type, &input, &input_parameter);
	result->values[0] = OidInputFunctionCall(input, form, input_parameter, -1);
	return true;
}

HmPlaceholder *
hm_placeholder_create(const char *placeholder, Oid type)
{
	HmPlaceholder *result = palloc0(sizeof(HmPlaceholder));
	ArrayMetaState *scalar = &result->scalar;
	Oid base = getBaseType(type);

	result->is_array = type_is_array(base) && get_typlen(base) == -1;
	scalar->element_type = result->is_array ? getBaseType(get_element_type(base)) : base;
	get_typlenbyvalalign(scalar->element_type, &scalar->typlen, &scalar->typbyval,
						 &scalar->typalign);
	result->max_array_size = BLCKSZ + 16 * strlen(placeholder);
	return make_values(result, placeholder) ? result : NULL;
}

/*
 * Compare bytewise, so that no collation makes a user's value equal to the placeholder.  The
 * padding of a bpchar is ignored.
 */
static bool
same_scalar(const ArrayMetaState *scalar, Datum value, Datum wanted)
{
	if (scalar->element_type == BPCHAROID)
		return DatumGetBool(DirectFunctionCall2Coll(bpchareq, C_COLLATION_OID, value, wanted));
	return datum_image_eq(value, wanted, scalar->typbyval, scalar->typlen);
}

bool
hm_is_placeholder(const HmPlaceholder *placeholder, Datum value)
{
	ArrayMetaState element = placeholder->scalar;
	ArrayType *array;
	bool matches;

	if (!placeholder->is_array)
		return same_scalar(&element, value, placeholder->values[0]);
	if (toast_raw_datum_size(value) > placeholder->max_array_size)
		return false;

	array = DatumGetArrayTypeP(value);
	matches = ARR_NDIM(array) == 1 && ARR_DIMS(array)[0] == placeholder->nvalues;
	if (matches)
	{
		ArrayIterator iterator;
		Datum item;
		bool isnull;

		element.element_type = ARR_ELEMTYPE(array);
		iterator = array_create_iterator(array, 0, &element);
		for (int i = 0; matches && array_iterate(iterator, &item, &isnull); i++)
			matches = !isnull && same_scalar(&placeholder->scalar, item, placeholder->values[i]);
		array_free_iterator(iterator);
	}
	if ((Pointer) array != DatumGetPointer(value))
		pfree(array);
	return matches;
}
