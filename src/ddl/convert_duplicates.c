/*
 * convert_duplicates.c
 *	  Merging the rows of a heap that gets its key as it is converted.
 *
 * Sorting the keys finds the rows that stand in the way of the key.  Only those are deleted, and
 * sent again once it exists.  Meanwhile just their places are kept: nothing prunes a row that a
 * running transaction has deleted, nor its TOAST values.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/tupconvert.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/pg_type.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "ddl/convert_duplicates.h"
#include "merge/key.h"
#include "merge/merger.h"
#include "table/cache.h"
#include "util/sort.h"
#include "write/batch.h"
#include "write/send.h"
#include "write/triggers.h"

/* A row's place.  In the sort of keys, these columns follow the key's. */
enum
{
	PLACE_HEAP, /* its position in the list of heaps */
	PLACE_TID,
	PLACE_COLUMNS
};

static const Oid place_types[PLACE_COLUMNS] = {INT4OID, INT8OID};

struct HmDuplicates
{
	List *heaps;
	HmSort *places;
};

/* The search for the rows to take out */
typedef struct Search
{
	const HmRule *rule;
	HmMerger *merger;
	HmKey *key;
	HmSort *keys;	/* with the places of their rows */
	HmSort *places; /* of the rows found so far.  A place can be there twice. */
	int64 nfound;
	MemoryContext per_row;
} Search;

static HmSort *
sort_places(void)
{
	return hm_sort_begin(hm_sort_desc(NULL, PLACE_COLUMNS, place_types), PLACE_COLUMNS,
						 Max(maintenance_work_mem / 4, 64));
}

static void
found(Search *search, const Datum *place)
{
	hm_sort_put(search->places, place, NULL);
	search->nfound++;
}

/* A row with the values of the columns that were added after it was written */
static HeapTuple
with_all_columns(HeapTuple row, TupleDesc desc)
{
	return HeapTupleHeaderGetNatts(row->t_data) < desc->natts ? heap_expand_tuple(row, desc) : row;
}

