/*
 * layout.c
 *	  What DDL does about base layouts.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"

#include "compact/maintain.h"
#include "compact/new_index.h"
#include "ddl/define_rule.h"
#include "ddl/layout.h"
#include "ddl/tables.h"
#include "read/reader.h"
#include "rule/constraint_read.h"
#include "table/cache.h"
#include "table/deferral.h"
#include "util/tuning.h"

void
hm_imply_heap_layout(HmSettings *settings)
{
	if (settings->of[HM_OPT_BASE_LAYOUT].origin == HM_UNSET)
		settings->of[HM_OPT_BASE_LAYOUT] = (HmSetting){HM_IMPLIED, HM_LAYOUT_HEAP};
}

void
hm_imply_layout(HmSettings *settings, Oid relid)
{
	if (XLogLogicalInfoActive() && hm_assumed_layout == HM_ASSUME_NOTHING &&
		get_rel_persistence(relid) != RELPERSISTENCE_TEMP && hm_extension_is_updated())
		hm_imply_heap_layout(settings);
}

bool
hm_only_implies_layout(const HmSettings *settings)
{
	for (int id = 0; id < HM_NUM_OPTIONS; id++)
		if (settings->of[id].origin != (id == HM_OPT_BASE_LAYOUT ? HM_IMPLIED : HM_UNSET))
			return false;
	return true;
}

PG_FUNCTION_INFO_V1(hm_sql_keep_heap_base);

/* For the update from release 1.0, whose tables stay as they are. */
Datum
hm_sql_keep_heap_base(PG_FUNCTION_ARGS)
{
	Oid relid = PG_GETARG_OID(0);
	Relation rel = try_relation_open(relid, ShareUpdateExclusiveLock);
	HmSettings *settings = rel != NULL ? hm_settings_of_table(rel) : NULL;

	if (rel == NULL)
		PG_RETURN_VOID();
	relation_close(rel, NoLock);
	if (hm_has_rule(relid) && !hm_inherits_rule(relid) &&
		settings->of[HM_OPT_BASE_LAYOUT].origin == HM_UNSET)
	{
		hm_imply_heap_layout(settings);
		hm_store_rule(relid, settings);
	}
	PG_RETURN_VOID();
}

/* A concurrent index build does not stop writers, and leaves the move to the worker. */
static void
leave_sorted_base(Relation rel, const HmTable *table)
{
	if (table->heap_base_because != NULL)
		ereport(hm_assumed_layout == HM_ASSUME_NOTHING ? NOTICE : DEBUG1,
				errmsg("table \"%s\" now has a heap base", RelationGetRelationName(rel)),
				errdetail("It cannot stay sorted, because %s.", table->heap_base_because));
	if (CheckRelationLockedByMe(rel, ShareLock, true))
		hm_fold_everything(rel, true);
	hm_table_wants_compactor(table);
}

/* Fail the command, and not every later query, if it has left runs that can no longer be read. */
static void
check_readable(Relation rel)
{
	HmReader reader;

	if (hm_reader_open_latest(&reader, rel))
		hm_reader_close_latest(&reader);
}

static void
follow_layout(const HmDdl *ddl, Relation rel)
{
	const HmTable *table = hm_table_get(rel);

	if (list_member_oid(ddl->were_sorted, table->relid))
		check_readable(rel);
	if (!hm_table_has_key(table))
		return;
	if (hm_table_is_sorted(table) && RelationGetNumberOfBlocks(rel) > 0)
		hm_table_wants_compactor(table); /* there may be rows to take back */
	if (!list_member_oid(ddl->were_sorted, table->relid))
		return;
	if (!hm_table_is_sorted(table))
		leave_sorted_base(rel, table);
	else if (ddl->builds_indexes)
	{
		hm_fold_what_cannot_wait(rel);
		hm_write_missing_parts(rel);
	}
}

void
hm_follow_layouts(HmDdl *ddl)
{
	ListCell *cell;

	foreach (cell, list_union_oid(ddl->were_sorted, ddl->to_check))
	{
		Relation rel = hm_uses_access_method(lfirst_oid(cell))
						   ? try_relation_open(lfirst_oid(cell), AccessShareLock)
						   : NULL;

		if (rel == NULL)
			continue;
		if (RelationIsPermanent(rel))
			follow_layout(ddl, rel);
		relation_close(rel, NoLock);
		CommandCounterIncrement();
	}
}
