/*
 * merge_key.c
 *	  Checking a table against its merge_key.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tableam.h"
#include "catalog/index.h"
#include "catalog/namespace.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "ddl/merge_key.h"
#include "ddl/run_alter.h"
#include "ddl/tables.h"
#include "rule/columns.h"
#include "rule/constraint.h"
#include "rule/find_key.h"
#include "storage/marks.h"
#include "storage/side_table.h"
#include "table/cache.h"
#include "write/global.h"

/* Those of 'columns' that are not among 'others' */
static List *
without(List *columns, List *others)
{
	List *rest = NIL;
	ListCell *cell;

	foreach (cell, columns)
		if (!hm_lists_column(others, ((HmListedColumn *) lfirst(cell))->attnum))
			rest = lappend(rest, lfirst(cell));
	return rest;
}

void
hm_complete_key_options(HmSettings *settings, Relation rel)
{
	HmSetting *primary_key = &settings->of[HM_OPT_PRIMARY_KEY];
	HmSetting *merge_key = &settings->of[HM_OPT_MERGE_KEY];
	List *partition_columns;
	List *lacking;

	if (rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		return;
	partition_columns = hm_partition_columns(rel);
	if (settings->of[HM_OPT_GLOBAL_KEY].number != 0 && merge_key->origin == HM_UNSET)
	{
		merge_key->columns = primary_key->columns != NIL
								 ? list_copy(primary_key->columns)
								 : without(hm_primary_key_columns(rel), partition_columns);
		if (merge_key->columns != NIL)
			merge_key->origin = HM_GIVEN;
		else
			ereport(WARNING,
					errmsg("table \"%s\" has no key to make global", RelationGetRelationName(rel)),
					errhint("Once it has one, name its columns in option \"merge_key\"."));
	}

	lacking = primary_key->columns != NIL ? without(partition_columns, primary_key->columns) : NIL;
	if (lacking == NIL || list_length(primary_key->columns) + list_length(lacking) > INDEX_MAX_KEYS)
		return;
	primary_key->columns = list_concat(primary_key->columns, lacking);
	if (merge_key->origin == HM_UNSET)
		ereport(NOTICE,
				errmsg("the primary key of table \"%s\" also has its partition columns",
					   RelationGetRelationName(rel)),
				errhint("For one row among all partitions, set global_key = on."));
}

void
hm_index_global_key(const HmRule *rule, List *columns)
{
	Relation rel = relation_open(rule->relid, NoLock);
	bool has_index = OidIsValid(hm_find_merge_key(rel, columns).index);
	IndexStmt *index = makeNode(IndexStmt);
	ListCell *cell;

	relation_close(rel, NoLock);
	if (has_index)
		return;
	index->accessMethod = "btree";
	index->transformed = true;
	foreach (cell, columns)
	{
		IndexElem *element = makeNode(IndexElem);

		element->name =
			pstrdup(hm_column_name(rule->desc, ((HmListedColumn *) lfirst(cell))->attnum));
		index->indexParams = lappend(index->indexParams, element);
	}
	hm_alter_table(rule->relid, AT_AddIndex, NULL, (Node *) index);
}

static bool
has_global_key(Relation rel)
{
	return hm_is_table(rel) && !RELATION_IS_OTHER_TEMP(rel) &&
		   hm_table_has_key(hm_table_get(rel)) && hm_table_get(rel)->rule->key_is_global;
}

/* A partition may index the key's columns in another order than the first, so go by their names. */
static void
sort_keys(HmSort *sort, Relation rel, const HmRule *first)
{
	AttrNumber attnums[INDEX_MAX_KEYS];
	const HmKey *key;
	Snapshot snapshot = hm_latest_snapshot();
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL);

	for (int i = 0; i < first->nkeys; i++)
		attnums[i] = get_attnum(RelationGetRelid(rel), hm_column_name(first->desc, first->key[i]));
	key = hm_key_create(hm_table_get(rel)->rule->desc, first->nkeys, attnums, NULL);
	while (table_scan_getnextslot(scan, ForwardScanDirection, slot))
	{
		Datum values[INDEX_MAX_KEYS];

		CHECK_FOR_INTERRUPTS();
		hm_key_extract(key, ExecFetchSlotHeapTuple(slot, false, NULL), values);
		hm_sort_put(sort, values, NULL);
	}
	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
}

