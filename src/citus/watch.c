/*
 * watch.c
 *	  The hooks that start the carrying of marks.  README says what each operation looks like.
 *
 * Citus opens a table before it copies its rows, which loads this library.  So the hooks may have
 * missed the start of the statement, but they see its end.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_trigger.h"
#include "commands/copy.h"
#include "commands/extension.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "storage/proc.h"
#include "tcop/pquery.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "citus/carry.h"
#include "citus/forward.h"
#include "citus/move.h"
#include "citus/on_shard.h"
#include "citus/watch.h"
#include "ddl/tables.h"
#include "rule/constraint.h"
#include "table/xact.h"
#include "util/distributed.h"
#include "util/invalidation.h"

/* In units of deadlock_timeout */
#define PATIENCE_TO_PREPARE 5

/* What a transaction has yet to follow up.  The lists are in TopTransactionContext. */
typedef struct Watch
{
	/* New internal triggers.  Citus gives a table one just before it copies the rows to shards. */
	List *triggers;
	TimestampTz noted_in; /* the start of the client's statement that made them */
	List *inner_queries;  /* the QueryDescs that have started since, and not finished */

	CopyStmt *unchecked_copy; /* that was running when the library was loaded */

	bool catalogs_changed; /* since placements were last looked at */
	CommandId placed_up_to;
	bool is_carrying;
} Watch;

static Watch watch;

static object_access_hook_type next_object_access = NULL;
static planner_hook_type next_planner = NULL;
static ExecutorStart_hook_type next_start = NULL;
static ExecutorFinish_hook_type next_finish = NULL;
static ProcessUtility_hook_type next_utility = NULL;

/* The table that a trigger is on, if it exists and is Citus's own; else InvalidOid. */
static Oid
table_distributed_with(Oid trigger)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	Oid relid = InvalidOid;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple row;

	ScanKeyInit(&key, Anum_pg_trigger_oid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(trigger));
	scan = systable_beginscan(catalog, TriggerOidIndexId, true, NULL, 1, &key);
	row = systable_getnext(scan);
	if (row != NULL && strcmp(get_func_name(((Form_pg_trigger) GETSTRUCT(row))->tgfoid),
							  "citus_truncate_trigger") == 0)
		relid = ((Form_pg_trigger) GETSTRUCT(row))->tgrelid;
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relid;
}

/* Citus passes on a COPY with all columns listed. */
static void
check_copy(const CopyStmt *copy)
{
	Oid relid;
	Relation rel;

	if (!copy->is_from || copy->attlist == NIL)
		return;
	relid = RangeVarGetRelid(copy->relation, NoLock, true);
	if (!OidIsValid(relid) || !hm_is_sharded(relid))
		return;
	rel = relation_open(relid, AccessShareLock);
	if (hm_rule_of_table(rel)->partial_update == HM_PARTIAL_IGNORE_UNLISTED &&
		list_length(copy->attlist) < list_length(CopyGetAttnums(RelationGetDescr(rel), rel, NIL)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("COPY cannot leave columns of distributed table \"%s\" unlisted",
					   RelationGetRelationName(rel)),
				errdetail("Citus would send them to the shards as listed NULLs."),
				errhint("Use INSERT or hudimerge.upsert()."));
	relation_close(rel, NoLock);
}

/* The columns that an INSERT lists, offset as for rights. */
static const Bitmapset *
listed_columns(const Query *insert)
{
	RangeTblEntry *entry = rt_fetch(insert->resultRelation, insert->rtable);

#if PG_VERSION_NUM >= 160000
	return getRTEPermissionInfo(insert->rteperminfos, entry)->insertedCols;
#else
	return entry->insertedCols;
#endif
}

static int
compare_targets(const ListCell *a, const ListCell *b)
{
	return lfirst_node(TargetEntry, a)->resno - lfirst_node(TargetEntry, b)->resno;
}

/*
 * The rewriter drops a column that is given as DEFAULT and has none, so Citus would not list it for
 * the shard.  Put it back as NULL.
 */
static void
keep_listed_defaults(Query *query)
{
	Oid relid;
	Relation rel;
	ListCell *cell;

	foreach (cell, query->cteList)
		keep_listed_defaults(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery));
	if (query->commandType != CMD_INSERT)
		return;
	relid = rt_fetch(query->resultRelation, query->rtable)->relid;
	for (int member = -1; (member = bms_next_member(listed_columns(query), member)) >= 0;)
	{
		AttrNumber attnum = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);
		Form_pg_attribute column;

		if (get_tle_by_resno(query->targetList, attnum) != NULL || !hm_is_sharded(relid))
			continue;
		rel = relation_open(relid, AccessShareLock);
		column = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		if (!column->attgenerated &&
			hm_rule_of_table(rel)->partial_update == HM_PARTIAL_IGNORE_UNLISTED)
		{
			Const *null = makeNullConst(column->atttypid, column->atttypmod, column->attcollation);

			query->targetList = lappend(
				query->targetList,
				makeTargetEntry((Expr *) null, attnum, pstrdup(NameStr(column->attname)), false));
			list_sort(query->targetList, compare_targets);
		}
		relation_close(rel, NoLock);
	}
}

