/*
 * check.c
 *	  The contradictions that are refused when a rule is defined.
 *
 * Whatever passes here can be merged, so no later read or compaction has to refuse it.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "catalog/namespace.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "rule/check.h"
#include "rule/merge_function.h"

#define contradiction(...) ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), __VA_ARGS__)

static Oid
column_type(const HmRule *rule, AttrNumber attnum)
{
	return TupleDescAttr(rule->desc, attnum - 1)->atttypid;
}

/*
 * Refuse a merge function, or a keyword that the user gave, that contradicts the payload's preset.
 * merge_mode = 'custom' passes, since Hudi says that of any payload class.
 */
static void
check_preset(const HmRule *rule, const HmSettings *settings)
{
	const HmPreset *preset = hm_settings_preset(settings);

	if (preset == NULL)
		return;
	if (OidIsValid(rule->merge_function))
		contradiction(errmsg("option \"merge_function\" contradicts payload %s", preset->name),
					  errhint("Leave out one of \"payload\" and \"merge_function\"."));

	for (int id = 0; id < HM_NUM_OPTIONS; id++)
	{
		const HmOption *option = &hm_options[id];
		const HmSetting *setting = &settings->of[id];

		if (option->kind != HM_KIND_KEYWORD || preset->values[id] == NULL ||
			setting->origin != HM_GIVEN ||
			(id == HM_OPT_MERGE_MODE && setting->number == HM_CUSTOM))
			continue;
		if (setting->number != hm_keyword_value(option->keywords, preset->values[id]))
			contradiction(
				errmsg("option \"%s\" contradicts payload %s", option->name, preset->name),
				errdetail("The payload stands for %s = '%s'.", option->name, preset->values[id]),
				errhint("Leave out one of \"payload\" and \"%s\".", option->name));
	}
}

static void
refuse_under_custom(bool is_set, const char *option)
{
	if (is_set)
		contradiction(errmsg("option \"%s\" cannot be combined with \"merge_function\"", option),
					  errhint("Leave out \"%s\", and do its work in the function.", option));
}

/* Check that the merge mode has the options that it needs, and none that it excludes. */
static void
check_mode(const HmRule *rule, const HmSettings *settings)
{
	const HmPreset *preset = hm_settings_preset(settings);

	if (rule->mode == HM_EVENT_TIME && rule->nordering == 0)
		contradiction(errmsg("event time needs the option \"ordering\""),
					  preset != NULL ? errdetail("Payload %s merges by event time.", preset->name)
									 : 0,
					  errhint("Name the column that says which record is newer, as in "
							  "ordering = 'ts'."));

	if (rule->mode != HM_CUSTOM)
	{
		if (OidIsValid(rule->merge_function))
			contradiction(errmsg("option \"merge_function\" contradicts option \"merge_mode\""),
						  errhint("Leave out \"merge_mode\", or set it to 'custom'."));
		return;
	}

	if (!OidIsValid(rule->merge_function))
		contradiction(errmsg("merge_mode 'custom' needs the option \"merge_function\""),
					  errhint("Name a function, or one of Hudi's classes in \"payload\"."));
	refuse_under_custom(rule->partial_update != HM_PARTIAL_NONE, "partial_update");
	refuse_under_custom(rule->missing_column != InvalidAttrNumber, "missing_column");
	refuse_under_custom(rule->column_merge != NULL, "column_merge");
	refuse_under_custom(rule->column_group != NULL, "column_groups");
	refuse_under_custom(rule->column_versions, "column_versions");
	refuse_under_custom(rule->on_tie != HM_TIE_LAST, "on_tie");
	hm_check_merge_function(rule->merge_function, rule->desc);
}

/*
 * Raise an error unless the column's type can be sorted.  Arrays and composites have a < operator
 * whatever they hold, so ask the type cache, which also checks their elements.
 */
static void
require_sortable(const HmRule *rule, AttrNumber attnum, const char *option)
{
	Oid type = column_type(rule, attnum);
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_LT_OPR | TYPECACHE_CMP_PROC);

	if (!OidIsValid(entry->lt_opr) || !OidIsValid(entry->cmp_proc))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("column \"%s\" named in option \"%s\" cannot be sorted",
					   hm_column_name(rule->desc, attnum), option),
				errdetail("Type %s has no sort order.", format_type_be(type)),
				errhint("Use a type that works in ORDER BY."));
}

