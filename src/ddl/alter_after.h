/*
 * alter_after.h
 *	  After ALTER TABLE: the new rule, the partitions' access method and the marks.
 */
#ifndef HM_DDL_ALTER_AFTER_H
#define HM_DDL_ALTER_AFTER_H

#include "ddl/ddl.h"

/*
 * Convert partitions, apply the options, put back the rule constraints and marks that
 * hm_before_alter() set aside, and add the tables to ddl->to_check.  Relies on the locks that
 * hm_before_alter() took.
 */
extern void hm_after_alter(HmDdl *ddl);

#endif
