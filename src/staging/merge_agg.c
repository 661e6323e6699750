/*
 * merge_agg.c
 *	  merge_agg(), and parallel_merge_agg(), which parallel_agg.c puts in its place.
 *
 * A partial aggregation passes on a short list of records that stand for all that it has seen.  The
 * final one merges those as it would any others.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "lib/stringinfo.h"
#include "nodes/primnodes.h"

#include "rule/columns.h"
#include "staging/aggregate.h"
#include "staging/row_rule.h"
#include "staging/running_merge.h"

PG_FUNCTION_INFO_V1(hm_merge_agg_step);
PG_FUNCTION_INFO_V1(hm_merge_agg_final);
PG_FUNCTION_INFO_V1(hm_parallel_merge_step);
PG_FUNCTION_INFO_V1(hm_parallel_merge_combine);
PG_FUNCTION_INFO_V1(hm_parallel_merge_serialize);
PG_FUNCTION_INFO_V1(hm_parallel_merge_deserialize);

/* The aggregate's state: the records merged so far, and those that come after them. */
typedef struct Group
{
	HmRowRule *rule;
	bool merges_at_end; /* all its records wait until then */
	HmRunningMerge merged;
	HmRecordBuffer waiting;
} Group;

/*
 * A serialized state is this, the options, and a PartialRecord and a tuple for each record.  Every
 * piece starts at a MAXALIGNed offset.  It never outlives the query.
 */
typedef struct PartialState
{
	int32 vl_len;
	HmRowType row_type;
} PartialState;

typedef struct PartialRecord
{
	uint32 length;
	bool is_delete;
} PartialRecord;

/*
 * Create a group's state in the aggregate's context.  Groups point to their rules, so the call site
 * keeps every rule that it has made.
 */
static Group *
start_group(FunctionCallInfo fcinfo, HmRowType row_type, const Jsonb *options)
{
	HmRowRule *rule = fcinfo->flinfo->fn_extra;
	const Aggref *call = AggGetAggref(fcinfo);
	bool is_partial = call != NULL && DO_AGGSPLIT_SKIPFINAL(call->aggsplit);
	MemoryContext caller;
	Group *group;

	while (rule != NULL && !hm_row_rule_fits(rule, row_type, options))
		rule = rule->next;
	if (rule == NULL)
	{
		rule = hm_row_rule_create(fcinfo, row_type, options);
		rule->buffering.condense = is_partial && hm_may_condense(rule->rule);
		rule->next = fcinfo->flinfo->fn_extra;
		fcinfo->flinfo->fn_extra = rule;
	}

	caller = MemoryContextSwitchTo(hm_aggregate_context(fcinfo));
	group = palloc0(sizeof(Group));
	group->rule = rule;
	group->merged = hm_running_merge(rule->buffering.merger, NULL, NIL);
	MemoryContextSwitchTo(caller);

	/*
	 * With an arrival column, the order is not known until all records have been seen.  A partial
	 * aggregation can pass on its row as a record, but not the row's column versions.
	 */
	group->merges_at_end = rule->rule->arrival_column != InvalidAttrNumber ||
						   (is_partial && hm_merger_keeps_versions(rule->buffering.merger));
	return group;
}

/* The group that is the call's first argument, or a new one. */
static Group *
group_for(FunctionCallInfo fcinfo, HmRowType row_type, const Jsonb *options)
{
	Group *group = PG_ARGISNULL(0) ? NULL : (Group *) PG_GETARG_POINTER(0);

	if (group == NULL)
		return start_group(fcinfo, row_type, options);
	if (!hm_row_rule_fits(group->rule, row_type, options))
		ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("all rows of a group must have the same options and columns")));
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
hold_back(FunctionCallInfo fcinfo, Group *group, HmRecord record)
{
	MemoryContext caller = MemoryContextSwitchTo(hm_aggregate_context(fcinfo));
	bool had_file = group->waiting.file != NULL;

	record.tuple = heap_copytuple(record.tuple);
	hm_buffer_add(&group->rule->buffering, &group->waiting, record);
	MemoryContextSwitchTo(caller);
	if (!had_file && group->waiting.file != NULL)
		AggRegisterCallback(fcinfo, close_file, PointerGetDatum(group));
}

/*
 * Should this record be buffered rather than merged now?  With column merges, while the buffered
 * records are small beside the merged row, so that a growing union is not rebuilt for each one.
 */
static bool
must_wait(const Group *group, HeapTuple row)
{
	return group->merges_at_end ||
		   (group->rule->rule->column_merge != NULL && group->merged.row != NULL &&
			group->waiting.bytes + 2 * (Size) row->t_len < group->merged.row->t_len);
}

static void
merge_waiting_records(Group *group)
{
	if (group->waiting.nrecords == 0)
		return;
	hm_buffer_read(&group->rule->buffering, &group->waiting, hm_running_merge_add, &group->merged);
	hm_buffer_clear(&group->waiting);
}

static void
add_record(FunctionCallInfo fcinfo, Group *group, HmRecord record)
{
	if (must_wait(group, record.tuple))
		hold_back(fcinfo, group, record);
	else
	{
		merge_waiting_records(group);
		hm_running_merge_add(&record, 1, &group->merged);
	}
}

