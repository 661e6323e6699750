/*
 * stored.c
 *	  Reading one key's row and marks.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "api/named_table.h"
#include "history/present.h"
#include "storage/marks.h"
#include "stream/stored.h"
#include "table/cache.h"
#include "write/convert.h"
#include "write/floor.h"
#include "write/policy.h"

static bool
is_as_new(HmTable *table, HeapTuple stored, HeapTuple event)
{
	return table->rule->mode == HM_EVENT_TIME && stored != NULL &&
		   hm_compare_ordering(table->merger, stored, event) >= 0;
}

/* 'event' has the replica's columns. */
static void
look_in_leaf(const HmReplica *replica, Relation leaf, HeapTuple event, HmStoredKey *stored)
{
	HmTable *table = hm_table_get(leaf);
	HmPolicy *policy;
	HmMark *tombstone;
	Datum key[INDEX_MAX_KEYS];
	HmReplay state;
	ListCell *cell;

	event = hm_convert_row(event, replica->desc, table->rule->desc);
	hm_key_extract(table->key, event, key);
	state = hm_present_state(leaf, key, GetActiveSnapshot());
	tombstone = hm_marks_tombstone(state.marks);
	stored->is_past_change |= is_as_new(table, state.row, event) ||
							  (tombstone != NULL && is_as_new(table, tombstone->values, event)) ||
							  hm_is_below_floor(table, event);
	if (state.row == NULL || is_as_new(table, state.row, event))
		return;
	policy = hm_policy_create(leaf, replica->relid, GetUserId());
	if (policy != NULL && !hm_policy_shows_row(policy, state.row))
		return;

	stored->row =
		hm_row_of_tuple(replica, hm_convert_row(state.row, table->rule->desc, replica->desc));
	foreach (cell, hm_convert_marks(state.marks, table->rule->desc, replica->desc))
		if (((HmMark *) lfirst(cell))->kind == HM_MARK_MISSING)
			stored->row->missing =
				bms_add_member(stored->row->missing, ((HmMark *) lfirst(cell))->attnum);
}

HmStoredKey
hm_stored_key(HmSink *sink, const HmReplica *replica, const HmChangeRow *change)
{
	HeapTuple event = heap_form_tuple(replica->desc, change->values, change->nulls);
	HmStoredKey stored = {0};
	Relation rel;
	List *leaves;
	ListCell *cell;

	if (!replica->rule->key_is_global)
	{
		look_in_leaf(replica, hm_sink_route(sink, change), event, &stored);
		return stored;
	}

	rel = hm_replica_open(replica);
	leaves = hm_open_leaves(rel, AccessShareLock);
	foreach (cell, leaves)
		if (hm_table_has_key(hm_table_get(lfirst(cell))))
			look_in_leaf(replica, lfirst(cell), event, &stored);
	hm_close_leaves(leaves);
	table_close(rel, NoLock);
	return stored;
}
