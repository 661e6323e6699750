/*
 * inherit.h
 *	  Partitions and inheritance.
 */
#ifndef HM_DDL_INHERIT_H
#define HM_DDL_INHERIT_H

#include "nodes/parsenodes.h"

#include "ddl/ddl.h"

/*
 * Before ATTACH PARTITION, with the parent locked.  Folds the new partition under
 * AccessExclusiveLock, since it takes on its parent's indexes, triggers, foreign keys and
 * publications.  If the parent has a rule, a heap is converted and given that rule, and another
 * rule is an error.
 */
extern void hm_before_attach(HmDdl *ddl, Oid parent, RangeVar *partition);

/*
 * Before a table gets a plain inheritance child: make its rule constraint NO INHERIT.  Until then
 * the constraint is inheritable, so that the table can be attached as a partition.  Checks
 * ownership; changing the constraint takes AccessExclusiveLock.
 */
extern void hm_before_inherit(RangeVar *name);

#endif
