/*
 * rule.c
 *	  Making a rule of settings.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_index.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "rule/constraint_read.h"
#include "rule/find_key.h"
#include "rule/merge_function.h"
#include "rule/rule.h"
#include "util/tuning.h"

/* The column of a one-column option, or InvalidAttrNumber if the option is unset. */
static AttrNumber
only_column(const HmSetting *setting)
{
	if (setting->columns == NIL)
		return InvalidAttrNumber;
	return ((HmListedColumn *) linitial(setting->columns))->attnum;
}

static Interval *
interval_of(const HmSetting *setting)
{
	return setting->origin == HM_UNSET ? NULL : DatumGetIntervalP(setting->value);
}

static Oid
base_type(TupleDesc desc, AttrNumber attnum)
{
	return getBaseType(TupleDescAttr(desc, attnum - 1)->atttypid);
}

/* Find a Hudi meta column that we are to fill in.  A generated column is left to its expression. */
static AttrNumber
meta_column(TupleDesc desc, const char *name)
{
	AttrNumber attnum = hm_find_column(desc, name);

	if (attnum == InvalidAttrNumber || TupleDescAttr(desc, attnum - 1)->attgenerated)
		return InvalidAttrNumber;
	return attnum;
}

static bool
lists_all(List *columns, List *wanted)
{
	ListCell *cell;

	foreach (cell, wanted)
		if (!hm_lists_column(columns, ((HmListedColumn *) lfirst(cell))->attnum))
			return false;
	return true;
}

/* Set the key.  A table whose merge_key has no index yet, as in a restore, has none. */
static void
bind_key(HmRule *rule, const HmSetting *of, Relation rel)
{
	List *key = of[HM_OPT_MERGE_KEY].columns;
	ListCell *cell;

	rule->has_merge_key = key != NIL;
	if (key == NIL)
	{
		key = of[HM_OPT_PRIMARY_KEY].columns;
		if (key == NIL && rel != NULL)
			key = hm_primary_key_columns(rel);
		rule->key_index = rel != NULL ? hm_primary_key_index(rel) : InvalidOid;
	}
	else if (rel != NULL)
	{
		HmFoundKey found = hm_find_merge_key(rel, key);

		rule->key_index = found.index;
		rule->key_is_global = OidIsValid(found.index) &&
							  !(found.is_unique && lists_all(key, hm_partition_columns(rel)));
		if (OidIsValid(found.index) || hm_has_rule_constraint(rel))
			key = found.columns;
	}
	foreach (cell, key)
		rule->key[rule->nkeys++] = ((HmListedColumn *) lfirst(cell))->attnum;
}

static void
add_insert_only(HmRule *rule, AttrNumber attnum)
{
	if (rule->insert_only == NULL)
		rule->insert_only = palloc0(rule->desc->natts * sizeof(bool));
	rule->insert_only[attnum - 1] = true;
}

/*
 * Set the insert-only columns.  Under a merge_key, they include the primary key's other columns,
 * unless those partition the table, order its records or are generated.
 */
static void
bind_insert_only(HmRule *rule, const HmSetting *of, Relation rel)
{
	List *primary_key = of[HM_OPT_PRIMARY_KEY].columns;
	List *others = of[HM_OPT_MERGE_KEY].columns;
	ListCell *cell;

	foreach (cell, of[HM_OPT_INSERT_ONLY].columns)
		add_insert_only(rule, ((HmListedColumn *) lfirst(cell))->attnum);
	if (!rule->has_merge_key)
		return;

	if (rel != NULL)
	{
		primary_key = primary_key != NIL ? primary_key : hm_primary_key_columns(rel);
		others = list_concat_copy(others, hm_partition_columns(rel));
	}
	foreach (cell, primary_key)
	{
		AttrNumber attnum = ((HmListedColumn *) lfirst(cell))->attnum;

		if (!hm_lists_column(others, attnum) && !hm_rule_is_ordering(rule, attnum) &&
			!TupleDescAttr(rule->desc, attnum - 1)->attgenerated)
			add_insert_only(rule, attnum);
	}
}

