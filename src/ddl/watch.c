/*
 * watch.c
 *	  What a command does to hudimerge tables that it does not name.
 *
 * CASCADE can take a table's rule constraint, key or column, and a merge function can be redefined.
 * No parse tree says so, but the object access hook does.  Whether a table is losing a part or
 * being dropped whole is known only at the end, so that is when a loss is refused.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "ddl/ddl.h"
#include "history/lifetime.h"
#include "history/savepoints.h"

static object_access_hook_type next_object_access_hook;

static void
note(HmDdl *ddl, List **list, Oid object)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(ddl));

	*list = lappend_oid(*list, object);
	MemoryContextSwitchTo(caller);
}

static void
dropping_constraint(HmDdl *ddl, Oid constraint)
{
	Oid relid = InvalidOid;

	if (hm_is_rule_constraint(constraint, &relid))
	{
		if (!ddl->may_drop_rule_constraint && hm_has_rule(relid))
			note(ddl, &ddl->lost_rule_constraint, relid);
	}
	else if (hm_uses_access_method(relid) && !list_member_oid(ddl->prepared, relid) &&
			 DatumGetChar(GetSysCacheOid1(CONSTROID, Anum_pg_constraint_contype,
										  ObjectIdGetDatum(constraint))) == CONSTRAINT_PRIMARY)
		note(ddl, &ddl->lost_key, relid);
}

/* Its table is locked against everyone, and survives, or the column would not be dropped apart. */
static void
dropping_column(HmDdl *ddl, Oid relid)
{
	if (!hm_uses_access_method(relid) || list_member_oid(ddl->prepared, relid) ||
		list_member_oid(ddl->lost_rule_constraint, relid) ||
		list_member_oid(ddl->lost_key, relid) || list_member_oid(ddl->to_check, relid))
		return;
	hm_fold_tables(list_make1_oid(relid));
	note(ddl, &ddl->to_check, relid);
}

/* Their savepoints may need its rows, which is no matter if they are being dropped too. */
static void
dropping_table(HmDdl *ddl, Oid relid)
{
	ListCell *cell;

	if (hm_uses_access_method(relid))
		for_each_from (cell, hm_lineage(relid), 1)
			if (!list_member_oid(ddl->lost_partition, lfirst_oid(cell)))
				note(ddl, &ddl->lost_partition, lfirst_oid(cell));
}

static void
changing_columns(HmDdl *ddl, Oid relid)
{
	Oid type = get_rel_type_id(relid);

	if (OidIsValid(type) && !list_member_oid(ddl->changed_row_types, type))
		note(ddl, &ddl->changed_row_types, type);
}

static void
object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	HmDdl *ddl = hm_current_ddl();

	if (next_object_access_hook != NULL)
		next_object_access_hook(access, catalog, object, column, arg);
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
		note(ddl, &ddl->changed_functions, object);
}

void
hm_watch_objects(void)
{
	static bool watching;

	if (watching)
		return;
	next_object_access_hook = object_access_hook;
	object_access_hook = object_access;
	watching = true;
}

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

	/* By now its pending records can no longer be merged. */
	foreach (cell, ddl->lost_key)
		if (get_rel_name(lfirst_oid(cell)) != NULL)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop an object that the key of table \"%s\" depends on",
						   get_rel_name(lfirst_oid(cell))),
					errhint("Drop the primary key with ALTER TABLE first, or drop the table."));

	foreach (cell, ddl->lost_partition)
		hm_history_check_savepoints(lfirst_oid(cell));
	foreach (cell, ddl->changed_functions)
		check_users_of_function(lfirst_oid(cell));
}
