/*
 * tables.c
 *	  Finding the hudimerge tables that a command reaches.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type.h"
#include "commands/defrem.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "ddl/tables.h"
#include "rule/constraint.h"
#include "rule/rule.h"

/* An OID column of the relation's pg_class row, or InvalidOid if there is no such row. */
static Oid
class_field(Oid relid, AttrNumber field)
{
	return GetSysCacheOid1(RELOID, field, ObjectIdGetDatum(relid));
}

bool
hm_uses_access_method(Oid relid)
{
	return get_rel_relkind(relid) == RELKIND_RELATION &&
		   class_field(relid, Anum_pg_class_relam) == get_table_am_oid(HM_ACCESS_METHOD, true);
}

bool
hm_is_rule_constraint(Oid constraint, Oid *relid)
{
	HeapTuple tuple = SearchSysCache1(CONSTROID, ObjectIdGetDatum(constraint));
	Form_pg_constraint form;
	bool is_rule_constraint;

	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_constraint) GETSTRUCT(tuple);
	is_rule_constraint = form->contype == CONSTRAINT_CHECK &&
						 strcmp(NameStr(form->conname), HM_RULE_CONSTRAINT_NAME) == 0;
	*relid = form->conrelid;
	ReleaseSysCache(tuple);
	return is_rule_constraint;
}

bool
hm_has_rule(Oid relid)
{
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return hm_uses_access_method(relid);
	return hm_is_rule_constraint(get_relation_constraint_oid(relid, HM_RULE_CONSTRAINT_NAME, true),
								 &relid);
}

HmRule *
hm_read_rule(Oid relid)
{
	Relation rel = relation_open(relid, NoLock);
	HmRule *rule = hm_rule_of_table(rel);

	relation_close(rel, NoLock);
	return rule;
}

bool
hm_has_own_rule_constraint(Oid relid)
{
	Oid constraint = get_relation_constraint_oid(relid, HM_RULE_CONSTRAINT_NAME, true);

	return hm_is_rule_constraint(constraint, &relid) &&
		   GetSysCacheOid1(CONSTROID, Anum_pg_constraint_coninhcount,
						   ObjectIdGetDatum(constraint)) == 0;
}

List *
hm_all_tables(void)
{
	Relation catalog = table_open(RelationRelationId, AccessShareLock);
	List *tables = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_class_relam, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(get_table_am_oid(HM_ACCESS_METHOD, false)));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		if (((Form_pg_class) GETSTRUCT(tuple))->relkind == RELKIND_RELATION)
			tables = lappend_oid(tables, ((Form_pg_class) GETSTRUCT(tuple))->oid);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);

	list_sort(tables, list_oid_cmp);
	return tables;
}

static List *
those_with_rule(List *relids)
{
	List *result = NIL;
	ListCell *cell;

	foreach (cell, relids)
		if (hm_has_rule(lfirst_oid(cell)))
			result = lappend_oid(result, lfirst_oid(cell));
	return result;
}

/* One side of pg_inherits: the children of a table, or its parents. */
static List *
relatives(Oid relid, bool children)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	List *found = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, children ? Anum_pg_inherits_inhparent : Anum_pg_inherits_inhrelid,
				BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, children ? InheritsParentIndexId : InheritsRelidSeqnoIndexId,
							  true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_inherits form = (Form_pg_inherits) GETSTRUCT(tuple);

		found = lappend_oid(found, children ? form->inhrelid : form->inhparent);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

List *
hm_parents(Oid relid)
{
	return relatives(relid, false);
}

/*
 * The relation and its descendants, found without locking them.  find_all_inheritors() needs a
 * lock, or it fails on a table that is dropped concurrently.
 */
static List *
peek_at_descendants(Oid relid)
{
	List *found = list_make1_oid(relid);
	ListCell *cell;

	foreach (cell, found)
		found = list_concat(found, relatives(lfirst_oid(cell), true));
	return found;
}

List *
hm_lock_tables(List *relids, LOCKMODE lockmode)
{
	List *locked = NIL;
	ListCell *cell;

	Assert(lockmode != NoLock);

	foreach (cell, relids)
	{
		LockRelationOid(lfirst_oid(cell), lockmode);
		if (SearchSysCacheExists1(RELOID, ObjectIdGetDatum(lfirst_oid(cell))))
			locked = lappend_oid(locked, lfirst_oid(cell));
	}
	return locked;
}

List *
hm_family(Oid relid, LOCKMODE lockmode)
{
	List *family = those_with_rule(peek_at_descendants(relid));

	if (family == NIL || lockmode == NoLock)
		return family;
	if (hm_lock_tables(list_make1_oid(relid), lockmode) == NIL)
		return NIL;
	return those_with_rule(find_all_inheritors(relid, lockmode, NULL));
}

List *
hm_dependents(Oid catalog_id, Oid object)
{
	Relation catalog = table_open(DependRelationId, AccessShareLock);
	List *dependents = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(catalog_id));
	ScanKeyInit(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(object));
	scan = systable_beginscan(catalog, DependReferenceIndexId, true, NULL, lengthof(keys), keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_depend form = (Form_pg_depend) GETSTRUCT(tuple);
		ObjectAddress *address = palloc(sizeof(ObjectAddress));

		ObjectAddressSubSet(*address, form->classid, form->objid, form->objsubid);
		dependents = lappend(dependents, address);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return dependents;
}

List *
hm_typed_tables(Oid type, LOCKMODE lockmode)
{
	List *dependents = hm_dependents(TypeRelationId, type);
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, dependents)
	{
		ObjectAddress *dependent = lfirst(cell);

		if (dependent->classId == RelationRelationId &&
			class_field(dependent->objectId, Anum_pg_class_reloftype) == type)
			tables = list_concat_unique_oid(tables, hm_family(dependent->objectId, lockmode));
	}
	return tables;
}

List *
hm_types_made_of(Oid type, List **users)
{
	List *types = list_make1_oid(type); /* with the arrays, domains, ranges and rows made of it */
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, types)
	{
		List *dependents = hm_dependents(TypeRelationId, lfirst_oid(cell));
		ListCell *dependent_cell;

		foreach (dependent_cell, dependents)
		{
			ObjectAddress *dependent = lfirst(dependent_cell);
			Oid id = dependent->objectId;

			if (dependent->classId == TypeRelationId)
				types = list_append_unique_oid(types, id);
			if (dependent->classId != RelationRelationId || dependent->objectSubId <= 0)
				continue;
			if (OidIsValid(get_rel_type_id(id)))
				types = list_append_unique_oid(types, get_rel_type_id(id));
			if (hm_has_rule(id))
				tables = list_append_unique_oid(tables, id);
		}
	}

	list_sort(tables, list_oid_cmp);
	*users = tables;
	return types;
}

List *
hm_users_of_type(Oid type, LOCKMODE lockmode)
{
	List *tables;

	hm_types_made_of(type, &tables);
	return hm_lock_tables(tables, lockmode);
}

bool
hm_inherits_rule(Oid relid)
{
	return get_rel_relispartition(relid) && hm_has_rule(get_partition_parent(relid, true));
}
