/*
 * statement.c
 *	  The executor hooks.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"

#include "compact/rebuild.h"
#include "ddl/ddl.h"
#include "hooks/explain.h"
#include "am/index_wrap.h"
#include "statement/running.h"
#include "am/scan.h"
#include "am/callbacks.h"
#include "statement/statement.h"
#include "statement/upsert_rights.h"
#include "rule/constraint.h"
#include "table/commands.h"
#include "write/batch.h"

typedef struct Statement
{
	QueryDesc *query;
	struct Statement *outer;
	HmTarget first; /* most statements have only one */
	HTAB *others;
} Statement;

static Statement *running = NULL;

static TimestampTz loaded_in_statement = 0;

static ExecutorStart_hook_type next_start = NULL;
static ExecutorRun_hook_type next_run = NULL;
static ExecutorFinish_hook_type next_finish = NULL;

static bool
writes(const QueryDesc *query)
{
	return query->operation != CMD_SELECT || query->plannedstmt->hasModifyingCTE;
}

/* The statement's nodes that write to 'rel' or to a table that it is a partition of. */
static List *
writers_of(const PlannedStmt *statement, Relation rel)
{
	Oid relid = RelationGetRelid(rel);
	List *ancestors = hm_table_get(rel)->ancestors;
	List *nodes = NIL;
	ListCell *cell;

	foreach (cell, lcons(statement->planTree, list_copy(statement->subplans)))
	{
		ModifyTable *node = lfirst(cell);
		Oid named;

		if (node == NULL || !IsA(node, ModifyTable))
			continue;
		named = rt_fetch(node->nominalRelation, statement->rtable)->relid;
		if (named == relid || list_member_oid(ancestors, named))
			nodes = lappend(nodes, node);
	}
	return nodes;
}

/* Through a view, that is the view's owner. */
static Oid
user_of(const PlannedStmt *statement, RangeTblEntry *entry)
{
#if PG_VERSION_NUM >= 160000
	Oid user = getRTEPermissionInfo(statement->permInfos, entry)->checkAsUser;
#else
	Oid user = entry->checkAsUser;
#endif

	return OidIsValid(user) ? user : GetUserId();
}

