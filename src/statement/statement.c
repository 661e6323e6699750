/*
 * statement.c
 *	  Telling records from other rows, and checking the rights that an upsert needs.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/hsearch.h"

#include "statement/find_executor.h"
#include "statement/insertion.h"
#include "statement/statement.h"
#include "statement/upsert_rights.h"
#include "table/cache.h"

/* The start of the client's statement during which the library was loaded */
static TimestampTz loaded_in_statement = 0;

/* ExecModifyTable(), which is not exported */
static ExecProcNodeMtd run_writing_node = NULL;

void
hm_statement_init(void)
{
	if (IsTransactionState())
		loaded_in_statement = GetCurrentStatementStartTimestamp();
}

void
hm_statement_enter(HmStatement *statement, QueryDesc *query)
{
	*statement = (HmStatement){query, hm_xact()->statement};
	hm_xact()->statement = statement;
}

void
hm_statement_leave(HmStatement *statement)
{
	Assert(hm_running_statement() == statement);
	hm_current_xact->statement = statement->outer;
}

/*
 * Run a ModifyTable node, noting it as the one that is writing.  One such node can read what
 * another returns, so these calls nest.
 */
static TupleTableSlot *
run_watched_node(PlanState *node)
{
	HmStatement *statement = hm_running_statement();
	ModifyTableState *outer = statement->writing_node;
	TupleTableSlot *volatile slot = NULL;

	statement->writing_node = castNode(ModifyTableState, node);
	PG_TRY();
	{
		slot = run_writing_node(node);
	}
	PG_FINALLY();
	{
		statement->writing_node = outer;
	}
	PG_END_TRY();
	return slot;
}

static void
watch(PlanState *node)
{
	if (node == NULL || !IsA(node, ModifyTableState))
		return;
	if (run_writing_node == NULL)
		run_writing_node = node->ExecProcNodeReal;
	if (node->ExecProcNodeReal == run_writing_node)
		ExecSetExecProcNode(node, run_watched_node);
}

void
hm_watch_writing_nodes(QueryDesc *query)
{
	ListCell *cell;

	if (!query->plannedstmt->hasModifyingCTE)
		return;
	watch(query->planstate);
	foreach (cell, query->estate->es_subplanstates)
		watch(lfirst(cell));
}

/* The node of a running query that is writing; NULL if it has several, and that is not known. */
static const ModifyTable *
writing_node(const EState *estate)
{
	const HmStatement *statement = hm_running_statement();
	Plan *top = estate->es_plannedstmt->planTree;

	if (!estate->es_plannedstmt->hasModifyingCTE)
		return IsA(top, ModifyTable) ? (ModifyTable *) top : NULL;
	if (statement == NULL || statement->query->estate != estate || statement->writing_node == NULL)
		return NULL;
	return (ModifyTable *) statement->writing_node->ps.plan;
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

/* The user whose rights apply to a range table entry.  Through a view, that is its owner. */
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

/* Check the upsert rights on each view through which the statement inserts into 'named'. */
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

/*
 * A sender for the statement's upserts into 'rel', or NULL if it has none.  Raises an error if the
 * user lacks the rights, or if the statement also has a MERGE into the table.
 */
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

/* Set up the statement's state for a table, at its first insertion there. */
static HmTarget *
add_target(HmStatement *statement, Relation rel, CommandId cid)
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

	MemoryContextSwitchTo(caller);
	return target;
}

static bool
is_running(CommandId cid)
{
	HmStatement *running = hm_running_statement();

	return running != NULL && running->query->estate->es_output_cid == cid;
}

HmTarget *
hm_statement_target(Relation rel, CommandId cid)
{
	HmStatement *running = hm_running_statement();
	HmTarget *target = NULL;

	if (!is_running(cid))
		return NULL;
	if (running->first.relid == RelationGetRelid(rel))
		return &running->first;
	if (running->others != NULL)
		target = hash_search(running->others, &RelationGetRelid(rel), HASH_FIND, NULL);
	return target != NULL ? target : add_target(running, rel, cid);
}

/*
 * Is the row being inserted a record? The statement has a node that sends records to the table.  If
 * the running node is unknown and an UPDATE could be moving a row here, this raises an error.
 */
static bool
is_upserting(const EState *estate, Relation rel)
{
	const ModifyTable *writing = writing_node(estate);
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
hm_statement_is_upserting(HmSender *sender, Relation rel)
{
	HmStatement *running = hm_running_statement();
	EState *estate = running->query->estate;
	const ModifyTable *node;

	if (!is_upserting(estate, rel))
		return false;
	node = writing_node(estate);
	if (node != sender->described_by && hm_rule_needs_description(sender->table->rule))
	{
		MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

		hm_describe_insert(sender, rel, estate, node,
						   running->writing_node != NULL
							   ? running->writing_node
							   : castNode(ModifyTableState, running->query->planstate));
		MemoryContextSwitchTo(caller);
	}
	return true;
}

bool
hm_statement_ignores_conflicts(void)
{
	HmStatement *running = hm_running_statement();
	const ModifyTable *writing = running != NULL ? writing_node(running->query->estate) : NULL;

	return writing != NULL && writing->onConflictAction == ONCONFLICT_NOTHING;
}

HmSender *
hm_sender_without_statement(Relation rel, CommandId cid)
{
	EState *estate = GetCurrentStatementStartTimestamp() == loaded_in_statement
						 ? hm_find_calling_executor(cid)
						 : NULL;
	HmSender *sender;
	Oid named;

	if (estate != NULL && writers_of(estate->es_plannedstmt, rel) != NIL)
	{
		List *nodes = writers_of(estate->es_plannedstmt, rel);

		sender = sender_for(estate->es_plannedstmt, rel, cid);
		if (sender == NULL || !is_upserting(estate, rel))
			return NULL;
		if (!hm_rule_needs_description(sender->table->rule))
			return sender;
		if (list_length(nodes) > 1)
			hm_report_loaded_late(rel, "cannot tell which part of the statement sends a record");
		hm_describe_insert(sender, rel, estate, linitial(nodes), NULL);
		return sender;
	}

	named = hm_find_upsert_rights(rel);
	sender = hm_sender_create(hm_table_get(rel), cid, hm_policy_create(rel, named, GetUserId()));
	if (hm_rule_needs_description(sender->table->rule))
		hm_describe_copy(sender, rel);
	return sender;
}

bool
hm_statement_can_skip_row(CommandId cid)
{
	HmStatement *running = hm_running_statement();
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
