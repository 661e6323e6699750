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
has_key(JsonbContainer *row, JsonbContainer *key, List *names) /* NOLINT(misc-no-recursion) */
{
	int present = 0;
	int equal = 0;
	ListCell *cell;

	check_stack_depth();
	foreach (cell, names)
	{
		JsonbValue *found = row_field(row, lfirst(cell));
		JsonbValue *wanted = object_field(key, lfirst(cell));

		present += found != NULL;
		equal += found != NULL && wanted != NULL && strcmp(as_text(found), as_text(wanted)) == 0;
	}
	if (present > 0)
		return equal == list_length(names);

	for (size_t i = 0; JsonContainerIsObject(row) && i < lengthof(row_fields); i++)
	{
		JsonbValue *part = object_field(row, row_fields[i]);

		if (part != NULL && part->type == jbvBinary && has_key(part->val.binary.data, key, names))
			return true;
	}
	return false;
}

bool
hm_record_has_key(Jsonb *record, Jsonb *key, List *names)
{
	return JB_ROOT_IS_OBJECT(key) && has_key(&record->root, &key->root, names);
}
