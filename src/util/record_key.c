/*
 * record_key.c
 *	  Comparing a JSON record's fields with a key's.
 */
#include "postgres.h"

#include "catalog/pg_attribute.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "util/attempt.h"
#include "util/record_key.h"

/* Where Debezium's and wal2json's messages have their rows */
static const char *const row_fields[] = {"payload", "before", "after", "columns", "identity"};

/* A string without its quotes, and anything else as JSON. */
static char *
as_text(JsonbValue *value)
{
	if (value->type == jbvString)
		return pnstrdup(value->val.string.val, value->val.string.len);
	return JsonbToCString(NULL, &JsonbValueToJsonb(value)->root, 0);
}

/* The field with this name, or else one whose name differs only in case; or NULL. */
static JsonbValue *
object_field(JsonbContainer *object, const char *name)
{
	JsonbValue *found = getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL);
	JsonbIterator *fields = JsonbIteratorInit(object);
	JsonbIteratorToken token;
	JsonbValue item;

	while (found == NULL && (token = JsonbIteratorNext(&fields, &item, true)) != WJB_DONE)
		if (token == WJB_KEY && pg_strcasecmp(as_text(&item), name) == 0)
			found = getKeyJsonValueFromContainer(object, item.val.string.val, item.val.string.len,
												 NULL);
	return found;
}

/* A row is an object, or an array of objects with a "name" and a "value". */
static JsonbValue *
row_field(JsonbContainer *row, const char *name)
{
	if (JsonContainerIsObject(row))
		return object_field(row, name);
	for (uint32 i = 0; i < JsonContainerSize(row); i++)
	{
		JsonbValue *column = getIthJsonbValueFromContainer(row, i);
		JsonbValue *its_name;

		if (column->type != jbvBinary || !JsonContainerIsObject(column->val.binary.data))
			continue;
		its_name = object_field(column->val.binary.data, "name");
		if (its_name != NULL && pg_strcasecmp(as_text(its_name), name) == 0)
			return object_field(column->val.binary.data, "value");
	}
	return NULL;
}

typedef struct Comparison
{
	Form_pg_attribute column;
	char *texts[2];
	bool is_equal;
} Comparison;

static void
compare_in_type(void *arg)
{
	Comparison *comparison = arg;
	int32 typmod = comparison->column->atttypmod;
	Oid type = getBaseTypeAndTypmod(comparison->column->atttypid, &typmod);
	FmgrInfo *compare = &lookup_type_cache(type, TYPECACHE_CMP_PROC_FINFO)->cmp_proc_finfo;
	Datum values[2];
	Oid input;
	Oid parameter;

	if (!OidIsValid(compare->fn_oid))
		return;
	getTypeInputInfo(type, &input, &parameter);
	for (int i = 0; i < 2; i++)
		values[i] = OidInputFunctionCall(input, comparison->texts[i], parameter, typmod);
	comparison->is_equal =
		DatumGetInt32(FunctionCall2Coll(compare, comparison->column->attcollation, values[0],
										values[1])) == 0;
}

/* Are these two spellings of one value?  A text that the type cannot read equals only itself. */
static bool
is_same_value(Form_pg_attribute column, JsonbValue *a, JsonbValue *b)
{
	Comparison comparison = {column, {as_text(a), as_text(b)}};
	ErrorData *error;

	if (strcmp(comparison.texts[0], comparison.texts[1]) == 0)
		return true;
	error = hm_attempt(compare_in_type, &comparison);
	if (error != NULL &&
		(ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
		 ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_INSUFFICIENT_RESOURCES ||
		 ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK))
		ReThrowError(error);
	return comparison.is_equal;
}

static bool
has_key(JsonbContainer *row, JsonbContainer *key, List *columns) /* NOLINT(misc-no-recursion) */
{
	int present = 0;
	int equal = 0;
	ListCell *cell;

	check_stack_depth();
	foreach (cell, columns)
	{
		Form_pg_attribute column = lfirst(cell);
		JsonbValue *found = row_field(row, NameStr(column->attname));
		JsonbValue *wanted = object_field(key, NameStr(column->attname));

		present += found != NULL;
		equal += found != NULL && wanted != NULL && is_same_value(column, found, wanted);
	}
	if (present > 0)
		return equal == list_length(columns);

	for (size_t i = 0; JsonContainerIsObject(row) && i < lengthof(row_fields); i++)
	{
		JsonbValue *part = object_field(row, row_fields[i]);

		if (part != NULL && part->type == jbvBinary && has_key(part->val.binary.data, key, columns))
			return true;
	}
	return false;
}

bool
hm_record_has_key(Jsonb *record, Jsonb *key, List *columns)
{
	return JB_ROOT_IS_OBJECT(key) && has_key(&record->root, &key->root, columns);
}
