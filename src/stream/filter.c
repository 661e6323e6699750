/*
 * filter.c
 *	  The option source_table.
 */
#include "postgres.h"

#include "stream/filter.h"

/* Is 'name' the schema, a dot and the table? */
static bool
names_table(const char *name, HmChars schema, HmChars table)
{
	return (int) strlen(name) == schema.length + 1 + table.length &&
		   memcmp(name, schema.data, schema.length) == 0 && name[schema.length] == '.' &&
		   memcmp(name + schema.length + 1, table.data, table.length) == 0;
}

static void
require_one_table(HmTableFilter *filter, HmChars schema, HmChars table)
{
	char *name;

	if (filter->first_seen != NULL && names_table(filter->first_seen, schema, table))
		return;
	name = psprintf("%.*s.%.*s", schema.length, schema.data, table.length, table.data);
	if (filter->first_seen != NULL)
		ereport(ERROR, (errcode(ERRCODE_AMBIGUOUS_PARAMETER),
						errmsg("the messages are about more than one table"),
						errdetail("Field \"table\" names \"%s\" here, and \"%s\" before.", name,
								  filter->first_seen),
						errhint("Choose one or more with the option \"source_table\".")));
	filter->first_seen = MemoryContextStrdup(filter->context, name);
}

bool
hm_filter_passes(HmTableFilter *filter, const HmChange *change)
{
	HmChars schema =
		change->schema_name != NULL ? hm_json_chars(change->schema_name) : hm_chars("");
	ListCell *cell;

	if (filter->wanted == NIL)
	{
		if (change->table_name != NULL)
			require_one_table(filter, schema, hm_json_chars(change->table_name));
		return true;
	}

	if (change->schema_name == NULL || change->table_name == NULL)
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("the message has no field \"%s\" to compare with \"source_table\"",
							   change->table_name == NULL ? "table" : "schema")));
	foreach (cell, filter->wanted)
		if (names_table(lfirst(cell), schema, hm_json_chars(change->table_name)))
			return true;
	return false;
}
