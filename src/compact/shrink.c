/*
 * shrink.c
 *	  Choosing and moving the runs that keep a file from shrinking.
 */
#include "postgres.h"

#include "storage/bufmgr.h"

#include "compact/shrink.h"
#include "storage/space.h"
#include "storage/truncate.h"
#include "table/counters.h"

/* Room is left for the pages that the free space map does not know to be empty. */
#define SLACK 1.05

const HmRun *
hm_run_to_copy_down(HmReader *reader)
{
	const HmManifest *manifest = reader->manifest;
	BlockNumber blocks = RelationGetNumberOfBlocks(reader->rel);
	const HmRun *highest = NULL;
	int64 in_runs = 0;
	double limit;

	if (manifest->nbottom == 0 || manifest->folded_before != HM_INSTANT_NONE)
		return NULL;
	for (int i = 0; i < hm_manifest_all_runs(manifest); i++)
		in_runs += hm_manifest_run(manifest, i)->pages.count;
	limit = (double) (in_runs + hm_page_counts(reader->table->relid).heap) * SLACK;
	if (limit >= blocks || !hm_is_worth_truncating(reader->rel, blocks - (BlockNumber) limit))
		return NULL;

	for (int i = 0; i < hm_manifest_all_runs(manifest); i++)
	{
		const HmRun *run = hm_manifest_run(manifest, i);

		if (!run->copied_down && run->fences == NULL && hm_pages_last_block(&run->pages) > limit &&
			!hm_entry_is_own(&run->shared))
		{
			highest = run;
			limit = hm_pages_last_block(&run->pages);
		}
	}
	return highest;
}

void
hm_copy_down(HmReader *reader, const HmRun *run, CommandId cid)
{
	HmDeltaScan scan;

	hm_delta_scan_directory(&scan, reader->table->store, reader->snapshot);
	while (hm_delta_next(&scan))
	{
		if (hm_delta_id(&scan) != run->id)
			continue;
		hm_run_copy_down(&scan, cid);
		hm_run_delete(&scan, cid);
	}
	hm_delta_end(&scan);
	hm_count_work(reader->table->relid, HM_BYTES_MERGED, run->nbytes);
}
