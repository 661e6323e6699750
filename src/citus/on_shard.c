/*
 * on_shard.c
 *	  Replacing a statement that calls on_shard() with the query that it carries.
 *
 * The statement is one of these, once Citus has put a shard in the table's place:
 *
 *		SELECT hudimerge.on_shard(column, query, arguments) FROM shard ...
 *		DELETE FROM shard ... RETURNING hudimerge.on_shard(column, query, arguments)
 *
 * The query runs as the same user, and has its rights checked as any other.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "citus/on_shard.h"
#include "util/distributed.h"
#include "util/setting.h"

static planner_hook_type next_planner = NULL;

static bool
is_constant(Node *node)
{
	return IsA(node, Const) && !castNode(Const, node)->constisnull;
}

/* The call of on_shard() that is a statement's only output, or NULL. */
static FuncExpr *
find_call(const Query *query)
{
	List *outputs = query->commandType == CMD_SELECT ? query->targetList : query->returningList;
	FuncExpr *call;

	if (list_length(outputs) != 1 || !IsA(linitial_node(TargetEntry, outputs)->expr, FuncExpr))
		return NULL;
	call = (FuncExpr *) linitial_node(TargetEntry, outputs)->expr;
	if (list_length(call->args) != 3 || !IsA(linitial(call->args), Var) ||
		!is_constant(lsecond(call->args)) || !is_constant(lthird(call->args)) ||
		strcmp(get_func_name(call->funcid), "on_shard") != 0 ||
		strcmp(get_namespace_name(get_func_namespace(call->funcid)), "hudimerge") != 0)
		return NULL;
	return call;
}

static Const *
text_constant(Datum value)
{
	return makeConst(TEXTOID, -1, InvalidOid, -1, value, false, false);
}

/* What format() makes of the call's query, with the shard's name and then the arguments. */
static char *
query_for_shard(const FuncExpr *call, Oid shard)
{
	const char *name = quote_qualified_identifier(get_namespace_name(get_rel_namespace(shard)),
												  get_rel_name(shard));
	List *arguments = list_make2(text_constant(lsecond_node(Const, call->args)->constvalue),
								 text_constant(CStringGetTextDatum(name)));
	Expr *format;
	Datum *given;
	int count;

	deconstruct_array(DatumGetArrayTypeP(lthird_node(Const, call->args)->constvalue), TEXTOID, -1,
					  false, TYPALIGN_INT, &given, NULL, &count);
	if (count > FUNC_MAX_ARGS - 2)
		ereport(ERROR, errcode(ERRCODE_TOO_MANY_ARGUMENTS),
				errmsg("too many arguments for a shard's query"));
	for (int i = 0; i < count; i++)
		arguments = lappend(arguments, text_constant(given[i]));
	format = (Expr *) makeFuncExpr(F_FORMAT_TEXT_ANY, TEXTOID, arguments, InvalidOid, InvalidOid,
								   COERCE_EXPLICIT_CALL);
	format = evaluate_expr(format, TEXTOID, -1, InvalidOid);
	return TextDatumGetCString(castNode(Const, format)->constvalue);
}

/* Its first row is NULL, by which the caller knows that the shard has answered. */
static Query *
replacement(const FuncExpr *call, Oid shard)
{
	char *sql = psprintf("SELECT NULL::text UNION ALL "
						 "SELECT coalesce(answer::text, '') FROM (%s) AS shard(answer)",
						 query_for_shard(call, shard));
	int level = NewGUCNestLevel();
	Query *query = NULL;
	List *parsed;

	hm_set_for_now("search_path", "pg_catalog, pg_temp");
	parsed = pg_parse_query(sql);
	if (list_length(parsed) == 1)
		query = linitial(pg_analyze_and_rewrite_fixedparams(linitial(parsed), sql, NULL, 0, NULL));
	if (query == NULL ||
		exprType((Node *) linitial_node(TargetEntry, query->targetList)->expr) != TEXTOID)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR), errmsg("a shard's query must be one SELECT"));
	AtEOXact_GUC(true, level);
	return query;
}

/* This runs before Citus's planner, which gets the statement while it names a distributed table. */
static PlannedStmt *
plan(Query *query, const char *sql, int options, ParamListInfo parameters)
{
	FuncExpr *call = find_call(query);

	if (call != NULL)
	{
		RangeTblEntry *table = rt_fetch(linitial_node(Var, call->args)->varno, query->rtable);

		if (table->rtekind == RTE_RELATION && !hm_is_distributed(table->relid))
			query = replacement(call, table->relid);
	}
	return (next_planner != NULL ? next_planner : standard_planner)(query, sql, options,
																	parameters);
}

void
hm_install_shard_planner(void)
{
	next_planner = planner_hook;
	planner_hook = plan;
}

PG_FUNCTION_INFO_V1(hm_sql_shard_query_in);

/* Being called, it has loaded the library in time for the statement's planning. */
Datum
hm_sql_shard_query_in(PG_FUNCTION_ARGS)
{
	PG_RETURN_TEXT_P(cstring_to_text(PG_GETARG_CSTRING(0)));
}

PG_FUNCTION_INFO_V1(hm_sql_on_shard);

/* Reached only if the statement was not replaced, so the error undoes its DELETE. */
Datum
hm_sql_on_shard(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("this function is only for the statements that hudimerge sends to shards"));
}
