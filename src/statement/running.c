/*
 * running.c
 *	  Watching a query's writing nodes, and finding an executor that no hook has seen.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "statement/running.h"

/* ExecModifyTable(), which is not exported */
static ExecProcNodeMtd run_writing_node = NULL;
static ModifyTableState *innermost = NULL;

/* One node can read what another returns, so they nest. */
static TupleTableSlot *
run_watched_node(PlanState *node)
{
	ModifyTableState *outer = innermost;
	TupleTableSlot *volatile slot = NULL;

	innermost = castNode(ModifyTableState, node);
	PG_TRY();
	{
		slot = run_writing_node(node);
	}
	PG_FINALLY();
	{
		innermost = outer;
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

const ModifyTable *
hm_writing_node(const EState *estate)
{
	Plan *top = estate->es_plannedstmt->planTree;

	if (!estate->es_plannedstmt->hasModifyingCTE)
		return IsA(top, ModifyTable) ? (ModifyTable *) top : NULL;
	return innermost != NULL && innermost->ps.state == estate ? (ModifyTable *) innermost->ps.plan
															  : NULL;
}

/*
 * Nothing leads from the access method to the executor.  But it calls us in its own memory context
 * or a child of that, and its state is the first thing allocated there.  An executor made for the
 * purpose shows what such a context is called, and where in it that is.
 */
EState *
hm_find_calling_executor(CommandId cid)
{
	EState *sample = CreateExecutorState();
	const char *name = sample->es_query_cxt->name;
	ptrdiff_t offset = (char *) sample - (char *) sample->es_query_cxt;

	FreeExecutorState(sample);
	for (MemoryContext context = CurrentMemoryContext; context != NULL; context = context->parent)
	{
		EState *estate = (EState *) ((char *) context + offset);

		if (context->name == name && IsA(estate, EState) && estate->es_query_cxt == context &&
			estate->es_plannedstmt != NULL && estate->es_output_cid == cid)
			return estate;
	}
	return NULL;
}
