/*
 * define_rule.c
 *	  Making a table's key, NOT NULL constraints and rule constraint agree with its options.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/define_rule.h"
#include "ddl/merge_key.h"
#include "ddl/run_alter.h"
#include "ddl/tables.h"
#include "ddl/write_constraint.h"
#include "rule/find_key.h"
#include "rule/rule.h"

/* Which form of rule constraint a table needs, given its kind and its children. */
static HmRuleConstraintUse
constraint_use(Oid relid)
{
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		return HM_RULE_CONSTRAINT_ALWAYS;
	return find_inheritance_children(relid, NoLock) != NIL ? HM_RULE_CONSTRAINT_NOT_INHERITED
														   : HM_RULE_CONSTRAINT_IF_NEEDED;
}

bool
hm_rule_needs_not_null(const HmRule *rule, AttrNumber attnum)
{
	return rule->null_ordering == HM_NULL_ORDERING_ERROR && hm_rule_is_ordering(rule, attnum);
}

static bool
inherits_not_null(Oid relid, const char *column)
{
	List *parents = hm_parents(relid);
	ListCell *cell;

	foreach (cell, parents)
	{
		HeapTuple tuple = SearchSysCacheCopyAttName(lfirst_oid(cell), column);

		if (HeapTupleIsValid(tuple) && ((Form_pg_attribute) GETSTRUCT(tuple))->attnotnull)
			return true;
	}
	return false;
}

/*
 * Must a NOT NULL that we set stay, because the key, an identity column, the replica identity or a
 * parent has come to need it?
 */
static bool
others_need_not_null(const HmRule *rule, AttrNumber attnum)
{
	Relation rel = relation_open(rule->relid, NoLock);
	Bitmapset *identity = RelationGetIndexAttrBitmap(rel, INDEX_ATTR_BITMAP_IDENTITY_KEY);

	relation_close(rel, NoLock);
	return hm_rule_is_key(rule, attnum) || TupleDescAttr(rule->desc, attnum - 1)->attidentity ||
		   bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, identity) ||
		   inherits_not_null(rule->relid, hm_column_name(rule->desc, attnum));
}

static void
explain_not_null(void *arg)
{
	errcontext(
		"making ordering column \"%s\" NOT NULL, which null_ordering = 'lowest' would not do",
		(const char *) arg);
}

static void
set_not_null(Oid relid, const char *column)
{
	ErrorContextCallback context = {error_context_stack, explain_not_null,
									unconstify(char *, column)};

	error_context_stack = &context;
	hm_alter_table(relid, AT_SetNotNull, column, NULL);
	error_context_stack = context.previous;
}

void
hm_settle_not_null(const HmRule *rule, HmSetting *set_by_us)
{
	List *still_ours = NIL;

	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		const char *name = hm_column_name(rule->desc, attnum);
		bool is_set = TupleDescAttr(rule->desc, attnum - 1)->attnotnull;
		bool is_ours = is_set && hm_lists_column(set_by_us->columns, attnum);

		if (hm_rule_needs_not_null(rule, attnum))
		{
			if (!is_set)
				set_not_null(rule->relid, name);
			if (!is_set || is_ours)
				still_ours = lappend(still_ours, hm_listed_column(attnum, 0));
		}
		else if (is_ours && !others_need_not_null(rule, attnum))
			hm_alter_table(rule->relid, AT_DropNotNull, name, NULL);
	}
	*set_by_us =
		(HmSetting){.origin = still_ours != NIL ? HM_IMPLIED : HM_UNSET, .columns = still_ours};
}

/*
 * Add the PRIMARY KEY that the primary_key option asks for.  Raises an error if there is another.
 */
static void
add_key(const HmRule *rule, List *columns)
{
	Relation rel = relation_open(rule->relid, NoLock);
	List *current = hm_primary_key_columns(rel);
	Constraint *key = makeNode(Constraint);
	ListCell *cell;

	relation_close(rel, NoLock);
	if (current != NIL && strcmp(hm_columns_to_text(HM_OPT_PRIMARY_KEY, current, rule->desc),
								 hm_columns_to_text(HM_OPT_PRIMARY_KEY, columns, rule->desc)) == 0)
		return;
	if (current != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("option \"primary_key\" contradicts the primary key of table \"%s\"",
					   get_rel_name(rule->relid)),
				errhint("Keep either the option or the PRIMARY KEY constraint."));

	key->contype = CONSTR_PRIMARY;
	key->location = -1;
	foreach (cell, columns)
		key->keys =
			lappend(key->keys, makeString(pstrdup(hm_column_name(
								   rule->desc, ((HmListedColumn *) lfirst(cell))->attnum))));
	hm_alter_table(rule->relid, AT_AddConstraint, NULL, (Node *) key);
}

void
hm_store_rule(Oid relid, const HmSettings *settings)
{
	Relation rel = relation_open(relid, NoLock);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(rel));

	relation_close(rel, NoLock);
	hm_write_rule_constraint(relid, settings, desc, constraint_use(relid));
}

void
hm_define_rule(Oid relid, HmSettings *settings, List *given)
{
	Relation rel = relation_open(relid, NoLock);
	HmRule *rule;

	hm_settings_apply(settings, given, CreateTupleDescCopy(RelationGetDescr(rel)));
	hm_complete_key_options(settings, rel);
	rule = hm_rule_from_settings(settings, RelationGetDescr(rel), rel);
	hm_check_rule(rule, settings);
	hm_check_table_rule(rule, rel);
	relation_close(rel, NoLock);

	hm_settle_not_null(rule, &settings->of[HM_OPT_NOT_NULL]);
	hm_store_rule(relid, settings);
	if (settings->of[HM_OPT_PRIMARY_KEY].origin != HM_UNSET)
		add_key(rule, settings->of[HM_OPT_PRIMARY_KEY].columns);
	if (rule->has_merge_key && settings->of[HM_OPT_GLOBAL_KEY].number != 0 &&
		get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		hm_index_global_key(rule, settings->of[HM_OPT_MERGE_KEY].columns);
	if (rule->has_merge_key && (hm_given_option(given, HM_OPT_MERGE_KEY) != NULL ||
								hm_given_option(given, HM_OPT_GLOBAL_KEY) != NULL))
		hm_check_new_merge_key(relid);
}
