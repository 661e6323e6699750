/*
 * fold.c
 *	  Folding for the commands that need nothing to be pending, other than ALTER TABLE itself.
 *
 * A record is deferred because the table, as it was defined then, was sure to take it.  A new
 * index, reference, domain constraint or publication ends that, so the record must be in the base
 * first. Each command checks its user's rights before it locks or folds anything.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/partition.h"
#include "catalog/pg_publication.h"
#include "commands/tablecmds.h"
#include "commands/typecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compact/maintain.h"
#include "ddl/ddl.h"
#include "storage/side_table.h"

void
hm_fold_tables(List *relids)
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

		/* Another session's temporary table cannot be read, and has nothing pending. */
		if (!RELATION_IS_OTHER_TEMP(rel))
			hm_fold_everything(rel);
		relation_close(rel, NoLock);
		CommandCounterIncrement();
		MemoryContextReset(context);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
}

/* What a command that descends into partitions, but not into other children, reaches. */
static List *
table_or_partitions(Oid relid, bool descends, LOCKMODE lockmode)
{
	if (get_rel_relkind(relid) != RELKIND_PARTITIONED_TABLE)
		return list_make1_oid(relid);
	return descends ? hm_family(relid, lockmode) : NIL;
}

/* The extension's own relations are written without the executor, which knows the other kinds. */
static void
check_index_on_storage(IndexStmt *stmt)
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

/* The access method sees to a concurrent build, which must not stop writers. */
void
hm_before_create_index(HmDdl *ddl)
{
	IndexStmt *stmt = castNode(IndexStmt, ddl->statement);
	Oid relid;

	check_index_on_storage(stmt);
	if (stmt->concurrent)
		return;
	relid = RangeVarGetRelidExtended(stmt->relation, ShareLock, RVR_MISSING_OK,
									 RangeVarCallbackOwnsRelation, NULL);
	if (!OidIsValid(relid) ||
		(stmt->if_not_exists && stmt->idxname != NULL &&
		 OidIsValid(get_relname_relid(stmt->idxname, get_rel_namespace(relid)))))
		return;
	hm_fold_tables(table_or_partitions(relid, stmt->relation->inh, ShareLock));
}

/* Without the right, or without the table, the command itself is about to fail. */
static bool
may_reference(Oid relid)
{
	return OidIsValid(relid) &&
		   (pg_class_aclcheck(relid, GetUserId(), ACL_REFERENCES) == ACLCHECK_OK ||
			pg_attribute_aclcheck_all(relid, GetUserId(), ACL_REFERENCES, ACLMASK_ANY) ==
				ACLCHECK_OK);
}

static void
fold_referenced_table(RangeVar *name)
{
	Oid relid = RangeVarGetRelid(name, NoLock, true);

	if (!may_reference(relid))
		return;

	/* This is the lock that the foreign key takes on a table of any kind. */
	relid = RangeVarGetRelid(name, ShareRowExclusiveLock, true);
	if (may_reference(relid))
		hm_fold_tables(table_or_partitions(relid, true, ShareRowExclusiveLock));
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

	hm_fold_tables(tables);
	ddl->to_check = list_concat(ddl->to_check, tables);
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

/* A column's name can give it a meaning, as _hoodie_is_deleted does, and records can name it. */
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
	hm_fold_tables(tables);
	hm_remember_missing(ddl, tables, true);
	ddl->to_check = tables;
}

/* With InvalidOid, in any publication. */
static bool
is_published(Oid relid, Oid publication)
{
	List *publications = GetAllTablesPublications();
	List *relids = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
	ListCell *cell;

	relids = lappend_oid(relids, relid);
	foreach (cell, relids)
	{
		publications = list_concat(publications, GetRelationPublications(lfirst_oid(cell)));
		publications =
			list_concat(publications, GetSchemaPublications(get_rel_namespace(lfirst_oid(cell))));
	}
	return OidIsValid(publication) ? list_member_oid(publications, publication)
								   : publications != NIL;
}

/* The tables in the publication that a command names, or in any if it moves tables. */
static List *
published_tables(Node *statement)
{
	Oid publication = InvalidOid;
	List *published = NIL;
	List *tables;
	ListCell *cell;

	if (IsA(statement, AlterObjectSchemaStmt))
	{
		ObjectType type = castNode(AlterObjectSchemaStmt, statement)->objectType;

		if (type != OBJECT_TABLE && type != OBJECT_EXTENSION)
			return NIL;
	}
	else
	{
		publication = get_publication_oid(IsA(statement, CreatePublicationStmt)
											  ? castNode(CreatePublicationStmt, statement)->pubname
											  : castNode(AlterPublicationStmt, statement)->pubname,
										  true);
		if (!OidIsValid(publication))
			return NIL;
	}

	tables = hm_all_tables();
	foreach (cell, tables)
		if (get_rel_persistence(lfirst_oid(cell)) == RELPERSISTENCE_PERMANENT &&
			is_published(lfirst_oid(cell), publication))
			published = lappend_oid(published, lfirst_oid(cell));
	return published;
}

void
hm_before_publish(HmDdl *ddl)
{
	Node *statement = ddl->statement;

	/* New options can publish changes that were not published before. */
	if (!IsA(statement, AlterPublicationStmt) ||
		castNode(AlterPublicationStmt, statement)->options == NIL)
		ddl->state = published_tables(statement);
}

/* Only now is it known which tables are new to it, and that the user may publish them. */
void
hm_after_publish(HmDdl *ddl)
{
	List *tables = list_difference_oid(published_tables(ddl->statement), ddl->state);

	hm_fold_tables(hm_lock_tables(tables, ShareRowExclusiveLock));
}
