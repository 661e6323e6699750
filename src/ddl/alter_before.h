/*
 * alter_before.h
 *	  Before ALTER TABLE, or ALTER TYPE on a composite, which reaches typed tables the same way.
 */
#ifndef HM_DDL_ALTER_BEFORE_H
#define HM_DDL_ALTER_BEFORE_H

#include "ddl/ddl.h"

/*
 * Lock the relation, take our options out of the statement, and prepare the tables that it reaches:
 * fold them, and set aside the marks and rule constraints that it would disturb.  Leaves an HmAlter
 * in ddl->state, unless there will be nothing to do afterwards.
 */
extern void hm_before_alter(HmDdl *ddl);

#endif
