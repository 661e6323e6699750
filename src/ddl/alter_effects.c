/*
 * alter_effects.c
 *	  Telling from its subcommands what an ALTER TABLE will disturb.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/pg_constraint.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "ddl/alter_effects.h"
#include "rule/constraint.h"
#include "table/cache.h"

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

bool
hm_alter_changes_definition(const AlterTableStmt *stmt)
{
	ListCell *cell;

	foreach (cell, stmt->cmds)
		if (!is_harmless(lfirst(cell)))
			return true;
	return false;
}

/* Is one of these HmGivenOptions listed before 'below' in options.h? */
static bool
has_option_before(List *given, HmOptionId below)
{
	ListCell *cell;

	foreach (cell, given)
		if (((HmGivenOption *) lfirst(cell))->id < below)
			return true;
	return false;
}

bool
hm_alter_needs_fold(const HmAlter *alter)
{
	return hm_alter_changes_definition(alter->stmt) ||
		   has_option_before(alter->given, HM_OPT_AUTO_COMPACT) || alter->new_access_method != NULL;
}

bool
hm_alter_touches_named_column(const AlterTableStmt *stmt, const HmSettings *settings,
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

/* Does the statement drop the column, by name or along with one that it is generated from? */
static bool
drops_column(const AlterTableStmt *stmt, Relation rel, AttrNumber attnum)
{
	TupleDesc desc = RelationGetDescr(rel);
	Bitmapset *columns = bms_make_singleton(attnum - FirstLowInvalidHeapAttributeNumber);

	if (TupleDescAttr(desc, attnum - 1)->attgenerated)
		pull_varattnos(build_column_default(rel, attnum), 1, &columns);
	for (AttrNumber other = 1; other <= desc->natts; other++)
		if (bms_is_member(other - FirstLowInvalidHeapAttributeNumber, columns) &&
			hm_find_subcommand(stmt, AT_DropColumn, hm_column_name(desc, other)) != NULL)
			return true;
	return false;
}

/* Does the statement drop or retype a column that the table's key or rule needs? */
static bool
touches_rule_column(const AlterTableStmt *stmt, Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	HmSettings *settings = hm_settings_of_table(rel);
	const HmRule *rule = hm_rule_from_settings(settings, RelationGetDescr(rel), rel);
	bool touches = hm_alter_touches_named_column(stmt, settings, rule->desc);
	const int2vector *indexed = hm_is_table(rel) ? hm_table_get(rel)->key_index_columns : NULL;

	/* The key's index goes with any of its columns, an included one too. */
	for (AttrNumber attnum = 1; attnum <= rule->desc->natts; attnum++)
	{
		bool is_needed = hm_rule_is_key(rule, attnum) || hm_rule_is_insert_only(rule, attnum);

		for (int i = 0; indexed != NULL && i < indexed->dim1; i++)
			is_needed |= indexed->values[i] == attnum;
		touches |= is_needed && drops_column(stmt, rel, attnum);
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

bool
hm_alter_adds_rule_constraint(const AlterTableStmt *stmt)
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
 * Can a sorted table's rows stay where they are?  Only under the subcommands listed here.  If one
 * of them rewrites the table after all, the table_rewrite trigger moves the rows to the heap.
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
		case AT_SetStorage:
			/* Afterwards a long value could no longer be written to the heap. */
			return pg_strcasecmp(strVal(cmd->def), "plain") != 0;
		case AT_DropColumn:
		case AT_ColumnDefault:
		case AT_SetNotNull:
		case AT_DropNotNull:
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

bool
hm_alter_needs_heap(const HmAlter *alter, Oid relid)
{
	ListCell *cell;

	foreach (cell, alter->stmt->cmds)
		if (!leaves_rows_alone(alter, lfirst(cell)))
			return true;
	return alter->new_access_method != NULL || has_option_before(alter->given, HM_OPT_TABLE_TYPE) ||
		   hm_alter_adds_rule_constraint(alter->stmt) || touches_rule_column(alter->stmt, relid);
}

bool
hm_alter_disturbs_marks(const HmAlter *alter)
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