static void
bind_groups(HmRule *rule, List *columns)
{
	AttrNumber ordered_by = InvalidAttrNumber;
	ListCell *cell;

	if (columns == NIL)
		return;
	rule->column_group = palloc0(rule->desc->natts * sizeof(AttrNumber));
	foreach (cell, columns)
	{
		HmListedColumn *column = lfirst(cell);

		if (column->word != 0)
			ordered_by = column->attnum;
		rule->column_group[column->attnum - 1] = ordered_by;
	}
}

/* Set the rule's ordering and column merges.  The rule's mode must be set already. */
static void
bind_lists(HmRule *rule, const HmSetting *of)
{
	ListCell *cell;

	foreach (cell, rule->mode == HM_EVENT_TIME ? of[HM_OPT_ORDERING].columns : NIL)
	{
		HmListedColumn *column = lfirst(cell);

		rule->ordering[rule->nordering++] = (HmOrderingColumn){column->attnum, column->word != 0};
	}

	if (of[HM_OPT_COLUMN_MERGE].columns != NIL)
		rule->column_merge = palloc0(rule->desc->natts * sizeof(HmColumnMerge));
	foreach (cell, of[HM_OPT_COLUMN_MERGE].columns)
	{
		HmListedColumn *column = lfirst(cell);

		rule->column_merge[column->attnum - 1] = column->word;
	}
}

/* Set the columns that flag a delete event. delete_column needs a value of its base type. */
static void
bind_deletes(HmRule *rule, const HmSetting *of)
{
	const HmSetting *value = &of[HM_OPT_DELETE_VALUE];
	AttrNumber flag = hm_find_column(rule->desc, "_hoodie_is_deleted");

	if (flag != InvalidAttrNumber && base_type(rule->desc, flag) == BOOLOID)
		rule->is_deleted_column = flag;

	rule->delete_column = only_column(&of[HM_OPT_DELETE_COLUMN]);
	if (rule->delete_column == InvalidAttrNumber)
		return;
	if (value->origin == HM_UNSET || value->type != base_type(rule->desc, rule->delete_column))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"delete_column\" needs the option \"delete_value\""),
				errdetail("Column \"%s\" is of type %s, and only a boolean has a default.",
						  hm_column_name(rule->desc, rule->delete_column),
						  format_type_be(base_type(rule->desc, rule->delete_column))),
				errhint("Give the value that marks a delete event, as in delete_value = 'd'."));
	rule->delete_value = value->value;
}

