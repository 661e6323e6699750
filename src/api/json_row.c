/*
 * json_row.c
 *	  Reading columns from JSON as jsonb_to_record() does.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/rel.h"

#include "api/json_row.h"

/* A query that converts the fields of the object $1 to these columns' types. */
static char *
query_for(TupleDesc desc, List *columns)
{
	StringInfoData query;
	ListCell *cell;

	initStringInfo(&query);
	appendStringInfoString(&query, "SELECT * FROM pg_catalog.jsonb_to_record($1) AS given(");
	foreach (cell, columns)
	{
		Form_pg_attribute column = TupleDescAttr(desc, lfirst_int(cell) - 1);

		appendStringInfo(
			&query, "%s%s %s", foreach_current_index(cell) > 0 ? ", " : "",
			quote_identifier(NameStr(column->attname)),
			format_type_extended(column->atttypid, column->atttypmod,
								 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
	}
	appendStringInfoChar(&query, ')');
	return query.data;
}

void
hm_read_json_row(Relation rel, List *columns, Jsonb *object, const char *what, TupleTableSlot *slot)
{
	TupleDesc desc = RelationGetDescr(rel);
	ListCell *cell;

	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("a %s must be a JSON object", what)));
	if (SPI_connect() != SPI_OK_CONNECT ||
		SPI_execute_with_args(query_for(desc, columns), 1, (Oid[]){JSONBOID},
							  (Datum[]){JsonbPGetDatum(object)}, NULL, true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not read a %s", what);

	ExecStoreAllNullTuple(slot);
	foreach (cell, columns)
	{
		int i = lfirst_int(cell) - 1;

		slot->tts_values[i] = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc,
											foreach_current_index(cell) + 1, &slot->tts_isnull[i]);
		if (slot->tts_isnull[i])
			ereport(ERROR,
					(errcode(ERRCODE_NOT_NULL_VIOLATION),
					 errmsg("%s has no value for column \"%s\" of relation \"%s\"", what,
							NameStr(TupleDescAttr(desc, i)->attname), RelationGetRelationName(rel)),
					 errtablecol(rel, i + 1)));
	}
	ExecMaterializeSlot(slot);
	SPI_finish();
}
