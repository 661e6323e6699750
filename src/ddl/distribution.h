/*
 * distribution.h
 *	  The rules that a table can have once Citus has distributed it.
 */
#ifndef HM_DDL_DISTRIBUTION_H
#define HM_DDL_DISTRIBUTION_H

#include "utils/relcache.h"

#include "rule/types.h"

/* Raise an error if the table is distributed, and its shards could not keep to this rule. */
extern void hm_check_distribution(Relation rel, const HmRule *rule);

#endif
