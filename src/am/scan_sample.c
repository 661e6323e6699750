/*
 * scan_sample.c
 *	  TABLESAMPLE.
 *
 * The sampling method is shown the rows outside the heap as more pages after the heap's last.
 */
#include "postgres.h"

#include "access/tsmapi.h"
#include "nodes/execnodes.h"

#include "am/callbacks.h"
#include "am/scan.h"

#define ROWS_PER_PAGE 64

static BlockNumber chosen_block;

static BlockNumber
repeat_choice(SampleScanState *node, BlockNumber nblocks)
{
	return chosen_block;
}

/*
 * Have heap read the block that the sampling method chose.  Heap would ask the method again, with
 * the base's page count only, so it is given a stand-in that repeats the choice.
 */
static bool
read_chosen_block(HmScan *scan, SampleScanState *node, BlockNumber block)
{
	TsmRoutine *method = node->tsmroutine;
	TsmRoutine stand_in = *method;
	volatile bool found = false;

	stand_in.NextSampleBlock = repeat_choice;
	chosen_block = block;
	node->tsmroutine = &stand_in;
	PG_TRY();
	{
		found = hm_heap()->scan_sample_next_block(scan->base, node);
	}
	PG_FINALLY();
	{
		node->tsmroutine = method;
	}
	PG_END_TRY();
	return found;
}

static bool
next_block(TableScanDesc desc, SampleScanState *node)
{
	HmScan *scan = (HmScan *) desc;
	BlockNumber in_base;
	BlockNumber total;

	if (!hm_scan_is_merged(desc))
		return hm_heap()->scan_sample_next_block(desc, node);
	in_base = ((HeapScanDesc) scan->base)->rs_nblocks;
	total = in_base + (BlockNumber) ((hm_scan_row_count(scan) + ROWS_PER_PAGE - 1) / ROWS_PER_PAGE);
	if (total == 0)
		return false;

	if (node->tsmroutine->NextSampleBlock != NULL)
	{
		scan->sample_page = node->tsmroutine->NextSampleBlock(node, total);
		scan->past_base = scan->sample_page >= in_base;
		if (!scan->past_base)
			return read_chosen_block(scan, node, scan->sample_page);
	}
	else if (scan->past_base)
		scan->sample_page++;
	else if (hm_heap()->scan_sample_next_block(scan->base, node))
		return true;
	else
	{
		scan->past_base = true;
		scan->sample_page = in_base;
	}
	return scan->sample_page < total;
}

static bool
next_tuple(TableScanDesc desc, SampleScanState *node, TupleTableSlot *slot)
{
	HmScan *scan = (HmScan *) desc;
	OffsetNumber offset;
	OffsetNumber count;
	int64 first;

	if (!hm_scan_is_merged(desc))
		return hm_heap()->scan_sample_next_tuple(desc, node, slot);
	if (!scan->past_base)
	{
		while (hm_heap()->scan_sample_next_tuple(scan->base, node, slot))
			if (!hm_scan_supersedes(scan, &slot->tts_tid))
				return true;
		return false;
	}

	first = (int64) (scan->sample_page - ((HeapScanDesc) scan->base)->rs_nblocks) * ROWS_PER_PAGE;
	count = (OffsetNumber) Min(hm_scan_row_count(scan) - first, ROWS_PER_PAGE);
	while ((offset = node->tsmroutine->NextSampleTuple(node, scan->sample_page, count)) !=
		   InvalidOffsetNumber)
		if (hm_scan_store_row(scan, first + offset - FirstOffsetNumber, slot))
			return true;
	return false;
}

void
hm_install_sample_callbacks(TableAmRoutine *routine)
{
	routine->scan_sample_next_block = next_block;
	routine->scan_sample_next_tuple = next_tuple;
}
