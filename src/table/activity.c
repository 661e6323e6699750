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
#include "table/xact.h"

/* The table's total, as of the last note that a subtransaction made */
typedef struct HmActivity
{
	SubTransactionId made_in;
	HmAction action;
	int64 records;
	struct HmActivity *earlier;
} HmActivity;

void
hm_note_activity(Oid relid, HmAction action, int64 records)
{
	HmTableXact *table_xact;
	HmActivity *tally;

	if (action == HM_ACTION_NONE && hm_activity_on(relid) == HM_ACTION_NONE)
		return;
	if (hm_xact()->has_instant)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot write to a table with history this late in a commit")));

	hm_xact()->has_activity = true;
	table_xact = hm_table_xact(relid);
	tally = table_xact->activity;
	if (tally == NULL || tally->made_in != GetCurrentSubTransactionId())
	{
		tally = MemoryContextAllocZero(TopTransactionContext, sizeof(HmActivity));
		if (table_xact->activity != NULL)
			*tally = *table_xact->activity;
		tally->made_in = GetCurrentSubTransactionId();
		tally->earlier = table_xact->activity;
		table_xact->activity = tally;
	}
	tally->action = action != HM_ACTION_NONE ? Max(tally->action, action) : action;
	tally->records = action != HM_ACTION_NONE ? tally->records + records : 0;
}

HmAction
hm_activity_on(Oid relid)
{
	HmTableXact *table_xact = hm_table_xact_if_any(relid);

	return table_xact != NULL && table_xact->activity != NULL ? table_xact->activity->action
															  : HM_ACTION_NONE;
}

HmInstant
hm_draw_commit_instant(void)
{
	HmLogRow log_row = {0};
	HASH_SEQ_STATUS scan;
	HmTableXact *table_xact;

	hm_xact()->has_instant = true;
	if (!hm_xact()->has_activity || !hm_side_tables_exist())
		return hm_draw_instant();

	log_row.xid = hm_own_full_xid();
	hm_lock_order();
	log_row.instant = hm_draw_instant();
	log_row.at = GetCurrentTimestamp();
	hash_seq_init(&scan, hm_xact()->tables);
	while ((table_xact = hash_seq_search(&scan)) != NULL)
	{
		if (table_xact->activity == NULL || table_xact->activity->action == HM_ACTION_NONE)
			continue;
		log_row.action = table_xact->activity->action;
		log_row.records = table_xact->activity->records;
		hm_history_log_add(table_xact->relid,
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
	HmTableXact *table_xact;

	if (!hm_xact()->has_activity)
		return;
	hash_seq_init(&scan, hm_xact()->tables);
	while ((table_xact = hash_seq_search(&scan)) != NULL)
		while (table_xact->activity != NULL && table_xact->activity->made_in >= aborted)
			table_xact->activity = table_xact->activity->earlier;
}