/* The result of a call that leaves the state as it is */
static Datum
same_state(FunctionCallInfo fcinfo)
{
	fcinfo->isnull = PG_ARGISNULL(0);
	return PG_GETARG_DATUM(0);
}

/* Add the call's row to its group.  NULL rows are ignored. */
static Datum
step(FunctionCallInfo fcinfo, bool must_be_parallel_safe)
{
	Jsonb *options = hm_options_argument(fcinfo, 2);
	const HmRule *rule;
	HeapTupleData row;
	Group *group;

	if (PG_ARGISNULL(1))
		return same_state(fcinfo);
	row = hm_row_argument(fcinfo, 1);
	group = group_for(fcinfo, hm_row_type(fcinfo, &row), options);
	rule = group->rule->rule;

	if (must_be_parallel_safe && rule->mode == HM_CUSTOM)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("parallel_merge_agg cannot run a merge function"),
						errhint("Call merge_agg, which runs in parallel where it can.")));
	if (rule->arrival_column != InvalidAttrNumber)
		hm_check_arrival(heap_attisnull(&row, rule->arrival_column, rule->desc),
						 hm_column_name(rule->desc, rule->arrival_column));
	add_record(fcinfo, group, hm_record_accept(group->rule->buffering.merger, &row, false));
	PG_RETURN_POINTER(group);
}

Datum
hm_merge_agg_step(PG_FUNCTION_ARGS)
{
	return step(fcinfo, false);
}

Datum
hm_parallel_merge_step(PG_FUNCTION_ARGS)
{
	return step(fcinfo, true);
}

/*
 * Final function of both aggregates.  It merges the buffered records into a copy of the state, and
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
	return hm_return_row(fcinfo, group->rule, run.row);
}

static void
append_piece(StringInfo state, const void *piece, Size size)
{
	appendBinaryStringInfo(state, piece, (int) size);
	appendStringInfoSpaces(state, (int) (MAXALIGN(size) - size));
}

/* An HmRecordConsumer that appends to a serialized state.  It skips a record without a tuple. */
static void
append_records(const HmRecord *records, int nrecords, void *state)
{
	for (int i = 0; i < nrecords; i++)
	{
		HeapTuple tuple = records[i].tuple;
		PartialRecord header;

		if (tuple == NULL)
			continue;
		memset(&header, 0, sizeof(header));
		header.length = tuple->t_len;
		header.is_delete = records[i].is_delete;
		append_piece(state, &header, sizeof(header));
		append_piece(state, tuple->t_data, tuple->t_len);
	}
}

/* Append a merge's row and last delete event, in the order in which the row survives a tie. */
static void
append_merged(const Group *group, StringInfo state)
{
	int row_at = group->rule->rule->on_tie == HM_TIE_LAST ? 1 : 0;
	HmRecord records[2];

	records[row_at] = (HmRecord){.tuple = group->merged.row};
	records[1 - row_at] = (HmRecord){.tuple = group->merged.last_delete, .is_delete = true};
	append_records(records, lengthof(records), state);
}

Datum
hm_parallel_merge_serialize(PG_FUNCTION_ARGS)
{
	Group *group = (Group *) PG_GETARG_POINTER(0);
	HmRowRule *rule = group->rule;
	StringInfoData state;

	initStringInfo(&state);
	append_piece(&state, &(PartialState){.row_type = rule->row_type}, sizeof(PartialState));
	append_piece(&state, rule->options, VARSIZE(rule->options));
	if (group->merges_at_end)
	{
		MemoryContext caller = MemoryContextSwitchTo(group->merged.context);

		hm_buffer_shrink(&rule->buffering, &group->waiting);
		MemoryContextSwitchTo(caller);
		hm_buffer_read(&rule->buffering, &group->waiting, append_records, &state);
	}
	else
	{
		merge_waiting_records(group);
		append_merged(group, &state);
	}
	SET_VARSIZE(state.data, state.len);
	PG_RETURN_BYTEA_P(state.data);
}

/* The result is only for the combine function to read: an aligned copy of the PartialState. */
Datum
hm_parallel_merge_deserialize(PG_FUNCTION_ARGS)
{
	(void) hm_aggregate_context(fcinfo);
	PG_RETURN_POINTER(PG_GETARG_BYTEA_P_COPY(0));
}

Datum
hm_parallel_merge_combine(PG_FUNCTION_ARGS)
{
	char *state;
	const Jsonb *options;
	Group *group;
	Size offset = MAXALIGN(sizeof(PartialState));

	if (PG_ARGISNULL(1))
		return same_state(fcinfo);
	state = PG_GETARG_POINTER(1);
	options = (const Jsonb *) (state + offset);
	group = group_for(fcinfo, ((PartialState *) state)->row_type, options);

	offset += MAXALIGN(VARSIZE(options));
	while (offset < VARSIZE(state))
	{
		const PartialRecord *header = (PartialRecord *) (state + offset);
		HeapTupleData tuple = {.t_len = header->length};

		offset += MAXALIGN(sizeof(PartialRecord));
		tuple.t_data = (HeapTupleHeader) (state + offset);
		offset += MAXALIGN(tuple.t_len);
		add_record(fcinfo, group, (HmRecord){.tuple = &tuple, .is_delete = header->is_delete});
	}
	PG_RETURN_POINTER(group);
}
