/*
 * deletions.c
 *	  Looking for what has taken a deleted row's place.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "history/deletions.h"
#include "history/joined_events.h"
#include "read/probe.h"
#include "storage/side_table.h"
#include "table/cache.h"

bool
hm_is_referenced(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
		if (RI_FKey_trigger_type(rel->trigdesc->triggers[i].tgfoid) == RI_TRIGGER_PK)
			return true;
	return false;
}

void
hm_note_deletion(HmDeletions *deletions, Relation leaf, ItemPointerData tid)
{
	MemoryContext caller;
	HmVersionPlace *place;

	if (!ItemPointerIsValid(&tid) || !hm_is_referenced(leaf))
		return;
	caller = MemoryContextSwitchTo(deletions->context);
	place = palloc(sizeof(HmVersionPlace));
	*place = (HmVersionPlace){RelationGetRelid(leaf), tid};
	deletions->places = lappend(deletions->places, place);
	MemoryContextSwitchTo(caller);
}

/* Where the row of a global key is now, if it has one */
static HmVersionPlace
find_row(List *leaves, const Datum *key, Snapshot snapshot)
{
	HmVersionPlace place = {InvalidOid};

	for (int i = 0; i < list_length(leaves) && !OidIsValid(place.relid); i++)
	{
		Relation leaf = list_nth(leaves, i);
		HmProbe probe;
		HeapTuple row;

		hm_probe_begin(&probe, leaf, hm_table_get(leaf), snapshot);
		if ((row = hm_probe_first(&probe, key)) != NULL)
			place = (HmVersionPlace){RelationGetRelid(leaf), row->t_self};
		hm_probe_end(&probe);
	}
	return place;
}

/* Has a row the values that 'old' had in a btree?  A referenced table has all rows in its heap. */
static bool
values_remain(Relation rel, Relation index, HeapTuple old, Snapshot snapshot)
{
	int nkeys = IndexRelationGetNumberOfKeyAttributes(index);
	ScanKeyData keys[INDEX_MAX_KEYS];
	TupleTableSlot *slot;
	IndexScanDesc scan;
	bool found;

	for (int i = 0; i < nkeys; i++)
	{
		Oid type = index->rd_opcintype[i];
		Oid equals = get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);
		bool isnull;
		Datum value =
			heap_getattr(old, index->rd_index->indkey.values[i], RelationGetDescr(rel), &isnull);

		if (isnull)
			return false;
		ScanKeyEntryInitialize(&keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber, InvalidOid,
							   index->rd_indcollation[i], get_opcode(equals), value);
	}
	slot = table_slot_create(rel, NULL);
	scan = hm_base_index_scan(rel, index, snapshot, nkeys);
	index_rescan(scan, keys, nkeys, NULL, 0);
	found = index_getnext_slot(scan, ForwardScanDirection, slot);
	ExecDropSingleTupleTableSlot(slot);
	index_endscan(scan);
	return found;
}

/* The OIDs of the foreign keys' triggers for which another row stands in for 'old' */
static List *
satisfied_triggers(Relation rel, HeapTuple old, Snapshot snapshot)
{
	List *satisfied = NIL;

	for (int i = 0; i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];
		Oid oid = trigger->tgoid;
		Relation index;

		if (RI_FKey_trigger_type(trigger->tgfoid) != RI_TRIGGER_PK ||
			!TRIGGER_FOR_DELETE(trigger->tgtype))
			continue;
		index = index_open(trigger->tgconstrindid, AccessShareLock);
		if (index->rd_rel->relam == BTREE_AM_OID &&
			index->rd_index->indrelid == RelationGetRelid(rel) &&
			values_remain(rel, index, old, snapshot))
			satisfied = lappend_oid(satisfied, oid);
		index_close(index, NoLock);
	}
	return satisfied;
}

/* 'leaves' are NIL unless the key is global. */
static void
queue_deletion(HmVersionPlace place, List *leaves, Snapshot snapshot)
{
	Relation rel = table_open(place.relid, NoLock);
	HeapTupleData old = {.t_self = place.tid};
	Datum key[INDEX_MAX_KEYS];
	HmVersionPlace moved_to;
	Buffer buffer;

	if (!heap_fetch(rel, SnapshotAny, &old, &buffer, false))
		elog(ERROR, "could not fetch the old row of \"%s\"", RelationGetRelationName(rel));
	hm_key_extract(hm_table_get(rel)->key, &old, key);
	moved_to = find_row(leaves, key, snapshot);
	hm_queue_delete_triggers(place, satisfied_triggers(rel, &old, snapshot),
							 OidIsValid(moved_to.relid));
	if (OidIsValid(moved_to.relid))
		hm_queue_move_triggers(place, moved_to);
	ReleaseBuffer(buffer);
	table_close(rel, NoLock);
}

void
hm_queue_deletions(const HmDeletions *deletions)
{
	List *leaves = hm_leaves_share_key(deletions->leaves) ? deletions->leaves : NIL;
	Snapshot snapshot = hm_latest_snapshot();
	MemoryContext per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge deletion", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(per_row);
	ListCell *cell;

	foreach (cell, deletions->places)
	{
		CHECK_FOR_INTERRUPTS();
		queue_deletion(*(HmVersionPlace *) lfirst(cell), leaves, snapshot);
		MemoryContextReset(per_row);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(per_row);
	UnregisterSnapshot(snapshot);
}
