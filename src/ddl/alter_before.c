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
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/alter_before.h"
#include "ddl/alter_state.h"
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
#include "table/cache.h"

static bool
is_option_list(const AlterTableCmd *cmd)
{
	return cmd->subtype == AT_SetRelOptions || cmd->subtype == AT_ResetRelOptions;
}

/*
 * Is a subcommand sure to change neither which records the table accepts nor how they merge?  Only
 * the known ones are, so that a subcommand new to PostgreSQL is handled safely.
 */
static bool
is_harmless(const AlterTableCmd *cmd)
{
	switch (cmd->subtype)
	{
		case AT_SetStatistics:
		case AT_SetOptions:
		case AT_ResetOptions:
		case AT_SetRelOptions:
		case AT_ResetRelOptions:
		case AT_ChangeOwner:
		case AT_ClusterOn:
		case AT_DropCluster:
		case AT_SetTableSpace:
		case AT_ValidateConstraint:
		case AT_AttachPartition:
		case AT_DetachPartition:
		case AT_DetachPartitionFinalize:
			return true;
		default:
			return false;
	}
}

static bool
changes_definition(const AlterTableStmt *stmt)
{
	ListCell *cell;

	foreach (cell, stmt->cmds)
		if (!is_harmless(lfirst(cell)))
			return true;
	return false;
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

/* Has a list of HmGivenOptions one that comes before this in options.h? */
static bool
has_option_before(List *given, HmOptionId below)
{
	ListCell *cell;

	foreach (cell, given)
		if (((HmGivenOption *) lfirst(cell))->id < below)
			return true;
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
 * Does the statement drop or retype a column that an option names?  PostgreSQL would then drop the
 * rule constraint along with the column, or leave a value of the old type in it.
 */
static bool
drops_or_retypes_named_column(const AlterTableStmt *stmt, const HmSettings *settings,
							  TupleDesc desc)
{
	for (int id = 0; id < HM_NUM_OPTIONS; id++)
	{
		ListCell *cell;

		foreach (cell, settings->of[id].columns)
		{
			const char *name = hm_column_name(desc, ((HmListedColumn *) lfirst(cell))->attnum);

			if (hm_find_subcommand(stmt, AT_DropColumn, name) != NULL ||
				hm_find_subcommand(stmt, AT_AlterColumnType, name) != NULL)
				return true;
		}
	}
	return false;
}

/* Does the statement drop or retype a column that the table's key or rule needs? */
static bool
touches_rule_column(const AlterTableStmt *stmt, Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	HmSettings *settings = hm_settings_of_table(rel);
	const HmRule *rule = hm_rule_from_settings(settings, RelationGetDescr(rel), rel);
	bool touches = drops_or_retypes_named_column(stmt, settings, rule->desc);
	const int2vector *indexed = hm_is_table(rel) ? hm_table_get(rel)->key_index_columns : NULL;

	/* The key's index goes with any of its columns, an included one too. */
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		bool is_needed = hm_rule_is_key(rule, attnum) || hm_rule_is_insert_only(rule, attnum);

		for (int i = 0; indexed != NULL && i < indexed->dim1; i++)
			is_needed |= indexed->values[i] == attnum;
		touches |= is_needed && hm_find_subcommand(stmt, AT_DropColumn,
												   hm_column_name(rule->desc, attnum)) != NULL;
	}
	relation_close(rel, NoLock);
	return touches;
}

/* Does a ColumnDef or a Constraint come with an index? */
static bool
brings_index(Node *definition)
{
	ListCell *cell;

	if (IsA(definition, Constraint))
		return castNode(Constraint, definition)->contype == CONSTR_PRIMARY ||
			   castNode(Constraint, definition)->contype == CONSTR_UNIQUE ||
			   castNode(Constraint, definition)->contype == CONSTR_EXCLUSION;
	foreach (cell, castNode(ColumnDef, definition)->constraints)
		if (brings_index(lfirst(cell)))
			return true;
	return false;
}

static bool
adds_rule_constraint(const AlterTableStmt *stmt)
{
	ListCell *cell;

	foreach (cell, stmt->cmds)
	{
		AlterTableCmd *cmd = lfirst_node(AlterTableCmd, cell);
		const char *name =
			cmd->subtype == AT_AddConstraint ? castNode(Constraint, cmd->def)->conname : NULL;

		if (name != NULL && strcmp(name, HM_RULE_CONSTRAINT_NAME) == 0)
			return true;
	}
	return false;
}

static bool
is_key_or_rule(Oid relid, const char *constraint)
{
	Oid found = get_relation_constraint_oid(relid, constraint, true);
	char type = DatumGetChar(
		GetSysCacheOid1(CONSTROID, Anum_pg_constraint_contype, ObjectIdGetDatum(found)));

	return strcmp(constraint, HM_RULE_CONSTRAINT_NAME) == 0 || type == CONSTRAINT_PRIMARY ||
		   type == CONSTRAINT_UNIQUE;
}

/*
 * Can a sorted table's rows stay where they are?  Anything not known to allow that counts against
 * it.  One of these may yet rewrite the table, which is seen to when that is about to happen.
 */
static bool
leaves_rows_alone(const HmAlter *alter, const AlterTableCmd *cmd)
{
	switch (cmd->subtype)
	{
		case AT_AddColumn:
		case AT_AddConstraint:
			return !brings_index(cmd->def);
		case AT_DropConstraint:
			return !is_key_or_rule(alter->relid, cmd->name);
		case AT_DropColumn:
		case AT_ColumnDefault:
		case AT_SetNotNull:
		case AT_DropNotNull:
		case AT_SetStorage:
		case AT_SetCompression:
		case AT_AlterConstraint:
		case AT_AddIdentity:
		case AT_SetIdentity:
		case AT_DropIdentity:
		case AT_ReplicaIdentity:
		case AT_EnableTrig:
		case AT_EnableAlwaysTrig:
		case AT_EnableReplicaTrig:
		case AT_DisableTrig:
		case AT_EnableTrigAll:
		case AT_DisableTrigAll:
		case AT_EnableTrigUser:
		case AT_DisableTrigUser:
			return true;
		default:
			return is_harmless(cmd);
	}
}

static bool
needs_heap(const HmAlter *alter, Oid relid)
{
	ListCell *cell;

	foreach (cell, alter->stmt->cmds)
		if (!leaves_rows_alone(alter, lfirst(cell)))
			return true;
	return alter->new_access_method != NULL || has_option_before(alter->given, HM_OPT_TABLE_TYPE) ||
		   adds_rule_constraint(alter->stmt) || touches_rule_column(alter->stmt, relid);
}

/* Could the statement change what the table's marks mean, or where they are kept? */
static bool
disturbs_marks(const HmAlter *alter)
{
	ListCell *cell;

	foreach (cell, alter->stmt->cmds)
		switch (lfirst_node(AlterTableCmd, cell)->subtype)
		{
			case AT_AlterColumnType:
			case AT_DropColumn:
			case AT_DropConstraint:
			case AT_SetLogged:
			case AT_SetUnLogged:
#if PG_VERSION_NUM >= 170000
			case AT_SetExpression:
#endif
				return true;
			default:
				break;
		}
	return has_option_before(alter->given, HM_OPT_BASE_LAYOUT) || hm_gains_rule(alter);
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
		disturbs_marks(alter))
		table->marks = hm_save_marks_for_alter(table->rule, alter->stmt);
	/*
	 * Decide whether the rule constraint must be dropped while PostgreSQL runs the statement.  NO
	 * INHERIT is one reason: PostgreSQL would take the constraint for an inherited one, because the
	 * parent's has the same name.
	 */
	if (hm_has_own_rule_constraint(relid) &&
		(converted ||
		 (relid == alter->relid && hm_find_subcommand(alter->stmt, AT_DropInherit, NULL) != NULL) ||
		 drops_or_retypes_named_column(alter->stmt, settings, table->rule->desc)))
		table->saved_settings = settings;
	table->makes_way = adds_rule_constraint(alter->stmt) && hm_only_implies_layout(settings) &&
					   hm_has_own_rule_constraint(relid);
	alter->old_tables = lappend(alter->old_tables, table);
}

/* Lock the tables that the statement reaches, fold them if need be, and record their state. */
static void
prepare_tables(HmDdl *ddl, HmAlter *alter, LOCKMODE lockmode)
{
	ListCell *cell;

	ddl->prepared = hm_tables_reached(alter, lockmode);
	if (changes_definition(alter->stmt) || has_option_before(alter->given, HM_OPT_AUTO_COMPACT) ||
		alter->new_access_method != NULL)
		foreach (cell, ddl->prepared)
			hm_fold_tables(list_make1_oid(lfirst_oid(cell)),
						   needs_heap(alter, lfirst_oid(cell)) ? HM_INTO_HEAP : HM_INTO_BASE);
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
	if (changes_definition(stmt) || alter->given != NIL || alter->new_access_method != NULL)
	{
		prepare_tables(ddl, alter, lockmode);
		ddl->state = alter;
	}
}
