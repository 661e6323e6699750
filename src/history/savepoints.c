/*
 * savepoints.c
 *	  Savepoints.  A table has few, so they are searched one by one.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/partition.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "history/savepoints.h"
#include "table/locks.h"

void
hm_lock_savepoints(Relation rel, List *leaves)
{
	ListCell *cell;

	hm_lock_history(RelationGetRelid(rel), true);
	foreach (cell, leaves)
		hm_lock_history(RelationGetRelid((Relation) lfirst(cell)), true);
}

/* Begin a scan, and stop on the named savepoint if there is one.  The caller ends the scan. */
static HmInstant
seek(HmSideScan *scan, Oid relid, const char *name, Snapshot snapshot)
{
	HmLogRow savepoint;

	hm_history_log_scan(scan, relid, HM_LOG_SAVEPOINT, HM_INSTANT_NONE, HM_INSTANT_OWN, snapshot);
	while (hm_history_log_next(scan, &savepoint))
		if (savepoint.name != NULL && strcmp(savepoint.name, name) == 0)
			return savepoint.instant;
	return HM_INSTANT_NONE;
}

HmInstant
hm_savepoint_find(Oid relid, const char *name, Snapshot snapshot)
{
	HmSideScan scan;
	HmInstant instant = seek(&scan, relid, name, snapshot);

	hm_side_end(&scan);
	return instant;
}

void
hm_savepoint_create(Relation rel, const char *name, HmInstant instant)
{
	if (hm_savepoint_find(RelationGetRelid(rel), name, SnapshotSelf) != HM_INSTANT_NONE)
		ereport(ERROR, (errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("savepoint \"%s\" of table \"%s\" already exists", name,
							   RelationGetRelationName(rel))));
	hm_history_log_add(
		RelationGetRelid(rel), HM_LOG_SAVEPOINT,
		&(HmLogRow){.instant = instant, .at = GetCurrentTimestamp(), .name = pstrdup(name)});
	CommandCounterIncrement();
}

void
hm_savepoint_drop(Relation rel, const char *name)
{
	HmSideScan scan;

	hm_lock_history(RelationGetRelid(rel), true);
	if (seek(&scan, RelationGetRelid(rel), name, SnapshotSelf) == HM_INSTANT_NONE)
		ereport(ERROR, (errcode(ERRCODE_UNDEFINED_OBJECT),
						errmsg("savepoint \"%s\" of table \"%s\" does not exist", name,
							   RelationGetRelationName(rel))));
	hm_side_delete(&scan, GetCurrentCommandId(true));
	hm_side_end(&scan);
	CommandCounterIncrement();
}

List *
hm_lineage(Oid relid)
{
	return lcons_oid(relid, get_rel_relispartition(relid) ? get_partition_ancestors(relid) : NIL);
}

HmLogRow
hm_first_savepoint(Oid relid, Snapshot snapshot)
{
	HmLogRow first = {.instant = HM_INSTANT_OWN};
	ListCell *cell;

	foreach (cell, hm_lineage(relid))
	{
		HmLogRow savepoint =
			hm_history_log_after(lfirst_oid(cell), HM_LOG_SAVEPOINT, HM_INSTANT_NONE, snapshot);

		if (savepoint.instant != HM_INSTANT_NONE && savepoint.instant < first.instant)
			first = savepoint;
	}
	return first;
}
