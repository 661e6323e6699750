/*
 * parallel.c
 *	  Rewriting bottom runs in parallel workers.
 *
 * All have the leader's snapshot, and so its manifest.  They take one bottom run after another, and
 * write pages in the leader's name.  At the end each sends it one message, with an HmRewritten, the
 * places of the runs that it replaced, and the runs that it wrote.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/table.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/shm_mq.h"
#include "utils/snapmgr.h"

#include "compact/parallel.h"
#include "compact/progress.h"
#include "table/xact.h"
#include "util/delay.h"

#define KEY_SHARED UINT64CONST(0x686D000000000001)
#define KEY_QUEUES UINT64CONST(0x686D000000000002)
#define QUEUE_BYTES ((Size) 16 * 1024)

/* Each participant needs this much of maintenance_work_mem. */
#define MIN_MEMORY_KB (16 * 1024)

typedef struct Shared
{
	Oid relid;
	HmRewriteOptions options;
	int first;
	int end;
	bool from_progress;
	pg_atomic_uint32 taken;
} Shared;

PGDLLEXPORT void hm_rewrite_worker_main(dsm_segment *segment, shm_toc *toc);

/* Users' functions may be unsafe in a worker, and a cost delay asks for less, not more. */
int
hm_rewrite_workers(HmReader *reader)
{
	int workers = Min(max_parallel_maintenance_workers, reader->manifest->nbottom - 1);

	if (!IsUnderPostmaster || IsInParallelMode() || IsolationUsesXactSnapshot() ||
		hm_xact()->committing || reader->table->indexes_run_user_code || hm_delay_is_on())
		return 0;
	workers = Min(workers, RelationGetParallelWorkers(reader->rel, workers));
	return Max(Min(workers, maintenance_work_mem / MIN_MEMORY_KB - 1), 0);
}

/* Rewrite bottom runs until none is left.  The leader and every worker do this. */
static void
take_part(HmReader *reader, Shared *shared, HmRewritten *result)
{
	const HmManifest *manifest = reader->manifest;
	int place;

	while ((place = shared->first + (int) pg_atomic_fetch_add_u32(&shared->taken, 1)) < shared->end)
	{
		HmKeyRange range = {reader->table->key};

		if (place > shared->first)
			range.after = manifest->bottom[place - 1]->last_key;
		else if (shared->from_progress)
			range.after = manifest->folded_through;
		if (place < manifest->nbottom - 1)
			range.through = manifest->bottom[place]->last_key;
		hm_rewrite_range(reader, &shared->options, &range, false, result);
	}
}

static void
put_result(StringInfo message, const HmRewritten *result)
{
	int64 counts[] = {list_length(result->replaced), list_length(result->written)};
	ListCell *cell;

	hm_payload_put(message, result, sizeof(HmRewritten));
	hm_payload_put(message, counts, sizeof(counts));
	foreach (cell, result->replaced)
		hm_payload_put(message, &lfirst_int(cell), sizeof(int));
	foreach (cell, result->written)
	{
		HmNewRun *run = lfirst(cell);

		hm_payload_put(message, run, sizeof(HmNewRun));
		hm_payload_put(message, run->header, VARSIZE(run->header));
	}
}

/* The result points into the message. */
static void
add_result(HmRewritten *sum, HmPayloadReader *message)
{
	const HmRewritten *result = hm_payload_get(message, sizeof(HmRewritten));
	const int64 *counts = hm_payload_get(message, 2 * sizeof(int64));

	sum->folded += result->folded;
	sum->heap_keys += result->heap_keys;
	for (int verdict = 0; verdict < HM_NUM_VERDICTS; verdict++)
		sum->tally.records[verdict] += result->tally.records[verdict];
	for (int64 i = 0; i < counts[0]; i++)
		sum->replaced = lappend_int(sum->replaced, *(int *) hm_payload_get(message, sizeof(int)));
	for (int64 i = 0; i < counts[1]; i++)
	{
		HmNewRun *run = hm_payload_get(message, sizeof(HmNewRun));

		run->header = hm_payload_get(message, VARSIZE(message->next));
		sum->written = lappend(sum->written, run);
	}
	hm_progress_advance(result->folded);
}