/* Put every row of a heap into the sort of keys.  A delete event is taken out in any case. */
static void
scan_heap(Search *search, Oid relid, int position, Snapshot snapshot)
{
	Relation rel = table_open(relid, NoLock);
	TupleConversionMap *map = convert_tuples_by_name(RelationGetDescr(rel), search->rule->desc);
	TableScanDesc scan = table_beginscan_strat(rel, snapshot, 0, NULL, true, false);
	HeapTuple stored;

	while ((stored = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(search->per_row);
		HeapTuple row = with_all_columns(stored, RelationGetDescr(rel));
		Datum values[INDEX_MAX_KEYS + PLACE_COLUMNS];
		Datum *place = values + search->key->ncolumns;

		CHECK_FOR_INTERRUPTS();
		if (map != NULL)
			row = execute_attr_map_tuple(row, map);
		place[PLACE_HEAP] = Int32GetDatum(position);
		place[PLACE_TID] = Int64GetDatum(itemptr_encode(&stored->t_self));
		if (hm_record_accept(search->merger, row, false).is_delete)
			found(search, place);
		hm_key_extract(search->key, row, values);
		hm_sort_put(search->keys, values, NULL);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(search->per_row);
	}
	table_endscan(scan);
	table_close(rel, NoLock);
}

/* Go through the sorted keys, and note every row whose key has another. */
static void
find_repeated_keys(Search *search)
{
	TupleTableSlot *first =
		MakeSingleTupleTableSlot(search->keys->out->tts_tupleDescriptor, &TTSOpsVirtual);
	int nkeys = search->key->ncolumns;
	bool first_is_noted = false;
	TupleTableSlot *row;

	while ((row = hm_sort_next(search->keys)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(search->per_row);

		CHECK_FOR_INTERRUPTS();
		if (TTS_EMPTY(first) ||
			hm_key_compare(search->key, first->tts_values, row->tts_values) != 0)
		{
			ExecCopySlot(first, row);
			first_is_noted = false;
		}
		else
		{
			if (!first_is_noted)
				found(search, first->tts_values + nkeys);
			first_is_noted = true;
			found(search, row->tts_values + nkeys);
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(search->per_row);
	}
	ExecDropSingleTupleTableSlot(first);
}

/* Is this row of a sort of places in the heap at 'position'?  If so, set '*tid'. */
static bool
is_in_heap(TupleTableSlot *place, int position, ItemPointer tid)
{
	if (place == NULL || DatumGetInt32(place->tts_values[PLACE_HEAP]) != position)
		return false;
	itemptr_decode(tid, DatumGetInt64(place->tts_values[PLACE_TID]));
	return true;
}

/* The deletions fire no trigger, so nothing may need to hear of them. */
static void
check_may_delete(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
		if (RI_FKey_trigger_type(rel->trigdesc->triggers[i].tgfoid) == RI_TRIGGER_PK)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot merge the rows of table \"%s\", because a foreign key points "
						   "at it",
						   RelationGetRelationName(rel)),
					errdetail("A row that is referenced could lose to another with the same key."),
					errhint("Drop the foreign key, and add it again after converting the table."));
	CheckCmdReplicaIdentity(rel, CMD_DELETE);
}

/* Delete the rows at some places, and return those places again, each once. */
static HmSort *
delete_rows(List *heaps, HmSort *places)
{
	HmSort *deleted = sort_places();
	TupleTableSlot *place = hm_sort_next(places);
	ListCell *cell;

	foreach (cell, heaps)
	{
		ItemPointerData previous;
		ItemPointerData tid;
		Relation rel;

		if (!is_in_heap(place, foreach_current_index(cell), &tid))
			continue;
		rel = table_open(lfirst_oid(cell), NoLock);
		check_may_delete(rel);
		ItemPointerSetInvalid(&previous);
		for (; is_in_heap(place, foreach_current_index(cell), &tid); place = hm_sort_next(places))
		{
			CHECK_FOR_INTERRUPTS();
			if (ItemPointerIsValid(&previous) && ItemPointerEquals(&previous, &tid))
				continue;
			previous = tid;
			simple_heap_delete(rel, &tid);
			hm_sort_put(deleted, place->tts_values, NULL);
		}
		table_close(rel, NoLock);
	}
	CommandCounterIncrement();
	return deleted;
}

HmDuplicates *
hm_take_duplicates(const HmRule *rule, List *heaps)
{
	/* The transaction's own snapshot may be older than the lock. */
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Search search = {rule, hm_merger_create(rule),
					 hm_key_create(rule->desc, rule->nkeys, rule->key, NULL)};
	HmDuplicates *duplicates = NULL;
	ListCell *cell;

	search.keys =
		hm_key_sort_begin(search.key, PLACE_COLUMNS, place_types, 0, false, maintenance_work_mem);
	search.places = sort_places();
	search.per_row =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge row", ALLOCSET_DEFAULT_SIZES);
	foreach (cell, heaps)
		scan_heap(&search, lfirst_oid(cell), foreach_current_index(cell), snapshot);
	find_repeated_keys(&search);
	hm_sort_end(search.keys);
	MemoryContextDelete(search.per_row);
	UnregisterSnapshot(snapshot);

	if (search.nfound > 0)
	{
		duplicates = palloc(sizeof(HmDuplicates));
		duplicates->heaps = heaps;
		duplicates->places = delete_rows(heaps, search.places);
	}
	hm_sort_end(search.places);
	return duplicates;
}

/* Copy a row that this transaction has deleted into a slot, which then owns the copy. */
static void
fetch_deleted_row(Relation rel, ItemPointerData tid, TupleTableSlot *slot)
{
	HeapTupleData stored = {.t_self = tid};
	MemoryContext caller = MemoryContextSwitchTo(slot->tts_mcxt);
	Buffer buffer;
	HeapTuple row;

	if (!heap_fetch(rel, SnapshotAny, &stored, &buffer, false))
		elog(ERROR, "a row of \"%s\" has gone during its conversion", RelationGetRelationName(rel));
	row = with_all_columns(&stored, RelationGetDescr(rel));
	ExecStoreHeapTuple(row == &stored ? heap_copytuple(row) : row, slot, true);
	ReleaseBuffer(buffer);
	MemoryContextSwitchTo(caller);
}

/*
 * Send one table's rows as a command of their own, starting with 'place'.  Returns the first place
 * in another table.  The triggers that fire are those of foreign keys and deferred constraints.
 */
static TupleTableSlot *
send_rows(HmDuplicates *duplicates, TupleTableSlot *place)
{
	int position = DatumGetInt32(place->tts_values[PLACE_HEAP]);
	Relation rel = table_open(list_nth_oid(duplicates->heaps, position), RowExclusiveLock);
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	TupleTableSlot *row = ExecInitExtraTupleSlot(estate, RelationGetDescr(rel), &TTSOpsHeapTuple);
	CommandId cid = GetCurrentCommandId(true);
	HmSender *sender = hm_sender_create(hm_table_get(rel), cid, NULL);
	ItemPointerData tid;

	AfterTriggerBeginQuery();
	for (; is_in_heap(place, position, &tid); place = hm_sort_next(duplicates->places))
	{
		CHECK_FOR_INTERRUPTS();
		fetch_deleted_row(rel, tid, row);
		hm_send(sender, rel, row, true, false);
	}
	hm_batches_at_statement_end(InvalidOid, cid);
	AfterTriggerEndQuery(estate);
	CommandCounterIncrement();

	MemoryContextSwitchTo(caller);
	hm_end_executor_state(estate);
	table_close(rel, NoLock);
	return place;
}

void
hm_send_duplicates(HmDuplicates *duplicates)
{
	TupleTableSlot *place = hm_sort_next(duplicates->places);

	while (place != NULL)
		place = send_rows(duplicates, place);
	hm_sort_end(duplicates->places);
	pfree(duplicates);
}
