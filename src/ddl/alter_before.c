/*
 * alter_before.c
 *	  Before ALTER TABLE, or ALTER TYPE on a composite, which reaches typed tables the same way.
 *
 * Our options are taken out of the statement and applied after its other subcommands, so they can
 * name a column that it adds, and stop naming one that it drops.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/alter_before.h"
#include "ddl/alter_effects.h"
#include "ddl/carry_marks.h"
#include "ddl/ddl.h"
#include "ddl/errors.h"
#include "ddl/fold.h"
#include "ddl/history.h"
#include "ddl/inherit.h"
#include "ddl/keep_missing.h"
#include "ddl/layout.h"
#include "ddl/tables.h"
#include "ddl/write_constraint.h"
#include "rule/constraint.h"
#include "rule/rule.h"

static bool
is_option_list(const AlterTableCmd *cmd)
{
	return cmd->subtype == AT_SetRelOptions || cmd->subtype == AT_ResetRelOptions;
}

/* Does the statement set or reset an option of ours, other than those for when to compact? */
static bool
mentions_rule(const AlterTableStmt *stmt)
{
	ListCell *cell;

	foreach (cell, stmt->cmds)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);

		if (is_option_list(cmd) && hm_first_own_option((List *) cmd->def) != NULL &&
			!hm_options_leave_rule_alone((List *) cmd->def))
			return true;
	}
	return false;
}

/*
 * Move our options from the SET and RESET subcommands to alter->given, and remove a subcommand that
 * is left empty.  A later subcommand overrides an earlier one.
 */
static void
take_options(HmAlter *alter)
{
	const HmGivenOption *key;
	ListCell *cell;

	foreach (cell, alter->stmt->cmds)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);
		List *heap_options;

		if (!is_option_list(cmd))
			continue;
		alter->given =
			list_concat(hm_options_from_sql((List *) cmd->def, cmd->subtype == AT_ResetRelOptions,
											&heap_options),
						alter->given);
		cmd->def = (Node *) heap_options;
		if (heap_options == NIL)
			alter->stmt->cmds = foreach_delete_current(alter->stmt->cmds, cell);
	}

	key = hm_given_option(alter->given, HM_OPT_PRIMARY_KEY);
	if (key != NULL && key->text == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"%s\" cannot be reset", key->spelling),
				errhint("It stands for a PRIMARY KEY constraint. Use DROP CONSTRAINT."));
	if (alter->given != NIL && hm_inherits_rule(alter->relid))
		hm_refuse_options_on_partition(get_rel_name(alter->relid));
}

/* Raise a helpful error if our options are set on a table that will have no rule. */
static void
refuse_options_on_heap(const HmAlter *alter)
{
	Oid method = GetSysCacheOid1(RELOID, Anum_pg_class_relam, ObjectIdGetDatum(alter->relid));
	ListCell *cell;

	/* Another access method may have an option of the same name. */
	if (method != HEAP_TABLE_AM_OID && !hm_loses_rule(alter) &&
		get_rel_relkind(alter->relid) != RELKIND_PARTITIONED_TABLE)
		return;
	foreach (cell, alter->stmt->cmds)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);

		if (cmd->subtype == AT_SetRelOptions)
			hm_refuse_options_on_heap((List *) cmd->def, get_rel_name(alter->relid));
	}
}

/*
 * Work out whether SET ACCESS METHOD makes the table gain or lose a rule.  A partitioned table
 * never gets our access method, so there the subcommand is removed, and convert_partitions() does
 * the work afterwards.
 */
