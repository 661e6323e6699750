/*
 * probe.c
 *	  Lookups in the primary key.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "compat.h"
#include "table/probe.h"

IndexScanDesc
hm_base_index_scan(Relation rel, Relation index, Snapshot snapshot, int nkeys)
{
	IndexScanDesc scan = hm_index_beginscan(rel, index, snapshot, nkeys);

	((HmIndexFetch *) scan->xs_heapfetch)->base_only = true;
	return scan;
}

void
hm_probe_begin(HmProbe *probe, Relation rel, const HmTable *table, Snapshot snapshot)
{
	probe->index = index_open(table->key_index, AccessShareLock);
	probe->nkeys = table->key->ncolumns;
	probe->keys = palloc(probe->nkeys * sizeof(ScanKeyData));
	for (int i = 0; i < probe->nkeys; i++)
		ScanKeyEntryInitialize(&probe->keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber,
							   InvalidOid, probe->index->rd_indcollation[i], table->key_equality[i],
							   (Datum) 0);
	probe->slot = MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsBufferHeapTuple);
	probe->scan = hm_base_index_scan(rel, probe->index, snapshot, probe->nkeys);
}

static HeapTuple
next_version(HmProbe *probe)
{
	for (;;)
	{
		if (!probe->scan->xs_heap_continue)
		{
			ItemPointer tid = index_getnext_tid(probe->scan, ForwardScanDirection);

			if (tid == NULL)
			{
				ExecClearTuple(probe->slot);
				return NULL;
			}
			probe->root = *tid;
			probe->met_entry = true;
		}
		if (index_fetch_heap(probe->scan, probe->slot))
			return ((BufferHeapTupleTableSlot *) probe->slot)->base.tuple;
	}
}

/* The btree allocates as it goes, and expects that to last as long as the scan. */
HeapTuple
hm_probe_next(HmProbe *probe)
{
	MemoryContext caller = MemoryContextSwitchTo(probe->slot->tts_mcxt);
	HeapTuple version = next_version(probe);

	MemoryContextSwitchTo(caller);
	return version;
}

HeapTuple
hm_probe_first(HmProbe *probe, const Datum *key)
{
	for (int i = 0; i < probe->nkeys; i++)
		probe->keys[i].sk_argument = key[i];
	index_rescan(probe->scan, probe->keys, probe->nkeys, NULL, 0);
	probe->met_entry = false;
	return hm_probe_next(probe);
}

bool
hm_probe_sees(HmProbe *probe, Snapshot snapshot)
{
	return GetHeapamTableAmRoutine()->tuple_satisfies_snapshot(probe->scan->heapRelation,
															   probe->slot, snapshot);
}

void
hm_probe_end(HmProbe *probe)
{
	ExecDropSingleTupleTableSlot(probe->slot);
	index_endscan(probe->scan);
	index_close(probe->index, NoLock);
	pfree(probe->keys);
}

bool
hm_probe_once(Relation rel, const HmTable *table, const Datum *key, Snapshot snapshot)
{
	HmProbe probe;
	bool found;

	hm_probe_begin(&probe, rel, table, snapshot);
	found = hm_probe_first(&probe, key) != NULL;
	hm_probe_end(&probe);
	UnregisterSnapshot(snapshot);
	return found;
}
