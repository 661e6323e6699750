/*
 * dump_row.c
 *	  Writing and reading the columns of a dumped row.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "api/dump_row.h"

void
hm_dump_name_table(Oid relid, Datum *values)
{
	values[DUMP_FORMAT_COLUMN] = Int32GetDatum(DUMP_FORMAT);
	values[DUMP_SCHEMA] = CStringGetTextDatum(get_namespace_name(get_rel_namespace(relid)));
	values[DUMP_TABLE] = CStringGetTextDatum(get_rel_name(relid));
}

ArrayBuildState *
hm_dump_add_pair(ArrayBuildState *pairs, Form_pg_attribute column, Datum value)
{
	Oid output;
	bool is_varlena;

	getTypeOutputInfo(column->atttypid, &output, &is_varlena);
	pairs = accumArrayResult(pairs, CStringGetTextDatum(NameStr(column->attname)), false, TEXTOID,
							 CurrentMemoryContext);
	return accumArrayResult(pairs, CStringGetTextDatum(OidOutputFunctionCall(output, value)), false,
							TEXTOID, CurrentMemoryContext);
}

void
hm_report_malformed_dump(const char *detail)
{
	ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("malformed row of dumped marks"), errdetail_internal("%s", detail)));
}

AttrNumber
hm_dump_find_column(Relation rel, Datum name)
{
	AttrNumber attnum = get_attnum(RelationGetRelid(rel), TextDatumGetCString(name));

	if (attnum <= 0)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_COLUMN),
						errmsg("column \"%s\" of relation \"%s\" does not exist",
							   TextDatumGetCString(name), RelationGetRelationName(rel))));
	return attnum;
}

HeapTuple
hm_tuple_of_pairs(Relation rel, Datum array, List **attnums)
{
	TupleDesc desc = RelationGetDescr(rel);
	Datum *values = palloc0(desc->natts * sizeof(Datum));
	bool *isnull = memset(palloc(desc->natts * sizeof(bool)), true, desc->natts * sizeof(bool));
	Datum *pairs;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &pairs, NULL,
					  &count);
	if (count % 2 != 0)
		hm_report_malformed_dump("A column has no value.");
	*attnums = NIL;
	for (int i = 0; i < count; i += 2)
	{
		AttrNumber attnum = hm_dump_find_column(rel, pairs[i]);
		Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);
		int32 typmod = column->atttypmod;
		Oid input;
		Oid parameter;

		/* A domain's constraints are for rows: one may have been added since the mark was made. */
		getTypeInputInfo(getBaseTypeAndTypmod(column->atttypid, &typmod), &input, &parameter);
		values[attnum - 1] =
			OidInputFunctionCall(input, TextDatumGetCString(pairs[i + 1]), parameter, typmod);
		isnull[attnum - 1] = false;
		*attnums = lappend_int(*attnums, attnum);
	}
	return heap_form_tuple(desc, values, isnull);
}
