/*
 * lifetime.c
 *	  Starting, restarting and ending histories.
 */
#include "postgres.h"

#include "access/heaptoast.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compact/maintain.h"
#include "history/lifetime.h"
#include "history/savepoints.h"
#include "storage/delta.h"
#include "storage/history.h"
#include "table/activity.h"
#include "table/cache.h"
#include "table/locks.h"

static bool
has_start(Oid relid)
{
	return hm_history_start(relid, SnapshotSelf).instant != HM_INSTANT_NONE;
}

static HM_NORETURN void
report_savepoint_in_the_way(Oid relid, const HmLogRow *savepoint)
{
	ereport(ERROR,
			(errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
			 errmsg("cannot discard the history of table \"%s\" because savepoint \"%s\" needs it",
					get_rel_name(relid), savepoint->name),
			 errhint("Call drop_savepoint() first.")));
}

void
hm_history_end(Oid relid)
{
	HmLogRow savepoint = hm_first_savepoint(relid, SnapshotSelf);

	if (savepoint.name != NULL)
		report_savepoint_in_the_way(relid, &savepoint);
	hm_forget_history(relid);
	CommandCounterIncrement();
}

void
hm_history_check_savepoints(Oid relid)
{
	HmLogRow savepoint =
		hm_history_log_after(relid, HM_LOG_SAVEPOINT, HM_INSTANT_NONE, SnapshotSelf);

	if (savepoint.name != NULL &&
		(hm_activity_on(relid) == HM_ACTION_START ||
		 savepoint.instant < hm_history_start(relid, SnapshotSelf).instant))
		report_savepoint_in_the_way(relid, &savepoint);
}

/*
 * The value that existing rows got in a column that was just added.  NULL if it can differ from row
 * to row, as with a volatile default or a generated or identity column.
 */
static Datum
value_for_old_rows(Relation rel, AttrNumber attnum, EState *estate, bool *isnull)
{
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
	Node *expression;

	if (column->atthasmissing)
		return getmissingattr(RelationGetDescr(rel), attnum, isnull);

	/* A rewrite in the same statement discards the missing value, so evaluate the default. */
	expression = column->attisdropped || column->attgenerated || column->attidentity
					 ? NULL
					 : build_column_default(rel, attnum);
	*isnull = true;
	if (expression == NULL || contain_volatile_functions_after_planning((Expr *) expression))
		return (Datum) 0;
	return ExecEvalExprSwitchContext(ExecPrepareExpr((Expr *) expression, estate),
									 GetPerTupleExprContext(estate), isnull);
}

/* Create the table's row of defaults, or extend it to the columns added since. */
static void
note_added_columns(Relation rel)
{
	const HmStore *store = hm_table_get(rel)->store;
	TupleDesc desc = RelationGetDescr(rel);
	HeapTuple old = hm_history_defaults(store, SnapshotSelf);
	int known = old != NULL ? HeapTupleHeaderGetNatts(old->t_data) : desc->natts;
	Datum *values = palloc0(desc->natts * sizeof(Datum));
	bool *isnull = memset(palloc(desc->natts * sizeof(bool)), true, desc->natts * sizeof(bool));
	EState *estate;

	if (old != NULL && known == desc->natts)
		return;
	if (old != NULL)
		heap_deform_tuple(old, desc, values, isnull);
	estate = CreateExecutorState();
	for (int i = known; i < desc->natts; i++)
		values[i] = value_for_old_rows(rel, (AttrNumber) (i + 1), estate, &isnull[i]);
	hm_history_set_defaults(store, toast_build_flattened_tuple(desc, values, isnull));
	FreeExecutorState(estate);
}

/* Log each dropped column that is not yet in the history log, at a new instant. */
static void
note_dropped_columns(Relation rel)
{
	TupleDesc desc = RelationGetDescr(rel);
	HmInstant *drops = hm_column_drops(RelationGetRelid(rel), desc, SnapshotSelf);

	for (int i = 0; i < desc->natts; i++)
		if (TupleDescAttr(desc, i)->attisdropped && drops[i] == HM_INSTANT_NONE)
			hm_history_log_add(
				RelationGetRelid(rel), HM_LOG_DROPPED_COLUMN,
				&(HmLogRow){.instant = hm_draw_instant_in_order(), .records = i + 1});
}

void
hm_history_follow_rule(Relation rel, const HmRule *rule, bool is_new)
{
	Oid relid = RelationGetRelid(rel);
	bool is_leaf = hm_is_table(rel);

	/* Such a table can lose its rows with no commit, which its history would not show. */
	if (rule->history_retention != NULL && !RelationIsPermanent(rel))
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("temporary or unlogged table \"%s\" cannot keep history",
							   RelationGetRelationName(rel))));

	if (rule->history_retention == NULL || (is_leaf && rule->nkeys == 0))
	{
		if (has_start(relid))
			hm_history_end(relid);
		return;
	}
	if (!has_start(relid))
	{
		HmLogRow start = {.instant = hm_draw_instant_in_order(),
						  .action = is_new ? HM_ACTION_CREATION : HM_ACTION_START};

		start.at = GetCurrentTimestamp();
		hm_history_log_add(relid, HM_LOG_START, &start);
	}
	if (is_leaf)
	{
		note_added_columns(rel);
		note_dropped_columns(rel);
	}
	hm_history_check_savepoints(relid);
}

/* Those of 'parent' and its ancestors that keep history, each locked against new savepoints. */
static List *
parents_with_history(Oid parent)
{
	List *found = NIL;
	ListCell *cell;

	foreach (cell, hm_lineage(parent))
		if (has_start(lfirst_oid(cell)) && hm_lock_history(lfirst_oid(cell), true))
			found = lappend_oid(found, lfirst_oid(cell));
	return found;
}

/*
 * Other partitions go on committing until this transaction does, so the new start must be its
 * commit's instant.  Only note the action here; the start is logged at commit.
 */
void
hm_history_restart_parents(Oid parent)
{
	ListCell *cell;

	foreach (cell, parents_with_history(parent))
		hm_note_activity(lfirst_oid(cell), HM_ACTION_START, 0);
}

void
hm_history_move_partition(Oid parent, Relation leaf)
{
	Oid relid = RelationGetRelid(leaf);
	HmLogRow last = hm_history_log_until(relid, HM_LOG_COMMIT, HM_INSTANT_OWN, SnapshotSelf);
	ListCell *cell;

	if (RelationGetNumberOfBlocks(leaf) > 0 || hm_activity_on(relid) != HM_ACTION_NONE ||
		hm_delta_has_rows(hm_store_id(relid), SnapshotSelf))
	{
		hm_history_restart_parents(parent);
		return;
	}
	if (last.instant == HM_INSTANT_NONE)
		last = hm_history_start(relid, SnapshotSelf);
	foreach (cell, parents_with_history(parent))
	{
		/*
		 * Readers do not see the change of partitions yet.  Log a commit on the parent, so that
		 * their current instant stays below it.
		 */
		hm_note_activity(lfirst_oid(cell), HM_ACTION_WRITE, 0);
		if (last.instant != HM_INSTANT_NONE && last.action != HM_ACTION_CREATION)
			hm_history_log_add(
				lfirst_oid(cell), HM_LOG_START,
				&(HmLogRow){.instant = last.instant, .at = last.at, .action = HM_ACTION_START});
	}
}
