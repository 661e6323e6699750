/*
 * row_rule.c
 *	  The rule of a function that is given row values and options.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "staging/row_rule.h"

Jsonb *
hm_options_argument(FunctionCallInfo fcinfo, int argno)
{
	if (PG_ARGISNULL(argno))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("options must not be null"),
						errhint("Pass '{}' to merge by commit time.")));
	return PG_GETARG_JSONB_P(argno);
}

HeapTupleData
hm_row_argument(FunctionCallInfo fcinfo, int argno)
{
	HeapTupleData tuple = {0};

	/* If a rule is cached, an earlier call has already checked the declared type. */
	if (fcinfo->flinfo->fn_extra == NULL)
	{
		Oid type = get_fn_expr_argtype(fcinfo->flinfo, argno);

		if (!type_is_rowtype(type))
			ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
							errmsg("only rows can be merged, not type %s", format_type_be(type)),
							errhint("Pass a table's alias, or a value of a composite type.")));
	}
	tuple.t_data = PG_GETARG_HEAPTUPLEHEADER(argno);
	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	return tuple;
}

HmRowType
hm_row_type(FunctionCallInfo fcinfo, HeapTuple row)
{
	const HmRowRule *known = fcinfo->flinfo->fn_extra;

	return (HmRowType){HeapTupleHeaderGetTypeId(row->t_data), HeapTupleHeaderGetTypMod(row->t_data),
					   known != NULL ? known->row_type.declared
									 : get_fn_expr_argtype(fcinfo->flinfo, 1)};
}

bool
hm_row_rule_fits(const HmRowRule *rule, HmRowType row_type, const Jsonb *options)
{
	return rule->row_type.type == row_type.type && rule->row_type.typmod == row_type.typmod &&
		   VARSIZE(rule->options) == VARSIZE(options) &&
		   memcmp(rule->options, options, VARSIZE(options)) == 0;
}

HmRowRule *
hm_row_rule_create(FunctionCallInfo fcinfo, HmRowType row_type, const Jsonb *options)
{
	MemoryContext context =
		AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "hudimerge rule", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmRowRule *result = palloc0(sizeof(HmRowRule));

	result->context = context;
	result->row_type = row_type;
	result->is_domain = get_typtype(row_type.declared) == TYPTYPE_DOMAIN;
	result->options = memcpy(palloc(VARSIZE(options)), options, VARSIZE(options));
	result->rule = hm_rule_from_options(result->options,
										lookup_rowtype_tupdesc_copy(row_type.type, row_type.typmod),
										get_typ_typrelid(row_type.type));

	/* Spill only in a plain aggregate: a window has no callback to close the file after a group. */
	result->buffering =
		(HmBuffering){.merger = hm_merger_create_for_caller(result->rule),
					  .desc = result->rule->desc,
					  .precombine = hm_may_precombine_any_records(result->rule),
					  .spill = AggCheckCallContext(fcinfo, NULL) == AGG_CONTEXT_AGGREGATE,
					  .arrival = result->rule->arrival_column};
	hm_buffering_prepare(&result->buffering);
	MemoryContextSwitchTo(caller);
	return result;
}

Datum
hm_return_row(FunctionCallInfo fcinfo, const HmRowRule *rule, HeapTuple row)
{
	Datum result = row != NULL ? heap_copy_tuple_as_datum(row, rule->rule->desc) : (Datum) 0;

	fcinfo->isnull = row == NULL;
	if (rule->is_domain)
		domain_check(result, fcinfo->isnull, rule->row_type.declared, NULL, NULL);
	return result;
}
