/*
 * key_hashing.c
 *	  Commands that change how a key's type is hashed, without naming the table.
 *
 * Pending records and marks are found by the hash of their key.  A heap needs no REINDEX or other
 * step after these commands, so users will run none: the storage is rebuilt as part of the command.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "catalog/pg_opclass.h"
#include "utils/inval.h"

#include "compact/rebuild.h"
#include "ddl/ddl.h"
#include "ddl/key_hashing.h"
#include "ddl/tables.h"
#include "storage/side_table.h"
#include "table/cache.h"

/* A table's hashing_of() before the command.  HmDdl.state is a list of these. */
typedef struct KeyBefore
{
	Oid relid;
	List *hashing;
} KeyBefore;

/*
 * Open a hudimerge table that has a key and that this session can read; else return NULL.  The
 * caller closes it and releases the AccessShareLock.
 */
static Relation
open_keyed_table(Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);

	if (rel == NULL ||
		(hm_is_table(rel) && !RELATION_IS_OTHER_TEMP(rel) && hm_table_has_key(hm_table_get(rel))))
		return rel;
	relation_close(rel, AccessShareLock);
	return NULL;
}

/*
 * A list that describes how each key column is hashed, read from the catalogs and not from the
 * table's cached key.  NIL if there is no key, or its hashing cannot change.
 */
static List *
hashing_of(Oid relid)
{
	Relation rel = open_keyed_table(relid);
	List *hashing = NIL;
	const HmTable *table;

	if (rel == NULL)
		return NIL;
	table = hm_table_get(rel);
	if (hm_key_hashing_can_change(table->key))
	{
		Relation index = index_open(table->key_index, AccessShareLock);
		HmKey *key = hm_key_create(table->rule->desc, table->rule->nkeys, table->rule->key, index);

		for (int i = 0; i < key->ncolumns; i++)
			hashing = lappend_oid(lappend_oid(hashing, key->columns[i].hash.fn_oid),
								  key->columns[i].hash_bytes);
		index_close(index, AccessShareLock);
	}
	relation_close(rel, AccessShareLock);
	return hashing;
}

/* Is the statement about a hash or btree operator class or family, or a DROP of any? */
static bool
concerns_keys(Node *statement)
{
	const char *method;

	if (IsA(statement, DropStmt))
		return castNode(DropStmt, statement)->removeType == OBJECT_OPCLASS ||
			   castNode(DropStmt, statement)->removeType == OBJECT_OPFAMILY;
	method = IsA(statement, CreateOpClassStmt) ? castNode(CreateOpClassStmt, statement)->amname
											   : castNode(AlterOpFamilyStmt, statement)->amname;
	return strcmp(method, "hash") == 0 || strcmp(method, "btree") == 0;
}

void
hm_before_operator_class(HmDdl *ddl)
{
	List *tables = concerns_keys(ddl->statement) ? hm_all_tables() : NIL;
	ListCell *cell;

	foreach (cell, tables)
	{
		KeyBefore *key = palloc(sizeof(KeyBefore));

		*key = (KeyBefore){lfirst_oid(cell), hashing_of(lfirst_oid(cell))};
		if (key->hashing != NIL)
			ddl->state = lappend(ddl->state, key);
	}
}

/*
 * Make every backend's type cache look its hash functions up again.  It misses a new member of an
 * operator family, and a change to the element of an array or range, so backends would disagree
 * about a key's hash.  It does react to an invalidation of pg_opclass.
 */
static void
reset_type_caches(void)
{
	CacheInvalidateCatalog(OperatorClassRelationId);
	hm_command_above(GetCurrentCommandId(true));
}

void
hm_after_operator_class(HmDdl *ddl)
{
	ListCell *cell;

	if (ddl->state == NULL)
		return;

	reset_type_caches();
	foreach (cell, (List *) ddl->state)
	{
		KeyBefore *key = lfirst(cell);

		if (!equal(key->hashing, hashing_of(key->relid)))
			hm_follow_key_change(key->relid);
	}
}

static bool
key_has_one_of(Oid relid, List *types)
{
	Relation rel = open_keyed_table(relid);
	const HmRule *rule;
	bool found = false;

	if (rel == NULL)
		return false;
	rule = hm_table_get(rel)->rule;
	for (int i = 0; i < rule->nkeys; i++)
		found |= list_member_oid(types, TupleDescAttr(rule->desc, rule->key[i] - 1)->atttypid);
	relation_close(rel, AccessShareLock);
	return found;
}

void
hm_follow_row_types(HmDdl *ddl)
{
	ListCell *type;
	ListCell *table;

	foreach (type, ddl->changed_row_types)
	{
		List *tables;
		List *types = hm_types_made_of(lfirst_oid(type), &tables);

		foreach (table, tables)
			if (key_has_one_of(lfirst_oid(table), types))
			{
				reset_type_caches();
				hm_follow_key_change(lfirst_oid(table));
			}
	}
}
