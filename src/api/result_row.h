/*
 * result_row.h
 *	  The result of a function with OUT parameters.
 */
#ifndef HM_RESULT_ROW_H
#define HM_RESULT_ROW_H

#include "access/htup_details.h"
#include "funcapi.h"

static inline Datum
hm_result_row(FunctionCallInfo fcinfo, Datum *values, bool *isnull)
{
	TupleDesc desc;

	if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
		elog(ERROR, "return type must be a row type");
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, isnull));
}

#endif