static PlannedStmt *
on_plan(Query *query, const char *sql, int options, ParamListInfo parameters)
{
	keep_listed_defaults(query);
	return (next_planner != NULL ? next_planner : standard_planner)(query, sql, options,
																	parameters);
}

static void
carry(List *triggers, bool placed)
{
	ListCell *cell;

	/* A worker gets its own empty copy of each distributed table, and of its placements. */
	if (!hm_is_coordinator())
		return;
	CommandCounterIncrement();
	PushActiveSnapshot(GetTransactionSnapshot());
	foreach (cell, triggers)
	{
		Oid relid = table_distributed_with(lfirst_oid(cell));

		if (OidIsValid(relid) && hm_is_sharded(relid))
			hm_carry_to_shards(relid);
	}
	if (placed && hm_carry_to_new_placements(watch.placed_up_to))
		watch.placed_up_to = GetCurrentCommandId(false);
	PopActiveSnapshot();
}

/* Do what is outstanding.  The caller knows that no copy of rows by Citus is under way. */
static void
follow_up(void)
{
	List *triggers = watch.triggers;
	bool placed;

	if (watch.is_carrying || !IsTransactionState() || creating_extension || IsInParallelMode())
		return;
	if (watch.unchecked_copy != NULL)
		check_copy(watch.unchecked_copy);
	watch.unchecked_copy = NULL;

	placed = watch.catalogs_changed && hm_may_have_placed_shards();
	watch.catalogs_changed = false;
	if (triggers == NIL && !placed)
		return;

	watch.is_carrying = true;
	PG_TRY();
	{
		carry(triggers, placed);
	}
	PG_CATCH();
	{
		/* A savepoint may undo this failure and not its cause, so leave all to be tried again. */
		watch.is_carrying = false;
		watch.catalogs_changed = true;
		PG_RE_THROW();
	}
	PG_END_TRY();
	watch.is_carrying = false;
	watch.triggers = watch.inner_queries = NIL;
}

static void
on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void *arg)
{
	if (next_object_access != NULL)
		next_object_access(access, catalog, object, column, arg);
	if (access == OAT_POST_CREATE && catalog == TriggerRelationId && !watch.is_carrying &&
		((ObjectAccessPostCreate *) arg)->is_internal)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		watch.triggers = lappend_oid(watch.triggers, object);
		watch.noted_in = GetCurrentStatementStartTimestamp();
		MemoryContextSwitchTo(caller);
	}

	/* The query that distributed a table can go on to truncate its local rows and marks. */
	if (access == OAT_TRUNCATE && watch.triggers != NIL && hm_is_sharded(object))
		follow_up();
}

/* Every change to a table's placements invalidates its relcache entry. */
static void
on_invalidation(Datum arg, Oid relid)
{
	watch.catalogs_changed = true;
}

static void
follow_up_earlier_statement(void)
{
	if (watch.triggers != NIL && watch.noted_in != GetCurrentStatementStartTimestamp())
		follow_up();
}

static void
on_start(QueryDesc *query, int flags)
{
	follow_up_earlier_statement();
	if (watch.triggers != NIL && !watch.is_carrying)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		watch.inner_queries = lappend(watch.inner_queries, query);
		MemoryContextSwitchTo(caller);
	}
	(next_start != NULL ? next_start : standard_ExecutorStart)(query, flags);
}

/* A query that began before the triggers were made is the one that called Citus's function. */
static void
on_finish(QueryDesc *query)
{
	(next_finish != NULL ? next_finish : standard_ExecutorFinish)(query);
	if (list_member_ptr(watch.inner_queries, query))
		watch.inner_queries = list_delete_ptr(watch.inner_queries, query);
	else
		follow_up();
}

/*
 * To change how a table is distributed, Citus makes another whose name ends in the hash of the
 * table's, copies the rows, and drops the table.
 */