HmRule *
hm_rule_from_settings(const HmSettings *settings, TupleDesc desc, Relation rel)
{
	HmRule *rule = palloc0(sizeof(HmRule));
	const HmSetting *of;

	rule->desc = desc = CreateTupleDescCopyConstr(desc);
	rule->relid = rel != NULL ? RelationGetRelid(rel) : InvalidOid;
	of = hm_settings_in_force(settings, desc)->of;

	rule->mode = of[HM_OPT_MERGE_MODE].number;
	rule->on_tie = of[HM_OPT_ON_TIE].number;
	rule->null_ordering = of[HM_OPT_NULL_ORDERING].number;
	rule->on_stale_update = of[HM_OPT_ON_STALE_UPDATE].number;
	bind_key(rule, of, rel);
	bind_lists(rule, of);
	bind_groups(rule, of[HM_OPT_COLUMN_GROUPS].columns);
	bind_insert_only(rule, of, rel);
	bind_deletes(rule, of);

	rule->partial_update = of[HM_OPT_PARTIAL_UPDATE].number;
	rule->unavailable_value = TextDatumGetCString(of[HM_OPT_UNAVAILABLE_VALUE].value);
	rule->missing_column = only_column(&of[HM_OPT_MISSING_COLUMN]);
	rule->column_versions = of[HM_OPT_COLUMN_VERSIONS].number != 0;
	if (of[HM_OPT_MERGE_FUNCTION].origin != HM_UNSET)
	{
		rule->merge_function = DatumGetObjectId(of[HM_OPT_MERGE_FUNCTION].value);
		rule->merge_function_type = hm_merge_function_type(rule->merge_function);
	}

	rule->commit_time_column = meta_column(desc, "_hoodie_commit_time");
	rule->commit_seqno_column = meta_column(desc, "_hoodie_commit_seqno");
	rule->record_key_column = meta_column(desc, "_hoodie_record_key");
	rule->arrival_column = only_column(&of[HM_OPT_ARRIVAL]);

	rule->report = of[HM_OPT_REPORT].origin != HM_UNSET ? of[HM_OPT_REPORT].number
				   : rule->has_merge_key				? HM_REPORT_OUTCOME
														: HM_REPORT_RECORD;
	rule->insert_is_enough = of[HM_OPT_UPSERT_NEEDS].number != 0;
	rule->max_future = interval_of(&of[HM_OPT_MAX_FUTURE]);

	rule->table_type = of[HM_OPT_TABLE_TYPE].number;
	rule->base_layout = of[HM_OPT_BASE_LAYOUT].origin != HM_UNSET ? of[HM_OPT_BASE_LAYOUT].number
						: hm_assumed_layout == HM_ASSUME_HEAP	  ? HM_LAYOUT_HEAP
																  : HM_LAYOUT_SORTED;
	rule->tombstone_retention = interval_of(&of[HM_OPT_TOMBSTONE_RETENTION]);
	rule->history_retention = interval_of(&of[HM_OPT_HISTORY_RETENTION]);
	rule->auto_compact = of[HM_OPT_AUTO_COMPACT].number != 0;
	rule->compact_after_records = of[HM_OPT_COMPACT_AFTER_RECORDS].number;
	rule->threshold_is_set = of[HM_OPT_COMPACT_AFTER_RECORDS].origin == HM_GIVEN;
	rule->age_is_set = of[HM_OPT_COMPACT_AFTER].origin == HM_GIVEN;
	rule->compact_after = interval_of(&of[HM_OPT_COMPACT_AFTER]);
	return rule;
}

/*
 * There is no hm_check_rule() here: the rule was checked when its constraint was added, and again
 * by any DDL that could have made it invalid.
 */
HmRule *
hm_rule_of_table(Relation rel)
{
	return hm_rule_from_settings(hm_settings_of_table(rel), RelationGetDescr(rel), rel);
}

HmRule *
hm_rule_from_options(Jsonb *options, TupleDesc desc, Oid relid)
{
	HmSettings settings = {0};
	Relation rel = OidIsValid(relid) ? relation_open(relid, AccessShareLock) : NULL;
	HmRule *rule;

	if (rel != NULL)
		desc = RelationGetDescr(rel);
	desc = CreateTupleDescCopyConstr(desc);

	hm_settings_apply(&settings, hm_options_from_jsonb(options), desc);
	if (settings.of[HM_OPT_ON_ERROR].number != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("this function cannot reject records"),
				errhint("on_error is for upsert(), apply_changes() and apply_messages()."));
	rule = hm_rule_from_settings(&settings, desc, rel);
	hm_check_rule(rule, &settings);

	if (rel != NULL)
		relation_close(rel, NoLock);
	return rule;
}

List *
hm_options_in_force(Relation rel)
{
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(rel));
	HmSettings *settings = hm_settings_in_force(hm_settings_of_table(rel), desc);
	HmSetting *key = &settings->of[HM_OPT_PRIMARY_KEY];
	List *options = NIL;

	key->columns = hm_primary_key_columns(rel);
	key->origin = key->columns != NIL ? HM_IMPLIED : HM_UNSET;

	/* Programs that were written for release 1.0 see the options that they know. */
	if (settings->of[HM_OPT_BASE_LAYOUT].origin == HM_IMPLIED)
		settings->of[HM_OPT_BASE_LAYOUT].origin = HM_UNSET;

	for (int id = 0; id < HM_OPT_NOT_NULL; id++)
		if (settings->of[id].origin != HM_UNSET)
			options = lappend(
				options,
				makeDefElem(pstrdup(hm_options[id].name),
							(Node *) makeString(hm_setting_to_text(settings, id, desc)), -1));
	return options;
}