static shm_mq *
queue_of(shm_toc *toc, int worker)
{
	return (shm_mq *) ((char *) shm_toc_lookup(toc, KEY_QUEUES, false) + worker * QUEUE_BYTES);
}

void
hm_rewrite_worker_main(dsm_segment *segment, shm_toc *toc)
{
	Shared *shared = shm_toc_lookup(toc, KEY_SHARED, false);
	Relation rel = table_open(shared->relid, AccessShareLock);
	shm_mq *queue = queue_of(toc, ParallelWorkerNumber);
	HmRewritten result = {0};
	StringInfoData message;
	shm_mq_handle *handle;
	HmReader reader;

	shm_mq_set_sender(queue, MyProc);
	handle = shm_mq_attach(queue, segment, NULL);
	if (!hm_reader_open(&reader, rel, GetActiveSnapshot()))
		elog(ERROR, "table \"%s\" has no delta", RelationGetRelationName(rel));
	take_part(&reader, shared, &result);
	hm_reader_close(&reader);
	table_close(rel, AccessShareLock);

	initStringInfo(&message);
	put_result(&message, &result);
	(void) shm_mq_send(handle, message.len, message.data, false, true);
}

static void
receive_result(ParallelContext *parallel, int worker, HmRewritten *sum)
{
	shm_mq_handle *handle = shm_mq_attach(queue_of(parallel->toc, worker), parallel->seg,
										  parallel->worker[worker].bgwhandle);
	Size size;
	char *data;

	if (shm_mq_receive(handle, &size, (void **) &data, false) != SHM_MQ_SUCCESS)
	{
		/* This raises the worker's own error, if it had one. */
		WaitForParallelWorkersToAttach(parallel);
		CHECK_FOR_INTERRUPTS();
		ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
						errmsg("lost connection to parallel worker")));
	}
	data = memcpy(palloc(size), data, size);
	add_result(sum, &(HmPayloadReader){data, data, data + size});
	shm_mq_detach(handle);
}

static Shared *
lay_out(ParallelContext *parallel)
{
	Size queue_bytes = parallel->nworkers * QUEUE_BYTES;
	Shared *shared;

	shm_toc_estimate_chunk(&parallel->estimator, sizeof(Shared));
	shm_toc_estimate_chunk(&parallel->estimator, queue_bytes);
	shm_toc_estimate_keys(&parallel->estimator, 2);
	InitializeParallelDSM(parallel);
	shared = shm_toc_allocate(parallel->toc, sizeof(Shared));
	shm_toc_insert(parallel->toc, KEY_SHARED, shared);
	shm_toc_insert(parallel->toc, KEY_QUEUES, shm_toc_allocate(parallel->toc, queue_bytes));
	for (int worker = 0; worker < parallel->nworkers; worker++)
		shm_mq_set_receiver(shm_mq_create(queue_of(parallel->toc, worker), QUEUE_BYTES), MyProc);
	return shared;
}

void
hm_rewrite_in_parallel(HmReader *reader, const HmRewriteOptions *options, int first, int end,
					   bool from_progress, HmRewritten *result)
{
	ParallelContext *parallel;
	Shared *shared;

	/* Pages are stamped with the id, which cannot be assigned in parallel mode. */
	(void) GetCurrentFullTransactionId();
	PushActiveSnapshot(reader->snapshot);
	EnterParallelMode();
	parallel = CreateParallelContext("hudimerge", "hm_rewrite_worker_main",
									 Min(options->workers, end - first - 1));
	shared = lay_out(parallel);
	*shared = (Shared){reader->table->relid, *options, first, end, from_progress};
	pg_atomic_init_u32(&shared->taken, 0);

	LaunchParallelWorkers(parallel);
	ereport(DEBUG1,
			errmsg_internal("compacting \"%s\" with %d parallel workers",
							RelationGetRelationName(reader->rel), parallel->nworkers_launched));
	take_part(reader, shared, result);
	for (int worker = 0; worker < parallel->nworkers_launched; worker++)
		receive_result(parallel, worker, result);
	WaitForParallelWorkersToFinish(parallel);
	DestroyParallelContext(parallel);
	ExitParallelMode();
	PopActiveSnapshot();
}
