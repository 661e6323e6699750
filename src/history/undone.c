/*
 * undone.c
 *	  Reverts, restores and truncations, from the history log.
 */
#include "postgres.h"

#include "utils/rel.h"

#include "history/undone.h"
#include "table/activity.h"
#include "write/floor.h"

/*
 * Note a commit that the log calls a truncation.  It is a truncate_event() if a floor dates from it
 * or from later.  Taking a TRUNCATE for one does little harm: under event time each key has a row
 * or a tombstone, and so gets an event.
 */
static void
note_truncation(HmTable *table, HmInstant commit, HmUndone *undone, HmUndo *truncation)
{
	if (undone->floor != NULL && hm_floor_since(table, commit - 1) != NULL)
		undone->floor_set_by = commit;
	else
		truncation->by = commit;
}

/*
 * A TRUNCATE is like a restore to before all commits, so only the last matters.  Release 1.0 did
 * not log which instant it restored, and such a restore counts as a TRUNCATE.
 */
HmUndone
hm_read_undone(HmTable *table, HmInstant after, Snapshot snapshot)
{
	HmUndone undone = {hm_undo_list(table->relid, HM_LOG_REVERT, snapshot),
					   hm_undo_list(table->relid, HM_LOG_RESTORE, snapshot),
					   hm_floor_since(table, after), HM_INSTANT_OWN};
	HmUndo *truncation = palloc0(sizeof(HmUndo));
	HmSideScan scan;
	HmLogRow commit;
	ListCell *cell;

	hm_history_log_scan(&scan, table->relid, HM_LOG_COMMIT, after, HM_INSTANT_OWN, snapshot);
	while (hm_history_log_next(&scan, &commit))
	{
		if (commit.action == HM_ACTION_TRUNCATE)
			note_truncation(table, commit.instant, &undone, truncation);
		else if (commit.action == HM_ACTION_RESTORE &&
				 !hm_undo_is_by(undone.reverts, commit.instant) &&
				 !hm_undo_is_by(undone.resets, commit.instant))
			truncation->by = commit.instant;
	}
	hm_side_end(&scan);
	if (hm_activity_on(table->relid) == HM_ACTION_TRUNCATE)
		note_truncation(table, HM_INSTANT_OWN, &undone, truncation);

	undone.resets = lappend(undone.resets, truncation);
	foreach (cell, undone.resets)
		if (((HmUndo *) lfirst(cell))->by <= after)
			undone.resets = foreach_delete_current(undone.resets, cell);
	return undone;
}

bool
hm_commit_was_reset(const HmUndone *undone, HmInstant commit)
{
	ListCell *cell;

	foreach (cell, undone->resets)
		if (((HmUndo *) lfirst(cell))->instant < commit && commit < ((HmUndo *) lfirst(cell))->by)
			return true;
	return false;
}

static int
latest_first(const ListCell *a, const ListCell *b)
{
	HmInstant x = ((HmUndo *) lfirst(a))->instant;
	HmInstant y = ((HmUndo *) lfirst(b))->instant;

	return (x < y) - (x > y);
}

/* Going back to a reverted commit can lead to between an earlier one and its revert, and so on. */
HmInstant
hm_start_of_replay(List *leaves, HmInstant commit, Snapshot snapshot)
{
	HmInstant first = commit;
	List *reverts = NIL;
	ListCell *cell;

	foreach (cell, leaves)
		reverts = list_concat(reverts, hm_undo_list(RelationGetRelid((Relation) lfirst(cell)),
													HM_LOG_REVERT, snapshot));
	list_sort(reverts, latest_first);
	foreach (cell, reverts)
	{
		const HmUndo *revert = lfirst(cell);

		if (revert->instant < first && revert->by >= first)
			first = revert->instant;
	}
	list_free_deep(reverts);
	return first - 1;
}
