/*
 * lost_pages.c
 *	  Finding the pages of runs that have no header, for VACUUM and verify().  See space.h.
 *
 * A writer that aborts or crashes leaves such pages.  Nothing lists them, so the file is searched
 * for their stamps, and those are compared with the headers in the delta.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heapam_xlog.h"
#include "access/table.h"
#include "access/visibilitymap.h"
#include "commands/vacuum.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"
#include "utils/xid8.h"

#include "storage/delta_row.h"
#include "storage/lock_tag.h"
#include "storage/pages.h"
#include "storage/space.h"

/* How often VACUUM reads the directory, if compaction keeps changing it meanwhile */
#define DIRECTORY_ATTEMPTS 5

/* The pages that were found with one run's stamp, numbered as they were found */
typedef struct FoundRun
{
	int64 id;
	HmPages pages;
	FullTransactionId writer;
	bool in_use;
} FoundRun;

static bool
is_running(FullTransactionId xid)
{
	uint64 age =
		U64FromFullTransactionId(ReadNextFullTransactionId()) - U64FromFullTransactionId(xid);

	return age < PG_INT32_MAX && TransactionIdIsInProgress(XidFromFullTransactionId(xid));
}

static void
note_page(HTAB *runs, const HmPageStamp *stamp, BlockNumber block)
{
	bool known;
	FoundRun *run = hash_search(runs, &stamp->run, HASH_ENTER, &known);

	if (!known)
	{
		run->pages = (HmPages){.run = stamp->run};
		run->writer = stamp->writer;
		run->in_use = is_running(stamp->writer);
	}
	hm_pages_append(&run->pages, block);
}

/* A damaged page is left out, so it stays as it is for whoever wants to mend it. */
static HTAB *
find_runs(Relation rel, BufferAccessStrategy strategy, bool everywhere)
{
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(FoundRun), .hcxt = CurrentMemoryContext};
	HTAB *runs = hash_create("hudimerge runs", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	BlockNumber nblocks = RelationGetNumberOfBlocks(rel);
	Buffer map = InvalidBuffer;

	for (BlockNumber block = 0; block < nblocks; block++)
	{
		HmPageStamp stamp;

		if (!everywhere && visibilitymap_get_status(rel, block, &map) != 0)
			continue;
		hm_vacuum_delay_point();
		if (hm_page_sound_stamp_at(rel, block, strategy, &stamp))
			note_page(runs, &stamp, block);
	}
	if (BufferIsValid(map))
		ReleaseBuffer(map);
	return runs;
}

/*
 * Mark the runs whose header some snapshot may see.  This reads the delta's heap, since an entry
 * missing from its index must not cost a run its pages.  Returns the newest transaction that
 * deleted one of the other headers.
 */
