/*
 * owner_call.c
 *	  Rights, locks and triggers for restore(), revert(), forget() and savepoints.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/rls.h"

#include "api/instant.h"
#include "api/named_table.h"
#include "api/owner_call.h"
#include "citus/forward.h"
#include "rule/find_key.h"
#include "table/cache.h"
#include "write/triggers.h"

Relation
hm_open_to_change(FunctionCallInfo fcinfo, const char *function, LOCKMODE lock)
{
	Relation rel;

	PreventCommandIfReadOnly(psprintf("%s()", function));
	rel = hm_open_owned_table(hm_table_argument(fcinfo), lock);
	hm_refuse_foreign_partitions(rel);
	return rel;
}

void
hm_refuse_row_security(Relation rel, const char *verb)
{
	if (check_enable_rls(RelationGetRelid(rel), InvalidOid, false) == RLS_ENABLED)
		ereport(ERROR, (errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
						errmsg("cannot %s table \"%s\" while its row security applies to you", verb,
							   RelationGetRelationName(rel))));
}

void
hm_refuse_part_of_global(Relation rel, List *leaves, const char *verb)
{
	const HmTable *leaf = leaves != NIL ? hm_table_get(linitial(leaves)) : NULL;

	if (leaf != NULL && hm_table_has_key(leaf) && leaf->rule->key_is_global &&
		hm_root_of_rule(RelationGetRelid(rel)) != RelationGetRelid(rel))
		ereport(ERROR, (errcode(ERRCODE_WRONG_OBJECT_TYPE),
						errmsg("cannot %s partition \"%s\" alone, because its key is global", verb,
							   RelationGetRelationName(rel)),
						errhint("Name the partitioned table.")));
}

void
hm_open_span_to_undo(HmSpan *span, FunctionCallInfo fcinfo, const char *function)
{
	Relation rel = hm_open_to_change(fcinfo, function, ExclusiveLock);

	hm_refuse_instants(RelationGetRelid(rel), function);
	hm_refuse_row_security(rel, function);
	hm_open_span(span, rel, ExclusiveLock);

	/* A key that has moved on to another partition would come back here, and have two rows. */
	hm_refuse_part_of_global(rel, span->leaves, function);
}

void
hm_fire_queued_triggers(void)
{
	EState *estate = CreateExecutorState();

	AfterTriggerEndQuery(estate);
	hm_end_executor_state(estate);
}
