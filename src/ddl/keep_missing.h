/*
 * keep_missing.h
 *	  Keeping the missing columns of stored rows the same when a default or a name changes.
 */
#ifndef HM_DDL_KEEP_MISSING_H
#define HM_DDL_KEEP_MISSING_H

#include "nodes/pg_list.h"

#include "ddl/ddl.h"

/*
 * Before a column is renamed or a default is changed: remember the definitions of those tables
 * whose missing columns depend on it.  The caller has locked and folded them.
 */
extern void hm_remember_missing(HmDdl *ddl, List *relids, bool renaming);

/* After the command, scan each remembered table and correct its marks. */
extern void hm_keep_missing(HmDdl *ddl);

#endif
