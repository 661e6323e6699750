/*
 * errors.h
 *	  The errors that more than one kind of command raises.
 */
#ifndef HM_DDL_ERRORS_H
#define HM_DDL_ERRORS_H

#include "nodes/pg_list.h"

/* Raise an error, with a hint, if the WITH or SET list of a heap table has one of our options. */
extern void hm_refuse_options_on_heap(List *defelems, const char *table);

/* Raise the error for a materialized view USING hudimerge. */
extern void hm_refuse_materialized_view(void);

/* Raise the error for options given to a partition that inherits its rule. */
extern void hm_refuse_options_on_partition(const char *partition);

/* Raise the error for a partition that is not a hudimerge table, under a parent that is. */
extern void hm_refuse_other_partition(const char *partition, const char *parent);

/* Raise the error for dropping or renaming a rule constraint by name. */
extern void hm_refuse_to_touch_rule_constraint(Oid relid);

#endif