static void
check_views(const PlannedStmt *statement, Relation rel, Oid named)
{
	ListCell *cell;

#if PG_VERSION_NUM >= 160000
	foreach (cell, statement->permInfos)
	{
		RTEPermissionInfo *entry = lfirst(cell);
#else
	foreach (cell, statement->rtable)
	{
		RangeTblEntry *entry = lfirst(cell);
#endif

		if (entry->requiredPerms & ACL_INSERT)
			hm_check_upsert_rights_on_view(rel, named, entry->relid,
										   OidIsValid(entry->checkAsUser) ? entry->checkAsUser
																		  : GetUserId());
	}
}

static bool
sends_records(const ModifyTable *node)
{
	return node->operation == CMD_INSERT && node->onConflictAction == ONCONFLICT_NONE;
}

static HmSender *
sender_for(const PlannedStmt *statement, Relation rel, CommandId cid)
{
	HmPolicy *policy = NULL;
	int upserts = 0;
	bool merges = false;
	ListCell *cell;

	foreach (cell, writers_of(statement, rel))
	{
		ModifyTable *node = lfirst(cell);
		RangeTblEntry *entry = rt_fetch(node->nominalRelation, statement->rtable);

		merges |= node->operation == CMD_MERGE;
		if (!sends_records(node))
			continue;
		upserts++;
		hm_check_upsert_rights(rel, entry->relid, user_of(statement, entry));
		check_views(statement, rel, entry->relid);
		if (policy == NULL)
			policy = hm_policy_create(rel, entry->relid, user_of(statement, entry));
	}

	/* A record that waits in a batch is not there for MERGE's insertion to conflict with. */
	if (upserts > 0 && merges)
		ereport(
			ERROR,
			(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			 errmsg(
				 "cannot both INSERT into and MERGE into hudimerge table \"%s\" in one statement",
				 RelationGetRelationName(rel))));
	return upserts > 0 ? hm_sender_create(hm_table_get(rel), cid, policy) : NULL;
}

static HmTarget *
add_target(Statement *statement, Relation rel, CommandId cid)
{
	MemoryContext caller = MemoryContextSwitchTo(statement->query->estate->es_query_cxt);
	HmTarget made = {RelationGetRelid(rel), sender_for(statement->query->plannedstmt, rel, cid)};
	HmTarget *target = &statement->first;

	if (OidIsValid(statement->first.relid))
	{
		HASHCTL options = {
			.keysize = sizeof(Oid), .entrysize = sizeof(HmTarget), .hcxt = CurrentMemoryContext};

		if (statement->others == NULL)
			statement->others = hash_create("hudimerge targets", 16, &options,
											HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
		target = hash_search(statement->others, &made.relid, HASH_ENTER, NULL);
	}
	*target = made;
	hm_wrap_indexes_to_write(rel); /* they stay open to the end of the statement */
	MemoryContextSwitchTo(caller);
	return target;
}

static bool
is_running(CommandId cid)
{
	return running != NULL && running->query->estate->es_output_cid == cid;
}

HmTarget *
hm_statement_target(Relation rel, CommandId cid)
{
	HmTarget *target = NULL;

	if (!is_running(cid))
		return NULL;
	if (running->first.relid == RelationGetRelid(rel))
		return &running->first;
	if (running->others != NULL)
		target = hash_search(running->others, &RelationGetRelid(rel), HASH_FIND, NULL);
	return target != NULL ? target : add_target(running, rel, cid);
}

/* For a statement that has a node which sends records to the table. */
static bool
is_upserting(const EState *estate, Relation rel)
{
	const ModifyTable *writing = hm_writing_node(estate);
	ListCell *cell;

	if (writing != NULL)
		return sends_records(writing);
	foreach (cell, writers_of(estate->es_plannedstmt, rel))
		if (castNode(ModifyTable, lfirst(cell))->operation == CMD_UPDATE)
			ereport(
				ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg(
					 "cannot tell whether a row for table \"%s\" comes from INSERT or from UPDATE",
					 RelationGetRelationName(rel)),
				 errdetail("hudimerge was loaded only after the statement had begun."),
				 errhint("Run the statement again.")));
	return true;
}

bool
hm_statement_is_upserting(Relation rel)
{
	return is_upserting(running->query->estate, rel);
}

bool
hm_statement_ignores_conflicts(void)
{
	const ModifyTable *writing = running != NULL ? hm_writing_node(running->query->estate) : NULL;

	return writing != NULL && writing->onConflictAction == ONCONFLICT_NOTHING;
}

HmSender *
hm_sender_without_statement(Relation rel, CommandId cid)
{
	EState *estate = GetCurrentStatementStartTimestamp() == loaded_in_statement
						 ? hm_find_calling_executor(cid)
						 : NULL;
	Oid named;

	if (estate != NULL && writers_of(estate->es_plannedstmt, rel) != NIL)
	{
		HmSender *sender = sender_for(estate->es_plannedstmt, rel, cid);

		return sender != NULL && is_upserting(estate, rel) ? sender : NULL;
	}

	named = hm_find_upsert_rights(rel);
	return hm_sender_create(hm_table_get(rel), cid, hm_policy_create(rel, named, GetUserId()));
}

bool
hm_statement_can_skip_row(CommandId cid)
{
	const PlannedStmt *statement;
	ListCell *cell;

	if (!is_running(cid))
		return false;
	statement = running->query->plannedstmt;
	foreach (cell, statement->subplans)
		if (lfirst(cell) != NULL && IsA(lfirst(cell), ModifyTable) &&
			((ModifyTable *) lfirst(cell))->operation == CMD_MERGE)
			return false;
	return statement->commandType != CMD_MERGE;
}

/*
 * Scans flush for themselves, but parallel workers cannot, and a cursor may first be read inside a
 * savepoint.
 */
static void
flush_for(QueryDesc *query)
{
	ListCell *cell;

	if (query->plannedstmt->parallelModeNeeded)
		hm_batches_flush_for_read(InvalidOid, query->snapshot);
	foreach (cell, query->plannedstmt->rtable)
		if (OidIsValid(lfirst_node(RangeTblEntry, cell)->relid))
			hm_batches_flush_for_read(lfirst_node(RangeTblEntry, cell)->relid, query->snapshot);
}

/*
 * The rule constraint is always true, yet parsing it anew costs a twentieth of a single-row
 * statement.
 */
static void
skip_rule_constraints(EState *estate)
{
	ListCell *cell;

	foreach (cell, estate->es_opened_result_relations)
	{
		ResultRelInfo *result = lfirst(cell);
		Relation rel = result->ri_RelationDesc;

		if (hm_is_table(rel) && rel->rd_rel->relchecks == 1 && hm_has_rule_constraint(rel) &&
			hm_table_has_key(hm_table_get(rel)))
			result->ri_CheckConstraintExprs =
				MemoryContextAllocZero(estate->es_query_cxt, sizeof(ExprState *));
	}
}

static void
on_start(QueryDesc *query, int flags)
{
	if (hm_batches_exist() && !IsInParallelMode())
		flush_for(query);
	if (hm_current_ddl() == NULL && !IsInParallelMode() && running == NULL &&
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
	hm_insist_on_bitmap_fetches(query);
}

#if PG_VERSION_NUM >= 180000
#define RUN_PARAMETERS ScanDirection direction, uint64 count
#define RUN_ARGUMENTS direction, count
#else
#define RUN_PARAMETERS ScanDirection direction, uint64 count, bool once
#define RUN_ARGUMENTS direction, count, once
#endif

static void
on_run(QueryDesc *query, RUN_PARAMETERS)
{
	Statement statement = {query, running};

	if (!writes(query))
	{
		(next_run != NULL ? next_run : standard_ExecutorRun)(query, RUN_ARGUMENTS);
		return;
	}
	running = &statement;
	PG_TRY();
	{
		(next_run != NULL ? next_run : standard_ExecutorRun)(query, RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		running = statement.outer;
	}
	PG_END_TRY();
}

/*
 * Batches are flushed before the AFTER triggers, and again for any WITH query that runs only
 * now.
 */
static void
finish_writing(QueryDesc *query)
{
	Statement statement = {query, running};

	running = &statement;
	PG_TRY();
	{
		hm_batches_at_statement_end(InvalidOid, query->estate->es_output_cid);
		(next_finish != NULL ? next_finish : standard_ExecutorFinish)(query);
		hm_batches_at_statement_end(InvalidOid, query->estate->es_output_cid);
	}
	PG_FINALLY();
	{
		running = statement.outer;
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
hm_statement_init(void)
{
	if (IsTransactionState())
		loaded_in_statement = GetCurrentStatementStartTimestamp();
	next_start = ExecutorStart_hook;
	ExecutorStart_hook = on_start;
	next_run = ExecutorRun_hook;
	ExecutorRun_hook = on_run;
	next_finish = ExecutorFinish_hook;
	ExecutorFinish_hook = on_finish;
}
