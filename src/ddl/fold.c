/*
 * fold.c
 *	  Folding pending records into the base before a command changes what a table accepts.
 *
 * A record is deferred only if the table, as defined at the time, is sure to accept it.  A new
 * index, foreign key, domain constraint or publication ends that guarantee, so pending records must
 * be in the base first.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "compact/maintain.h"
#include "ddl/ddl.h"
#include "ddl/fold.h"
#include "ddl/merge_key.h"
#include "ddl/tables.h"
#include "storage/space.h"
#include "table/cache.h"

void
hm_note_if_sorted(Relation rel)
{
	HmDdl *ddl = hm_current_ddl();

	if (ddl != NULL && hm_is_table(rel) && RelationIsPermanent(rel) &&
		(hm_table_is_sorted(hm_table_get(rel)) || hm_space_bottom_rows(rel) > 0))
		hm_ddl_note(ddl, &ddl->were_sorted, RelationGetRelid(rel));
}

void
hm_fold_tables(List *relids, HmFoldTarget target)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge DDL fold", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	ListCell *cell;

	foreach (cell, relids)
	{
		Relation rel;

		if (!hm_uses_access_method(lfirst_oid(cell)))
			continue;
		rel = relation_open(lfirst_oid(cell), NoLock);
		hm_note_if_sorted(rel);
		hm_note_if_keyless(rel);

		/* Another session's temporary table cannot be read, and has nothing pending. */
		if (!RELATION_IS_OTHER_TEMP(rel))
			hm_fold_everything(rel, target == HM_INTO_HEAP);
		relation_close(rel, NoLock);
		CommandCounterIncrement();
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

List *
hm_table_or_partitions(Oid relid, bool descends, LOCKMODE lockmode)
{
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(relid);
	return descends ? hm_family(relid, lockmode) : NIL;
}

/* Does the table exist, and may the user reference it?  If not, the command is about to fail. */
static bool
may_reference(Oid relid)
{
	return OidIsValid(relid) &&
		   (pg_class_aclcheck(relid, GetUserId(), ACL_REFERENCES) == ACLCHECK_OK ||
			pg_attribute_aclcheck_all(relid, GetUserId(), ACL_REFERENCES, ACLMASK_ANY) ==
				ACLCHECK_OK);
}

/*
 * Lock and fold a foreign key's target.  The right is checked before locking, so that a user cannot
 * block a table that is not theirs to reference, and again after, as the name may now be another
 * table's.
 */
static void
fold_referenced_table(RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	if (!may_reference(relid))
		return;

	/* This is the lock that the foreign key takes on a table of any kind. */
	relid = RangeVarGetRelid(name, ShareRowExclusiveLock, true);
	if (may_reference(relid))
		hm_fold_tables(hm_table_or_partitions(relid, true, ShareRowExclusiveLock), HM_INTO_HEAP);
}

void
hm_fold_referenced(List *elements, const char *new_schema)
{
	ListCell *cell;

	foreach (cell, elements)
	{
		Node *element = lfirst(cell);
		RangeVar *target;

		if (IsA(element, ColumnDef))
			hm_fold_referenced(castNode(ColumnDef, element)->constraints, new_schema);
		if (!IsA(element, Constraint) || castNode(Constraint, element)->contype != CONSTR_FOREIGN)
			continue;
		target = castNode(Constraint, element)->pktable;
		if (new_schema == NULL || target->schemaname == NULL ||
			strcmp(target->schemaname, new_schema) != 0)
			fold_referenced_table(target);
	}
}

void
hm_fold_users_of_type(HmDdl *ddl, Oid type)
{
	List *tables = hm_users_of_type(type, ShareLock);

	hm_fold_tables(tables, HM_INTO_BASE);
	ddl->to_check = list_concat(ddl->to_check, tables);
}
