/*
 * find_executor.c
 *	  Recognizing an executor by its memory context.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "utils/rel.h"

#include "statement/find_executor.h"

/*
 * Nothing leads from the access method to the executor.  But it calls us in its own memory context
 * or a child of that, and its state is the first thing allocated there.  An executor made for the
 * purpose shows what such a context is called, and where in it that is.
 */
static EState *
executor_in(MemoryContext context)
{
	static const char *name = NULL;
	static ptrdiff_t offset;
	EState *estate;

	if (name == NULL)
	{
		EState *sample = CreateExecutorState();

		name = sample->es_query_cxt->name;
		offset = (char *) sample - (char *) sample->es_query_cxt;
		FreeExecutorState(sample);
	}
	if (context->name != name)
		return NULL;
	estate = (EState *) ((char *) context + offset);
	return IsA(estate, EState) && estate->es_query_cxt == context ? estate : NULL;
}

EState *
hm_find_calling_executor(CommandId cid)
{
	for (MemoryContext context = CurrentMemoryContext; context != NULL; context = context->parent)
	{
		EState *estate = executor_in(context);

		if (estate != NULL && estate->es_plannedstmt != NULL && estate->es_output_cid == cid)
			return estate;
	}
	return NULL;
}

List *
hm_results_of(EState *estate, Relation rel)
{
	List *results = list_concat_copy(estate->es_opened_result_relations,
									 estate->es_tuple_routing_result_relations);
	ListCell *cell;

	foreach (cell, results)
		if (((ResultRelInfo *) lfirst(cell))->ri_RelationDesc != rel)
			results = foreach_delete_current(results, cell);
	return results;
}

/* These call us in the context that they made their executor in, whose newest child comes first. */
EState *
hm_find_executor_without_plan(Relation rel)
{
	for (MemoryContext context = CurrentMemoryContext; context != NULL; context = context->parent)
		for (MemoryContext child = context->firstchild; child != NULL; child = child->nextchild)
		{
			EState *estate = executor_in(child);

			if (estate != NULL && estate->es_plannedstmt == NULL &&
				hm_results_of(estate, rel) != NIL)
				return estate;
		}
	return NULL;
}

void
hm_report_loaded_late(Relation rel, const char *problem)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s of table \"%s\"", problem, RelationGetRelationName(rel)),
			errdetail("hudimerge was loaded only after the statement had begun."),
			errhint("Run the statement again."));
}
