/*
 * access_method.c
 *	  The handler, and the callbacks that concern a table as a whole.
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/objectaccess.h"
#include "catalog/partition.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "am/callbacks.h"
#include "compact/maintain.h"
#include "compat.h"
#include "history/lifetime.h"
#include "storage/side_table.h"
#include "table/counters.h"
#include "table/table.h"

static object_access_hook_type next_object_access = NULL;

PG_FUNCTION_INFO_V1(hm_sql_handler);

Datum
hm_sql_handler(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(&hm_routine);
}

static Oid
toast_access_method(Relation rel)
{
	return HEAP_TABLE_AM_OID;
}

/*
 * Called when a table is created, and when TRUNCATE gives it a new file.  Either way, what the side
 * tables hold for it no longer applies.
 */
static void
set_new_file(Relation rel, const RelFileLocator *file, char persistence, TransactionId *freeze_xid,
			 MultiXactId *min_multi)
{
	hm_heap()->relation_set_new_filelocator(rel, file, persistence, freeze_xid, min_multi);

	/* A new table can have the OID of a temporary one that a crash left no chance to clean up. */
	if (RelFileLocatorEquals(*file, rel->rd_locator))
		hm_forget_table(RelationGetRelid(rel));
	else if (!IsBinaryUpgrade)
		hm_note_truncation(rel, true);
}

static void
truncate_in_place(Relation rel)
{
	/* ON COMMIT DELETE ROWS comes with no snapshot, and deleting a toasted value wants one. */
	PushActiveSnapshot(GetTransactionSnapshot());
	hm_note_truncation(rel, false);
	PopActiveSnapshot();
	hm_heap()->relation_nontransactional_truncate(rel);
}

/* Delete what the side tables hold for a table being dropped.  The caller has it locked. */
static void
drop_table(Oid relid)
{
	if (get_rel_relispartition(relid))
	{
		Relation rel = relation_open(relid, NoLock);

		hm_history_move_partition(get_partition_parent(relid, true), rel);
		relation_close(rel, NoLock);
	}
	hm_forget_table(relid);
	hm_counters_forget(relid);
}

/* object_access_hook.  An access method is not told of DROP TABLE, so we learn of it here. */
static void
on_object_access(ObjectAccessType access, Oid class_id, Oid object_id, int sub_id, void *arg)
{
	HeapTuple tuple;
	Oid access_method;

	if (next_object_access != NULL)
		next_object_access(access, class_id, object_id, sub_id, arg);
	if (access != OAT_DROP || class_id != RelationRelationId || sub_id != 0)
		return;

	tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(object_id));
	if (!HeapTupleIsValid(tuple))
		return;
	access_method = ((Form_pg_class) GETSTRUCT(tuple))->relam;
	ReleaseSysCache(tuple);
	if (IsBinaryUpgrade || !hm_side_tables_exist())
		return;

	PushActiveSnapshot(GetTransactionSnapshot());
	if (get_rel_relkind(object_id) == RELKIND_PARTITIONED_TABLE)
		hm_forget_history(object_id);
	else if (access_method == get_am_oid("hudimerge", false))
		drop_table(object_id);
	PopActiveSnapshot();
}

void
hm_access_method_init(void)
{
	hm_routine = *hm_heap();
	hm_routine.relation_toast_am = toast_access_method;
	hm_routine.relation_set_new_filelocator = set_new_file;
	hm_routine.relation_nontransactional_truncate = truncate_in_place;
	hm_install_scan_callbacks(&hm_routine);
	hm_install_bitmap_callbacks(&hm_routine);
	hm_install_sample_callbacks(&hm_routine);
	hm_install_parallel_callbacks(&hm_routine);
	hm_install_index_callbacks(&hm_routine);
	hm_install_index_build_callbacks(&hm_routine);
	hm_install_insert_callbacks(&hm_routine);
	hm_install_fetch_callbacks(&hm_routine);
	hm_install_row_callbacks(&hm_routine);
	hm_install_planner_callbacks(&hm_routine);
	hm_install_vacuum_callbacks(&hm_routine);
	hm_install_dirty_search_callbacks(&hm_routine);
	hm_install_analyze_callbacks(&hm_routine);

	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
}
