/*
 * executor.c
 *	  The executor hooks: what is done as a query starts, runs and finishes.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"

#include "am/scan.h"
#include "compact/rebuild.h"
#include "ddl/ddl.h"
#include "hooks/explain.h"
#include "hooks/hooks.h"
#include "rule/constraint.h"
#include "statement/statement.h"
#include "table/cache.h"
#include "table/commands.h"
#include "write/batch.h"
#include "write/references.h"
#include "write/writer.h"

static ExecutorStart_hook_type next_start = NULL;
static ExecutorRun_hook_type next_run = NULL;
static ExecutorFinish_hook_type next_finish = NULL;

static bool
writes(const QueryDesc *query)
{
	return query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE;
}

/*
 * Flush the batches that a starting query can see.  Scans flush for themselves, but not in parallel
 * mode; and a cursor that is first read inside a savepoint would flush there, to be rolled back.
 */
static void
flush_for(QueryDesc *query)
{
	ListCell *cell;

	if (query->plannedstmt->parallelModeNeeded)
		hm_batches_flush_before(InvalidOid, query->snapshot->curcid);
	foreach (cell, query->plannedstmt->rtable)
		if (OidIsValid(lfirst_node(RangeTblEntry, cell)->relid))
			hm_batches_flush_before(lfirst_node(RangeTblEntry, cell)->relid,
									query->snapshot->curcid);
}

static void
skip_rule_constraints(EState *estate)
{
	ListCell *cell;

	foreach (cell, estate->es_opened_result_relations)
	{
		Relation rel = ((ResultRelInfo *) lfirst(cell))->ri_RelationDesc;

		if (hm_is_table(rel) && hm_table_has_key(hm_table_get(rel)))
			hm_skip_rule_constraint(lfirst(cell), estate);
	}
}

static void
settle_references_for(const QueryDesc *query)
{
	ListCell *cell;

	foreach (cell, query->plannedstmt->rtable)
		hm_settle_own_references(lfirst_node(RangeTblEntry, cell)->relid);
}

static void
on_start(QueryDesc *query, int flags)
{
	if (hm_current_xact != NULL && !dlist_is_empty(&hm_current_xact->batches.all) &&
		!IsInParallelMode())
		flush_for(query);

	/* Only a foreign key's queries, and what they call, run with this flag. */
	if (hm_current_xact != NULL && InNoForceRLSOperation() && !IsInParallelMode())
		settle_references_for(query);

	/* Rebuild storage after a REINDEX of a key, if need be, and let this query see the result. */
	if (hm_current_ddl() == NULL && !IsInParallelMode() && hm_running_statement() == NULL &&
		hm_rebuild_reindexed())
		query->snapshot->curcid = GetCurrentCommandId(false);
	hm_commands_at_query_start();
	(next_start != NULL ? next_start : standard_ExecutorStart)(query, flags);
	if (flags & EXEC_FLAG_EXPLAIN_ONLY)
	{
		hm_explain_merges(query);
		return;
	}
	skip_rule_constraints(query->estate);
	hm_watch_writing_nodes(query);
	hm_prepare_bitmap_scans(query);
}

#if PG_VERSION_NUM >= 180000
#define RUN_PARAMETERS ScanDirection direction, uint64 count
#define RUN_ARGUMENTS direction, count
#else
#define RUN_PARAMETERS ScanDirection direction, uint64 count, bool once
#define RUN_ARGUMENTS direction, count, once
#endif

/* Make a writing query the running statement, so that the access method can inspect it. */
static void
on_run(QueryDesc *query, RUN_PARAMETERS)
{
	HmStatement statement;

	if (!writes(query))
	{
		(next_run != NULL ? next_run : standard_ExecutorRun)(query, RUN_ARGUMENTS);
		return;
	}
	hm_statement_enter(&statement, query);
	PG_TRY();
	{
		(next_run != NULL ? next_run : standard_ExecutorRun)(query, RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		hm_statement_leave(&statement);
	}
	PG_END_TRY();
}

/* Flush batches before the AFTER triggers, and again for any WITH query that runs only now. */
static void
finish_writing(QueryDesc *query)
{
	HmStatement statement;

	hm_statement_enter(&statement, query);
	PG_TRY();
	{
		hm_batches_at_statement_end(InvalidOid, query->estate->es_output_cid);
		(next_finish != NULL ? next_finish : standard_ExecutorFinish)(query);
		hm_batches_at_statement_end(InvalidOid, query->estate->es_output_cid);
	}
	PG_FINALLY();
	{
		hm_statement_leave(&statement);
	}
	PG_END_TRY();
}

static void
on_finish(QueryDesc *query)
{
	if (writes(query))
		finish_writing(query);
	else
		(next_finish != NULL ? next_finish : standard_ExecutorFinish)(query);
	if (query->instrument_options != 0 && !IsParallelWorker())
		hm_explain_merges(query);
}

void
hm_install_executor_hooks(void)
{
	next_start = ExecutorStart_hook;
	ExecutorStart_hook = on_start;
	next_run = ExecutorRun_hook;
	ExecutorRun_hook = on_run;
	next_finish = ExecutorFinish_hook;
	ExecutorFinish_hook = on_finish;
}
