/*
 * probe.c
 *	  Lookups in the primary key.
 */
#include "postgres.h"

#include "access/xact.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "read/probe.h"
#include "storage/leaves.h"

IndexScanDesc
hm_base_index_scan(Relation rel, Relation index, Snapshot snapshot, int nkeys)
{
	IndexScanDesc scan = hm_index_beginscan(rel, index, snapshot, nkeys);

	((HmIndexFetch *) scan->xs_heapfetch)->base_only = true;
	return scan;
}

#if PG_VERSION_NUM >= 160000
#define COUNTS counts
#define COUNTER(name) name
#else
#define COUNTS t_counts
#define COUNTER(name) t_##name
#endif

typedef struct IndexUse
{
	PgStat_Counter scans;
	PgStat_Counter entries;
	PgStat_Counter rows;
} IndexUse;

/* Save the index's statistics counters, so that restore_use() can undo an internal lookup. */
static IndexUse
use_before_scan(Relation index)
{
	const PgStat_TableStatus *status =
		pgstat_should_count_relation(index) ? index->pgstat_info : NULL;

	if (status == NULL)
		return (IndexUse){0};
	return (IndexUse){status->COUNTS.COUNTER(numscans), status->COUNTS.COUNTER(tuples_returned),
					  status->COUNTS.COUNTER(tuples_fetched)};
}

static void
restore_use(Relation index, IndexUse use)
{
	PgStat_TableStatus *status = index->pgstat_info;

	if (status == NULL)
		return;
	status->COUNTS.COUNTER(numscans) = use.scans;
	status->COUNTS.COUNTER(tuples_returned) = use.entries;
	status->COUNTS.COUNTER(tuples_fetched) = use.rows;
}

ItemPointer
hm_base_index_next_tid(IndexScanDesc scan)
{
	IndexUse use = use_before_scan(scan->indexRelation);
	ItemPointer tid = index_getnext_tid(scan, ForwardScanDirection);

	restore_use(scan->indexRelation, use);
	return tid;
}

static bool
base_index_fetch(IndexScanDesc scan, TupleTableSlot *slot)
{
	IndexUse use = use_before_scan(scan->indexRelation);
	bool found = index_fetch_heap(scan, slot);

	restore_use(scan->indexRelation, use);
	return found;
}

static void
open_probe(HmProbe *probe, Relation rel, const HmTable *table, Snapshot snapshot, int nkeys)
{
	probe->index = index_open(table->key_index, AccessShareLock);
	probe->nkeys = nkeys;
	probe->keys = palloc(nkeys * sizeof(ScanKeyData));
	probe->slot = MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsBufferHeapTuple);
	probe->scan = hm_base_index_scan(rel, probe->index, snapshot, nkeys);
}

void
hm_probe_begin_range(HmProbe *probe, Relation rel, const HmTable *table, Snapshot snapshot,
					 ScanKey keys, int nkeys)
{
	open_probe(probe, rel, table, snapshot, nkeys);
	index_rescan(probe->scan, keys, nkeys, NULL, 0);
}

void
hm_probe_begin(HmProbe *probe, Relation rel, const HmTable *table, Snapshot snapshot)
{
	open_probe(probe, rel, table, snapshot, table->key->ncolumns);
	for (int i = 0; i < probe->nkeys; i++)
		ScanKeyEntryInitialize(&probe->keys[i], 0, (AttrNumber) (i + 1), BTEqualStrategyNumber,
							   InvalidOid, probe->index->rd_indcollation[i], table->key_equality[i],
							   (Datum) 0);
}

void
hm_probe_seek(HmProbe *probe, const Datum *key)
{
	for (int i = 0; i < probe->nkeys; i++)
		probe->keys[i].sk_argument = key[i];
	index_rescan(probe->scan, probe->keys, probe->nkeys, NULL, 0);
	probe->met_entry = false;
}

/*
 * nbtree allocates during a fetch and expects that memory to last as long as the scan, so switch to
 * the context that the probe was begun in.
 */
bool
hm_probe_next_entry(HmProbe *probe)
{
	MemoryContext caller = MemoryContextSwitchTo(probe->slot->tts_mcxt);
	ItemPointer tid = hm_base_index_next_tid(probe->scan);

	MemoryContextSwitchTo(caller);
	if (tid == NULL)
		return false;
	probe->root = *tid;
	probe->met_entry = true;
	return true;
}

