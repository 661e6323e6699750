/*
 * find_executor.h
 *	  Finding a running executor that no hook has seen.
 */
#ifndef HM_FIND_EXECUTOR_H
#define HM_FIND_EXECUTOR_H

#include "executor/execdesc.h"

#include "compat.h"

/*
 * The state of the executor that is writing with this command id and has called us, or NULL.  This
 * is for a statement during which the library was loaded, and which the hooks thus missed.
 */
extern EState *hm_find_calling_executor(CommandId cid);

/* The same for COPY and logical replication: the nearest that writes to the table. */
extern EState *hm_find_executor_without_plan(Relation rel);

/* An executor's ResultRelInfos for a table */
extern List *hm_results_of(EState *estate, Relation rel);

/* For what cannot be done in such a statement. */
extern HM_NORETURN void hm_report_loaded_late(Relation rel, const char *problem);

#endif
