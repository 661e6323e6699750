/*
 * merge_rows.c
 *	  merge(): one step of any rule, on two row values.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "staging/row_rule.h"

PG_FUNCTION_INFO_V1(hm_merge_two_rows);

/*
 * Return the rule for a call of merge().  Nothing refers to a rule between its calls, so only the
 * latest is cached.
 */
static HmRowRule *
latest_rule(FunctionCallInfo fcinfo, HmRowType row_type, const Jsonb *options)
{
	HmRowRule *old = fcinfo->flinfo->fn_extra;

	if (old != NULL && hm_row_rule_fits(old, row_type, options))
		return old;
	fcinfo->flinfo->fn_extra = hm_row_rule_create(fcinfo, row_type, options);
	if (old != NULL)
		MemoryContextDelete(old->context);
	return fcinfo->flinfo->fn_extra;
}

/*
 * SQL function merge(): merge the second row into the first.  The order of the arguments is the
 * order of arrival, so an "arrival" option is not consulted.
 */
Datum
hm_merge_two_rows(PG_FUNCTION_ARGS)
{
	Jsonb *options = hm_options_argument(fcinfo, 2);
	HmRowRule *rule = NULL;
	HeapTupleData rows[2];
	HmKeyState state;

	for (int i = 0; i < 2; i++)
	{
		HmMerger *merger;
		HmRecord record;

		if (PG_ARGISNULL(i))
			continue;
		rows[i] = hm_row_argument(fcinfo, i);
		if (rule == NULL)
		{
			rule = latest_rule(fcinfo, hm_row_type(fcinfo, &rows[i]), options);
			hm_merge_start(rule->buffering.merger, &state, NULL, NIL);
		}
		else if (!hm_row_rule_fits(rule, hm_row_type(fcinfo, &rows[i]), options))
			ereport(ERROR, (errcode(ERRCODE_DATATYPE_MISMATCH),
							errmsg("the rows to merge have different columns")));

		merger = rule->buffering.merger;
		record = hm_record_accept(merger, &rows[i], false);
		if (i == 0 && !record.is_delete)
			hm_merge_start(merger, &state, &rows[i], hm_marks_of_bare_row(merger, &rows[i]));
		else
			hm_merge_record(merger, &state, &record);
	}

	if (rule == NULL)
		PG_RETURN_NULL();
	hm_merge_finish(rule->buffering.merger, &state);
	return hm_return_row(fcinfo, rule, state.row);
}
