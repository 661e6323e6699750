/*
 * access_method.c
 *	  The handler, and the callbacks that concern a table as a whole.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_am.h"
#include "commands/defrem.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "postgres/scan.h"
#include "postgres/seams.h"
#include "table/cursor.h"
#include "table/deferral.h"
#include "table/fold.h"
#include "table/maintain.h"

static object_access_hook_type next_object_access = NULL;
static Relation posing_as_heap = NULL;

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
	if (OidIsValid(access_method) && access_method == get_am_oid("hudimerge", true))
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		hm_forget_table(object_id);
		PopActiveSnapshot();
	}
}

/*
 * Indexes cover the base alone.  Heap's two scans for them insist, at every tuple, on finding
 * heap's routine in the relcache entry.  An invalidation in the middle of one rebuilds the entry,
 * and is followed by this callback.
 */
static void
keep_posing_as_heap(Datum arg, Oid relid)
{
	if (posing_as_heap != NULL)
		posing_as_heap->rd_tableam = hm_heap();
}

static Relation
pose_as_heap(Relation rel)
{
	Relation outer = posing_as_heap;

	posing_as_heap = rel;
	rel->rd_tableam = hm_heap();
	return outer;
}

static void
stop_posing(Relation outer)
{
	posing_as_heap->rd_tableam = &hm_routine;
	posing_as_heap = outer;
}

static double
scan_for_index_build(Relation rel, Relation index, IndexInfo *info, bool allow_sync,
					 bool any_visible, bool progress, BlockNumber first_block, BlockNumber nblocks,
					 IndexBuildCallback callback, void *callback_state, TableScanDesc scan)
{
	volatile double result = 0;
	Relation outer;

	/* A parallel build brings its own scan, which may have an MVCC snapshot. */
	if (scan != NULL)
		scan = hm_scan_unwrap(scan);

	outer = pose_as_heap(rel);
	PG_TRY();
	{
		result =
			hm_heap()->index_build_range_scan(rel, index, info, allow_sync, any_visible, progress,
											  first_block, nblocks, callback, callback_state, scan);
	}
	PG_FINALLY();
	{
		stop_posing(outer);
	}
	PG_END_TRY();
	return result;
}

static bool
group_can_wait(const HmTable *table, HmRecordCheck *check, const HmGroup *group)
{
	if (table->merges_on_write_because != NULL)
		return group->nrecords == 0;
	for (int i = 0; i < group->nrecords; i++)
		if (!(group->records[i].flags & HM_ENTRY_DELETE) &&
			!hm_record_can_wait(check, &group->records[i].tuple))
			return false;
	return true;
}

/*
 * CREATE INDEX CONCURRENTLY cannot stop writers to fold everything first.  By now they all know the
 * index, so only records from before can be unfit for it.  Those are folded, or fail the command.
 */
static void
fold_what_cannot_wait(Relation rel)
{
	MemoryContext per_key;
	HmRecordCheck *check;
	HmReader reader;
	HmCursor *cursor;
	HmGroup *group;

	if (!hm_reader_open_latest(&reader, rel))
		return;
	per_key = AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	check = hm_record_check_create(reader.table);
	cursor = hm_cursor_begin(&reader, &(HmCursorOptions){0});
	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);
		HmFold fold;

		if (!group_can_wait(reader.table, check, group))
		{
			hm_fold_begin(&fold, rel, false, false);
			hm_fold_records(&fold, group->key, NULL, 0, GetCurrentCommandId(true));
			hm_fold_end(&fold);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_cursor_end(cursor);
	hm_reader_close_latest(&reader);
	MemoryContextDelete(per_key);
}

static void
scan_for_index_validation(Relation rel, Relation index, IndexInfo *info, Snapshot snapshot,
						  ValidateIndexState *state)
{
	Relation outer = pose_as_heap(rel);

	PG_TRY();
	{
		hm_heap()->index_validate_scan(rel, index, info, snapshot, state);
	}
	PG_FINALLY();
	{
		stop_posing(outer);
	}
	PG_END_TRY();
	fold_what_cannot_wait(rel);
}

void
hm_access_method_init(void)
{
	hm_routine = *hm_heap();
	hm_routine.relation_toast_am = toast_access_method;
	hm_routine.relation_set_new_filelocator = set_new_file;
	hm_routine.relation_nontransactional_truncate = truncate_in_place;
	hm_routine.index_build_range_scan = scan_for_index_build;
	hm_routine.index_validate_scan = scan_for_index_validation;
	hm_install_scan_callbacks(&hm_routine);
	hm_install_index_callbacks(&hm_routine);
	hm_install_insert_callbacks(&hm_routine);
	hm_install_fetch_callbacks(&hm_routine);
	hm_install_row_callbacks(&hm_routine);
	hm_install_planner_callbacks(&hm_routine);

	CacheRegisterRelcacheCallback(keep_posing_as_heap, (Datum) 0);
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
}
