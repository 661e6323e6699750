/*
 * move_tombstones.c
 *	  Moving tombstones to the partition that their keys now belong in.
 *
 * PostgreSQL lets a new partition take a range from the DEFAULT one if that has no row in it, and
 * attaches a table if its rows fit its bounds.  Neither looks at tombstones, and a late record
 * would go to a partition that had never heard of its key's deletion.  A tombstone for which there
 * is no partition yet stays where it is, until one is made.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/tupconvert.h"
#include "catalog/partition.h"
#include "executor/executor.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "ddl/fold.h"
#include "ddl/move_tombstones.h"
#include "ddl/tables.h"
#include "read/contents.h"
#include "rule/rule.h"
#include "storage/marks.h"
#include "table/cache.h"
#include "table/locks.h"
#include "write/settle.h"
#include "write/tombstone.h"

/* A partition that a source's tombstones may belong in */
typedef struct Target
{
	ResultRelInfo *result;
	AttrMap *map; /* from the source's columns */
	TupleTableSlot *slot;
} Target;

/* The state of moving the tombstones out of one partition. */
typedef struct Move
{
	Relation source;
	HmTable *table;
	EState *estate;
	TupleTableSlot *event;
	Target *own;   /* if set, it stands for the source, and a tombstone within its bounds stays */
	List *relids;  /* of the partitions to consider */
	List *targets; /* those that could take its tombstones, once the first has turned up */
} Move;

/* The ordinary hudimerge tables at or below a relation. */
static List *
leaves_of(Oid relid, LOCKMODE lockmode)
{
	List *leaves = NIL;
	ListCell *cell;

	foreach (cell, hm_family(relid, lockmode))
		if (hm_uses_access_method(lfirst_oid(cell)))
			leaves = lappend_oid(leaves, lfirst_oid(cell));
	return leaves;
}

/* A global key's tombstone is found wherever it is. */
static bool
can_have_tombstones(const HmTable *table)
{
	return hm_table_has_key(table) && !table->rule->key_is_global &&
		   table->rule->mode == HM_EVENT_TIME && hm_rule_allows_deletes(table->rule);
}

/*
 * Does a tombstone of 'source' mean the same in 'target'?  Under a parent that has no rule, each
 * partition has a key and an ordering of its own.
 */
static bool
same_key_and_ordering(const HmRule *source, const HmRule *target, const AttrMap *map)
{
	if (source->nkeys != target->nkeys || source->nordering != target->nordering)
		return false;
	for (int i = 0; i < target->nkeys; i++)
		if (!hm_rule_is_key(source, map->attnums[target->key[i] - 1]))
			return false;
	for (int i = 0; i < target->nordering; i++)
		if (source->ordering[i].attnum != map->attnums[target->ordering[i].attnum - 1] ||
			source->ordering[i].descending != target->ordering[i].descending)
			return false;
	return true;
}

static Target *
make_target(Move *move, Relation rel)
{
	Target *target = palloc(sizeof(Target));

	target->result = makeNode(ResultRelInfo);
	InitResultRelInfo(target->result, rel, 0, NULL, 0);
	target->map = hm_attribute_map(move->table->rule->desc, RelationGetDescr(rel));
	target->slot = ExecInitExtraTupleSlot(move->estate, RelationGetDescr(rel), &TTSOpsVirtual);
	return target;
}

/* Convert move->event into the target's slot, and test it against the target's partition bounds. */
static bool
has_place_for(Move *move, Target *target)
{
	execute_attr_map_slot(target->map, move->event, target->slot);
	return ExecPartitionCheck(target->result, target->slot, move->estate, false);
}

/* Lock and open the candidate partitions, keeping those that can take the source's tombstones. */
static void
open_targets(Move *move)
{
	MemoryContext caller = MemoryContextSwitchTo(move->estate->es_query_cxt);
	ListCell *cell;

	Assert(move->targets == NIL);

	foreach (cell, hm_lock_tables(move->relids, AccessShareLock))
	{
		Relation rel = relation_open(lfirst_oid(cell), NoLock);
		Target *target = make_target(move, rel);

		if (can_have_tombstones(hm_table_get(rel)) &&
			same_key_and_ordering(move->table->rule, hm_table_get(rel)->rule, target->map))
			move->targets = lappend(move->targets, target);
		else
			relation_close(rel, NoLock);
	}
	move->relids = NIL;
	MemoryContextSwitchTo(caller);
}

/* The partition that move->event belongs in, or NULL.  The first call opens the candidates. */
static Target *
find_target(Move *move)
{
	ListCell *cell;

	if (move->relids != NIL)
		open_targets(move);
	foreach (cell, move->targets)
		if (has_place_for(move, lfirst(cell)))
			return lfirst(cell);
	return NULL;
}

