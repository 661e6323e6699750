/*
 * merge_rows.c
 *	  merge() and merge_agg(): any rule, on row values.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "rule/columns.h"
#include "staging/record_buffer.h"
#include "staging/running_merge.h"

PG_FUNCTION_INFO_V1(hm_merge_two_rows);
PG_FUNCTION_INFO_V1(hm_merge_agg_step);
PG_FUNCTION_INFO_V1(hm_merge_agg_final);

/* The rule that some options give for one row type.  A call site keeps a chain of them. */
typedef struct RowRule
{
	struct RowRule *next;
	MemoryContext context;
	Oid type;
	int32 typmod;
	Oid domain; /* the declared type, if that is a domain over 'type' */
	Jsonb *options;
	HmRule *rule;
	HmBuffering buffering;
} RowRule;

/* The state of merge_agg(): the records merged so far, and those that come after them. */
typedef struct Group
{
	RowRule *rule;
	HmRunningMerge merged;
	HmRecordBuffer waiting;
} Group;

static Jsonb *
options_argument(FunctionCallInfo fcinfo, int argno)
{
	if (PG_ARGISNULL(argno))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("options must not be null"),
						errhint("Pass '{}' to merge by commit time.")));
	return PG_GETARG_JSONB_P(argno);
}

/* Return a non-null row argument as a tuple.  Raises an error if its type is not a row type. */
static HeapTupleData
row_argument(FunctionCallInfo fcinfo, int argno)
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

/* Was the rule made for this row's type and for these very options? */
static bool
rule_fits(const RowRule *rule, HeapTuple row, const Jsonb *options)
{
	return rule->type == HeapTupleHeaderGetTypeId(row->t_data) &&
		   rule->typmod == HeapTupleHeaderGetTypMod(row->t_data) &&
		   VARSIZE(rule->options) == VARSIZE(options) &&
		   memcmp(rule->options, options, VARSIZE(options)) == 0;
}

/*
 * Build the rule for a row's type and the options, in a context of its own under fn_mcxt.  The row
 * must be of the declared type of the call's second argument.  Raises an error for bad options.
 */