static void
check_sorted_keys(HmSort *sort, Relation rel)
{
	HmKey *key = hm_table_get(rel)->key;
	TupleTableSlot *last = NULL;
	TupleTableSlot *next;

	while ((next = hm_sort_next(sort)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		if (last == NULL)
			last = MakeSingleTupleTableSlot(next->tts_tupleDescriptor, &TTSOpsVirtual);
		else if (hm_key_compare(key, last->tts_values, next->tts_values) == 0)
			hm_report_duplicate_key(rel, next->tts_values);
		ExecCopySlot(last, next);
	}
	if (last != NULL)
		ExecDropSingleTupleTableSlot(last);
}

/* Raise an error if a global key has two rows among these tables, which share it. */
static void
check_rows(List *relids)
{
	Relation first = NULL;
	HmSort *sort = NULL;
	ListCell *cell;

	foreach (cell, relids)
	{
		Relation rel = try_relation_open(lfirst_oid(cell), ShareLock);

		if (rel != NULL && has_global_key(rel))
		{
			if (sort == NULL)
			{
				first = relation_open(lfirst_oid(cell), NoLock);
				sort = hm_key_sort_begin(hm_table_get(rel)->key, 0, NULL, 0, false,
										 maintenance_work_mem);
			}
			sort_keys(sort, rel, hm_table_get(first)->rule);
		}
		if (rel != NULL)
			relation_close(rel, NoLock);
	}
	if (sort == NULL)
		return;
	check_sorted_keys(sort, first);
	hm_sort_end(sort);
	relation_close(first, NoLock);
}

void
hm_check_key_not_null(const HmRule *rule)
{
	for (int i = 0; rule->has_merge_key && i < rule->nkeys; i++)
		if (!TupleDescAttr(rule->desc, rule->key[i] - 1)->attnotnull)
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("column \"%s\" named in option \"merge_key\" must be NOT NULL",
						   hm_column_name(rule->desc, rule->key[i])));
}

void
hm_check_new_merge_key(Oid relid)
{
	const HmRule *rule = hm_read_rule(relid);
	bool is_partitioned = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;

	if (rule->nkeys == 0 || (rule->key_is_global && !is_partitioned))
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("the columns of option \"merge_key\" must %s",
					   is_partitioned ? "lead a btree index" : "have a unique constraint"),
				is_partitioned ? errhint("Put them first in the primary key, or create an index.")
							   : errhint("Add one on just those columns, and not DEFERRABLE."));
	hm_check_key_not_null(rule);
	if (rule->key_is_global)
		check_rows(hm_family(relid, NoLock));
}

void
hm_note_if_keyless(Relation rel)
{
	HmDdl *ddl = hm_current_ddl();

	if (ddl != NULL && hm_is_table(rel) && !hm_table_has_key(hm_table_get(rel)))
		hm_ddl_note(ddl, &ddl->were_keyless, RelationGetRelid(rel));
}

void
hm_note_dropped_indexes(HmDdl *ddl)
{
	DropStmt *stmt = (DropStmt *) ddl->statement;
	ListCell *cell;

	if (!IsA(stmt, DropStmt) || stmt->removeType != OBJECT_INDEX)
		return;
	foreach (cell, stmt->objects)
	{
		Oid index = RangeVarGetRelid(makeRangeVarFromNameList(lfirst(cell)), NoLock, true);

		ddl->lost_index = list_append_unique_oid(ddl->lost_index, IndexGetRelation(index, true));
	}
}

static void
warn_if_keyless(Oid relid)
{
	Relation rel = hm_has_rule(relid) ? try_relation_open(relid, AccessShareLock) : NULL;
	const HmRule *rule = rel != NULL ? hm_rule_of_table(rel) : NULL;

	if (rel == NULL)
		return;
	if (rule->has_merge_key && rule->nkeys == 0)
		ereport(WARNING,
				errmsg("table \"%s\" has no index for its merge_key", RelationGetRelationName(rel)),
				errdetail("Until it has one, records are appended and never merged."));
	relation_close(rel, NoLock);
}

/* Those of the locked tables that have a global key, and perhaps rows */
static List *
with_rows_to_check(List *relids)
{
	List *found = NIL;
	ListCell *cell;

	foreach (cell, relids)
	{
		Relation rel = hm_uses_access_method(lfirst_oid(cell))
						   ? try_relation_open(lfirst_oid(cell), AccessShareLock)
						   : NULL;

		if (rel == NULL)
			continue;
		if (has_global_key(rel) && RelationGetNumberOfBlocks(rel) > 0)
			found = lappend_oid(found, lfirst_oid(cell));
		relation_close(rel, NoLock);
	}
	return found;
}

/*
 * A dump that leaves out a table's rows still has their column versions.  If the table is empty
 * when it gets its key, drop them, or they would be taken for those of each key's first record.
 */
static void
drop_versions_without_rows(Oid relid)
{
	Relation rel = hm_uses_access_method(relid) ? try_relation_open(relid, AccessShareLock) : NULL;

	if (rel == NULL)
		return;
	if (!IsBinaryUpgrade && RelationGetNumberOfBlocks(rel) == 0 &&
		hm_table_has_key(hm_table_get(rel)))
		hm_marks_keep_tombstones(hm_table_get(rel)->store);
	relation_close(rel, NoLock);
}

/* A restore indexes one partition at a time, and each is then checked by itself. */
void
hm_follow_merge_keys(HmDdl *ddl)
{
	ListCell *cell;

	if (!IsA(ddl->statement, IndexStmt) && !IsA(ddl->statement, AlterTableStmt))
		ddl->were_keyless = NIL;
	check_rows(with_rows_to_check(ddl->were_keyless));
	foreach (cell, ddl->were_keyless)
		drop_versions_without_rows(lfirst_oid(cell));
	foreach (cell, ddl->new_partitions)
		if (with_rows_to_check(hm_family(lfirst_oid(cell), NoLock)) != NIL)
			check_rows(hm_family(hm_root_of_rule(lfirst_oid(cell)), NoLock));
	foreach (cell, ddl->lost_index)
		warn_if_keyless(lfirst_oid(cell));
}
