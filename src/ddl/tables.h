/*
 * tables.h
 *	  Finding the hudimerge tables that a command reaches.
 */
#ifndef HM_DDL_TABLES_H
#define HM_DDL_TABLES_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

#include "rule/types.h"

/*
 * These functions lock no table unless they are given a lock mode, so that DDL on other tables
 * waits for nothing that it would not have waited for anyway.  Without a lock an answer can go out
 * of date at once.  Lists are of OIDs unless a comment says otherwise.
 */

#define HM_ACCESS_METHOD "hudimerge"

/* Is this an ordinary table that uses hudimerge?  False if there is no such relation. */
extern bool hm_uses_access_method(Oid relid);

/* Is this a rule constraint?  Sets *relid to its table if the constraint exists, of any kind. */
extern bool hm_is_rule_constraint(Oid constraint, Oid *relid);

/* Is this a hudimerge table, or a partitioned table with a rule constraint? */
extern bool hm_has_rule(Oid relid);

/* The rule of a table that the caller has locked, in the current memory context */
extern HmRule *hm_read_rule(Oid relid);

/* Does the table have a rule constraint that it does not inherit? */
extern bool hm_has_own_rule_constraint(Oid relid);

/* Every ordinary table in the database that uses hudimerge, in OID order. */
extern List *hm_all_tables(void);

/* The tables that this one directly inherits from, or is a partition of. */
extern List *hm_parents(Oid relid);

/* Lock the tables in the order given.  Returns those that were not dropped meanwhile. */
extern List *hm_lock_tables(List *relids, LOCKMODE lockmode);

/*
 * Those of a relation and its descendants that have a rule, parents first.  If there is any and
 * 'lockmode' is not NoLock, the relation and all its descendants are locked.
 */
extern List *hm_family(Oid relid, LOCKMODE lockmode);

/* The ObjectAddresses of what depends directly on an object. */
extern List *hm_dependents(Oid catalog_id, Oid object);

/* hm_family() of each table that was created OF a composite type. */
extern List *hm_typed_tables(Oid type, LOCKMODE lockmode);

/*
 * The type and all types that contain it, at any depth.  Sets *users to the tables with a rule that
 * have a column of one of them, in OID order.
 */
extern List *hm_types_made_of(Oid type, List **users);

/* The *users of hm_types_made_of(), locked. */
extern List *hm_users_of_type(Oid type, LOCKMODE lockmode);

/* Is this a partition whose parent has a rule? */
extern bool hm_inherits_rule(Oid relid);

#endif