static RowRule *
make_rule(FunctionCallInfo fcinfo, HeapTuple row, const Jsonb *options)
{
	MemoryContext context =
		AllocSetContextCreate(fcinfo->flinfo->fn_mcxt, "hudimerge rule", ALLOCSET_SMALL_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	RowRule *result = palloc0(sizeof(RowRule));
	Oid declared = get_fn_expr_argtype(fcinfo->flinfo, 1);

	result->context = context;
	result->type = HeapTupleHeaderGetTypeId(row->t_data);
	result->typmod = HeapTupleHeaderGetTypMod(row->t_data);
	result->domain = get_typtype(declared) == TYPTYPE_DOMAIN ? declared : InvalidOid;
	result->options = memcpy(palloc(VARSIZE(options)), options, VARSIZE(options));
	result->rule = hm_rule_from_options(result->options,
										lookup_rowtype_tupdesc_copy(result->type, result->typmod),
										get_typ_typrelid(result->type));

	/* Spill only in a plain aggregate: a window has no callback to close the file after a group. */
	result->buffering =
		(HmBuffering){.merger = hm_merger_create_for_caller(result->rule),
					  .desc = result->rule->desc,
					  .precombine = true,
					  .spill = AggCheckCallContext(fcinfo, NULL) == AGG_CONTEXT_AGGREGATE,
					  .arrival = result->rule->arrival_column};
	hm_buffering_prepare(&result->buffering);
	MemoryContextSwitchTo(caller);
	return result;
}

/* Make a record of a row.  Raises an error if its arrival value is NULL or the rule rejects it. */
static HmRecord
accept_row(RowRule *rule, HeapTuple row)
{
	AttrNumber arrival = rule->rule->arrival_column;
	TupleDesc desc = rule->rule->desc;

	if (arrival != InvalidAttrNumber)
		hm_check_arrival(heap_attisnull(row, arrival, desc), hm_column_name(desc, arrival));
	return hm_record_accept(rule->buffering.merger, row, false);
}

/*
 * Make the function's result from a row, or NULL, and check it against the domain if there is one.
 */
static Datum
return_row(FunctionCallInfo fcinfo, const RowRule *rule, HeapTuple row)
{
	Datum result = row != NULL ? heap_copy_tuple_as_datum(row, rule->rule->desc) : (Datum) 0;

	fcinfo->isnull = row == NULL;
	if (OidIsValid(rule->domain))
		domain_check(result, fcinfo->isnull, rule->domain, NULL, NULL);
	return result;
}

/*
 * Return the rule for a call of merge().  Nothing refers to a rule between its calls, so only the
 * latest is cached.
 */
static RowRule *
latest_rule(FunctionCallInfo fcinfo, HeapTuple row, const Jsonb *options)
{
	RowRule *old = fcinfo->flinfo->fn_extra;

	if (old != NULL && rule_fits(old, row, options))
		return old;
	fcinfo->flinfo->fn_extra = make_rule(fcinfo, row, options);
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
	Jsonb *options = options_argument(fcinfo, 2);
	RowRule *rule = NULL;
	HeapTupleData rows[2];
	HmKeyState state;

	for (int i = 0; i < 2; i++)
	{
		HmMerger *merger;
		HmRecord record;

		if (PG_ARGISNULL(i))
			continue;
		rows[i] = row_argument(fcinfo, i);
		if (rule == NULL)
		{
			rule = latest_rule(fcinfo, &rows[i], options);
			hm_merge_start(rule->buffering.merger, &state, NULL, NIL);
		}
		else if (!rule_fits(rule, &rows[i], options))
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
	return return_row(fcinfo, rule, state.row);
}

/*
 * Create a group's state in the aggregate's context.  Groups point to their rules, so the call site
 * keeps every rule that it has made.
 */
static Group *
start_group(FunctionCallInfo fcinfo, MemoryContext context, HeapTuple row, const Jsonb *options)
{
	RowRule *rule = fcinfo->flinfo->fn_extra;
	MemoryContext caller;
	Group *group;

	while (rule != NULL && !rule_fits(rule, row, options))
		rule = rule->next;
	if (rule == NULL)
	{
		rule = make_rule(fcinfo, row, options);
		rule->next = fcinfo->flinfo->fn_extra;
		fcinfo->flinfo->fn_extra = rule;
	}

	caller = MemoryContextSwitchTo(context);
	group = palloc0(sizeof(Group));
	group->rule = rule;
	group->merged = hm_running_merge(rule->buffering.merger, NULL, NIL);
	MemoryContextSwitchTo(caller);
	return group;
}

/* Aggregate shutdown callback that closes a group's temporary file. */
static void
close_file(Datum group)
{
	hm_buffer_clear(&((Group *) DatumGetPointer(group))->waiting);
}

/* Copy a record into the group's buffer, to be merged later. */
static void
hold_back(FunctionCallInfo fcinfo, MemoryContext context, Group *group, HmRecord record)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	bool had_file = group->waiting.file != NULL;

	record.tuple = heap_copytuple(record.tuple);
	hm_buffer_add(&group->rule->buffering, &group->waiting, record);
	MemoryContextSwitchTo(caller);
	if (!had_file && group->waiting.file != NULL)
		AggRegisterCallback(fcinfo, close_file, PointerGetDatum(group));
}

/*
 * Should this record be buffered rather than merged now?  With an arrival column, always: the order
 * is not known until all records have been seen.  With column merges, while the buffered records
 * are small beside the merged row, so that a growing union is not rebuilt for each one.
 */
static bool
must_wait(const Group *group, HeapTuple row)
{
	const HmRule *rule = group->rule->rule;

	return rule->arrival_column != InvalidAttrNumber ||
		   (rule->column_merge != NULL && group->merged.row != NULL &&
			group->waiting.bytes + 2 * (Size) row->t_len < group->merged.row->t_len);
}

/* Transition function of merge_agg().  NULL rows are ignored. */
Datum
hm_merge_agg_step(PG_FUNCTION_ARGS)
{
	Group *group = PG_ARGISNULL(0) ? NULL : (Group *) PG_GETARG_POINTER(0);
	Jsonb *options = options_argument(fcinfo, 2);
	MemoryContext context;
	HeapTupleData row;
	HmRecord record;

	if (!AggCheckCallContext(fcinfo, &context))
		elog(ERROR, "part of merge_agg called outside an aggregate");
	if (PG_ARGISNULL(1))
	{
		fcinfo->isnull = group == NULL;
		PG_RETURN_POINTER(group);
	}

	row = row_argument(fcinfo, 1);
	if (group == NULL)
		group = start_group(fcinfo, context, &row, options);
	else if (!rule_fits(group->rule, &row, options))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("all rows of a group must have the same options and columns")));

	record = accept_row(group->rule, &row);
	if (must_wait(group, &row))
		hold_back(fcinfo, context, group, record);
	else
	{
		if (group->waiting.nrecords > 0)
		{
			hm_buffer_read(&group->rule->buffering, &group->waiting, hm_running_merge_add,
						   &group->merged);
			hm_buffer_clear(&group->waiting);
		}
		hm_running_merge_add(&record, 1, &group->merged);
	}
	PG_RETURN_POINTER(group);
}

/*
 * Final function of merge_agg().  It merges the buffered records into a copy of the state, and
 * keeps them buffered, because a window goes on adding to the group.
 */
Datum
hm_merge_agg_final(PG_FUNCTION_ARGS)
{
	Group *group;
	HmRunningMerge run;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	group = (Group *) PG_GETARG_POINTER(0);
	run = hm_running_merge(group->rule->buffering.merger, group->merged.row, group->merged.marks);
	hm_buffer_read(&group->rule->buffering, &group->waiting, hm_running_merge_add, &run);
	return return_row(fcinfo, group->rule, run.row);
}