static TransactionId
mark_runs_in_use(Relation rel, HTAB *runs)
{
	Relation delta = hm_side_open_heap(HM_DELTA);
	TransactionId horizon = GetOldestNonRemovableTransactionId(rel);
	TransactionId newest = InvalidTransactionId;
	TableScanDesc scan = table_beginscan_strat(delta, SnapshotAny, 0, NULL, true, false);
	HeapTuple row;

	while ((row = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Buffer buffer = ((HeapScanDesc) scan)->rs_cbuf;
		Datum values[DELTA_COLUMNS];
		bool isnull[DELTA_COLUMNS];
		FoundRun *run;
		int64 id;

		heap_deform_tuple(row, RelationGetDescr(delta), values, isnull);
		id = DatumGetInt64(values[DELTA_STEP]);
		if (hm_side_owner(HM_DELTA, values) != RelationGetRelid(rel) ||
			DatumGetInt64(values[DELTA_TAG]) < HM_DIRECTORY_TAG ||
			DatumGetInt64(values[DELTA_TAG]) >= HM_LOOSE_TAG ||
			(run = hash_search(runs, &id, HASH_FIND, NULL)) == NULL)
			continue;
		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		if (HeapTupleSatisfiesVacuum(row, horizon, buffer) != HEAPTUPLE_DEAD)
			run->in_use = true;
		else
			HeapTupleHeaderAdvanceConflictHorizon(row->t_data, &newest);
		LockBuffer(buffer, BUFFER_LOCK_UNLOCK);
	}
	table_endscan(scan);
	table_close(delta, NoLock);
	return newest;
}

static LOCKTAG
lost_pages_tag(Oid relid)
{
	return hm_lock_tag(relid, HM_LOCK_LOST_PAGES, 0);
}

void
hm_space_keep_lost_pages(Oid relid)
{
	LOCKTAG tag = lost_pages_tag(relid);

	LockAcquire(&tag, RowExclusiveLock, false, false);
}

/*
 * If a page's writer had ended when the page was read, it had stored the run's header by then, or
 * never will.  So a run whose header the scan of the delta does not find is lost.  But compaction
 * moves headers, perhaps to a block that the scan has passed, so the scan is repeated if a step
 * committed meanwhile.
 *
 * Whoever reads the runs of a prepared transaction takes the lock on lost pages first.  So if that
 * is free after the scan, nobody is still reading a run that was rolled back.
 */
void
hm_space_sweep(Relation rel, BufferAccessStrategy strategy, bool everywhere)
{
	HTAB *runs = find_runs(rel, strategy, everywhere);

	for (int i = 0; i < DIRECTORY_ATTEMPTS && hash_get_num_entries(runs) > 0; i++)
	{
		int64 version = hm_epochs_version(RelationGetRelid(rel));
		TransactionId deleted_by = mark_runs_in_use(rel, runs);
		HASH_SEQ_STATUS status;
		FoundRun *run;

		if (version != hm_epochs_version(RelationGetRelid(rel)))
			continue;
		if (hm_lock_is_taken(lost_pages_tag(RelationGetRelid(rel)), ShareLock))
			break;
		hash_seq_init(&status, runs);
		while ((run = hash_seq_search(&status)) != NULL)
			if (!run->in_use)
				hm_pages_release(rel, &run->pages, hm_full_xid(deleted_by));
		break;
	}
	hash_destroy(runs);
}

static void
mark_in_use(HTAB *runs, int64 id)
{
	FoundRun *run = hash_search(runs, &id, HASH_FIND, NULL);

	if (run != NULL)
		run->in_use = true;
}

/* Is it known to have committed?  The commit log does not go back for ever. */
static bool
is_known_committed(FullTransactionId xid)
{
	LOCAL_FCINFO(call, 1);
	Datum status;

	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){FullTransactionIdGetDatum(xid), false};
	status = pg_xact_status(call);
	return !call->isnull && strcmp(TextDatumGetCString(status), "committed") == 0;
}

/*
 * A run goes from live to retired to released, and no further.  So pages that neither list has
 * under a snapshot taken after they were read are lost, if they are still there after that.
 */
int64
hm_space_leaked(Relation rel, const HmStore *store)
{
	HTAB *runs = find_runs(rel, GetAccessStrategy(BAS_BULKREAD), true);
	Snapshot snapshot = hm_latest_snapshot();
	HASH_SEQ_STATUS status;
	HmDeltaScan live;
	HmSideScan retired;
	FoundRun *run;
	int64 leaked = 0;

	hm_delta_scan_all(&live, store, snapshot, false);
	while (hm_delta_next(&live))
		mark_in_use(runs, hm_delta_id(&live));
	hm_delta_end(&live);
	hm_scan_retired(&retired, store, snapshot);
	while (hm_side_next(&retired))
		mark_in_use(runs, hm_delta_column(&retired, DELTA_INSTANT));
	hm_side_end(&retired);
	UnregisterSnapshot(snapshot);

	hash_seq_init(&status, runs);
	while ((run = hash_seq_search(&status)) != NULL)
	{
		if (run->in_use || !is_known_committed(run->writer))
			continue;
		for (uint32 number = 0; number < run->pages.count; number++)
		{
			HmPageStamp stamp;

			leaked += hm_page_stamp_at(rel, hm_pages_block(&run->pages, number), &stamp) &&
					  stamp.run == run->id;
		}
	}
	hash_destroy(runs);
	return leaked;
}
