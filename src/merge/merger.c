/*
 * merger.c
 *	  Preparing a rule for use, and admitting records under it.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/datum.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "merge/combine.h"
#include "merge/custom.h"
#include "merge/kernel.h"
#include "merge/left_out.h"
#include "merge/merger.h"
#include "merge/missing.h"
#include "merge/ordering.h"
#include "merge/values.h"
#include "rule/columns.h"

/* Decide where the merged row gets this column's value from. */
static HmColumnRole
role_of_column(const HmRule *rule, AttrNumber attnum)
{
	if (TupleDescAttr(rule->desc, attnum - 1)->attisdropped)
		return HM_ROLE_DROPPED;

	if (hm_rule_is_key(rule, attnum) || hm_rule_is_ordering(rule, attnum) ||
		hm_rule_is_meta(rule, attnum))
		return HM_ROLE_LAST_RECORD;
	if (hm_rule_is_insert_only(rule, attnum))
		return HM_ROLE_INSERT_ONLY;
	if (hm_rule_group_of(rule, attnum) != InvalidAttrNumber)
		return HM_ROLE_IN_GROUP;

	switch (rule->column_merge ? rule->column_merge[attnum - 1] : HM_COLUMN_PLAIN)
	{
		case HM_COLUMN_PLAIN:
			return hm_rule_is_partial(rule) ? HM_ROLE_PARTIAL : HM_ROLE_LAST_RECORD;
		case HM_COLUMN_FIRST:
			return HM_ROLE_FIRST_VALUE;
		case HM_COLUMN_LAST:
			return HM_ROLE_LAST_VALUE;
		default:
			return HM_ROLE_COMBINED;
	}
}

/* Can a column of this role need a mark, for later records to merge as if in the same batch? */
static bool
role_needs_marks(const HmRule *rule, HmColumnRole role)
{
	if (role == HM_ROLE_FIRST_VALUE || role == HM_ROLE_LAST_VALUE)
		return rule->mode == HM_EVENT_TIME;
	if (role != HM_ROLE_PARTIAL || rule->mode == HM_CUSTOM)
		return false;

	/*
	 * When every record goes to the end of the line, whether the stored value is missing only
	 * decides between it and a missing one.  Those are equal, unless columns go missing by name.
	 */
	return rule->mode == HM_EVENT_TIME || rule->on_tie == HM_TIE_FIRST ||
		   rule->missing_column != InvalidAttrNumber;
}

static void
prepare_groups(HmMerger *merger)
{
	TupleDesc desc = merger->desc;

	merger->group_order = palloc0(sizeof(SortSupportData) * desc->natts);
	merger->group_defaults = palloc0(sizeof(NullableDatum) * desc->natts);
	for (AttrNumber attnum = 1; attnum <= desc->natts; attnum++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);
		AttrNumber group = hm_rule_group_of(merger->rule, attnum);

		merger->group_defaults[attnum - 1].isnull = true;
		if (group == attnum)
			hm_prepare_sort(&merger->group_order[attnum - 1], column->atttypid,
							column->attcollation, false);
		else if (group != InvalidAttrNumber)
			merger->group_defaults[attnum - 1] = hm_constant_default(desc, attnum);
	}
}

static HmMerger *
create_merger(const HmRule *rule, bool chosen_by_caller)
{
	HmMerger *merger = palloc0(sizeof(HmMerger));
	TupleDesc desc = rule->desc;

	merger->rule = rule;
	merger->desc = desc;
	merger->picks_a_record = hm_rule_picks_a_record(rule);
	merger->ordering = hm_ordering_create(rule);
	if (rule->delete_column != InvalidAttrNumber)
		merger->delete_test = hm_equality_create(TupleDescAttr(desc, rule->delete_column - 1));

	merger->roles = palloc(sizeof(HmColumnRole) * desc->natts);
	if (rule->column_merge != NULL)
		merger->combiners = palloc0(sizeof(HmCombiner *) * desc->natts);
	for (int i = 0; i < desc->natts; i++)
	{
		merger->roles[i] = role_of_column(rule, i + 1);
		merger->keeps_versions |= role_needs_marks(rule, merger->roles[i]);
		if (rule->column_merge != NULL && merger->roles[i] == HM_ROLE_COMBINED)
			merger->combiners[i] =
				hm_combiner_create(TupleDescAttr(desc, i), rule->column_merge[i]);
	}

	if (rule->column_group != NULL)
		prepare_groups(merger);
	if (rule->mode == HM_CUSTOM)
		merger->custom = hm_custom_create(rule, chosen_by_caller);
	else if (hm_rule_is_partial(rule))
		merger->missing = hm_missing_test_create(merger);
	return merger;
}

