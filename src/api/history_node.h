/*
 * history_node.h
 *	  The plan node that returns a history function's rows as they are read.
 */
#ifndef HM_HISTORY_NODE_H
#define HM_HISTORY_NODE_H

#include "nodes/extensible.h"

#include "api/history_call.h"

/* The function that an expression calls, if it is one of the four; else NULL. */
extern const HmHistoryFunction *hm_history_function_of(Node *expression);

/*
 * Make the node.  'columns' are the Vars of the function's result that it must supply, and 'names'
 * what the query calls all of them.  The caller sets the target list and the filter.
 */
extern CustomScan *hm_make_history_node(FuncExpr *call, List *columns, List *names, bool in_passes);

#endif
