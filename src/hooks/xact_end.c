/*
 * xact_end.c
 *	  The one place where the transaction's state, and a subtransaction's part of it, is ended.
 */
#include "postgres.h"

#include "access/xact.h"

#include "compact/progress.h"
#include "compact/rebuild.h"
#include "hooks/commit.h"
#include "hooks/hooks.h"
#include "table/activity.h"
#include "table/cache.h"
#include "table/counters.h"
#include "table/manifest.h"
#include "table/xact.h"
#include "write/batch.h"

static void
before_commit(bool preparing)
{
	if (hm_current_xact == NULL)
		return;
	hm_commit_records(preparing);
	hm_counters_before_commit();
}

/* Nothing here may fail.  The two caches outlive the transaction, and drop what it was using. */
static void
end_transaction(bool committed)
{
	if (!committed)
		hm_progress_at_abort();
	else if (hm_current_xact != NULL)
		hm_counters_after_commit();
	hm_xact_end();
	hm_manifests_at_transaction_end();
	hm_table_at_transaction_end();
}

static void
on_transaction_event(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		before_commit(event == XACT_EVENT_PRE_PREPARE);
	else if (event != XACT_EVENT_PARALLEL_PRE_COMMIT)
		end_transaction(event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE);
}

static void
on_subtransaction_event(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
						void *arg)
{
	bool commit = event == SUBXACT_EVENT_COMMIT_SUB;

	if (!commit && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	if (!commit)
	{
		hm_progress_at_abort();
		hm_manifests_at_subtransaction_abort();
	}
	if (hm_current_xact == NULL)
		return;
	hm_batches_at_subtransaction_end(commit);
	hm_counters_at_subtransaction_end(commit);
	if (!commit)
	{
		hm_activity_at_subtransaction_abort(own);
		hm_rebuild_at_subtransaction_abort();
		hm_xact_abort_subtransaction(own);
	}
}

void
hm_install_xact_callbacks(void)
{
	RegisterXactCallback(on_transaction_event, NULL);
	RegisterSubXactCallback(on_subtransaction_event, NULL);
}
