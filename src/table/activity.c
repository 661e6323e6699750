/*
 * activity.c
 *	  A tally for each table and subtransaction.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "table/activity.h"
#include "table/locks.h"

/* The table's total, as of the last note that a subtransaction made */
typedef struct Tally
{
	SubTransactionId made_in;
	HmAction action;
	int64 records;
	struct Tally *earlier;
} Tally;

typedef struct Activity
{
	Oid relid;
	Tally *tally;
} Activity;

static HTAB *activities = NULL;
static Activity *last_noted = NULL;
static bool has_instant = false;

static Activity *
activity_of(Oid relid)
{
	bool found;

	if (last_noted != NULL && last_noted->relid == relid)
		return last_noted;
	if (activities == NULL)
	{
		HASHCTL options = {
			.keysize = sizeof(Oid), .entrysize = sizeof(Activity), .hcxt = TopTransactionContext};

		activities =
			hash_create("hudimerge activity", 4, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	last_noted = hash_search(activities, &relid, HASH_ENTER, &found);
	if (!found)
		last_noted->tally = NULL;
	return last_noted;
}

void
hm_note_activity(Oid relid, HmAction action, int64 records)
{
	Activity *activity;
	Tally *tally;

	if (action == HM_ACTION_NONE && hm_activity_on(relid) == HM_ACTION_NONE)
		return;
	if (has_instant)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot write to a table with history this late in a commit")));

	activity = activity_of(relid);
	tally = activity->tally;
	if (tally == NULL || tally->made_in != GetCurrentSubTransactionId())
	{
		tally = MemoryContextAllocZero(TopTransactionContext, sizeof(Tally));
		if (activity->tally != NULL)
			*tally = *activity->tally;
		tally->made_in = GetCurrentSubTransactionId();
		tally->earlier = activity->tally;
		activity->tally = tally;
	}
	tally->action = action != HM_ACTION_NONE ? Max(tally->action, action) : action;
	tally->records = action != HM_ACTION_NONE ? tally->records + records : 0;
}

bool
hm_has_activity(void)
{
	return activities != NULL;
}

HmAction
hm_activity_on(Oid relid)
{
	Activity *activity =
		activities != NULL ? hash_search(activities, &relid, HASH_FIND, NULL) : NULL;

	return activity != NULL && activity->tally != NULL ? activity->tally->action : HM_ACTION_NONE;
}

HmInstant
hm_draw_commit_instant(void)
{
	HmLogRow log_row = {0};
	HASH_SEQ_STATUS scan;
	Activity *activity;

	has_instant = true;
	if (activities == NULL || !hm_side_tables_exist())
		return hm_draw_instant();

	log_row.xid = hm_own_full_xid();
	hm_lock_order();
	log_row.instant = hm_draw_instant();
	log_row.at = GetCurrentTimestamp();
	hash_seq_init(&scan, activities);
	while ((activity = hash_seq_search(&scan)) != NULL)
	{
		if (activity->tally == NULL || activity->tally->action == HM_ACTION_NONE)
			continue;
		log_row.action = activity->tally->action;
		log_row.records = activity->tally->records;
		hm_history_log_add(activity->relid,
						   log_row.action == HM_ACTION_START ? HM_LOG_START : HM_LOG_COMMIT,
						   &log_row);
	}
	hm_unlock_order();
	return log_row.instant;
}

void
hm_activity_at_subtransaction_abort(SubTransactionId aborted)
{
	HASH_SEQ_STATUS scan;
	Activity *activity;

	if (activities == NULL)
		return;
	hash_seq_init(&scan, activities);
	while ((activity = hash_seq_search(&scan)) != NULL)
		while (activity->tally != NULL && activity->tally->made_in >= aborted)
			activity->tally = activity->tally->earlier;
}

void
hm_activity_at_transaction_end(void)
{
	activities = NULL;
	last_noted = NULL;
	has_instant = false;
}
