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
#include "rule/merge_function.h"
#include "rule/rule.h"
#include "util/tuning.h"

/*
 * The columns of the primary key as HmListedColumns, or NIL.
 *
 * Ask the relcache for the index first.  Its answer comes from one snapshot, so it holds while
 * REINDEX CONCURRENTLY swaps the index, when two lookups of pg_index could both miss it.  But it
 * leaves out a partitioned table's key until every partition has it, so without an answer, search
 * all the indexes.
 */
static List *
primary_key_columns(Relation rel)
{
	Oid known = hm_primary_key_index(rel);
	List *indexes = OidIsValid(known) ? list_make1_oid(known) : RelationGetIndexList(rel);
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, indexes)
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;

		/* DROP INDEX CONCURRENTLY may have finished with it since the list was made. */
		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		if ((OidIsValid(known) || index->indisprimary) && columns == NIL)
			for (int i = 0; i < index->indnkeyatts; i++)
				columns = lappend(columns, hm_listed_column(index->indkey.values[i], 0));
		ReleaseSysCache(tuple);
	}
	list_free(indexes);
	return columns;
}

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

/* Set the rule's key, ordering and column merges.  The rule's mode must be set already. */
static void
bind_lists(HmRule *rule, const HmSetting *of, Relation rel)
{
	List *key = of[HM_OPT_PRIMARY_KEY].columns;
	ListCell *cell;

	if (key == NIL && rel != NULL)
		key = primary_key_columns(rel);
	foreach (cell, key)
		rule->key[rule->nkeys++] = ((HmListedColumn *) lfirst(cell))->attnum;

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
	bind_lists(rule, of, rel);
	bind_deletes(rule, of);

	rule->partial_update = of[HM_OPT_PARTIAL_UPDATE].number;
	rule->unavailable_value = TextDatumGetCString(of[HM_OPT_UNAVAILABLE_VALUE].value);
	rule->missing_column = only_column(&of[HM_OPT_MISSING_COLUMN]);
	if (of[HM_OPT_MERGE_FUNCTION].origin != HM_UNSET)
	{
		rule->merge_function = DatumGetObjectId(of[HM_OPT_MERGE_FUNCTION].value);
		rule->merge_function_type = hm_merge_function_type(rule->merge_function);
	}

	rule->commit_time_column = meta_column(desc, "_hoodie_commit_time");
	rule->commit_seqno_column = meta_column(desc, "_hoodie_commit_seqno");
	rule->record_key_column = meta_column(desc, "_hoodie_record_key");
	rule->arrival_column = only_column(&of[HM_OPT_ARRIVAL]);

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

	key->columns = primary_key_columns(rel);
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
