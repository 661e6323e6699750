/*
 * convert_storage.c
 *	  Giving heaps our access method without rewriting them.
 *
 * A heap is a hudimerge table with all its rows in the base, nothing pending and no marks.  So only
 * the catalog changes, and unlike SET ACCESS METHOD this leaves older snapshots their rows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/catalog.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compact/maintain.h"
#include "compat.h"
#include "ddl/convert_storage.h"
#include "ddl/tables.h"
#include "storage/side_table.h"
#include "storage/store.h"

static void
check_heap(Relation rel)
{
	const char *name = RelationGetRelationName(rel);

	if (!hm_owns_relation(RelationGetRelid(rel), GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, name);
	if (IsSystemRelation(rel))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot convert \"%s\", which is a system catalog", name));
	if (hm_is_side_table(RelationGetRelid(rel)))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("cannot convert \"%s\", which is internal to hudimerge", name));
	if (RELATION_IS_OTHER_TEMP(rel))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot convert temporary tables of other sessions"));
	if (rel->rd_rel->relam != HEAP_TABLE_AM_OID)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot convert table \"%s\" in place, because it uses access method \"%s\"",
					   name, get_am_name(rel->rd_rel->relam)),
				errhint("ALTER TABLE ... SET ACCESS METHOD converts it by rewriting it."));

	/* An open scan would go on with another access method's callbacks. */
	CheckTableNotInUse(rel, "convert");
}

List *
hm_heaps_to_convert(Oid relid)
{
	List *tables = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE
					   ? find_all_inheritors(relid, AccessExclusiveLock, NULL)
					   : list_make1_oid(relid);
	List *heaps = NIL;
	ListCell *cell;

	foreach (cell, tables)
	{
		Relation rel;

		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_RELATION ||
			hm_uses_access_method(lfirst_oid(cell)))
			continue;
		rel = table_open(lfirst_oid(cell), NoLock);
		check_heap(rel);
		table_close(rel, NoLock);
		heaps = lappend_oid(heaps, lfirst_oid(cell));
	}
	return heaps;
}

/* Heap is pinned, so there is no dependency on it to remove. */
static void
set_access_method(Oid relid, Oid method)
{
	Relation catalog = table_open(RelationRelationId, RowExclusiveLock);
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	ObjectAddress table = {RelationRelationId, relid};
	ObjectAddress needed = {AccessMethodRelationId, method};

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for relation %u", relid);
	Assert(((Form_pg_class) GETSTRUCT(tuple))->relam == HEAP_TABLE_AM_OID);

	((Form_pg_class) GETSTRUCT(tuple))->relam = method;
	CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
	recordDependencyOn(&table, &needed, DEPENDENCY_NORMAL);
	InvokeObjectPostAlterHook(RelationRelationId, relid, 0);
	heap_freetuple(tuple);
	table_close(catalog, RowExclusiveLock);
}

void
hm_convert_heaps(List *relids)
{
	Oid method = get_table_am_oid(HM_ACCESS_METHOD, false);
	ListCell *cell;

	foreach (cell, relids)
	{
		Oid relid = lfirst_oid(cell);

		/* A temporary table that had this OID may have left marks behind in a crash. */
		hm_forget_table(relid);

		/* If it was ours before, older snapshots must not find the runs of its former file. */
		if (hm_side_may_have(HM_DELTA, hm_store_id(relid)))
			hm_store_next_generation(relid);
		set_access_method(relid, method);
		CommandCounterIncrement();
	}
}
