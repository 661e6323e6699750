/*
 * current_of.c
 *	  Finding that cursor in the running statement's plan.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/portal.h"

#include "statement/current_of.h"
#include "statement/statement.h"

typedef struct Search
{
	TableScanDesc scan;
	const Node *condition;
} Search;

static bool
find_condition(PlanState *node, void *arg)
{
	Search *search = arg;

	if (!IsA(node, TidScanState) || ((ScanState *) node)->ss_currentScanDesc != search->scan)
		return planstate_tree_walker(node, find_condition, search);
	search->condition = linitial(((TidScan *) node->plan)->tidquals);
	return true;
}

/* PL/pgSQL passes the name as a parameter, which the executor has just checked. */
static const char *
name_of_cursor(const CurrentOfExpr *clause, ParamListInfo parameters)
{
	ParamExternData workspace;
	const ParamExternData *name;

	if (clause->cursor_name != NULL)
		return clause->cursor_name;
	name = parameters->paramFetch != NULL
			   ? parameters->paramFetch(parameters, clause->cursor_param, false, &workspace)
			   : &parameters->params[clause->cursor_param - 1];
	return TextDatumGetCString(name->value);
}

Snapshot
hm_snapshot_of_cursor(TableScanDesc scan)
{
	const HmStatement *statement = hm_running_statement();
	Search search = {scan};
	Portal cursor;

	if (statement == NULL || !find_condition(statement->query->planstate, &search) ||
		!IsA(search.condition, CurrentOfExpr))
		return NULL;
	cursor = GetPortalByName(name_of_cursor((const CurrentOfExpr *) search.condition,
											statement->query->estate->es_param_list_info));
	return PortalIsValid(cursor) && cursor->queryDesc != NULL ? cursor->queryDesc->snapshot : NULL;
}
