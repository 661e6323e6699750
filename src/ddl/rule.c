/*
 * rule.c
 *	  Making a table's constraints agree with its options, and checking the result.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "access/xact.h"
#include "catalog/pg_index.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/ddl.h"
#include "util/relation.h"

/* By OID, so that the table cannot be mistaken for another of its name. */
void
hm_alter_table(Oid relid, AlterTableType subtype, const char *name, Node *def)
{
	AlterTableCmd *cmd = makeNode(AlterTableCmd);
	AlterTableStmt *stmt = makeNode(AlterTableStmt);
	PlannedStmt *wrapper = makeNode(PlannedStmt);
	AlterTableUtilityContext context = {.pstmt = wrapper, .queryString = "", .relid = relid};

	cmd->subtype = subtype;
	cmd->name = name != NULL ? pstrdup(name) : NULL;
	cmd->def = def;
	stmt->relation =
		makeRangeVar(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid), -1);
	stmt->cmds = list_make1(cmd);
	stmt->objtype = OBJECT_TABLE;
	wrapper->commandType = CMD_UTILITY;
	wrapper->utilityStmt = (Node *) stmt;
	wrapper->stmt_location = -1;

	LockRelationOid(relid, AccessExclusiveLock);
	EventTriggerInhibitCommandCollection();
	AlterTable(stmt, AccessExclusiveLock, &context);
	EventTriggerUndoInhibitCommandCollection();
	CommandCounterIncrement();
}

void
hm_drop_rule_constraint(Oid relid)
{
	HmDdl *ddl = hm_current_ddl();
	bool allowed_before = ddl->may_drop_rule_constraint;

	ddl->may_drop_rule_constraint = true;
	hm_alter_table(relid, AT_DropConstraint, HM_RULE_CONSTRAINT_NAME, NULL);
	ddl->may_drop_rule_constraint = allowed_before;
}

static Constraint *
make_rule_constraint(Node *expression, bool no_inherit)
{
	Constraint *rule_constraint = makeNode(Constraint);

	rule_constraint->contype = CONSTR_CHECK;
	rule_constraint->conname = pstrdup(HM_RULE_CONSTRAINT_NAME);
	rule_constraint->raw_expr = expression;
	rule_constraint->is_no_inherit = no_inherit;
	rule_constraint->location = -1;
#if PG_VERSION_NUM >= 180000
	rule_constraint->is_enforced = true;
#endif
	/* It is true of any row, so there is no need to read them. */
	rule_constraint->initially_valid = true;
	rule_constraint->skip_validation = true;
	return rule_constraint;
}

void
hm_write_rule_constraint(Oid relid, const HmSettings *settings, TupleDesc desc,
						 HmRuleConstraintUse use)
{
	int level = hm_fix_value_styles();
	Node *expression = hm_rule_constraint_expression(settings, desc);
	Relation rel = relation_open(relid, NoLock);
	const ConstrCheck *old = hm_find_rule_constraint(rel);
	bool exists = old != NULL;
	bool no_inherit = use == HM_RULE_CONSTRAINT_NOT_INHERITED;
	bool wanted = use == HM_RULE_CONSTRAINT_ALWAYS ||
				  !equal(expression, hm_rule_constraint_expression(&(HmSettings){0}, desc));
	Constraint *rule_constraint = make_rule_constraint(expression, no_inherit);
	bool unchanged = exists && old->ccnoinherit == no_inherit &&
					 equal(expression, hm_rule_constraint_expression(hm_settings_of_table(rel),
																	 RelationGetDescr(rel)));

	relation_close(rel, NoLock);
	/* Only the options that say when to compact are changed without the strongest lock. */
	if (!unchanged && (exists || wanted) &&
		(hm_holds_relation_lock(relid, AccessExclusiveLock) ||
		 !hm_reschedule(relid, rule_constraint)))
	{
		if (exists)
			hm_drop_rule_constraint(relid);
		if (wanted)
			hm_alter_table(relid, AT_AddConstraint, NULL, (Node *) rule_constraint);
	}
	AtEOXact_GUC(true, level);
}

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

