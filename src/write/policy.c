/*
 * policy.c
 *	  Evaluating row security policies outside the statement that they were not planned into.
 *
 * A policy may have subqueries, so each check is a small query of its own, with the row as its
 * parameter.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tupconvert.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "rewrite/rowsecurity.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "write/policy.h"

typedef enum Check
{
	CHECK_VISIBLE_ROW,
	CHECK_UPDATED_ROW,
	CHECK_DELETED_ROW,
	CHECK_NEW_VERSION,
	CHECK_NEW_ROW,
	NUM_CHECKS
} Check;

static const CmdType commands[NUM_CHECKS] = {
	[CHECK_VISIBLE_ROW] = CMD_SELECT, [CHECK_UPDATED_ROW] = CMD_UPDATE,
	[CHECK_DELETED_ROW] = CMD_DELETE, [CHECK_NEW_VERSION] = CMD_UPDATE,
	[CHECK_NEW_ROW] = CMD_INSERT,
};

struct HmPolicy
{
	MemoryContext context;
	Oid named;
	Oid user;
	Oid row_type;
	TupleDesc desc;			 /* of the named table */
	TupleConversionMap *map; /* from a partition's, or NULL */
	PlannedStmt *plans[NUM_CHECKS];
};

HmPolicy *
hm_policy_create(Relation rel, Oid named, Oid user)
{
	HmPolicy *policy;
	Relation named_rel;

	if (check_enable_rls(named, user, false) != RLS_ENABLED)
		return NULL;
	named_rel = table_open(named, AccessShareLock);
	policy = palloc0(sizeof(HmPolicy));
	policy->context = CurrentMemoryContext;
	policy->named = named;
	policy->user = user;
	policy->row_type = named_rel->rd_rel->reltype;
	policy->desc = CreateTupleDescCopyConstr(RelationGetDescr(named_rel));
	policy->map =
		convert_tuples_by_name(CreateTupleDescCopyConstr(RelationGetDescr(rel)), policy->desc);
	table_close(named_rel, NoLock);
	return policy;
}

HmPolicy *
hm_policy_in_partition(const HmPolicy *policy, Relation rel)
{
	return hm_policy_create(rel, policy->named, policy->user);
}

/* What the rewriter would add to a statement of this kind on the table. */
static List *
conditions_for(HmPolicy *policy, Check check)
{
	ParseState *pstate = make_parsestate(NULL);
	Relation rel = table_open(policy->named, NoLock);
	ParseNamespaceItem *item =
		addRangeTableEntryForRelation(pstate, rel, AccessShareLock, NULL, false, false);
	Query *query = makeNode(Query);
	List *on_old_row;
	List *on_new_row;
	List *conditions = NIL;
	bool applies;
	bool has_subqueries;
	ListCell *cell;

	query->commandType = commands[check];
	query->resultRelation = check == CHECK_VISIBLE_ROW ? 0 : 1;
	query->rtable = pstate->p_rtable;

	/* Like ON CONFLICT DO UPDATE, an upsert reads the row that it replaces. */
#if PG_VERSION_NUM >= 160000
	query->rteperminfos = pstate->p_rteperminfos;
	item->p_perminfo->checkAsUser = policy->user;
	item->p_perminfo->requiredPerms = check == CHECK_NEW_ROW ? ACL_INSERT : ACL_SELECT;
#else
	item->p_rte->checkAsUser = policy->user;
	item->p_rte->requiredPerms = check == CHECK_NEW_ROW ? ACL_INSERT : ACL_SELECT;
#endif
	get_row_security_policies(query, item->p_rte, 1, &on_old_row, &on_new_row, &applies,
							  &has_subqueries);
	if (check != CHECK_NEW_VERSION && check != CHECK_NEW_ROW)
		conditions = on_old_row;
	else
		foreach (cell, on_new_row)
			conditions = lappend(conditions, lfirst_node(WithCheckOption, cell)->qual);

#if PG_VERSION_NUM >= 180000
	conditions = (List *) expand_generated_columns_in_expr((Node *) conditions, rel, 1);
#endif
	table_close(rel, NoLock);
	return conditions;
}

/* Replace a reference to the table's row or column with the same of parameter $1. */
static Node *
refer_to_parameter(Var *var, replace_rte_variables_context *context)
{
	HmPolicy *policy = context->callback_arg;
	Param *row = makeNode(Param);
	FieldSelect *column;

	row->paramkind = PARAM_EXTERN;
	row->paramid = 1;
	row->paramtype = policy->row_type;
	row->paramtypmod = -1;
	row->location = -1;
	if (var->varattno == InvalidAttrNumber)
		return (Node *) row;
	if (var->varattno < 0)
		ereport(ERROR,
				(errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				 errmsg("hudimerge cannot check a row security policy that uses a system column")));

	column = makeNode(FieldSelect);
	column->arg = (Expr *) row;
	column->fieldnum = var->varattno;
	column->resulttype = var->vartype;
	column->resulttypmod = var->vartypmod;
	column->resultcollid = var->varcollid;
	return (Node *) column;
}

/* Plan "SELECT WHERE <conditions>", which returns a row if $1 passes the check. */
static PlannedStmt *
plan_check(HmPolicy *policy, Check check)
{
	Node *condition = (Node *) make_ands_explicit(conditions_for(policy, check));
	Query *query = makeNode(Query);

	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->hasSubLinks = checkExprHasSubLink(condition);
	condition =
		replace_rte_variables(condition, 1, 0, refer_to_parameter, policy, &query->hasSubLinks);
	query->jointree = makeFromExpr(NIL, condition);
	AcquireRewriteLocks(query, true, false);
	return pg_plan_query(linitial_node(Query, QueryRewrite(query)), "", 0, NULL);
}

/* Run a check under the active snapshot, planning it on first use. */
static bool
passes(HmPolicy *policy, Check check, HeapTuple row)
{
	ParamListInfo parameters = makeParamList(1);
	QueryDesc *query;
	bool passed;

	if (policy->plans[check] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(policy->context);

		policy->plans[check] = plan_check(policy, check);
		MemoryContextSwitchTo(caller);
	}
	if (policy->map != NULL)
		row = execute_attr_map_tuple(row, policy->map);
	parameters->params[0] = (ParamExternData){.value = heap_copy_tuple_as_datum(row, policy->desc),
											  .ptype = policy->row_type};

	query = CreateQueryDesc(policy->plans[check], "", GetActiveSnapshot(), InvalidSnapshot,
							None_Receiver, parameters, NULL, 0);
	ExecutorStart(query, 0);
	hm_executor_run(query);
	passed = query->estate->es_processed > 0;
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	return passed;
}

bool
hm_policy_shows_row(HmPolicy *policy, HeapTuple row)
{
	return passes(policy, CHECK_VISIBLE_ROW, row);
}

void
hm_policy_check_old_row(HmPolicy *policy, HeapTuple row, bool is_delete)
{
	if (!passes(policy, is_delete ? CHECK_DELETED_ROW : CHECK_UPDATED_ROW, row))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("new row violates row-level security policy (USING expression) for "
							   "table \"%s\"",
							   get_rel_name(policy->named))));
}

void
hm_policy_check_new_row(HmPolicy *policy, HeapTuple old, HeapTuple row)
{
	if (row == NULL)
		hm_policy_check_old_row(policy, old, true);
	else if (!passes(policy, old != NULL ? CHECK_NEW_VERSION : CHECK_NEW_ROW, row))
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("new row violates row-level security policy for table \"%s\"",
							   get_rel_name(policy->named))));
}