static HeapTuple
current_version(HmProbe *probe)
{
	return ((BufferHeapTupleTableSlot *) probe->slot)->base.tuple;
}

/*
 * Heap tries to prune only when a fetch moves to another page.  Pinning the page here, in the fetch
 * state, makes the next fetch skip that and leaves the decision to us.
 */
void
hm_probe_move_to_page(HmProbe *probe, BlockNumber block, Size room)
{
	IndexFetchHeapData *fetch = &((HmIndexFetch *) probe->scan->xs_heapfetch)->heap;

	ExecClearTuple(probe->slot);
	fetch->xs_cbuf = ReleaseAndReadBuffer(fetch->xs_cbuf, fetch->xs_base.rel, block);

	/* Without a lock this is a guess, as is heap's own test. */
	if (PageGetHeapFreeSpace(BufferGetPage(fetch->xs_cbuf)) < MAXALIGN(room))
		heap_page_prune_opt(fetch->xs_base.rel, fetch->xs_cbuf);
}

HeapTuple
hm_probe_fetch(HmProbe *probe, ItemPointer tid)
{
	IndexScanDesc scan = probe->scan;
	bool again = false;

	return table_index_fetch_tuple(scan->xs_heapfetch, tid, scan->xs_snapshot, probe->slot, &again,
								   NULL)
			   ? current_version(probe)
			   : NULL;
}

HeapTuple
hm_probe_next(HmProbe *probe)
{
	while (probe->scan->xs_heap_continue || hm_probe_next_entry(probe))
		if (base_index_fetch(probe->scan, probe->slot))
			return current_version(probe);
	ExecClearTuple(probe->slot);
	return NULL;
}

HeapTuple
hm_probe_first(HmProbe *probe, const Datum *key)
{
	hm_probe_seek(probe, key);
	return hm_probe_next(probe);
}

bool
hm_probe_sees(HmProbe *probe, Snapshot snapshot)
{
	return GetHeapamTableAmRoutine()->tuple_satisfies_snapshot(probe->scan->heapRelation,
															   probe->slot, snapshot);
}

TransactionId
hm_probe_updater(HmProbe *probe, ItemPointer next)
{
	Buffer buffer = ((BufferHeapTupleTableSlot *) probe->slot)->buffer;
	HeapTupleHeader header = current_version(probe)->t_data;
	TransactionId xid = InvalidTransactionId;

	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	if (!(header->t_infomask & HEAP_XMAX_INVALID) && !HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask))
		xid = HeapTupleHeaderGetUpdateXid(header);
	*next = header->t_ctid;
	LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	return xid;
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
hm_key_walk_to(HmKeyWalk *walk, Relation rel, Relation index, const HmTable *table,
			   Snapshot snapshot, const Datum *key)
{
	HeapTuple last_key = walk->last_key;
	MemoryContext caller;

	/*
	 * A copy of a leaf lacks our later entries, and a standby cannot trust its marks on dead ones.
	 */
	if (snapshot->curcid == InvalidCommandId || TransactionStartedDuringRecovery())
		return false;
	if (last_key != NULL)
	{
		Datum last[INDEX_MAX_KEYS];
		int order;

		hm_key_extract(table->key, last_key, last);
		order = hm_key_compare(table->key, key, last);
		if (order < 0 || walk->rel != rel || walk->index != index)
			return false;
		if (order == 0)
			return walk->count >= 0;
	}

	/* After an error, the next key starts a new walk. */
	walk->last_key = NULL;
	caller = MemoryContextSwitchTo(walk->context);
	if (last_key == NULL)
		walk->leaves =
			hm_leaf_reader_create_for(walk->rel = rel, walk->index = index, table->key->ncolumns);
	else
		heap_freetuple(last_key);
	MemoryContextSwitchTo(caller);
	walk->count = hm_leaf_reader_find(walk->leaves, key, &walk->tids);
	last_key = hm_key_tuple(table->key, key);
	MemoryContextSwitchTo(walk->context);
	walk->last_key = heap_copytuple(last_key);
	MemoryContextSwitchTo(caller);
	heap_freetuple(last_key);
	return walk->count >= 0;
}

void
hm_key_walk_end(HmKeyWalk *walk)
{
	if (walk->leaves != NULL)
		pfree(walk->leaves);
	if (walk->last_key != NULL)
		heap_freetuple(walk->last_key);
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
