/*
 * alter_after.c
 *	  After ALTER TABLE: the new rule, the partitions' access method and the marks.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_inherits.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compact/maintain.h"
#include "compact/rebuild.h"
#include "ddl/alter_after.h"
#include "ddl/alter_state.h"
#include "ddl/carry_floor.h"
#include "ddl/carry_marks.h"
#include "ddl/check_table.h"
#include "ddl/ddl.h"
#include "ddl/define_rule.h"
#include "ddl/history.h"
#include "ddl/layout.h"
#include "ddl/run_alter.h"
#include "ddl/tables.h"
#include "rule/constraint.h"
#include "rule/merge_function.h"
#include "rule/rule.h"

/* The table's entry in alter->old_tables, or NULL if it had no rule before the statement. */
static HmOldTable *
old_table(const HmAlter *alter, Oid relid)
{
	ListCell *cell;

	foreach (cell, alter->old_tables)
		if (((HmOldTable *) lfirst(cell))->relid == relid)
			return lfirst(cell);
	return NULL;
}

/* Is the option about to get a value that does not depend on the one that it has? */
static bool
is_replaced(const HmSettings *settings, HmOptionId id, List *given)
{
	const HmGivenOption *option = hm_given_option(given, id);

	if (settings->of[id].origin == HM_GIVEN)
		return option != NULL;
	return (option != NULL && option->text != NULL) ||
		   hm_given_option(given, HM_OPT_PAYLOAD) != NULL;
}

/*
 * Unset each option that names a column that the statement dropped.  Raises an error unless the
 * statement also replaces that option.
 */
static void
forget_dropped_columns(HmSettings *settings, List *given, const HmOldTable *old, TupleDesc desc)
{
	for (int id = 0; id < HM_OPT_NOT_NULL; id++)
	{
		ListCell *cell;

		foreach (cell, settings->of[id].columns)
		{
			AttrNumber attnum = ((HmListedColumn *) lfirst(cell))->attnum;

			if (!TupleDescAttr(desc, attnum - 1)->attisdropped)
				continue;
			if (!is_replaced(settings, id, given))
				ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
						errmsg("cannot drop column \"%s\" of table \"%s\" because option \"%s\" "
							   "names it",
							   hm_column_name(old->rule->desc, attnum), get_rel_name(old->relid),
							   hm_options[id].name),
						errhint("Change or reset the option, in this statement or before it."));
			settings->of[id] = (HmSetting){HM_UNSET};
			break;
		}
	}
}

/*
 * Remove from 'set_by_us' the columns on which the statement says SET NOT NULL.  That constraint is
 * now the user's, and must stay when the rule no longer needs it.
 */
static void
disown_not_null(HmSetting *set_by_us, const AlterTableStmt *stmt, TupleDesc desc)
{
	ListCell *cell;

	foreach (cell, set_by_us->columns)
		if (hm_find_subcommand(stmt, AT_SetNotNull,
							   hm_column_name(desc, ((HmListedColumn *) lfirst(cell))->attnum)))
			set_by_us->columns = foreach_delete_current(set_by_us->columns, cell);
}

/*
 * Raise an error if the statement dropped a NOT NULL that the rule still needs.  'desc' is from
 * before hm_define_rule(), which has silently set it again.
 */
static void
refuse_dropped_not_null(const HmOldTable *old, TupleDesc desc)
{
	const HmRule *rule = hm_read_rule(old->relid);

	for (AttrNumber attnum = 1; attnum <= old->rule->desc->natts; attnum++)
		if (hm_rule_needs_not_null(rule, attnum) && !TupleDescAttr(desc, attnum - 1)->attnotnull &&
			TupleDescAttr(old->rule->desc, attnum - 1)->attnotnull)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("ordering column \"%s\" of table \"%s\" must stay NOT NULL",
						   hm_column_name(desc, attnum), get_rel_name(old->relid)),
					errhint("Set null_ordering = 'lowest' to allow NULL in it."));
}

/*
 * Define a table's rule from its earlier settings and, if the statement names it, the new options.
 */
static void
redefine_rule(const HmAlter *alter, Oid relid)
{
	const HmOldTable *old = old_table(alter, relid);
	List *given = relid == alter->relid ? alter->given : NIL;
	Relation rel = relation_open(relid, NoLock);
	TupleDesc desc = CreateTupleDescCopyConstr(RelationGetDescr(rel));
	HmSettings *settings = old != NULL && old->saved_settings != NULL ? old->saved_settings
																	  : hm_settings_of_table(rel);
	const HmSetting *function = &settings->of[HM_OPT_MERGE_FUNCTION];

	relation_close(rel, NoLock);
	if (old != NULL)
		forget_dropped_columns(settings, given, old, desc);
	else
		hm_imply_layout(settings, relid);
	disown_not_null(&settings->of[HM_OPT_NOT_NULL], alter->stmt, desc);
	hm_define_rule(relid, settings, given);

	if (function->origin != HM_UNSET &&
		(old == NULL || old->rule->merge_function != DatumGetObjectId(function->value)))
		hm_check_may_execute(DatumGetObjectId(function->value));
	if (old == NULL)
		hm_check_partitions(relid);
	else if (hm_find_subcommand(alter->stmt, AT_DropNotNull, NULL) != NULL ||
			 hm_find_subcommand(alter->stmt, AT_DropConstraint, NULL) != NULL)
		refuse_dropped_not_null(old, desc);
}

