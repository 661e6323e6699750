/*
 * options.c
 *	  The SQL functions that hold and show a table's options.
 */
#include "postgres.h"

#include "access/relation.h"
#include "fmgr.h"
#include "nodes/parsenodes.h"
#include "utils/rel.h"

#include "table/table.h"

PG_FUNCTION_INFO_V1(hm_marker_function);
PG_FUNCTION_INFO_V1(hm_table_options);

/*
 * Only its arguments matter: in a rule constraint it is never called.  The catalogs of existing
 * databases have this symbol, so it cannot be renamed.
 */
Datum
hm_marker_function(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(true);
}

static void
push_string(JsonbParseState **state, JsonbIteratorToken token, char *string)
{
	JsonbValue value = {.type = jbvString, .val.string = {(int) strlen(string), string}};

	pushJsonbValue(state, token, &value);
}

/* Needs no privilege, because pg_constraint shows the same to everyone. */
Datum
hm_table_options(PG_FUNCTION_ARGS)
{
	Relation rel = try_relation_open(PG_GETARG_OID(0), AccessShareLock);
	JsonbParseState *state = NULL;
	List *options = NIL;
	ListCell *cell;

	if (rel != NULL)
	{
		if (hm_is_table_or_parent(rel))
			options = hm_options_in_force(rel);
		relation_close(rel, AccessShareLock);
	}
	if (options == NIL)
		PG_RETURN_NULL();

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	foreach (cell, options)
	{
		DefElem *option = lfirst_node(DefElem, cell);

		push_string(&state, WJB_KEY, option->defname);
		push_string(&state, WJB_VALUE, strVal(option->arg));
	}
	PG_RETURN_JSONB_P(JsonbValueToJsonb(pushJsonbValue(&state, WJB_END_OBJECT, NULL)));
}