/* Check that delete_column has an equality, and that a rule with delete events allows them. */
static void
check_deletes(const HmRule *rule)
{
	AttrNumber column = rule->delete_column;

	if (column != InvalidAttrNumber &&
		!OidIsValid(lookup_type_cache(column_type(rule, column), TYPECACHE_EQ_OPR)->eq_opr))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("column \"%s\" named in option \"delete_column\" cannot be compared",
					   hm_column_name(rule->desc, column)),
				errdetail("Type %s has no equality operator.",
						  format_type_be(column_type(rule, column))),
				errhint("Use a type such as boolean or text."));

	if (!hm_rule_has_deletes(rule) || hm_rule_allows_deletes(rule))
		return;
	if (column == InvalidAttrNumber)
		column = rule->is_deleted_column;

	if (rule->mode == HM_EVENT_TIME)
		contradiction(
			errmsg("option \"%s\" cannot be combined with delete events under event time",
				   rule->column_merge != NULL ? "column_merge" : "column_groups"),
			errdetail("Column \"%s\" marks delete events, and a late one could not take back the "
					  "values that are already combined.",
					  hm_column_name(rule->desc, column)),
			errhint("Merge by commit time, or remove rows with DELETE."));
	contradiction(
		errmsg("on_tie 'first' cannot be combined with delete events under commit time"),
		errdetail("Column \"%s\" marks delete events, but only a key's first record would count.",
				  hm_column_name(rule->desc, column)),
		errhint("Give an \"ordering\", or remove rows with DELETE."));
}

/* missing_column must be a text[] that is not also a key, ordering or delete column. */
static void
check_missing_column(const HmRule *rule)
{
	AttrNumber attnum = rule->missing_column;
	const char *name;

	if (attnum == InvalidAttrNumber)
		return;
	name = hm_column_name(rule->desc, attnum);
	if (getBaseType(column_type(rule, attnum)) != TEXTARRAYOID)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" named in option \"missing_column\" must be of type text[]", name),
			errhint("It holds the names of the columns that each record leaves out."));
	if (hm_rule_is_key(rule, attnum) || hm_rule_is_ordering(rule, attnum) ||
		attnum == rule->delete_column)
		contradiction(errmsg("option \"missing_column\" cannot name column \"%s\"", name),
					  errdetail("It is a key, ordering or delete column."),
					  errhint("Add a text[] column for this purpose alone."));
}

/* The operator type + type in this schema, if it returns that type too; else InvalidOid. */
static Oid
plus_operator(Oid type, Oid namespace)
{
	Oid plus = GetSysCacheOid4(OPERNAMENSP, Anum_pg_operator_oid, CStringGetDatum("+"),
							   ObjectIdGetDatum(type), ObjectIdGetDatum(type),
							   ObjectIdGetDatum(namespace));

	return OidIsValid(plus) && get_op_rettype(plus) == type ? plus : InvalidOid;
}

Oid
hm_sum_operator(Oid type)
{
	Oid base = getBaseType(type);
	Oid plus = plus_operator(base, PG_CATALOG_NAMESPACE);

	if (OidIsValid(plus))
		return plus;
	return plus_operator(
		base, GetSysCacheOid1(TYPEOID, Anum_pg_type_typnamespace, ObjectIdGetDatum(base)));
}

/* The column's job, for a message, if that rules out a merge of its own; else NULL. */
static const char *
reserved_role(const HmRule *rule, AttrNumber attnum)
{
	if (hm_rule_is_key(rule, attnum))
		return "a key column";
	if (hm_rule_is_ordering(rule, attnum))
		return "an ordering column";
	if (TupleDescAttr(rule->desc, attnum - 1)->attgenerated)
		return "a generated column";
	if (attnum == rule->delete_column || attnum == rule->is_deleted_column)
		return "the column that marks delete events";
	if (attnum == rule->missing_column)
		return "the missing_column";
	if (hm_rule_is_meta(rule, attnum))
		return "filled in by hudimerge";
	return NULL;
}

