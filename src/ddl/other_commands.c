/*
 * other_commands.c
 *	  Before CREATE INDEX, ALTER DOMAIN, RENAME and DROP, and after CREATE TRIGGER.
 *
 * Each checks that the user owns the object before it locks or folds a table.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "commands/typecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "ddl/ddl.h"
#include "ddl/errors.h"
#include "ddl/fold.h"
#include "ddl/keep_missing.h"
#include "ddl/key_hashing.h"
#include "ddl/merge_key.h"
#include "ddl/other_commands.h"
#include "ddl/tables.h"
#include "rule/constraint.h"
#include "rule/rule.h"
#include "storage/delta.h"
#include "storage/side_table.h"

/*
 * Refuse any index on a side table but a plain btree.  Side tables are written without the
 * executor, so unique, partial and expression indexes would not be maintained correctly.
 */
static void
check_index_on_side_table(IndexStmt *stmt)
{
	Oid relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	bool plain =
		!stmt->unique && stmt->whereClause == NULL && strcmp(stmt->accessMethod, "btree") == 0;
	ListCell *cell;

	foreach (cell, stmt->indexParams)
		plain &= lfirst_node(IndexElem, cell)->expr == NULL;
	if (!plain && hm_is_side_table(relid))
		hm_report_foreign_index(relid);
}

static Oid
lock_indexed_table(const IndexStmt *stmt, LOCKMODE lockmode)
{
	return RangeVarGetRelidExtended(stmt->relation, lockmode, RVR_MISSING_OK,
									RangeVarCallbackOwnsRelation, NULL);
}

static bool
has_delta_or_sorted_base(Oid relid)
{
	return hm_uses_access_method(relid) && hm_delta_has_rows(hm_store_id(relid), SnapshotSelf);
}

/*
 * Lock the table, and its partitions, for a build that is not concurrent.  A fold takes
 * RowExclusiveLock, so two builds that both had ShareLock would deadlock.  Where there may be
 * something to fold, that lock is given up for one that only one of them can have.
 */
static Oid
lock_for_build(const IndexStmt *stmt)
{
	Oid relid = lock_indexed_table(stmt, ShareLock);
	List *partitions = NIL;
	ListCell *cell;

	if (has_delta_or_sorted_base(relid))
	{
		UnlockRelationOid(relid, ShareLock);
		return lock_indexed_table(stmt, ShareRowExclusiveLock);
	}
	if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
		partitions = hm_table_or_partitions(relid, stmt->relation->inh, NoLock);
	list_sort(partitions, list_oid_cmp);
	foreach (cell, partitions)
	{
		LockRelationOid(lfirst_oid(cell), ShareLock);
		if (!has_delta_or_sorted_base(lfirst_oid(cell)))
			continue;
		UnlockRelationOid(lfirst_oid(cell), ShareLock);
		LockRelationOid(lfirst_oid(cell), ShareRowExclusiveLock);
	}
	return relid;
}

void
hm_before_create_index(HmDdl *ddl)
{
	IndexStmt *stmt = castNode(IndexStmt, ddl->statement);
	Oid relid;

	check_index_on_side_table(stmt);
	relid = stmt->concurrent ? lock_indexed_table(stmt, ShareUpdateExclusiveLock)
							 : lock_for_build(stmt);
	if (!OidIsValid(relid) ||
		(stmt->if_not_exists && stmt->idxname != NULL &&
		 OidIsValid(get_relname_relid(stmt->idxname, get_rel_namespace(relid)))))
		return;
	if (stmt->concurrent)
	{
		Relation rel = relation_open(relid, NoLock);

		hm_note_if_sorted(rel);
		hm_note_if_keyless(rel);
		relation_close(rel, NoLock);
		return;
	}
	ddl->builds_indexes = true;
	hm_fold_tables(hm_table_or_partitions(relid, stmt->relation->inh, ShareLock),
				   stmt->unique || strcmp(stmt->accessMethod, "btree") != 0 ? HM_INTO_HEAP
																			: HM_INTO_BASE);
}

