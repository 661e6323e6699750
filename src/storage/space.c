/*
 * space.c
 *	  Retiring, releasing and moving runs, and counting the pages that are left to the heap.
 *
 * Releasing is not transactional, and may be repeated: a page's stamp says whose it is.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "storage/procarray.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"

#include "storage/delta_row.h"
#include "storage/moved.h"
#include "storage/old_run.h"
#include "storage/space.h"

#define PAGES_SAMPLED 256

static void
retire(const HmStore *store, const HmPages *pages, CommandId cid)
{
	StringInfoData payload;

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put(&payload, pages->extents, pages->nextents * sizeof(HmExtent));
	hm_delta_insert(&(HmDeltaRow){hm_upkeep_id(store->relid), HM_RETIRED_TAG + hm_draw_instant(),
								  pages->run, pages->count,
								  .payload = hm_payload_finish_plain(&payload)},
					cid);
	pfree(payload.data);
}

void
hm_run_delete(HmDeltaScan *scan, CommandId cid)
{
	if (hm_delta_is_old(scan))
		hm_old_run_delete_blocks(hm_delta_id(scan), scan->snapshot, cid);
	else if (hm_delta_id(scan) != HM_PROGRESS_ID)
	{
		HmPages pages = hm_run_read_pages(scan);

		retire(scan->store, &pages, cid);
	}
	hm_side_delete(&scan->rows, cid);
}

void
hm_space_forget_generation(const HmStore *store, CommandId cid)
{
	HmSideScan scan;

	hm_side_scan(&scan, HM_DELTA, SnapshotSelf, 1, &store->id);
	while (hm_side_next(&scan))
	{
		if (hm_delta_column(&scan, DELTA_TAG) < HM_DIRECTORY_TAG)
			hm_old_run_delete_blocks(hm_delta_column(&scan, DELTA_TAG), SnapshotSelf, cid);
		hm_side_delete(&scan, cid);
	}
	hm_side_end(&scan);
	hm_scan_upkeep(&scan, store->relid, SnapshotSelf, HM_MOVED_TAG, HM_DIRECTORY_TAG);
	hm_side_delete_all(&scan, cid);
	hm_reset_page_counts(store);
}

void
hm_space_forget_table(Oid relid)
{
	HmSideScan scan;

	hm_scan_upkeep(&scan, relid, SnapshotSelf, 0, HM_DIRECTORY_TAG);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
}

static FullTransactionId
retired_by(const HmSideScan *scan)
{
	return FullTransactionIdFromU64(hm_delta_column(scan, DELTA_XID));
}

/*
 * A process computes its horizon again only once its own snapshots' xmin has moved.  Where nobody
 * writes that never happens, and a reader that has gone would keep the pages for ever.
 */
static bool
is_past_horizon(Relation rel, FullTransactionId xid)
{
	if (GlobalVisCheckRemovableFullXid(rel, xid))
		return true;
	(void) GetOldestNonRemovableTransactionId(rel);
	return GlobalVisCheckRemovableFullXid(rel, xid);
}

HmRetired
hm_space_retired(Relation rel, const HmStore *store)
{
	HmRetired retired = HM_NONE_RETIRED;
	HmSideScan scan;

	hm_scan_retired(&scan, store, SnapshotSelf);
	if (hm_side_next(&scan))
		retired = !RecoveryInProgress() && is_past_horizon(rel, retired_by(&scan))
					  ? HM_RETIRED_TO_RELEASE
					  : HM_RETIRED_IN_USE;
	hm_side_end(&scan);
	return retired;
}

bool
hm_space_is_pinned(Relation rel, const HmStore *store, int64 bytes)
{
	HmSideScan scan;

	hm_scan_retired(&scan, store, SnapshotSelf);
	while (bytes >= 0 && !RecoveryInProgress() && hm_side_previous(&scan) &&
		   !GlobalVisCheckRemovableFullXid(rel, retired_by(&scan)))
		bytes -= hm_delta_column(&scan, DELTA_STEP) * BLCKSZ;
	hm_side_end(&scan);
	return bytes < 0;
}

int64
hm_space_in_runs(const HmStore *store, bool with_bottom)
{
	HmDeltaScan scan;
	int64 count = 0;

	hm_delta_scan_directory(&scan, store, SnapshotSelf);
	while (hm_delta_next(&scan))
		if (hm_delta_id(&scan) != HM_PROGRESS_ID && (with_bottom || !hm_delta_is_bottom(&scan)))
			count += hm_run_read_pages(&scan).count;
	hm_delta_end(&scan);
	return count;
}

int64
hm_space_bottom_rows(Relation rel)
{
	HmStore store = {hm_store_id(RelationGetRelid(rel)), RelationGetRelid(rel)};
	HmDeltaScan scan;
	int64 count = 0;

	hm_delta_scan_directory(&scan, &store, SnapshotSelf);
	while (hm_delta_next(&scan))
		if (hm_delta_is_bottom(&scan))
			count += hm_run_read_rows(&scan);
	hm_delta_end(&scan);
	return count;
}

