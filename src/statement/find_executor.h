/*
 * find_executor.h
 *	  Finding a running executor that no hook has seen.
 */
#ifndef HM_FIND_EXECUTOR_H
#define HM_FIND_EXECUTOR_H

#include "executor/execdesc.h"

/*
 * The state of the executor that is writing with this command id and has called us, or NULL.  This
 * is for a statement during which the library was loaded, and which the hooks thus missed.
 */
extern EState *hm_find_calling_executor(CommandId cid);

#endif