void
hm_before_alter_domain(HmDdl *ddl)
{
	AlterDomainStmt *stmt = castNode(AlterDomainStmt, ddl->statement);
	Oid domain;
	HeapTuple tuple;

	/* VALIDATE CONSTRAINT only reads. */
	if (stmt->subtype == 'V')
		return;
	domain = typenameTypeId(NULL, makeTypeNameFromNameList(stmt->typeName));
	tuple = SearchSysCacheCopy1(TYPEOID, ObjectIdGetDatum(domain));
	if (!HeapTupleIsValid(tuple))
		return;
	checkDomainOwner(tuple);
	hm_fold_users_of_type(ddl, domain);
	if (stmt->subtype == 'T') /* SET or DROP DEFAULT */
		hm_remember_missing(ddl, ddl->to_check, false);
}

void
hm_before_rename(HmDdl *ddl)
{
	RenameStmt *stmt = castNode(RenameStmt, ddl->statement);
	Oid relid;
	List *tables;

	if (stmt->renameType != OBJECT_COLUMN && stmt->renameType != OBJECT_ATTRIBUTE &&
		stmt->renameType != OBJECT_TABCONSTRAINT)
		return;
	relid = RangeVarGetRelidExtended(stmt->relation, AccessExclusiveLock, RVR_MISSING_OK,
									 RangeVarCallbackOwnsRelation, NULL);
	if (!OidIsValid(relid))
		return;

	if (stmt->renameType == OBJECT_TABCONSTRAINT)
	{
		if (strcmp(stmt->subname, HM_RULE_CONSTRAINT_NAME) == 0 && hm_has_rule(relid))
			hm_refuse_to_touch_rule_constraint(relid);
		if (strcmp(stmt->newname, HM_RULE_CONSTRAINT_NAME) == 0 &&
			(hm_family(relid, NoLock) != NIL ||
			 get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE))
			ereport(ERROR, errcode(ERRCODE_RESERVED_NAME),
					errmsg("constraint name \"%s\" is reserved", HM_RULE_CONSTRAINT_NAME));
		return;
	}

	if (get_rel_relkind(relid) == RELKIND_COMPOSITE_TYPE)
		tables = hm_typed_tables(get_rel_type_id(relid), AccessExclusiveLock);
	else
		tables = hm_family(relid, AccessExclusiveLock);
	hm_fold_tables(tables, HM_INTO_BASE);
	hm_remember_missing(ddl, tables, true);
	ddl->to_check = tables;
}

void
hm_after_create_trigger(HmDdl *ddl)
{
	CreateTrigStmt *stmt = castNode(CreateTrigStmt, ddl->statement);
	Oid relid = RangeVarGetRelid(stmt->relation, NoLock, true);
	const HmRule *rule;
	Relation rel;

	if (!stmt->row || !(stmt->events & (TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)) ||
		!hm_has_rule(relid))
		return;
	rel = relation_open(relid, AccessShareLock);
	rule = hm_rule_of_table(rel);
	if (rule->nkeys > 0 && rule->report == HM_REPORT_RECORD)
		ereport(NOTICE,
				errmsg("upserts will not fire trigger \"%s\" for UPDATE or DELETE", stmt->trigname),
				stmt->timing == TRIGGER_TYPE_AFTER
					? errhint("With report = 'outcome' they do, and the table merges on write.")
					: 0);
	relation_close(rel, NoLock);
}

void
hm_before_drop(HmDdl *ddl)
{
	DropStmt *stmt = castNode(DropStmt, ddl->statement);

	if (stmt->removeType != OBJECT_EXTENSION)
		hm_before_operator_class(ddl);
	else if (stmt->behavior == DROP_CASCADE && superuser() &&
			 list_member(stmt->objects, makeString("hudimerge")))
		hm_lock_tables(hm_all_tables(), AccessExclusiveLock);
}
