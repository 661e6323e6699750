/*
 * history.h
 *	  Which commands start, end and restart a history.
 */
#ifndef HM_DDL_HISTORY_H
#define HM_DDL_HISTORY_H

#include "nodes/parsenodes.h"
#include "utils/relcache.h"

#include "ddl/ddl.h"
#include "rule/rule.h"

/* Start or end the table's history as its rule asks.  A command must be under way. */
extern void hm_follow_history_option(Relation rel, const HmRule *rule);

/*
 * End a table's history if ALTER TABLE took its rule, changed its key or converted its values.  If
 * the rule still asks for a history, hm_check_table() then starts a new one.
 */
extern void hm_history_after_alter(const HmDdl *ddl, const HmRule *old_rule);

/*
 * Tell the histories of 'parent' and its ancestors that the locked tables of 'family' are joining.
 * Raises an error if that would invalidate a savepoint.
 */
extern void hm_history_before_attach(Oid parent, List *family);

/*
 * Restart the histories of a partitioned table and its ancestors, or raise an error if that would
 * invalidate a savepoint.  This is done before the command, because DETACH CONCURRENTLY hides the
 * partition in a transaction of its own.
 */
extern void hm_history_before_detach(RangeVar *parent);

#endif
