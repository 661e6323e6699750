/*
 * find_executor.c
 *	  Recognizing an executor by its memory context.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "statement/find_executor.h"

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
