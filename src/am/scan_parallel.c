/*
 * scan_parallel.c
 *	  Agreeing on a method, and pooling the keys that were met.
 *
 * The pool's size is not known when the executor lays out its shared memory, so the first
 * participant makes a segment for it.  That lasts while anyone who counts as working is attached.
 * One who stops early leaves the other keys unreturned, as it does the rest of its blocks.
 */
#include "postgres.h"

#include "storage/spin.h"

#include "am/callbacks.h"
#include "am/scan_parallel.h"

#define ROWS_PER_CLAIM 256

typedef struct ParallelScan
{
	ParallelBlockTableScanDescData blocks;
	pg_atomic_uint64 rows_taken;

	slock_t mutex;
	HmScanMethod method;
	bool base_is_empty;
	dsm_handle pool;
	int working;
	bool blocks_are_out; /* someone has found none left, so a newcomer has nothing to add */
} ParallelScan;

static ParallelScan *
shared_of(HmScan *scan)
{
	return (ParallelScan *) scan->desc.rs_parallel;
}

/* Make the shared bitmap of the keys that were met.  NULL if the server is out of segments. */
static dsm_segment *
create_pool(const HmHashedDelta *hashed)
{
	int nwords = hm_hashed_delta_met_words(hashed);
	dsm_segment *pool =
		dsm_create(nwords * sizeof(pg_atomic_uint32), DSM_CREATE_NULL_IF_MAXSEGMENTS);

	for (int i = 0; pool != NULL && i < nwords; i++)
		pg_atomic_init_u32((pg_atomic_uint32 *) dsm_segment_address(pool) + i, 0);
	return pool;
}

/* Choose the method for all participants.  Returns false if another has chosen meanwhile. */
static bool
choose_for_all(HmScan *scan)
{
	ParallelScan *shared = shared_of(scan);
	dsm_handle pool = DSM_HANDLE_INVALID;
	bool first;

	if (scan->method == HM_SCAN_UNDECIDED)
		hm_scan_choose_method(scan);
	if (scan->method == HM_SCAN_HASHED)
		scan->pool = create_pool(hm_scan_hashed(scan));
	if (scan->pool != NULL)
		pool = dsm_segment_handle(scan->pool);

	SpinLockAcquire(&shared->mutex);
	first = shared->method == HM_SCAN_UNDECIDED;
	if (first)
	{
		shared->method =
			scan->method == HM_SCAN_HASHED && scan->pool == NULL ? HM_SCAN_STREAMED : scan->method;
		shared->base_is_empty = scan->base_is_empty;
		shared->pool = pool;
		shared->working = 1;
	}
	SpinLockRelease(&shared->mutex);
	if (!first)
		hm_parallel_leave(scan);
	return first;
}

/* Attach to the pool and count as working.  scan->pool stays NULL if no blocks are left. */
static void
join_pool(HmScan *scan)
{
	ParallelScan *shared = shared_of(scan);
	bool in_time;

	scan->pool = dsm_attach(shared->pool);
	SpinLockAcquire(&shared->mutex);
	in_time = scan->pool != NULL && !shared->blocks_are_out;
	shared->working += in_time;
	SpinLockRelease(&shared->mutex);
	if (!in_time)
		hm_parallel_leave(scan);
}

void
hm_parallel_join(HmScan *scan)
{
	ParallelScan *shared = shared_of(scan);
	bool chose;

	Assert(shared != NULL);
	SpinLockAcquire(&shared->mutex);
	chose = shared->method == HM_SCAN_UNDECIDED;
	SpinLockRelease(&shared->mutex);
	chose = chose && choose_for_all(scan);

	/* The method and the handle no longer change. */
	scan->method = shared->method;
	scan->base_is_empty = shared->base_is_empty;
	if (!chose && scan->method == HM_SCAN_HASHED)
		join_pool(scan);
}

bool
hm_parallel_finish_base(HmScan *scan)
{
	ParallelScan *shared = shared_of(scan);
	bool last;

	if (scan->pool == NULL)
		return false;
	if (scan->hashed != NULL)
		hm_hashed_delta_tell_met(scan->hashed, dsm_segment_address(scan->pool));

	SpinLockAcquire(&shared->mutex);
	shared->blocks_are_out = true;
	last = --shared->working == 0;
	SpinLockRelease(&shared->mutex);

	if (last)
		hm_hashed_delta_learn_met(hm_scan_hashed(scan), dsm_segment_address(scan->pool));
	hm_parallel_leave(scan);
	return last;
}

void
hm_parallel_leave(HmScan *scan)
{
	if (scan->pool != NULL)
		dsm_detach(scan->pool);
	scan->pool = NULL;
}

bool
hm_parallel_next_row(HmScan *scan, int64 count)
{
	if (++scan->position >= scan->limit)
	{
		scan->position =
			(int64) pg_atomic_fetch_add_u64(&shared_of(scan)->rows_taken, ROWS_PER_CLAIM);
		scan->limit = Min(scan->position + ROWS_PER_CLAIM, count);
	}
	return scan->position < count;
}

int64
hm_parallel_next_range(HmScan *scan)
{
	return (int64) pg_atomic_fetch_add_u64(&shared_of(scan)->rows_taken, 1);
}

static Size
estimate(Relation rel)
{
	return sizeof(ParallelScan);
}

static void
start_over(ParallelScan *shared)
{
	pg_atomic_write_u64(&shared->rows_taken, 0);
	shared->method = HM_SCAN_UNDECIDED;
	shared->blocks_are_out = false;
}

static Size
initialize(Relation rel, ParallelTableScanDesc desc)
{
	ParallelScan *shared = (ParallelScan *) desc;

	table_block_parallelscan_initialize(rel, desc);
	pg_atomic_init_u64(&shared->rows_taken, 0);
	SpinLockInit(&shared->mutex);
	start_over(shared);
	return sizeof(ParallelScan);
}

static void
reinitialize(Relation rel, ParallelTableScanDesc desc)
{
	table_block_parallelscan_reinitialize(rel, desc);
	start_over((ParallelScan *) desc);
}

void
hm_install_parallel_callbacks(TableAmRoutine *routine)
{
	routine->parallelscan_estimate = estimate;
	routine->parallelscan_initialize = initialize;
	routine->parallelscan_reinitialize = reinitialize;
}
