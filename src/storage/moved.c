/*
 * moved.c
 *	  The list of runs that a rewrite has moved.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "storage/delta_row.h"
#include "storage/moved.h"
#include "storage/payload.h"

void
hm_moved_set(const HmStore *store, const HmMovedRun *runs, int count)
{
	StringInfoData payload;
	HmSideScan scan;

	hm_scan_upkeep(&scan, store->relid, SnapshotSelf, HM_MOVED_TAG, HM_MOVED_TAG);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
	if (count == 0)
		return;
	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put(&payload, runs, count * sizeof(HmMovedRun));
	hm_delta_insert(&(HmDeltaRow){hm_upkeep_id(store->relid), HM_MOVED_TAG,
								  .payload = hm_payload_finish_plain(&payload)},
					GetCurrentCommandId(true));
	pfree(payload.data);
}

void
hm_moved_follow(const HmStore *store, HmPages *pages)
{
	HmPayloadReader reader;
	HmSideScan scan;

	hm_scan_upkeep(&scan, store->relid, SnapshotSelf, HM_MOVED_TAG, HM_MOVED_TAG);
	if (hm_side_next(&scan))
	{
		hm_payload_open_plain(&reader, hm_side_payload(&scan), store);
		while (hm_payload_has_more(&reader))
		{
			HmMovedRun *moved = hm_payload_get(&reader, sizeof(HmMovedRun));

			if (moved->run != pages->run)
				continue;
			pages->nextents = 1;
			pages->extents[0] = (HmExtent){0, (BlockNumber) moved->first_block};
		}
		pfree(reader.data);
	}
	hm_side_end(&scan);
}
