/*
 * forget.c
 *	  Forgetting a key in one leaf.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "optimizer/optimizer.h"
#include "utils/partcache.h"

#include "history/forget.h"
#include "storage/history.h"
#include "table/cache.h"
#include "table/locks.h"
#include "write/replace.h"

/* The bounds decide only if they name no column outside the key, which those of a global key do. */
bool
hm_leaf_may_have_key(Relation leaf, TupleTableSlot *key_row)
{
	List *bounds = RelationGetPartitionQual(leaf);
	Bitmapset *columns = NULL;
	EState *estate;
	bool within;

	if (bounds == NIL)
		return true;
	pull_varattnos((Node *) bounds, 1, &columns);
	for (int i = -1; (i = bms_next_member(columns, i)) >= 0;)
		if (!hm_rule_is_key(hm_table_get(leaf)->rule,
							(AttrNumber) (i + FirstLowInvalidHeapAttributeNumber)))
			return true;

	estate = CreateExecutorState();
	GetPerTupleExprContext(estate)->ecxt_scantuple = key_row;
	within = ExecCheck(ExecPrepareCheck(bounds, estate), GetPerTupleExprContext(estate));
	FreeExecutorState(estate);
	return within;
}

/* A compaction under way could store events of the key, or a state, after they were looked for. */
void
hm_lock_to_forget(Relation leaf)
{
	hm_lock_compaction(RelationGetRelid(leaf), true);
	hm_lock_history(RelationGetRelid(leaf), true);
}

/* The key stays locked once it is replaced, so nobody stores another event before the erasure. */
bool
hm_forget_key(Relation leaf, const Datum *key)
{
	const HmTable *table = hm_table_get(leaf);
	bool found = hm_replace_key(leaf, key, NULL, NIL, HM_EVENT_NONE);

	CommandCounterIncrement();
	if (hm_table_keeps_history(table) && hm_history_erase(table->store, key))
		found = true;
	CommandCounterIncrement();
	return found;
}