/* PostgreSQL itself may have come to need a NOT NULL that we set. */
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

static void
add_key(const HmRule *rule)
{
	Relation rel = relation_open(rule->relid, NoLock);
	const HmRule *current = hm_rule_of_table(rel);
	Constraint *key = makeNode(Constraint);

	relation_close(rel, NoLock);
	if (current->nkeys == rule->nkeys && memcmp(current->key, rule->key, sizeof(rule->key)) == 0)
		return;
	if (current->nkeys > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("option \"primary_key\" contradicts the primary key of table \"%s\"",
					   get_rel_name(rule->relid)),
				errhint("Keep either the option or the PRIMARY KEY constraint."));

	key->contype = CONSTR_PRIMARY;
	key->location = -1;
	for (int i = 0; i < rule->nkeys; i++)
		key->keys =
			lappend(key->keys, makeString(pstrdup(hm_column_name(rule->desc, rule->key[i]))));
	hm_alter_table(rule->relid, AT_AddConstraint, NULL, (Node *) key);
}

void
hm_define_rule(Oid relid, HmSettings *settings, List *given)
{
	Relation rel = relation_open(relid, NoLock);
	HmRule *rule;

	hm_settings_apply(settings, given, CreateTupleDescCopy(RelationGetDescr(rel)));
	rule = hm_rule_from_settings(settings, RelationGetDescr(rel), rel);
	hm_check_rule(rule, settings);
	hm_check_table_rule(rule, rel);
	relation_close(rel, NoLock);

	hm_settle_not_null(rule, &settings->of[HM_OPT_NOT_NULL]);
	hm_write_rule_constraint(relid, settings, rule->desc, constraint_use(relid));
	if (settings->of[HM_OPT_PRIMARY_KEY].origin != HM_UNSET)
		add_key(rule);
}

static void
check_key(Relation rel)
{
	List *indexes = RelationGetIndexList(rel);
	ListCell *cell;

	foreach (cell, indexes)
	{
		HeapTuple tuple = SearchSysCacheCopy1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index = tuple != NULL ? (Form_pg_index) GETSTRUCT(tuple) : NULL;

		if (index == NULL || !index->indisprimary)
			continue;
		if (!index->indimmediate)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("the primary key of hudimerge table \"%s\" cannot be DEFERRABLE",
					   RelationGetRelationName(rel)),
				errdetail("Records with the same key are merged, so a key never has two rows."));
		if (index->indisexclusion)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the primary key of hudimerge table \"%s\" cannot be WITHOUT OVERLAPS",
						   RelationGetRelationName(rel)),
					errdetail("Records are merged when their keys are equal."));
	}
}

static void
name_table_in_error(void *arg)
{
	errcontext("rule of table \"%s\"", (const char *) arg);
}

void
hm_check_table(Oid relid)
{
	Relation rel = hm_has_rule(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	ErrorContextCallback context = {error_context_stack, name_table_in_error};
	HmSettings *settings;
	HmRule *rule;

	if (rel == NULL)
		return;
	check_key(rel);

	context.arg = pstrdup(RelationGetRelationName(rel));
	error_context_stack = &context;
	settings = hm_settings_of_table(rel);
	rule = hm_rule_from_settings(settings, RelationGetDescr(rel), rel);
	hm_check_rule(rule, settings);
	hm_check_table_rule(rule, rel);
	error_context_stack = context.previous;
	hm_follow_history_option(rel, rule);
	relation_close(rel, NoLock);
}

void
hm_refuse_options_on_heap(List *defelems, const char *table)
{
	const char *option = hm_first_own_option(defelems);

	if (option != NULL)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("option \"%s\" needs a hudimerge table, and \"%s\" is not one", option, table),
			errhint("Create the table with USING hudimerge, or convert it with ALTER TABLE ... "
					"SET ACCESS METHOD hudimerge."));
}

void
hm_refuse_materialized_view(void)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a materialized view cannot use hudimerge"),
			errdetail("It has no primary key and takes no records."),
			errhint("Call hudimerge.precombine() or hudimerge.merge_agg() in its query."));
}
