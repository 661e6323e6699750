/*
 * publication.c
 *	  Folding the tables that a command adds to a publication.
 *
 * A published table merges on write, so that logical decoding sees changes to rows.  Records that
 * were deferred before then are folded when the table is published.
 */
#include "postgres.h"

#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_publication.h"
#include "utils/lsyscache.h"

#include "ddl/ddl.h"
#include "ddl/fold.h"
#include "ddl/publication.h"
#include "ddl/tables.h"

/*
 * Is the table in the publication, by itself or through an ancestor or a schema?  InvalidOid stands
 * for any publication.
 */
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

/*
 * The hudimerge tables in the publication that the statement names.  For SET SCHEMA, which can move
 * a table into a published schema, those in any publication.
 */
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

void
hm_after_publish(HmDdl *ddl)
{
	List *tables = list_difference_oid(published_tables(ddl->statement), ddl->state);

	hm_fold_tables(hm_lock_tables(tables, ShareRowExclusiveLock), HM_INTO_HEAP);
}
