/*
 * record_key.c
 *	  Comparing a JSON record's fields with a key's.
 */
#include "postgres.h"

#include "miscadmin.h"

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

static bool
has_key(JsonbContainer *row, JsonbContainer *key) /* NOLINT(misc-no-recursion) */
{
	JsonbIterator *fields = JsonbIteratorInit(key);
	JsonbIteratorToken token;
	JsonbValue item;
	JsonbValue *found = NULL;
	uint32 present = 0;
	uint32 equal = 0;

	check_stack_depth();
	while ((token = JsonbIteratorNext(&fields, &item, true)) != WJB_DONE)
		if (token == WJB_KEY)
			found = row_field(row, as_text(&item));
		else if (token == WJB_VALUE && found != NULL)
		{
			present++;
			equal += strcmp(as_text(found), as_text(&item)) == 0;
		}
	if (present > 0)
		return equal == JsonContainerSize(key);

	for (size_t i = 0; JsonContainerIsObject(row) && i < lengthof(row_fields); i++)
	{
		found = object_field(row, row_fields[i]);
		if (found != NULL && found->type == jbvBinary && has_key(found->val.binary.data, key))
			return true;
	}
	return false;
}

bool
hm_record_has_key(Jsonb *record, Jsonb *key)
{
	return has_key(&record->root, &key->root);
}
