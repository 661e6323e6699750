/*
 * check_table.h
 *	  Checking that a table, as a command has left it, can still follow its rule.
 */
#ifndef HM_DDL_CHECK_TABLE_H
#define HM_DDL_CHECK_TABLE_H

/*
 * Raise an error unless the table, as it now is, can follow its rule.  Then start or end its
 * history as the rule asks.  Does nothing if the table has no rule or has been dropped.  Takes
 * AccessShareLock and keeps it.  A command must be under way.
 */
extern void hm_check_table(Oid relid);

/*
 * If this is a partitioned table, raise an error unless every ordinary table below it uses
 * hudimerge.  Takes AccessShareLock on them.
 */
extern void hm_check_partitions(Oid relid);

#endif
