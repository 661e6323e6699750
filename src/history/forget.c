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
#include "write/append.h"
#include "write/claim.h"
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

/* Lock a key unless it has a row in the heap, and return whether it did.  Needs row mode. */
static bool
hold_if_absent(Relation leaf, const Datum *key)
{
	HmClaim claim;
	bool is_absent;

	hm_claim_begin(&claim, leaf, hm_table_get(leaf));
	hm_claim_key(&claim, key, LockWaitBlock);
	is_absent = claim.base == NULL;
	if (is_absent)
		hm_hold_absent_key(claim.table, key, GetCurrentCommandId(true));
	hm_claim_release(&claim);
	hm_claim_end(&claim);
	return is_absent;
}

/*
 * The key must stay locked until its events are erased, or a writer's new event could go while its
 * row stays.  A global key must be kept from moving into a leaf that has been looked at.  But
 * hm_replace_key() leaves a key locked only if it found something.
 */
bool
hm_forget_key(Relation leaf, const Datum *key)
{
	const HmTable *table = hm_table_get(leaf);
	bool needs_lock = hm_table_keeps_history(table) ||
					  (table->rule->key_is_global && !RelationUsesLocalBuffers(leaf));
	bool found;

	while (!(found = hm_replace_key(leaf, key, NULL, NIL, HM_EVENT_NONE, NULL)) && needs_lock)
		needs_lock = !hold_if_absent(leaf, key);
	if (hm_table_keeps_history(table) && hm_history_erase(table->store, key))
		found = true;
	CommandCounterIncrement();
	return found;
}
