/*
 * running.h
 *	  Finding out which part of which statement has called the access method.
 */
#ifndef HM_RUNNING_H
#define HM_RUNNING_H

#include "executor/execdesc.h"

/* Make a started query's writing nodes say when they run, if it has more than one. */
extern void hm_watch_writing_nodes(QueryDesc *query);

/* The node of a running query that is writing; NULL if it has several, and that is not known. */
extern const ModifyTable *hm_writing_node(const EState *estate);

/*
 * The state of the executor that is writing with this command id and has called us, or NULL.  This
 * is for a statement during which the library was loaded, and which the hooks thus missed.
 */
extern EState *hm_find_calling_executor(CommandId cid);

#endif