/* An HmMarksVisitor: move a tombstone to the partition that its key belongs in, if there is one. */
static void
move_tombstone(const HmTable *table, const Datum *key, List *marks, void *arg)
{
	Move *move = arg;
	HmMark *tombstone = hm_marks_tombstone(marks);
	Target *target;

	if (tombstone == NULL)
		return;
	ResetPerTupleExprContext(move->estate);
	ExecStoreHeapTuple(hm_event_of_tombstone(table, key, tombstone), move->event, false);
	if ((move->own != NULL && has_place_for(move, move->own)) ||
		(target = find_target(move)) == NULL)
		return;

	LockRelation(target->result->ri_RelationDesc, RowExclusiveLock);
	hm_merge_tombstone(target->result->ri_RelationDesc, ExecCopySlotHeapTuple(target->slot),
					   tombstone->sent_at);

	/* No record can reach the key in the source any more, but expiry could. */
	hm_lock_compaction(table->relid, true);

	hm_bring_to_heap(move->source, key);
	hm_marks_set(table->store, key, NIL, GetCurrentCommandId(true));
}

/* Offer each tombstone of a locked partition to 'targets', reading under the latest snapshot. */
static void
move_tombstones(Relation source, List *targets, bool check_own_bounds)
{
	Move move = {source, hm_table_get(source), CreateExecutorState(), .relids = targets};
	MemoryContext caller = MemoryContextSwitchTo(move.estate->es_query_cxt);
	Snapshot snapshot = hm_latest_snapshot();
	ListCell *cell;

	move.own = check_own_bounds ? make_target(&move, source) : NULL;
	move.event = ExecInitExtraTupleSlot(move.estate, move.table->rule->desc, &TTSOpsHeapTuple);
	hm_visit_marks(source, snapshot, move_tombstone, &move);
	UnregisterSnapshot(snapshot);

	ExecResetTupleTable(move.estate->es_tupleTable, false);
	foreach (cell, move.targets)
		relation_close(((Target *) lfirst(cell))->result->ri_RelationDesc, NoLock);
	MemoryContextSwitchTo(caller);
	FreeExecutorState(move.estate);
	CommandCounterIncrement();
}

/*
 * Move the tombstones out of each of the locked 'sources'.  With 'fold', pending delete events are
 * folded first, and the caller's locks must keep writers out.
 */
static void
move_from(List *sources, List *targets, bool fold, bool check_own_bounds)
{
	ListCell *cell;

	foreach (cell, sources)
	{
		Relation source = relation_open(lfirst_oid(cell), NoLock);

		if (can_have_tombstones(hm_table_get(source)))
		{
			if (fold)
				hm_fold_tables(list_make1_oid(lfirst_oid(cell)), HM_INTO_BASE);
			if (targets != NIL)
				move_tombstones(source, targets, check_own_bounds);
		}
		relation_close(source, NoLock);
	}
}

void
hm_move_tombstones_to_partition(Oid partition)
{
	List *ancestors = get_rel_relispartition(partition) ? get_partition_ancestors(partition) : NIL;
	List *leaves = leaves_of(partition, NoLock);
	ListCell *cell;

	/*
	 * Take over tombstones from the DEFAULT partitions of its ancestors.  Only its parent's has
	 * just lost a range, so only that one is locked against writers and folded.
	 */
	foreach (cell, ancestors)
	{
		Oid default_partition = get_default_partition_oid(lfirst_oid(cell));
		bool is_parent = foreach_current_index(cell) == 0;

		if (OidIsValid(default_partition) && default_partition != partition &&
			!list_member_oid(ancestors, default_partition))
			move_from(
				leaves_of(default_partition, is_parent ? AccessExclusiveLock : AccessShareLock),
				leaves, is_parent, false);
	}

	/*
	 * Pass on the tombstones that it holds for keys outside its own bounds.  A DEFAULT partition
	 * has those if it was detached, split by hand and attached again.
	 */
	foreach (cell, ancestors != NIL ? leaves : NIL)
	{
		Oid leaf = lfirst_oid(cell);

		if (hm_marks_exist(leaf, get_rel_persistence(leaf) == RELPERSISTENCE_PERMANENT,
						   SnapshotSelf) ||
			hm_side_may_have(HM_DELTA, hm_store_id(leaf)))
			move_from(list_make1_oid(leaf),
					  list_delete_oid(leaves_of(llast_oid(ancestors), NoLock), leaf), false, true);
	}
}
