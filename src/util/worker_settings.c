/*
 * worker_settings.c
 *	  Definitions of the workers' settings.
 *
 * Where the library is not preloaded, PostgreSQL keeps the configuration file's values as
 * placeholders, and each process checks and adopts them as it loads the library.
 */
#include "postgres.h"

#include <limits.h>

#include "miscadmin.h"
#include "utils/guc.h"

#include "util/worker_settings.h"

/* By default there is a worker for this many of max_worker_processes, but always room for one. */
#define SLOTS_PER_WORKER 4

/* The most that max_worker_processes can be */
#define MOST_WORKERS 262143

/* The least maintenance_work_mem that every version of PostgreSQL takes */
#define MIN_WORKER_MEM_KB 1024

bool hm_auto_compact = true;
int hm_worker_mem = -1;
double hm_cost_delay = 0;
int hm_cost_limit = 200;

static int max_workers = -1;

/* Raise a value that is too small, as autovacuum_work_mem does. */
static bool
check_worker_mem(int *value, void **extra, GucSource source)
{
	if (*value != -1)
		*value = Max(*value, MIN_WORKER_MEM_KB);
	return true;
}

void
hm_define_worker_settings(void)
{
	DefineCustomBoolVariable("hudimerge.auto_compact", "Enables automatic compaction.",
							 "When off, no worker runs, and writers neither wait nor compact.",
							 &hm_auto_compact, true, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("hudimerge.max_workers",
							"Sets the maximum number of compaction workers in the cluster.",
							"-1 means a quarter of max_worker_processes, but at least one.",
							&max_workers, -1, -1, MOST_WORKERS, PGC_SIGHUP, 0, NULL, NULL, NULL);
	DefineCustomIntVariable("hudimerge.worker_mem",
							"Sets the maximum memory to be used by each compaction worker.",
							"-1 means use maintenance_work_mem.", &hm_worker_mem, -1, -1,
							MAX_KILOBYTES, PGC_SIGHUP, GUC_UNIT_KB, check_worker_mem, NULL, NULL);
	DefineCustomRealVariable("hudimerge.cost_delay",
							 "Sets how long compaction workers sleep for each cost_limit of work.",
							 "0 turns the delay off.", &hm_cost_delay, 0, 0, 100, PGC_SIGHUP,
							 GUC_UNIT_MS, NULL, NULL, NULL);
	DefineCustomIntVariable("hudimerge.cost_limit",
							"Sets the vacuum cost that compaction workers run up for each delay.",
							"It is shared among the workers that are at work.", &hm_cost_limit, 200,
							1, 10000, PGC_SIGHUP, 0, NULL, NULL, NULL);
}

int
hm_worker_limit(void)
{
	if (!hm_auto_compact)
		return 0;
	return max_workers >= 0 ? max_workers : Max(max_worker_processes / SLOTS_PER_WORKER, 1);
}