/* Check that a column named in column_merge is free for it, and that its type suits the merge. */
static void
check_column_merge(const HmRule *rule, AttrNumber attnum)
{
	HmColumnMerge how = rule->column_merge[attnum - 1];
	const char *name = hm_column_name(rule->desc, attnum);
	const char *role = reserved_role(rule, attnum);
	Oid type = column_type(rule, attnum);

	if (role != NULL)
		contradiction(errmsg("option \"column_merge\" cannot name column \"%s\"", name),
					  errdetail("It is %s.", role),
					  errhint("Send the same value in a second column, and combine that."));

	if (how == HM_COLUMN_SUM && !OidIsValid(hm_sum_operator(type)))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
				errmsg("column \"%s\" named in option \"column_merge\" cannot be summed", name),
				errdetail("Type %s has no + operator that returns the same type.",
						  format_type_be(type)),
				errhint("Use a numeric type, or another of min, max, first, last and union."));
	if (how == HM_COLUMN_UNION && !OidIsValid(get_base_element_type(type)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" named in option \"column_merge\" is not an array", name),
				errhint("\"union\" collects the elements of arrays."));
	if (how == HM_COLUMN_MIN || how == HM_COLUMN_MAX || how == HM_COLUMN_UNION)
		require_sortable(rule, attnum, "column_merge");
}

/* Check that a column which is insert-only, or in a group, has no other job. */
static void
check_own_merge(const HmRule *rule, AttrNumber attnum)
{
	bool in_group = hm_rule_group_of(rule, attnum) != InvalidAttrNumber;
	const char *role = reserved_role(rule, attnum);

	if (!in_group && !hm_rule_is_insert_only(rule, attnum))
		return;
	if (rule->column_merge != NULL && rule->column_merge[attnum - 1] != HM_COLUMN_PLAIN)
		role = "named in option \"column_merge\"";
	else if (in_group && hm_rule_is_insert_only(rule, attnum))
		role = "insert-only";
	if (role != NULL)
		contradiction(errmsg("column \"%s\" cannot be %s", hm_column_name(rule->desc, attnum),
							 in_group ? "in option \"column_groups\"" : "insert-only"),
					  errdetail("It is %s.", role));
	if (hm_rule_group_of(rule, attnum) == attnum)
		require_sortable(rule, attnum, "column_groups");
}

static void
check_max_future(const HmRule *rule)
{
	Oid type;

	if (rule->max_future == NULL)
		return;
	type =
		rule->nordering > 0 ? getBaseType(column_type(rule, rule->ordering[0].attnum)) : InvalidOid;
	if (type != DATEOID && type != TIMESTAMPOID && type != TIMESTAMPTZOID)
		contradiction(errmsg("option \"max_future\" needs a date or a timestamp as the first "
							 "ordering column"),
					  errhint("For a number, use a CHECK constraint."));
}

void
hm_check_rule(const HmRule *rule, const HmSettings *settings)
{
	check_preset(rule, settings);
	check_mode(rule, settings);

	if (settings->of[HM_OPT_PRIMARY_KEY].origin != HM_UNSET || rule->has_merge_key)
		for (int i = 0; i < rule->nkeys; i++)
			require_sortable(rule, rule->key[i], rule->has_merge_key ? "merge_key" : "primary_key");
	for (int i = 0; i < rule->nordering; i++)
		require_sortable(rule, rule->ordering[i].attnum, "ordering");
	if (rule->arrival_column != InvalidAttrNumber)
		require_sortable(rule, rule->arrival_column, "arrival");

	check_missing_column(rule);
	for (int i = 0; rule->column_merge != NULL && i < rule->desc->natts; i++)
		if (rule->column_merge[i] != HM_COLUMN_PLAIN)
			check_column_merge(rule, (AttrNumber) (i + 1));
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
		check_own_merge(rule, attnum);
	check_deletes(rule);
	check_max_future(rule);
}

/*
 * A generated column is computed again from the merged row.  If that mixes records, a generated key
 * or ordering value could come out different from the one that the row was merged under, unless it
 * is made of columns that are never mixed.
 */