static void
take_access_method(HmAlter *alter)
{
	AlterTableCmd *cmd = hm_find_subcommand(alter->stmt, AT_SetAccessMethod, NULL);
	char relkind = get_rel_relkind(alter->relid);
	bool had_rule = hm_has_rule(alter->relid);
	const char *method;
	bool is_ours;

	/* DEFAULT clears a partitioned table's access method, which is no request for a rule. */
	if (cmd == NULL || (cmd->name == NULL && relkind == RELKIND_PARTITIONED_TABLE && !had_rule))
		return;
	method = cmd->name != NULL ? cmd->name : pstrdup(default_table_access_method);
	is_ours = strcmp(method, HM_ACCESS_METHOD) == 0;

	if (is_ours && relkind == RELKIND_MATVIEW)
		hm_refuse_materialized_view();
	if (relkind == RELKIND_PARTITIONED_TABLE && (is_ours || had_rule))
	{
		(void) get_table_am_oid(method, false);
		alter->stmt->cmds = list_delete_ptr(alter->stmt->cmds, cmd);
		if (hm_find_subcommand(alter->stmt, AT_SetAccessMethod, NULL) != NULL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the access method can be set only once in a statement"));
	}
	else if (relkind != RELKIND_RELATION)
		return;

	if (is_ours == had_rule)
		return;
	if (hm_inherits_rule(alter->relid))
		hm_refuse_other_partition(get_rel_name(alter->relid),
								  get_rel_name(get_partition_parent(alter->relid, true)));
	alter->new_access_method = method;
}

/* Raise an error if ONLY would give a partitioned table other options than its partitions. */
static void
refuse_only(const HmAlter *alter)
{
	if (!alter->stmt->relation->inh && (alter->given != NIL || alter->new_access_method != NULL) &&
		get_rel_relkind(alter->relid) == RELKIND_PARTITIONED_TABLE &&
		find_inheritance_children(alter->relid, NoLock) != NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("the rule of partitioned table \"%s\" must change in its partitions too",
					   get_rel_name(alter->relid)),
				errhint("Leave out ONLY."));
}

/*
 * Refuse DROP CONSTRAINT of the rule constraint, unless it names a merge function.  Such a
 * constraint may be dumped apart from its table, and then pg_restore --clean has to drop it before
 * it can drop the function and the table.
 */
static void
guard_rule_constraint(HmDdl *ddl, const HmAlter *alter, const HmOldTable *table)
{
	if (table->relid != alter->relid ||
		hm_find_subcommand(alter->stmt, AT_DropConstraint, HM_RULE_CONSTRAINT_NAME) == NULL ||
		!hm_has_own_rule_constraint(table->relid))
		return;
	if (!OidIsValid(table->rule->merge_function))
		hm_refuse_to_touch_rule_constraint(table->relid);

	ddl->may_drop_rule_constraint = true;
	ereport(NOTICE, errmsg("all options of table \"%s\" are reset", get_rel_name(table->relid)));
}

/*
 * Add a locked table to alter->old_tables, and take out its marks if the statement disturbs them.
 */
static void
prepare_table(HmDdl *ddl, HmAlter *alter, Oid relid)
{
	HmOldTable *table = palloc0(sizeof(HmOldTable));
	Relation rel = relation_open(relid, NoLock);
	HmSettings *settings = hm_settings_of_table(rel);
	bool converted = alter->new_access_method != NULL &&
					 (relid == alter->relid || get_rel_relispartition(relid));

	table->relid = relid;
	table->rule = hm_rule_from_settings(settings, RelationGetDescr(rel), rel);
	relation_close(rel, NoLock);
	guard_rule_constraint(ddl, alter, table);

	if (hm_uses_access_method(relid) && !(converted && hm_loses_rule(alter)) &&
		hm_alter_disturbs_marks(alter))
		table->marks = hm_save_marks_for_alter(table->rule, alter->stmt);
	/*
	 * Decide whether the rule constraint must be dropped while PostgreSQL runs the statement.  NO
	 * INHERIT is one reason: PostgreSQL would take the constraint for an inherited one, because the
	 * parent's has the same name.
	 */
	if (hm_has_own_rule_constraint(relid) &&
		(converted ||
		 (relid == alter->relid && hm_find_subcommand(alter->stmt, AT_DropInherit, NULL) != NULL) ||
		 hm_alter_touches_named_column(alter->stmt, settings, table->rule->desc)))
		table->saved_settings = settings;
	table->makes_way = hm_alter_adds_rule_constraint(alter->stmt) &&
					   hm_only_implies_layout(settings) && hm_has_own_rule_constraint(relid);
	alter->old_tables = lappend(alter->old_tables, table);
}

/* Lock the tables that the statement reaches, fold them if need be, and record their state. */
static void
prepare_tables(HmDdl *ddl, HmAlter *alter, LOCKMODE lockmode)
{
	ListCell *cell;

	ddl->prepared = hm_tables_reached(alter, lockmode);
	if (hm_alter_needs_fold(alter))
		foreach (cell, ddl->prepared)
			hm_fold_tables(list_make1_oid(lfirst_oid(cell)),
						   hm_alter_needs_heap(alter, lfirst_oid(cell)) ? HM_INTO_HEAP
																		: HM_INTO_BASE);
	if (hm_find_subcommand(alter->stmt, AT_ColumnDefault, NULL) != NULL)
		hm_remember_missing(ddl, ddl->prepared, false);

	foreach (cell, ddl->prepared)
		prepare_table(ddl, alter, lfirst_oid(cell));

	/* Drop these last: a partition's rule is read from the constraint that it inherits. */
	foreach (cell, alter->old_tables)
	{
		const HmOldTable *table = lfirst(cell);

		if (table->saved_settings != NULL || table->makes_way)
			hm_drop_rule_constraint(table->relid);
	}
}

/*
 * Prepare the tables that the statement affects other than its target and those below it: a new
 * partition or parent, a foreign key's target, and tables with a column of its row type.
 */
static void
prepare_others(HmDdl *ddl, const HmAlter *alter)
{
	bool changes_row_type = false;
	ListCell *cell;

	foreach (cell, alter->stmt->cmds)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);

		if (cmd->subtype == AT_AttachPartition)
			hm_before_attach(ddl, alter->relid, castNode(PartitionCmd, cmd->def)->name);
		else if (cmd->subtype == AT_AddInherit)
			hm_before_inherit(castNode(RangeVar, cmd->def));
		else if (cmd->subtype == AT_AddColumn || cmd->subtype == AT_AddConstraint)
			hm_fold_referenced(list_make1(cmd->def), NULL);
		changes_row_type |= cmd->subtype == AT_AddColumn || cmd->subtype == AT_DropColumn;
	}
	if (changes_row_type && OidIsValid(get_rel_type_id(alter->relid)))
		hm_fold_users_of_type(ddl, get_rel_type_id(alter->relid));
}