static void
before_drop(const DropStmt *drop)
{
	Oid relid;
	Oid successor;
	const char *name;
	Relation rel;
	bool is_new;

	if (drop->removeType != OBJECT_TABLE || list_length(drop->objects) != 1)
		return;
	relid = RangeVarGetRelid(makeRangeVarFromNameList(linitial(drop->objects)), NoLock, true);
	name = get_rel_name(relid);
	if (name == NULL || !hm_has_rule(relid))
		return;
	successor = get_relname_relid(
		hm_name_with_number(name, hash_bytes((const unsigned char *) name, (int) strlen(name))),
		get_rel_namespace(relid));
	if (!OidIsValid(successor) || !hm_has_rule(successor))
		return;
	rel = relation_open(successor, AccessShareLock);
	is_new = rel->rd_createSubid != InvalidSubTransactionId;
	relation_close(rel, NoLock);
	if (!is_new)
		return;

	/* If that was distributed, it must not be cleared later. */
	follow_up();
	hm_carry_to_successor(relid, successor);
}

/* To make a local table its own shard, Citus renames it and its constraints. */
static void
before_rename(const RenameStmt *rename)
{
	const char *prefix = HM_RULE_CONSTRAINT_NAME "_";

	if (rename->renameType == OBJECT_TABCONSTRAINT &&
		strcmp(rename->subname, HM_RULE_CONSTRAINT_NAME) == 0 &&
		strncmp(rename->newname, prefix, strlen(prefix)) == 0 &&
		hm_has_rule(RangeVarGetRelid(rename->relation, NoLock, true)))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a hudimerge table cannot be added to Citus's metadata as a local table"),
				errdetail("Citus does that for create_distributed_table_concurrently(), and for a "
						  "foreign key between a local table and a reference table."),
				errhint("Use create_distributed_table() or create_reference_table()."));
}

/* A command can distribute a table too, as ATTACH PARTITION does. */
static void
on_utility(PlannedStmt *planned, const char *sql, bool read_only_tree,
		   ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
		   DestReceiver *dest, QueryCompletion *completion)
{
	Node *statement = planned->utilityStmt;
	bool is_outermost;

	follow_up_earlier_statement();
	is_outermost = watch.triggers == NIL;
	if (IsA(statement, CopyStmt))
		check_copy((CopyStmt *) statement);
	else if (IsA(statement, DropStmt) && context == PROCESS_UTILITY_QUERY)
		before_drop((DropStmt *) statement);
	else if (IsA(statement, RenameStmt) && context == PROCESS_UTILITY_QUERY)
		before_rename((RenameStmt *) statement);

	(next_utility != NULL ? next_utility : standard_ProcessUtility)(
		planned, sql, read_only_tree, context, parameters, environment, dest, completion);
	if (is_outermost && watch.triggers != NIL)
		follow_up();
}

/*
 * A transaction that cannot leave its records pending folds them as it is prepared, and may wait
 * for the rows of one that is prepared already.  That one may be waiting for this on another node.
 * Citus's deadlock detection does not see prepared transactions, so give the wait an end.
 */
static void
limit_waits_to_prepare(void)
{
	const char *prefix = "citus_internal";

	if (LockTimeout == 0 && hm_current_xact != NULL &&
		strncmp(application_name, prefix, strlen(prefix)) == 0)
		(void) set_config_option(
			"lock_timeout",
			psprintf("%d", (int) Min((int64) DeadlockTimeout * PATIENCE_TO_PREPARE, INT_MAX)),
			PGC_USERSET, PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

static void
on_transaction(XactEvent event, void *arg)
{
	if (event == XACT_EVENT_PRE_PREPARE)
		limit_waits_to_prepare();
	if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)
		follow_up();
	else
		watch = (Watch){0};
}

/* The hook has missed the statement that loads the library.  A COPY is checked afterwards. */
static void
note_running_copy(void)
{
	Node *statement;

	if (!IsTransactionState() || ActivePortal == NULL || ActivePortal->stmts == NIL)
		return;
	statement = linitial_node(PlannedStmt, ActivePortal->stmts)->utilityStmt;
	if (statement != NULL && IsA(statement, CopyStmt))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

		watch.unchecked_copy = copyObjectImpl(statement);
		MemoryContextSwitchTo(caller);
	}
}

void
hm_citus_init(void)
{
	/* Citus can only be preloaded, and only before any other library. */
	if (GetConfigOption("citus.version", true, false) == NULL)
		return;

	hm_install_shard_planner();
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
	next_planner = planner_hook;
	planner_hook = on_plan;
	next_start = ExecutorStart_hook;
	ExecutorStart_hook = on_start;
	next_finish = ExecutorFinish_hook;
	ExecutorFinish_hook = on_finish;
	next_utility = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
	hm_on_relcache_invalidation(on_invalidation);
	RegisterXactCallback(on_transaction, NULL);
	watch.catalogs_changed = true;
	note_running_copy();
}