static void
check_generated_inputs(const HmRule *rule, const AttrDefault *generation)
{
	bool in_key = hm_rule_is_key(rule, generation->adnum);
	Bitmapset *inputs = NULL;
	int member = -1;

	pull_varattnos(stringToNode(generation->adbin), 1, &inputs);
	while ((member = bms_next_member(inputs, member)) >= 0)
	{
		AttrNumber input = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);

		if (input <= 0 || hm_rule_is_key(rule, input) ||
			(!in_key && hm_rule_is_ordering(rule, input)))
			continue;
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s column \"%s\" cannot be generated from column \"%s\" under this rule",
				   in_key ? "key" : "ordering", hm_column_name(rule->desc, generation->adnum),
				   hm_column_name(rule->desc, input)),
			errdetail("The rule combines records, so merging could change the generated value."),
			errhint("Make it an ordinary column, and fill it in a BEFORE INSERT trigger."));
	}
}

/* Check that a generated column can play its part in the rule.  Plain defaults are skipped. */
static void
check_generated(const HmRule *rule, const AttrDefault *generation)
{
	AttrNumber attnum = generation->adnum;
	char generated = TupleDescAttr(rule->desc, attnum - 1)->attgenerated;
	bool identifies = hm_rule_is_key(rule, attnum) || hm_rule_is_ordering(rule, attnum);

	if (!generated)
		return;
	if (generated != ATTRIBUTE_GENERATED_STORED &&
		(identifies || attnum == rule->delete_column || attnum == rule->is_deleted_column ||
		 attnum == rule->missing_column))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the rule cannot use virtual generated column \"%s\"",
					   hm_column_name(rule->desc, attnum)),
				errhint("Declare it STORED."));
	if (identifies && !hm_rule_picks_a_record(rule))
		check_generated_inputs(rule, generation);
}

/* Check that a meta column, if present, has a type that we can fill in and is not in the key. */
static void
check_meta_column(const HmRule *rule, AttrNumber attnum)
{
	Oid type;
	char category;
	bool preferred;

	if (attnum == InvalidAttrNumber)
		return;
	type = getBaseType(column_type(rule, attnum));
	get_type_category_preferred(type, &category, &preferred);

	if (category != TYPCATEGORY_STRING &&
		!(attnum != rule->record_key_column && (type == INT8OID || type == NUMERICOID)) &&
		!(attnum == rule->commit_time_column && (type == TIMESTAMPOID || type == TIMESTAMPTZOID)))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" cannot be filled in as type %s",
					   hm_column_name(rule->desc, attnum), format_type_be(type)),
				errhint("Declare it as text."));
	if (hm_rule_is_key(rule, attnum))
		contradiction(
			errmsg("column \"%s\" cannot be part of the key", hm_column_name(rule->desc, attnum)),
			errdetail("hudimerge fills it in."),
			errhint("Use the columns that Hudi's record key was made of."));
}

void
hm_check_table_rule(const HmRule *rule, Relation rel)
{
	TupleConstr *constr = rule->desc->constr;

	for (int i = 0; constr != NULL && i < constr->num_defval; i++)
		check_generated(rule, &constr->defval[i]);

	check_meta_column(rule, rule->commit_time_column);
	check_meta_column(rule, rule->commit_seqno_column);
	check_meta_column(rule, rule->record_key_column);

	/*
	 * A temporary function or row type is dropped when its session ends, and would take the rule
	 * constraint with it.  No event trigger fires then, so refuse it now.
	 */
	if (OidIsValid(rule->merge_function) && rel->rd_rel->relpersistence != RELPERSISTENCE_TEMP &&
		(isAnyTempNamespace(get_func_namespace(rule->merge_function)) ||
		 (OidIsValid(rule->merge_function_type) &&
		  get_rel_persistence(get_typ_typrelid(rule->merge_function_type)) == RELPERSISTENCE_TEMP)))
		ereport(ERROR, errcode(ERRCODE_INVALID_FUNCTION_DEFINITION),
				errmsg("merge_function \"%s\" is temporary, but the table is not",
					   get_func_name(rule->merge_function)),
				errhint("Create the function in an ordinary schema."));
}
