/*
 * bottom.c
 *	  Finding keys in the bottom runs, and scanning them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "read/bottom.h"
#include "table/xact.h"

#define NOT_SOUGHT (-1)

typedef struct HmLastBlock
{
	MemoryContext context;
	int64 run;
	HmColumnBlock *block; /* or NULL */
} HmLastBlock;

/* The place of the first run that ends in or after a range or, with 'after', begins after it */
static int
search_runs(const HmManifest *manifest, bool after, HmKeyLocator locate, void *arg)
{
	int low = 0;

	for (int high = manifest->nbottom; low < high;)
	{
		int middle = low + (high - low) / 2;
		const HmRun *run = manifest->bottom[middle];

		if (after ? locate(run->first_key, arg) <= 0 : locate(run->last_key, arg) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* A block has its store's descriptor, so it is no use once the table has been looked up anew. */
static HmLastBlock *
last_block_of(const HmTable *table)
{
	HmLastBlock *last = hm_current_xact != NULL ? hm_current_xact->last_block : NULL;

	return last != NULL && last->block != NULL && last->block->store == table->store ? last : NULL;
}

static MemoryContext
create_block_context(MemoryContext parent)
{
	return AllocSetContextCreate(parent, "hudimerge block", ALLOCSET_DEFAULT_SIZES);
}

HmColumnBlock *
hm_bottom_block(const HmTable *table, const HmRun *run, uint32 page)
{
	HmLastBlock *last = last_block_of(table);
	MemoryContext caller;
	HmColumnBlock *block;

	if (last != NULL && last->run == run->id && page >= last->block->page &&
		page < last->block->end)
		return last->block;
	if ((last = hm_xact()->last_block) == NULL)
	{
		last = MemoryContextAllocZero(TopTransactionContext, sizeof(HmLastBlock));
		last->context = create_block_context(TopTransactionContext);
		hm_xact()->last_block = last;
	}
	CHECK_FOR_INTERRUPTS();
	last->block = NULL;
	MemoryContextReset(last->context);
	caller = MemoryContextSwitchTo(last->context);
	block = hm_columns_open(table->store, &run->pages, page);
	hm_columns_read_all(block);
	MemoryContextSwitchTo(caller);
	last->run = run->id;
	return last->block = block;
}

static int
compare_row(HmColumnBlock *block, int row, const Datum *key)
{
	Datum values[INDEX_MAX_KEYS] = {0};

	hm_columns_key(block, row, values);
	return hm_key_compare(block->store->key, values, key);
}

bool
hm_bottom_find(const HmTable *table, const HmManifest *manifest, const Datum *key,
			   HmStatePlace *found)
{
	HmKeyPoint point = {table->key, key};
	int place = search_runs(manifest, false, hm_locate_point, &point);
	const HmRun *run = place < manifest->nbottom ? manifest->bottom[place] : NULL;
	HmLastBlock *last = last_block_of(table);
	HmColumnBlock *block;
	int row;

	if (run == NULL || hm_locate_point(run->first_key, &point) > 0)
		return false;
	if (last != NULL && last->run == run->id && compare_row(last->block, 0, key) <= 0 &&
		compare_row(last->block, last->block->nrows - 1, key) >= 0)
		block = last->block;
	else
		block =
			hm_bottom_block(table, run, hm_run_seek(table->store, run, hm_locate_point, &point));
	row = hm_columns_search(block, false, hm_locate_point, &point);
	*found = (HmStatePlace){place, block, row};
	return row < block->nrows && compare_row(block, row, key) == 0;
}

bool
hm_bottom_lookup(const HmTable *table, const HmManifest *manifest, const Datum *key,
				 const bool *wanted, HmEntry *entry)
{
	HmStatePlace found;

	if (!hm_bottom_find(table, manifest, key, &found))
		return false;
	hm_columns_entry(found.block, found.row, wanted, entry);
	return true;
}

HeapTuple
hm_bottom_recall(const HmTable *table, ItemPointer tid)
{
	HmLastBlock *last = last_block_of(table);
	Datum key[INDEX_MAX_KEYS];
	HmPageStamp stamp;
	uint64 row;
	int index;

	if (last == NULL || (row = hm_tid_number(tid) - last->block->first_tid) >= last->block->nrows)
		return NULL;

	/* The block may be from an earlier statement, and its page have gone to another run. */
	if (!hm_run_stamp_at(table->store, tid, &stamp, &index) || stamp.run != last->run)
		return NULL;
	hm_columns_key(last->block, (int) row, key);
	return hm_key_tuple(table->key, key);
}

static void
enter_run(HmBottomScan *scan, int place)
{
	const HmManifest *manifest = scan->manifest;
	const HmRun *run = place >= 0 && place < manifest->nbottom ? manifest->bottom[place] : NULL;

	if (run != NULL && scan->locate != NULL &&
		(scan->locate(run->first_key, scan->arg) > 0 || scan->locate(run->last_key, scan->arg) < 0))
		run = NULL;
	scan->run = run;
	scan->place = place;
	scan->rows_left = run != NULL ? run->nentries : 0;
	scan->block = NULL;
	scan->next_page = NOT_SOUGHT;
	scan->clear_until = 0;
}

HmBottomScan *
hm_bottom_scan_begin(const HmTable *table, const HmManifest *manifest, HmKeyLocator locate,
					 void *arg, bool descending)
{
	HmBottomScan *scan = palloc(sizeof(HmBottomScan));
	int place = descending ? manifest->nbottom : 0;

	*scan = (HmBottomScan){table,
						   manifest,
						   locate,
						   arg,
						   descending ? -1 : 1,
						   create_block_context(CurrentMemoryContext)};
	if (locate != NULL)
		place = search_runs(manifest, descending, locate, arg);
	enter_run(scan, place - descending);
	return scan;
}

void
hm_bottom_scan_pass_run(HmBottomScan *scan)
{
	enter_run(scan, scan->place + scan->step);
}

/* A page of the run's first block in the range, or of its last */
static int
seek_page(const HmBottomScan *scan, bool last)
{
	if (scan->locate == NULL)
		return last ? scan->run->nblocks - 1 : 0;
	return (last ? hm_run_seek_last : hm_run_seek)(scan->table->store, scan->run, scan->locate,
												   scan->arg);
}

/* Where the range begins in the block or, with 'after', ends.  The run's ends may tell. */
static int
seek_row(const HmBottomScan *scan, bool after, bool is_outermost)
{
	if (!is_outermost || scan->locate == NULL ||
		scan->locate(after ? scan->run->last_key : scan->run->first_key, scan->arg) == 0)
		return after ? scan->block->nrows : 0;
	return hm_columns_search(scan->block, after, scan->locate, scan->arg);
}

static bool
is_last_block(const HmBottomScan *scan)
{
	return scan->step > 0 ? scan->last_page < (int) scan->block->end
						  : scan->last_page >= (int) scan->block->page;
}

/* Leave a block that has run out.  Its memory stays until the next is opened. */
static void
leave_block_if_done(HmBottomScan *scan)
{
	if ((scan->end - scan->row) * scan->step > 0)
		return;
	if (is_last_block(scan))
	{
		hm_bottom_scan_pass_run(scan);
		return;
	}
	scan->next_page = scan->step > 0 ? (int) scan->block->end : (int) scan->block->page - 1;
	scan->block = NULL;
}

static pg_noinline bool
open_block(HmBottomScan *scan)
{
	bool descending = scan->step < 0;

	while (scan->run != NULL && scan->block == NULL)
	{
		bool is_first = scan->next_page == NOT_SOUGHT;
		MemoryContext caller;

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(scan->per_block);
		caller = MemoryContextSwitchTo(scan->per_block);
		if (is_first)
		{
			scan->next_page = seek_page(scan, descending);
			scan->last_page = seek_page(scan, !descending);
		}
		scan->block = hm_columns_open(scan->table->store, &scan->run->pages, scan->next_page);
		scan->row = seek_row(scan, descending, is_first) - descending;
		scan->end = seek_row(scan, !descending, is_last_block(scan)) - descending;
		MemoryContextSwitchTo(caller);
		leave_block_if_done(scan);
	}
	return scan->block != NULL;
}

bool
hm_bottom_scan_peek(HmBottomScan *scan, Datum *key)
{
	if (scan->block == NULL && !open_block(scan))
		return false;
	hm_columns_key(scan->block, scan->row, key);
	return true;
}

void
hm_bottom_scan_advance(HmBottomScan *scan)
{
	scan->row += scan->step;
	scan->rows_left--;
	leave_block_if_done(scan);
}

/* The first row left in the block whose key is not below 'limit'.  It is seldom far. */
static int
gallop(const HmBottomScan *scan, const Datum *limit)
{
	int low = scan->row;
	int high = scan->end;

	for (int step = 0; low < high; step += step / 2 + (low > scan->row + 2))
	{
		int probe = low + Min(step, (high - low) / 2);

		if (compare_row(scan->block, probe, limit) < 0)
			low = probe + 1;
		else
			high = probe;
	}
	return low;
}

bool
hm_bottom_scan_take(HmBottomScan *scan, const Datum *limit, HmStretch *stretch)
{
	int end;

	Assert(scan->step > 0);
	if (scan->block == NULL && !open_block(scan))
		return false;
	end = scan->end;
	if (limit != NULL && (int) scan->block->end > scan->clear_until)
	{
		end = gallop(scan, limit);

		/* Where limits are so far apart, the tree spares the blocks in between their keys. */
		if (scan->row == 0 && end == scan->block->nrows)
			scan->clear_until = hm_run_seek(scan->table->store, scan->run, hm_locate_point,
											&(HmKeyPoint){scan->table->key, limit});
	}
	if (end == scan->row)
		return false;
	*stretch = (HmStretch){scan->block, scan->row, end};
	scan->rows_left -= end - scan->row;
	scan->row = end;
	leave_block_if_done(scan);
	return true;
}
