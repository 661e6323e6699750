/*
 * timeline.c
 *	  hudimerge.timeline() and hudimerge.current_instant()
 */
#include "postgres.h"

#include "access/table.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/instant.h"
#include "api/named_table.h"
#include "history/commit_list.h"

typedef struct Listing
{
	ReturnSetInfo *result;
	int64 offset;
	bool shows_records;
	List *reverts; /* of HmUndo, whose 'instant' is here that of the reverting commit */
} Listing;

static int
compare_instants(const ListCell *a, const ListCell *b)
{
	HmInstant x = ((HmUndo *) lfirst(a))->instant;
	HmInstant y = ((HmUndo *) lfirst(b))->instant;

	return (x > y) - (x < y);
}

/* A revert is logged as a restore.  List the commits that did one, for hm_undo_find(). */
static List *
reverting_commits(List *leaves, Snapshot snapshot)
{
	List *reverts = NIL;
	ListCell *cell;

	foreach (cell, leaves)
		reverts = list_concat(reverts, hm_undo_list(RelationGetRelid((Relation) lfirst(cell)),
													HM_LOG_REVERT, snapshot));
	foreach (cell, reverts)
		((HmUndo *) lfirst(cell))->instant = ((HmUndo *) lfirst(cell))->by;
	list_sort(reverts, compare_instants);
	return reverts;
}

static void
return_log_row(const HmLogRow *log_row, void *arg)
{
	static const char *const actions[] = {[HM_ACTION_COMPACTION] = "compaction",
										  [HM_ACTION_WRITE] = "write",
										  [HM_ACTION_TRUNCATE] = "truncate",
										  [HM_ACTION_RESTORE] = "restore"};
	Listing *listing = arg;
	bool is_revert = log_row->action == HM_ACTION_RESTORE &&
					 hm_undo_find(listing->reverts, log_row->instant) != HM_INSTANT_NONE;
	text *action = cstring_to_text(is_revert ? "revert" : actions[log_row->action]);
	Datum values[] = {Int64GetDatum(log_row->instant + listing->offset),
					  TimestampTzGetDatum(log_row->at), PointerGetDatum(action),
					  Int64GetDatum(log_row->records)};
	bool isnull[] = {false, false, false, !listing->shows_records};

	tuplestore_putvalues(listing->result->setResult, listing->result->setDesc, values, isnull);
	pfree(action);
}

PG_FUNCTION_INFO_V1(hm_sql_timeline);

/*
 * A row for each known commit, and for each leaf's last compaction.  The number of records is NULL
 * if the user may not read the whole table.
 */
Datum
hm_sql_timeline(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_table_to_watch(PG_GETARG_OID(0));
	List *leaves = hm_open_leaves_for_instants(rel, "timeline");
	Listing listing = {(ReturnSetInfo *) fcinfo->resultinfo, hm_instant_offset(),
					   hm_may_read_whole_table(RelationGetRelid(rel)),
					   reverting_commits(leaves, GetActiveSnapshot())};

	InitMaterializedSRF(fcinfo, 0);
	hm_visit_commits(leaves, GetActiveSnapshot(), return_log_row, &listing);
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(hm_sql_current_instant);

/*
 * The newest instant that is final.  WAL is flushed up to it before it is returned, so that no
 * commit after a crash can get an instant at or below it.
 */
Datum
hm_sql_current_instant(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_table_to_watch(PG_GETARG_OID(0));
	List *leaves = hm_open_leaves_for_instants(rel, "current_instant");
	HmInstant current;

	if (hm_has_history(rel))
	{
		HmSpan span;

		hm_span_open(&span, rel, leaves);
		current = hm_span_current_instant(&span, GetActiveSnapshot());
		hm_span_close(&span);
	}
	else
		current = hm_present_without_history(leaves, GetActiveSnapshot());
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	hm_make_instant_durable(current);
	PG_RETURN_INT64(current + hm_instant_offset());
}

PG_FUNCTION_INFO_V1(hm_sql_choose_instant_offset);

/* For the install script alone, which drops it again. */
Datum
hm_sql_choose_instant_offset(PG_FUNCTION_ARGS)
{
	hm_choose_instant_offset();
	PG_RETURN_VOID();
}