/* Set the new access method on every ordinary table below a partitioned one. */
static void
convert_partitions(const HmAlter *alter)
{
	List *descendants = find_all_inheritors(alter->relid, AccessExclusiveLock, NULL);
	ListCell *cell;

	Assert(alter->new_access_method != NULL);

	foreach (cell, descendants)
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION)
			hm_alter_table(lfirst_oid(cell), AT_SetAccessMethod, alter->new_access_method, NULL);
}

/* Drop the NOT NULL constraints that only the rule needed, from a table that has lost its rule. */
static void
undo_rule(const HmAlter *alter, const HmOldTable *old)
{
	Relation rel = relation_open(old->relid, NoLock);
	HmSettings defaults = {0};
	HmRule *rule = hm_rule_from_settings(&defaults, RelationGetDescr(rel), rel);

	Assert(old->saved_settings != NULL);

	relation_close(rel, NoLock);
	disown_not_null(&old->saved_settings->of[HM_OPT_NOT_NULL], alter->stmt, rule->desc);
	hm_settle_not_null(rule, &old->saved_settings->of[HM_OPT_NOT_NULL]);
}

/*
 * Redefine or undo the rule of each table that does not inherit one.  Parents come first, so by a
 * partition's turn it is known whether it does.
 */
static void
redefine_rules(const HmAlter *alter)
{
	List *relids = list_make1_oid(alter->relid);
	ListCell *cell;

	foreach (cell, alter->old_tables)
		if (((HmOldTable *) lfirst(cell))->relid != alter->relid)
			relids = lappend_oid(relids, ((HmOldTable *) lfirst(cell))->relid);

	foreach (cell, relids)
	{
		Oid relid = lfirst_oid(cell);
		const HmOldTable *old = old_table(alter, relid);
		bool was_dropped = old != NULL && old->saved_settings != NULL;

		if (hm_inherits_rule(relid))
			continue;
		if (relid == alter->relid && hm_loses_rule(alter))
		{
			if (was_dropped)
				undo_rule(alter, old);
		}
		else if (was_dropped || hm_has_rule(relid) ||
				 (relid == alter->relid && hm_gains_rule(alter)))
			redefine_rule(alter, relid);
	}
}

/* Hide a rewritten table's former pending records from older snapshots, which see it as empty. */
static void
note_rewrite(Oid relid)
{
	Relation rel;

	if (!hm_uses_access_method(relid))
		return;
	rel = relation_open(relid, NoLock);
	hm_note_rewrite(rel);
	relation_close(rel, NoLock);
}

/*
 * A key's collation can change without a rewrite, and stamps do not cover it.  Older snapshots
 * still see runs that are in the former order.
 */
static void
follow_key_collation(const HmRule *old_rule)
{
	Relation rel = relation_open(old_rule->relid, NoLock);
	bool changed = false;

	for (int i = 0; i < old_rule->nkeys; i++)
		changed |= TupleDescAttr(old_rule->desc, old_rule->key[i] - 1)->attcollation !=
				   TupleDescAttr(RelationGetDescr(rel), old_rule->key[i] - 1)->attcollation;
	relation_close(rel, NoLock);
	if (changed)
		hm_follow_key_change(old_rule->relid);
}

void
hm_after_alter(HmDdl *ddl)
{
	HmAlter *alter = ddl->state;
	ListCell *cell;

	hm_floor_after_detach(castNode(AlterTableStmt, ddl->statement));
	if (alter == NULL)
		return;

	if (alter->new_access_method != NULL &&
		get_rel_relkind(alter->relid) == RELKIND_PARTITIONED_TABLE)
		convert_partitions(alter);
	foreach (cell, ddl->rewritten)
		note_rewrite(lfirst_oid(cell));
	redefine_rules(alter);

	foreach (cell, alter->old_tables)
	{
		HmOldTable *table = lfirst(cell);

		hm_history_after_alter(ddl, table->rule);
		hm_floor_after_alter(table->rule, alter->stmt);
		if (table->marks != NULL)
			hm_restore_marks_after_alter(table->marks);
		if (list_member_oid(ddl->rewritten, table->relid) && !hm_has_rule(table->relid))
			hm_forget_table(table->relid);
		if (!list_member_oid(ddl->rewritten, table->relid))
			follow_key_collation(table->rule);
	}
	ddl->to_check = list_concat(ddl->to_check, hm_tables_reached(alter, NoLock));
}