HmMerger *
hm_merger_create(const HmRule *rule)
{
	return create_merger(rule, false);
}

HmMerger *
hm_merger_create_for_caller(const HmRule *rule)
{
	return create_merger(rule, true);
}

bool
hm_merger_keeps_versions(const HmMerger *merger)
{
	return merger->keeps_versions;
}

/*
 * Refuse a NULL in the key, or in an ordering column unless null_ordering = 'lowest' allows it.  A
 * delete event always needs its ordering values.
 */
static void
check_nulls(const HmMerger *merger, const HmRecord *record)
{
	const HmRule *rule = merger->rule;

	for (int i = 0; i < rule->nkeys; i++)
		if (heap_attisnull(record->tuple, rule->key[i], merger->desc))
			ereport(ERROR, (errcode(ERRCODE_NOT_NULL_VIOLATION),
							errmsg("null value in key column \"%s\"",
								   hm_column_name(merger->desc, rule->key[i]))));

	if (rule->null_ordering == HM_NULL_ORDERING_LOWEST && !record->is_delete)
		return;
	for (int i = 0; i < rule->nordering; i++)
		if (heap_attisnull(record->tuple, rule->ordering[i].attnum, merger->desc))
			ereport(ERROR,
					(errcode(ERRCODE_NOT_NULL_VIOLATION),
					 errmsg("null value in ordering column \"%s\"",
							hm_column_name(merger->desc, rule->ordering[i].attnum)),
					 record->is_delete
						 ? errdetail("A delete event always needs an ordering value.")
						 : errhint("With null_ordering = 'lowest', NULL loses to any value.")));
}

/* Run hm_combiner_check() on each combined column that is not NULL. */
static void
check_combined_columns(HmMerger *merger, HeapTuple tuple, bool stored)
{
	if (merger->combiners == NULL)
		return;

	for (int i = 0; i < merger->desc->natts; i++)
	{
		Datum value;
		bool isnull;

		if (merger->combiners[i] == NULL)
			continue;
		value = heap_getattr(tuple, i + 1, merger->desc, &isnull);
		if (!isnull)
			hm_combiner_check(merger->combiners[i], value, stored);
	}
}

static bool
is_ahead_of(const HmRule *rule, Datum value, TimestampTz now)
{
	Oid type = getBaseType(TupleDescAttr(rule->desc, rule->ordering[0].attnum - 1)->atttypid);
	Datum limit = DirectFunctionCall2(timestamptz_pl_interval, TimestampTzGetDatum(now),
									  IntervalPGetDatum(rule->max_future));

	return DatumGetBool(DirectFunctionCall2(type == DATEOID		   ? date_gt_timestamptz
											: type == TIMESTAMPOID ? timestamp_gt_timestamptz
																   : timestamp_gt,
											value, limit));
}

void
hm_check_max_future(const HmRule *rule, HeapTuple record)
{
	AttrNumber attnum = rule->ordering[0].attnum;
	Datum value;
	bool isnull;

	if (rule->max_future == NULL)
		return;
	value = heap_getattr(record, attnum, rule->desc, &isnull);
	if (!isnull && is_ahead_of(rule, value, GetCurrentTimestamp()))
		ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
				errmsg("value in ordering column \"%s\" is too far in the future",
					   hm_column_name(rule->desc, attnum)),
				errdetail("Option \"max_future\" is %s.",
						  DatumGetCString(DirectFunctionCall1(
							  interval_out, IntervalPGetDatum(rule->max_future)))));
}

