/*
 * parallel_agg.c
 *	  Letting merge_agg() run in parallel where its rule allows.
 *
 * Whether a call is parallel safe depends on its options, but the catalog has one answer for each
 * function.  So merge_agg() is declared unsafe, and before a query is planned, the calls that
 * qualify are changed to parallel_merge_agg().  If the library is not yet loaded, the plan is
 * serial.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "merge/condense.h"
#include "staging/parallel_agg.h"
#include "staging/record_buffer.h"
#include "util/attempt.h"
#include "util/setting.h"

/* The state of the walk over a query */
typedef struct Walk
{
	Query *query; /* the innermost */
	ParamListInfo parameters;
} Walk;

/* A call whose options are known, and its rule once that is made */
typedef struct Call
{
	Jsonb *options;
	TupleDesc desc;
	Oid relid;
	HmRule *rule;
} Call;

static planner_hook_type next_planner;

/*
 * The OID of parallel_merge_agg() if this is a call of merge_agg(), and the user may run both.  The
 * catalog of release 1.0 has none.
 */
static Oid
parallel_twin(const Aggref *aggregate)
{
	Oid function = aggregate->aggfnoid;
	const char *name;
	Oid schema;
	Oid twin;

	if (function < FirstNormalObjectId || list_length(aggregate->aggargtypes) != 2 ||
		lsecond_oid(aggregate->aggargtypes) != JSONBOID)
		return InvalidOid;
	name = get_func_name(function);
	schema = get_func_namespace(function);
	if (name == NULL || strcmp(name, "merge_agg") != 0 ||
		strcmp(get_namespace_name(schema), "hudimerge") != 0)
		return InvalidOid;

	twin = GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum("parallel_merge_agg"),
						   PointerGetDatum(buildoidvector((Oid[]){ANYELEMENTOID, JSONBOID}, 2)),
						   ObjectIdGetDatum(schema));
	return OidIsValid(twin) && hm_function_aclcheck(function, GetUserId()) == ACLCHECK_OK &&
				   hm_function_aclcheck(twin, GetUserId()) == ACLCHECK_OK
			   ? twin
			   : InvalidOid;
}

/* The options, if they are a constant or a parameter that this plan takes as one; else NULL. */
static Jsonb *
constant_options(Node *argument, ParamListInfo parameters)
{
	if (IsA(argument, Param))
	{
		PlannerGlobal global = {.type = T_PlannerGlobal, .boundParams = parameters};
		PlannerInfo root = {.type = T_PlannerInfo, .glob = &global};

		argument = eval_const_expressions(&root, argument);
	}
	if (!IsA(argument, Const) || castNode(Const, argument)->constisnull)
		return NULL;
	return DatumGetJsonbP(castNode(Const, argument)->constvalue);
}

/* The columns of the rows to merge.  NULL if they are not known before the query runs. */
static TupleDesc
row_desc(Node *row, const Query *query)
{
	const Var *var = (const Var *) row;
	List *names;
	List *columns;
	TupleDesc desc;
	ListCell *cell;

	if (!IsA(row, Var) || var->vartype != RECORDOID)
		return get_expr_result_tupdesc(row, true);
	if (var->varattno != InvalidAttrNumber || var->varlevelsup != 0)
		return NULL;

	expandRTE(rt_fetch(var->varno, query->rtable), var->varno, 0,
#if PG_VERSION_NUM >= 180000
			  VAR_RETURNING_DEFAULT,
#endif
			  -1, false, &names, &columns);
	desc = CreateTemplateTupleDesc(list_length(columns));
	foreach (cell, columns)
	{
		int i = foreach_current_index(cell);
		Node *column = lfirst(cell);

		TupleDescInitEntry(desc, (AttrNumber) (i + 1), strVal(list_nth(names, i)), exprType(column),
						   exprTypmod(column), 0);
		TupleDescInitEntryCollation(desc, (AttrNumber) (i + 1), exprCollation(column));
	}
	return desc;
}

/* Make a Call's rule.  The execution gives the notices about its options. */
static void
make_rule(void *arg)
{
	Call *call = arg;
	int level = NewGUCNestLevel();

	hm_set_for_now("client_min_messages", "warning");
	call->rule = hm_rule_from_options(call->options, call->desc, call->relid);
	AtEOXact_GUC(true, level);
}

/*
 * The rule of a call, or NULL if that is not known yet or the options are bad.  Those are an error
 * only once there is a row to merge.
 */