static BlockNumber
sample_pages_without_rows(Relation rel)
{
	int64 nblocks = RelationGetNumberOfBlocks(rel);
	int64 samples = Min(nblocks, PAGES_SAMPLED);
	int64 found = 0;

	for (int64 i = 0; i < samples; i++)
	{
		Buffer buffer = ReadBuffer(rel, (BlockNumber) ((2 * i + 1) * nblocks / (2 * samples)));

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		found += PageIsEmpty(BufferGetPage(buffer));
		UnlockReleaseBuffer(buffer);
	}
	return samples > 0 ? (BlockNumber) (found * nblocks / samples) : 0;
}

/*
 * Assume that the heap has not shrunk since the counts were taken, and that it has grown only by
 * what the runs and the empty pages cannot account for.
 */
HmHeapSize
hm_space_heap_size(Relation rel, BlockNumber blocks, int64 in_runs)
{
	BlockNumber relpages = (BlockNumber) rel->rd_rel->relpages;
	HmPageCounts last = {0};
	int64 rest = Max(blocks - in_runs, 0);
	HmHeapSize size;

	if (RelationIsPermanent(rel) && blocks > 0 && !IsBinaryUpgrade)
		last = hm_page_counts(RelationGetRelid(rel));
	size.pages = (BlockNumber) Max(Min(last.heap, rest), rest - last.others);
	if (last.relpages == relpages && last.heap + last.others > 0)
		size.relpages = last.heap_in_relpages;
	else
		size.relpages = size.pages < blocks ? Min(relpages, size.pages) : relpages;
	return size;
}

HmHeapSize
hm_space_measure_heap(Relation rel, BlockNumber blocks)
{
	HmStore store = {.relid = RelationGetRelid(rel), .file = rel->rd_locator.relNumber};

	if (!RelationIsPermanent(rel) || IsBinaryUpgrade)
		return hm_space_heap_size(rel, blocks, 0);
	store.id = hm_store_id(store.relid);
	return hm_space_heap_size(rel, blocks, hm_space_in_runs(&store, true));
}

HmPageCounts
hm_space_count_pages(Relation rel, HmHeapSize before)
{
	BlockNumber others = sample_pages_without_rows(rel);

	return (HmPageCounts){RelationGetNumberOfBlocks(rel) - others, others,
						  (BlockNumber) rel->rd_rel->relpages, before.relpages};
}

/* The rows are in the order of their retirement, so the first that must stay ends the work. */
void
hm_space_release(Relation rel, const HmStore *store)
{
	HmSideScan scan;

	hm_scan_retired(&scan, store, SnapshotSelf);
	while (hm_side_next(&scan) && GlobalVisCheckRemovableFullXid(rel, retired_by(&scan)))
	{
		HmPayloadReader reader;
		HmPages pages;

		hm_payload_open_plain(&reader, hm_side_payload(&scan), store);
		pages = (HmPages){hm_delta_column(&scan, DELTA_INSTANT), hm_delta_column(&scan, DELTA_STEP),
						  (reader.end - reader.next) / sizeof(HmExtent), (HmExtent *) reader.next};
		hm_moved_follow(store, &pages);
		hm_pages_release(rel, &pages, retired_by(&scan));
		hm_side_delete(&scan, GetCurrentCommandId(true));
		pfree(reader.data);
	}
	hm_side_end(&scan);
}

/* The newest transaction that retired a run which is not among those moved */
static FullTransactionId
last_to_retire_others(const HmStore *store, const HmMovedRun *moved, int count)
{
	FullTransactionId last = InvalidFullTransactionId;
	HmSideScan scan;

	hm_scan_retired(&scan, store, SnapshotSelf);
	while (hm_side_next(&scan))
	{
		bool was_moved = false;

		for (int i = 0; i < count && !was_moved; i++)
			was_moved = moved[i].run == hm_delta_column(&scan, DELTA_INSTANT);
		if (!was_moved && FullTransactionIdFollows(retired_by(&scan), last))
			last = retired_by(&scan);
	}
	hm_side_end(&scan);
	return last;
}

/*
 * A retired run that no snapshot here sees is left behind in the old file.  A standby's query may
 * still see it, so standbys are warned as if its pages were released.
 */
void
hm_space_copy_runs(const HmStore *store, Relation to)
{
	HASHCTL control = {
		.keysize = sizeof(int64), .entrysize = sizeof(int64), .hcxt = CurrentMemoryContext};
	HTAB *seen = hash_create("hudimerge runs", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	SnapshotData not_yet_dead;
	StringInfoData moved;
	HmDeltaScan scan;
	int count;

	initStringInfo(&moved);
	hm_delta_scan_undead_runs(&scan, store, &not_yet_dead);
	while (hm_delta_next(&scan))
	{
		int64 id = hm_delta_id(&scan);
		HmPages pages;
		bool known;

		hash_search(seen, &id, HASH_ENTER, &known);
		if (known || id == HM_PROGRESS_ID)
			continue;
		pages = hm_run_read_pages(&scan);
		if (hm_pages_are_whole(store, &pages) || hm_delta_is_live(&scan))
			hm_payload_put(&moved, &(HmMovedRun){id, hm_pages_copy(store, &pages, to)},
						   sizeof(HmMovedRun));
	}
	hm_delta_end(&scan);
	count = moved.len / (int) sizeof(HmMovedRun);
	hm_pages_warn_standbys(to, last_to_retire_others(store, (HmMovedRun *) moved.data, count));
	hm_moved_set(store, (HmMovedRun *) moved.data, count);
	hm_reset_page_counts(store);
	hash_destroy(seen);
}