void
hm_before_alter(HmDdl *ddl)
{
	AlterTableStmt *stmt = castNode(AlterTableStmt, ddl->statement);
	HmAlter *alter = palloc0(sizeof(HmAlter));
	LOCKMODE lockmode;

	if (stmt->objtype == OBJECT_INDEX || stmt->objtype == OBJECT_SEQUENCE ||
		stmt->objtype == OBJECT_VIEW)
		return;
	if (hm_find_subcommand(stmt, AT_DetachPartition, NULL) != NULL)
	{
		hm_history_before_detach(stmt->relation);
		return;
	}

	/*
	 * The lookup checks ownership before it locks.  A change of rule takes AccessExclusiveLock now,
	 * to avoid a lock upgrade later.
	 */
	lockmode = mentions_rule(stmt) ? AccessExclusiveLock : AlterTableGetLockLevel(stmt->cmds);
	alter->stmt = stmt;
	alter->relid = AlterTableLookupRelation(stmt, lockmode);
	if (!OidIsValid(alter->relid))
		return;

	take_access_method(alter);
	if (hm_gains_rule(alter) || (hm_has_rule(alter->relid) && !hm_loses_rule(alter)))
		take_options(alter);
	else
		refuse_options_on_heap(alter);
	refuse_only(alter);

	prepare_others(ddl, alter);
	if (hm_alter_changes_definition(stmt) || alter->given != NIL ||
		alter->new_access_method != NULL)
	{
		prepare_tables(ddl, alter, lockmode);
		ddl->state = alter;
	}
}