static const HmRule *
rule_of_call(const Aggref *aggregate, const Walk *walk)
{
	Node *row = (Node *) linitial_node(TargetEntry, aggregate->args)->expr;
	Node *options = (Node *) lsecond_node(TargetEntry, aggregate->args)->expr;
	Call call = {constant_options(options, walk->parameters)};
	ErrorData *error;

	if (call.options == NULL || get_typtype(exprType(row)) == TYPTYPE_DOMAIN ||
		(call.desc = row_desc(row, walk->query)) == NULL)
		return NULL;
	call.relid = get_typ_typrelid(exprType(row));

	error = hm_attempt(make_rule, &call);
	if (error != NULL && (ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_OPERATOR_INTERVENTION ||
						  ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_TRANSACTION_ROLLBACK ||
						  error->sqlerrcode == ERRCODE_LOCK_NOT_AVAILABLE))
		ReThrowError(error);
	return error == NULL ? call.rule : NULL;
}

static bool
is_parallel_unsafe(Oid function, void *unused)
{
	return func_parallel(function) != PROPARALLEL_SAFE;
}

static bool
calls_unsafe_function(Node *node, void *unused)
{
	return node != NULL && (check_functions_in_node(node, is_parallel_unsafe, NULL) ||
							expression_tree_walker(node, calls_unsafe_function, NULL));
}

/*
 * May a worker run all that the rule calls?  As in PostgreSQL's planner, a domain's constraints
 * count as unsafe, and comparisons and input functions as safe.
 */
static bool
is_safe_in_workers(const HmRule *rule)
{
	const TupleConstr *constraints = rule->desc->constr;

	if (rule->mode == HM_CUSTOM)
		return false;
	for (int i = 0; i < rule->desc->natts; i++)
	{
		Oid type = TupleDescAttr(rule->desc, i)->atttypid;

		if (hm_rule_combines(rule, (AttrNumber) (i + 1)) &&
			(DomainHasConstraints(type) ||
			 (rule->column_merge[i] == HM_COLUMN_SUM &&
			  is_parallel_unsafe(get_opcode(hm_sum_operator(type)), NULL))))
			return false;
	}

	/* Only immutable defaults are evaluated. */
	if (constraints != NULL &&
		(rule->partial_update == HM_PARTIAL_IGNORE_DEFAULTS || rule->column_group != NULL))
		for (int i = 0; i < constraints->num_defval; i++)
		{
			Node *value = stringToNode(constraints->defval[i].adbin);

			if (!contain_mutable_functions(value) && calls_unsafe_function(value, NULL))
				return false;
		}
	return true;
}

/*
 * Is the result the same, ties apart, however the rows are shared out?  With an arrival column, a
 * partial state must also be small: it is one value, and cannot spill.
 */
static bool
allows_any_order(const HmRule *rule)
{
	if (rule->arrival_column == InvalidAttrNumber)
		return rule->mode == HM_EVENT_TIME && rule->insert_only == NULL;
	return rule->column_merge != NULL ? hm_may_condense(rule) : hm_may_precombine_any_records(rule);
}

/* An aggregate with ORDER BY is never split, but the plan below it can be parallel. */
static void
consider_aggregate(Aggref *aggregate, const Walk *walk)
{
	Oid twin = parallel_twin(aggregate);
	const HmRule *rule = OidIsValid(twin) ? rule_of_call(aggregate, walk) : NULL;

	if (rule != NULL && is_safe_in_workers(rule) &&
		(aggregate->aggorder != NIL || allows_any_order(rule)))
		aggregate->aggfnoid = twin;
}

/* Could there be an aggregate in the query or below it?  This spares most queries the walk. */
static bool
may_aggregate(const Query *query)
{
	ListCell *cell;

	if (query->hasAggs || query->hasSubLinks || query->cteList != NIL)
		return true;
	foreach (cell, query->rtable)
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			return true;
	return false;
}

static bool
find_aggregates(Node *node, void *arg)
{
	Walk *walk = arg;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
	{
		Walk inner = {(Query *) node, walk->parameters};

		return may_aggregate(inner.query) &&
			   query_tree_walker(inner.query, find_aggregates, &inner, QTW_IGNORE_JOINALIASES);
	}
	if (IsA(node, Aggref))
		consider_aggregate((Aggref *) node, walk);
	return expression_tree_walker(node, find_aggregates, walk);
}

static PlannedStmt *
plan_query(Query *query, const char *text, int options, ParamListInfo parameters)
{
	if ((options & CURSOR_OPT_PARALLEL_OK) && query->commandType == CMD_SELECT &&
		max_parallel_workers_per_gather > 0 && !IsInParallelMode())
		(void) find_aggregates((Node *) query, &(Walk){NULL, parameters});
	return (next_planner != NULL ? next_planner : standard_planner)(query, text, options,
																	parameters);
}

void
hm_parallel_agg_init(void)
{
	next_planner = planner_hook;
	planner_hook = plan_query;
}
