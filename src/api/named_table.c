/*
 * named_table.c
 *	  Opening the table that a function is given.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xlog.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "api/named_table.h"
#include "citus/forward.h"
#include "compat.h"
#include "table/table.h"
#include "table/xact.h"
#include "util/distributed.h"
#include "util/relation.h"

Relation
hm_open_named_table(Oid relid, LOCKMODE lock)
{
	Relation rel = hm_open_named_relation(relid, lock);

	if (!hm_is_table_or_parent(rel))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a hudimerge table", RelationGetRelationName(rel))));
	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary tables of other sessions")));
	if (!RelationIsPermanent(rel) && RecoveryInProgress())
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot access temporary or unlogged relations during recovery")));
	return rel;
}

/* This and the next leave a relation that does not exist for its opening to report. */
static void
require_owner(Oid relid)
{
	char *name = get_rel_name(relid);

	if (name != NULL && !hm_owns_relation(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, name);
}

void
hm_require_right(Oid relid, AclMode right)
{
	char *name = get_rel_name(relid);

	if (name != NULL && pg_class_aclcheck(relid, GetUserId(), right) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(relid, GetUserId(), right, ACLMASK_ALL) != ACLCHECK_OK)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, name);
}

Relation
hm_open_owned_table(Oid relid, LOCKMODE lock)
{
	require_owner(relid);
	return hm_open_named_table(relid, lock);
}

Relation
hm_open_owned_target(Oid relid, LOCKMODE lock)
{
	Relation rel;

	require_owner(relid);
	rel = hm_open_named_relation(relid, lock);
	if (rel->rd_rel->relkind != RELKIND_RELATION &&
		rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("\"%s\" is not a table", RelationGetRelationName(rel))));
	return rel;
}

void
hm_require_key(Relation rel, bool has_key)
{
	if (!has_key)
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("table \"%s\" has no primary key", RelationGetRelationName(rel))));
}

Oid
hm_table_argument(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(0))
		ereport(ERROR,
				(errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("the table must not be null")));
	return PG_GETARG_OID(0);
}

Oid
hm_table_of_row_type(Oid type)
{
	Oid relid = get_typ_typrelid(type);

	if (!OidIsValid(relid))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("type %s is not the row type of a table", format_type_be(type)),
						errhint("Name the table as NULL::table_name.")));
	return relid;
}

void
hm_refuse_foreign_partitions(Relation rel)
{
	ListCell *cell;

	if (hm_is_table(rel))
		return;
	foreach (cell, find_all_inheritors(RelationGetRelid(rel), AccessShareLock, NULL))
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
							errmsg("cannot read the storage of foreign table \"%s\"",
								   get_rel_name(lfirst_oid(cell))),
							errhint("Call the function on its own server.")));
}

/* Has the user SELECT on the table, or on all or any of its columns?  False if it is gone. */
static bool
may_select(Oid relid, AclMaskHow columns)
{
	bool missing = false;

	if (pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT, &missing) == ACLCHECK_OK)
		return true;
	return !missing &&
		   pg_attribute_aclcheck_all(relid, GetUserId(), ACL_SELECT, columns) == ACLCHECK_OK;
}

/* Refuse before locking, so that a user with no rights cannot queue for the table's lock. */
static Relation
open_if_allowed(Oid relid, bool allowed)
{
	char *name = get_rel_name(relid);
	Relation rel;

	if (name != NULL && !allowed)
		aclcheck_error(ACLCHECK_NO_PRIV, OBJECT_TABLE, name);
	rel = hm_open_named_table(relid, AccessShareLock);
	hm_refuse_foreign_partitions(rel);
	return rel;
}

Relation
hm_open_table_to_read(Oid relid)
{
	return open_if_allowed(relid, may_select(relid, ACLMASK_ALL));
}

Relation
hm_open_table_to_watch(Oid relid)
{
	return open_if_allowed(relid, hm_may_select_some_column(relid));
}

List *
hm_open_leaves(Relation rel, LOCKMODE lock)
{
	Oid relid = RelationGetRelid(rel);
	List *leaves = NIL;
	ListCell *cell;

	/* Its own storage is not where its rows are. */
	if (hm_is_distributed(relid))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("this function cannot be used on distributed table \"%s\"",
							   RelationGetRelationName(rel))));
	foreach (cell,
			 hm_is_table(rel) ? list_make1_oid(relid) : find_all_inheritors(relid, lock, NULL))
	{
		Relation leaf = table_open(lfirst_oid(cell), NoLock);

		if (hm_is_table(leaf) && (RelationIsPermanent(leaf) || !RecoveryInProgress()))
		{
			hm_xact_flush_to_read(RelationGetRelid(leaf), GetActiveSnapshot()->curcid);
			leaves = lappend(leaves, leaf);
		}
		else
			table_close(leaf, NoLock);
	}
	return leaves;
}

List *
hm_open_leaves_for_instants(Relation rel, const char *function)
{
	hm_refuse_instants(RelationGetRelid(rel), function);
	return hm_open_leaves(rel, AccessShareLock);
}

void
hm_close_leaves(List *leaves)
{
	ListCell *cell;

	foreach (cell, leaves)
		table_close(lfirst(cell), NoLock);
}

bool
hm_may_select_some_column(Oid relid)
{
	return may_select(relid, ACLMASK_ANY);
}

bool
hm_may_read_whole_table(Oid relid)
{
	return may_select(relid, ACLMASK_ALL) &&
		   check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED;
}
