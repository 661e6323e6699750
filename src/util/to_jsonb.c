/*
 * to_jsonb.c
 *	  Rows as jsonb.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "util/attempt.h"
#include "util/to_jsonb.h"

/* to_jsonb() takes its argument's type from the call's expression, so one is made up. */
Jsonb *
hm_row_to_jsonb(Datum row)
{
	FmgrInfo function;

	fmgr_info(F_TO_JSONB, &function);
	fmgr_info_set_expr((Node *) makeFuncExpr(F_TO_JSONB, JSONBOID,
											 list_make1(makeNullConst(RECORDOID, -1, InvalidOid)),
											 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
					   &function);
	return DatumGetJsonbP(FunctionCall1(&function, row));
}

/* A row with the same names, and each value's text. */
static Datum
row_of_texts(Datum row)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc desc = lookup_rowtype_tupdesc_copy(HeapTupleHeaderGetTypeId(header),
												 HeapTupleHeaderGetTypMod(header));
	TupleDesc texts = CreateTemplateTupleDesc(desc->natts);
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *isnull = palloc(desc->natts * sizeof(bool));

	heap_deform_tuple(&tuple, desc, values, isnull);
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);
		Oid output;
		bool is_varlena;

		TupleDescInitEntry(texts, (AttrNumber) (i + 1), NameStr(column->attname), TEXTOID, -1, 0);
		if (isnull[i])
			continue;
		getTypeOutputInfo(column->atttypid, &output, &is_varlena);
		values[i] = CStringGetTextDatum(OidOutputFunctionCall(output, values[i]));
	}
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(texts), values, isnull));
}

/* Replace a row by its jsonb. */
static void
convert_row(void *arg)
{
	Datum *row = arg;

	*row = JsonbPGetDatum(hm_row_to_jsonb(*row));
}

Jsonb *
hm_bad_row_to_jsonb(Datum row)
{
	Datum converted = row;
	ErrorData *error = hm_attempt(convert_row, &converted);

	if (error == NULL)
		return DatumGetJsonbP(converted);
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
		ReThrowError(error);
	return hm_row_to_jsonb(row_of_texts(row));
}