HeapTuple
hm_blank_silent_groups(HmMerger *merger, HeapTuple record)
{
	TupleDesc desc = merger->desc;
	Datum *values = palloc(sizeof(Datum) * desc->natts);
	bool *nulls = palloc(sizeof(bool) * desc->natts);
	bool changed = false;

	heap_deform_tuple(record, desc, values, nulls);
	for (AttrNumber attnum = 1; attnum <= desc->natts; attnum++)
	{
		AttrNumber group = hm_rule_group_of(merger->rule, attnum);
		Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);
		NullableDatum blank = merger->group_defaults[attnum - 1];

		if (group == InvalidAttrNumber || !nulls[group - 1])
			continue;
		changed |= nulls[attnum - 1] != blank.isnull ||
				   (!blank.isnull && !datum_image_eq(values[attnum - 1], blank.value,
													 column->attbyval, column->attlen));
		values[attnum - 1] = blank.value;
		nulls[attnum - 1] = blank.isnull;
	}
	return changed ? hm_keep_left_out(heap_form_tuple(desc, values, nulls), record) : record;
}

HmRecord
hm_record_accept(HmMerger *merger, HeapTuple tuple, bool force_delete)
{
	HmRecord record = {.tuple = tuple,
					   .is_delete = force_delete || hm_is_delete_event(merger, tuple),
					   .sent_at = GetCurrentTransactionStartTimestamp()};

	if (HeapTupleHasNulls(tuple) || HeapTupleHeaderGetNatts(tuple->t_data) < merger->desc->natts)
		check_nulls(merger, &record);
	if (unlikely(merger->rule->max_future != NULL))
		hm_check_max_future(merger->rule, tuple);

	if (record.is_delete)
	{
		if (!hm_rule_allows_deletes(merger->rule))
			ereport(ERROR,
					(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
					 errmsg("the merge rule does not allow delete events"),
					 merger->rule->mode == HM_EVENT_TIME
						 ? errdetail("Under event time they cannot be combined with %s.",
									 merger->rule->column_merge != NULL ? "column_merge"
																		: "column_groups")
						 : errdetail("Under commit time they cannot be combined with on_tie = "
									 "'first'.")));
	}
	else if (!merger->picks_a_record)
	{
		if (merger->missing != NULL)
			hm_check_missing_names(merger, tuple);
		check_combined_columns(merger, tuple, false);
	}
	return record;
}

/*
 * Make an HM_MARK_PRESENT for each column of 'row' that looks missing.  With 'only_named_values',
 * do so only for those that are not NULL and look missing just because the missing column names
 * them.
 */
static List *
mark_as_present(HmMerger *merger, HeapTuple row, bool only_named_values)
{
	int natts = merger->desc->natts;
	Datum *values = palloc(sizeof(Datum) * natts);
	bool *nulls = palloc(sizeof(bool) * natts);
	bool *missing = palloc(sizeof(bool) * natts);
	bool *missing_by_value = palloc0(sizeof(bool) * natts);
	List *marks = NIL;

	heap_deform_tuple(row, merger->desc, values, nulls);
	hm_find_missing(merger, values, nulls, missing);
	if (only_named_values)
	{
		nulls[merger->rule->missing_column - 1] = true;
		hm_find_missing(merger, values, nulls, missing_by_value);
	}

	for (int i = 0; i < natts; i++)
	{
		HmMark *mark;

		if (!missing[i] || (only_named_values && (nulls[i] || missing_by_value[i])))
			continue;
		mark = palloc0(sizeof(HmMark));
		mark->kind = HM_MARK_PRESENT;
		mark->attnum = i + 1;
		marks = lappend(marks, mark);
	}
	pfree(values);
	pfree(nulls);
	pfree(missing);
	pfree(missing_by_value);
	return marks;
}

List *
hm_marks_of_whole_row(HmMerger *merger, HeapTuple row)
{
	check_combined_columns(merger, row, true);
	if (merger->missing == NULL || !merger->keeps_versions)
		return NIL;
	return mark_as_present(merger, row, false);
}

List *
hm_marks_of_bare_row(HmMerger *merger, HeapTuple row)
{
	if (merger->missing == NULL || merger->rule->missing_column == InvalidAttrNumber)
		return NIL;
	return mark_as_present(merger, row, true);
}
