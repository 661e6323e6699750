/*
 * side_effects.c
 *	  What a command does to hudimerge tables that it does not name.
 *
 * CASCADE can drop a table's rule constraint, key or column, and a merge function can be redefined.
 * The parse tree does not show this, but the object access hook does.  Only at the end of the
 * command is it known whether a table lost a part or was dropped whole, so the hook takes notes and
 * hm_check_side_effects() raises the errors.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "ddl/check_table.h"
#include "ddl/ddl.h"
#include "ddl/fold.h"
#include "ddl/side_effects.h"
#include "ddl/tables.h"
#include "history/lifetime.h"
#include "history/savepoints.h"
#include "storage/floor.h"
#include "storage/rejected.h"

static object_access_hook_type next_object_access_hook;

/* Note the table if this is its rule constraint or may be its key, and the drop was not planned. */
static void
dropping_constraint(HmDdl *ddl, Oid constraint)
{
	Oid relid = InvalidOid;
	char type = DatumGetChar(
		GetSysCacheOid1(CONSTROID, Anum_pg_constraint_contype, ObjectIdGetDatum(constraint)));

	if (hm_is_rule_constraint(constraint, &relid))
	{
		if (!ddl->may_drop_rule_constraint && hm_has_rule(relid))
			hm_ddl_note(ddl, &ddl->lost_rule_constraint, relid);
	}
	else if (hm_uses_access_method(relid) && !list_member_oid(ddl->prepared, relid))
	{
		if (type == CONSTRAINT_PRIMARY)
			hm_ddl_note(ddl, &ddl->lost_key, relid);
		else if (type == CONSTRAINT_UNIQUE)
			hm_ddl_note(ddl, &ddl->lost_unique, relid);
	}
}

/*
 * Fold a table before it loses a column as a side effect, and have its rule checked.  PostgreSQL
 * holds AccessExclusiveLock on it.  The table itself survives, or the hook would not be called for
 * a single column.
 */
static void
dropping_column(HmDdl *ddl, Oid relid)
{
	if (!hm_uses_access_method(relid) || list_member_oid(ddl->prepared, relid) ||
		list_member_oid(ddl->lost_rule_constraint, relid) ||
		list_member_oid(ddl->lost_key, relid) || list_member_oid(ddl->to_check, relid))
		return;
	hm_fold_tables(list_make1_oid(relid), HM_INTO_HEAP);
	hm_ddl_note(ddl, &ddl->to_check, relid);
}

/*
 * Note the ancestors of a partition that is being dropped, whose savepoints may need its rows.
 * They are checked at the end, since they may be dropped too.
 */
static void
dropping_table(HmDdl *ddl, Oid relid)
{
	ListCell *cell;

	if (hm_uses_access_method(relid))
		for_each_from (cell, hm_lineage(relid), 1)
			hm_ddl_note(ddl, &ddl->lost_partition, lfirst_oid(cell));
}

/*
 * Delete what a table of any kind may have in the side tables.  A temporary table can be dropped
 * outside any command, and without a snapshot.
 */
static void
forget_dropped_table(Oid relid)
{
	char kind = get_rel_relkind(relid);

	if (IsBinaryUpgrade || (kind != RELKIND_RELATION && kind != RELKIND_PARTITIONED_TABLE) ||
		hm_is_side_table(relid))
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	if (hm_may_have_rejected(relid))
		hm_clear_rejected(relid, SnapshotSelf);
	if (kind == RELKIND_PARTITIONED_TABLE)
		hm_floor_forget(relid);
	PopActiveSnapshot();
}

/* Note that a relation's row type gains or loses an attribute, for hm_follow_row_types(). */
static void
changing_columns(HmDdl *ddl, Oid relid)
{
	Oid type = get_rel_type_id(relid);

	if (OidIsValid(type))
		hm_ddl_note(ddl, &ddl->changed_row_types, type);
}

/* The object access hook.  Drops that PostgreSQL marks as internal are not counted as losses. */
static void
object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	HmDdl *ddl = hm_current_ddl();

	if (next_object_access_hook != NULL)
		next_object_access_hook(access, catalog, object, column, arg);
	if (access == OAT_DROP && catalog == RelationRelationId && column == 0)
		forget_dropped_table(object);
	if (ddl == NULL)
		return;

	if (catalog == RelationRelationId && column > 0 &&
		(access == OAT_POST_CREATE || access == OAT_DROP))
		changing_columns(ddl, object);

	if (access == OAT_DROP && !(((ObjectAccessDrop *) arg)->dropflags & PERFORM_DELETION_INTERNAL))
	{
		if (catalog == ConstraintRelationId)
			dropping_constraint(ddl, object);
		else if (catalog == RelationRelationId && column > 0)
			dropping_column(ddl, object);
		else if (catalog == RelationRelationId)
			dropping_table(ddl, object);
	}
	else if ((access == OAT_POST_CREATE || access == OAT_POST_ALTER) &&
			 catalog == ProcedureRelationId)
		hm_ddl_note(ddl, &ddl->changed_functions, object);
}

void
hm_install_object_hook(void)
{
	static bool watching;

	if (watching)
		return;
	next_object_access_hook = object_access_hook;
	object_access_hook = object_access;
	watching = true;
}

/* Check each table whose rule constraint names the function. */
static void
check_users_of_function(Oid function)
{
	List *dependents = hm_dependents(ProcedureRelationId, function);
	ListCell *cell;

	foreach (cell, dependents)
	{
		ObjectAddress *dependent = lfirst(cell);
		Oid relid;

		if (dependent->classId == ConstraintRelationId &&
			hm_is_rule_constraint(dependent->objectId, &relid))
			hm_check_table(relid);
	}
}

static bool
lacks_merge_key(Oid relid)
{
	const HmRule *rule = hm_uses_access_method(relid) ? hm_read_rule(relid) : NULL;

	return rule != NULL && rule->has_merge_key && rule->nkeys == 0;
}

static void
refuse_loss_of_key(Oid relid, const char *constraint)
{
	ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			errmsg("cannot drop an object that the key of table \"%s\" depends on",
				   get_rel_name(relid)),
			errhint("Drop the %s with ALTER TABLE first, or drop the table.", constraint));
}

void
hm_check_side_effects(HmDdl *ddl)
{
	ListCell *cell;

	foreach (cell, ddl->lost_rule_constraint)
		if (get_rel_name(lfirst_oid(cell)) != NULL)
			ereport(
				ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot drop an object that the rule of table \"%s\" depends on",
					   get_rel_name(lfirst_oid(cell))),
				errhint("Change the table's options with ALTER TABLE first, or drop the table."));

	/* Without the key, the table's pending records can no longer be merged. */
	foreach (cell, ddl->lost_key)
		if (get_rel_name(lfirst_oid(cell)) != NULL)
			refuse_loss_of_key(lfirst_oid(cell), "primary key");
	foreach (cell, ddl->lost_unique)
		if (lacks_merge_key(lfirst_oid(cell)))
			refuse_loss_of_key(lfirst_oid(cell), "unique constraint");

	foreach (cell, ddl->lost_partition)
		hm_history_check_savepoints(lfirst_oid(cell));
	foreach (cell, ddl->changed_functions)
		check_users_of_function(lfirst_oid(cell));
}
