/*
 * find_key.c
 *	  Reading keys and partition columns from the catalogs.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_index.h"
#include "catalog/pg_partitioned_table.h"
#include "commands/defrem.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "rule/columns.h"
#include "rule/constraint_read.h"
#include "rule/find_key.h"

/*
 * Ask the relcache for the index first.  Its answer comes from one snapshot, so it holds while
 * REINDEX CONCURRENTLY swaps the index, when two lookups of pg_index could both miss it.  But it
 * leaves out a partitioned table's key until every partition has it, so without an answer, search
 * all the indexes.
 */
List *
hm_primary_key_columns(Relation rel)
{
	Oid known = hm_primary_key_index(rel);
	List *indexes = OidIsValid(known) ? list_make1_oid(known) : RelationGetIndexList(rel);
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, indexes)
	{
		HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));
		Form_pg_index index;

		/* DROP INDEX CONCURRENTLY may have finished with it since the list was made. */
		if (!HeapTupleIsValid(tuple))
			continue;
		index = (Form_pg_index) GETSTRUCT(tuple);
		if ((OidIsValid(known) || index->indisprimary) && columns == NIL)
			for (int i = 0; i < index->indnkeyatts; i++)
				columns = lappend(columns, hm_listed_column(index->indkey.values[i], 0));
		ReleaseSysCache(tuple);
	}
	list_free(indexes);
	return columns;
}

static Pointer
index_field(HeapTuple index, AttrNumber field)
{
	bool isnull;

	return DatumGetPointer(SysCacheGetAttr(INDEXRELID, index, field, &isnull));
}

/* The columns in the index's order, if they lead it and it sorts them as a primary key would */
static List *
leading_columns(Relation rel, HeapTuple index, List *wanted)
{
	Form_pg_index form = (Form_pg_index) GETSTRUCT(index);
	oidvector *classes = (oidvector *) index_field(index, Anum_pg_index_indclass);
	oidvector *collations = (oidvector *) index_field(index, Anum_pg_index_indcollation);
	int2vector *options = (int2vector *) index_field(index, Anum_pg_index_indoption);
	List *columns = NIL;

	if (form->indnkeyatts < list_length(wanted) ||
		!heap_attisnull(index, Anum_pg_index_indpred, NULL))
		return NIL;
	for (int i = 0; i < list_length(wanted); i++)
	{
		AttrNumber attnum = form->indkey.values[i];
		Form_pg_attribute column;

		if (!hm_lists_column(wanted, attnum) || hm_lists_column(columns, attnum))
			return NIL;
		column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		if (options->values[i] != 0 || collations->values[i] != column->attcollation ||
			classes->values[i] != GetDefaultOpClass(column->atttypid, BTREE_AM_OID))
			return NIL;
		columns = lappend(columns, hm_listed_column(attnum, 0));
	}
	return columns;
}

static bool
in_same_order(List *a, List *b)
{
	for (int i = 0; i < list_length(a); i++)
		if (((HmListedColumn *) list_nth(a, i))->attnum !=
			((HmListedColumn *) list_nth(b, i))->attnum)
			return false;
	return true;
}

/* The indexes of the table's primary key and unique constraints, but for deferrable ones */
static List *
constraint_indexes(Relation rel, Snapshot snapshot)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	List *indexes = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_constraint_conrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(rel)));
	scan = systable_beginscan(catalog, ConstraintRelidTypidNameIndexId, true, snapshot, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_constraint form = (Form_pg_constraint) GETSTRUCT(tuple);

		if ((form->contype == CONSTRAINT_PRIMARY || form->contype == CONSTRAINT_UNIQUE) &&
			!form->condeferrable)
			indexes = lappend_oid(indexes, form->conindid);
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return indexes;
}

/* Both catalogs are read under one snapshot, as REINDEX CONCURRENTLY may be swapping the index. */
HmFoundKey
hm_find_merge_key(Relation rel, List *columns)
{
	Relation catalog = table_open(IndexRelationId, AccessShareLock);
	Snapshot snapshot = RegisterSnapshot(GetCatalogSnapshot(IndexRelationId));
	List *constrained = constraint_indexes(rel, snapshot);
	HmFoundKey best = {InvalidOid};
	int best_rank = -1;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_index_indrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(RelationGetRelid(rel)));
	scan = systable_beginscan(catalog, IndexIndrelidIndexId, true, snapshot, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);
		HmFoundKey found = {index->indexrelid, leading_columns(rel, tuple, columns)};
		bool has_constraint = list_member_oid(constrained, index->indexrelid);
		int rank;

		/* A partitioned table's index is not valid until every partition has it. */
		if (found.columns == NIL ||
			(!index->indisvalid && rel->rd_rel->relkind == RELKIND_RELATION))
			continue;
		found.is_unique = has_constraint && index->indnkeyatts == list_length(columns);
		rank = 4 * found.is_unique + 2 * in_same_order(found.columns, columns) + has_constraint;
		if (rank > best_rank || (rank == best_rank && found.index < best.index))
		{
			best = found;
			best_rank = rank;
		}
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	table_close(catalog, AccessShareLock);
	return best;
}

/* The table, and then the tables above it for as long as they have a rule */
static List *
lineage_with_rule(Oid relid)
{
	List *lineage = list_make1_oid(relid);
	List *ancestors = get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL;
	ListCell *cell;

	foreach (cell, ancestors)
	{
		if (!OidIsValid(
				get_relation_constraint_oid(lfirst_oid(cell), HM_RULE_CONSTRAINT_NAME, true)))
			break;
		lineage = lappend_oid(lineage, lfirst_oid(cell));
	}
	return lineage;
}

Oid
hm_root_of_rule(Oid relid)
{
	return llast_oid(lineage_with_rule(relid));
}

/* The columns in a table's partition key and its expressions, offset as by pull_varattnos() */
static Bitmapset *
partitioned_by(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(PARTRELID, ObjectIdGetDatum(relid));
	Bitmapset *columns = NULL;
	Form_pg_partitioned_table form;
	Datum expressions;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	form = (Form_pg_partitioned_table) GETSTRUCT(tuple);
	for (int i = 0; i < form->partnatts; i++)
		columns =
			bms_add_member(columns, form->partattrs.values[i] - FirstLowInvalidHeapAttributeNumber);
	expressions = SysCacheGetAttr(PARTRELID, tuple, Anum_pg_partitioned_table_partexprs, &isnull);
	if (!isnull)
		pull_varattnos(stringToNode(TextDatumGetCString(expressions)), 1, &columns);
	return columns;
}

List *
hm_partition_columns(Relation rel)
{
	List *lineage = lineage_with_rule(RelationGetRelid(rel));
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, lineage)
	{
		Bitmapset *members = partitioned_by(lfirst_oid(cell));

		for (int member = -1; (member = bms_next_member(members, member)) >= 0;)
		{
			AttrNumber attnum = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);

			if (attnum <= 0)
				continue;
			attnum =
				get_attnum(RelationGetRelid(rel), get_attname(lfirst_oid(cell), attnum, false));
			if (!hm_lists_column(columns, attnum))
				columns = lappend(columns, hm_listed_column(attnum, 0));
		}
	}
	return columns;
}
