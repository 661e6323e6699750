/*
 * progress.c
 *	  A shared slot for each backend's compaction.
 *
 * PostgreSQL's own progress reports take only its own commands, and would show in their views.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/proc.h"
#include "storage/spin.h"

#include "compact/progress.h"
#include "util/shared_area.h"

#define PUBLISH_EVERY_RECORDS 256

typedef struct Slot
{
	slock_t mutex;
	HmProgress report; /* there is none while its pid is 0 */
} Slot;

static Slot *own_slot = NULL; /* set during a report */
static HmProgress own;
static int began_at_level;

static void
initialize_slots(void *address)
{
	Slot *slots = address;

	for (int i = 0; i < MaxBackends; i++)
	{
		SpinLockInit(&slots[i].mutex);
		slots[i].report = (HmProgress){0};
	}
}

/* The array of slots, indexed by PGPROC number, or NULL if there is no shared memory for it. */
static Slot *
get_slots(void)
{
	static HmSharedArea area = {"hudimerge progress reports", initialize_slots};

	return hm_shared_area(&area, MaxBackends * sizeof(Slot));
}

static void
publish(void)
{
	if (own_slot == NULL)
		return;
	SpinLockAcquire(&own_slot->mutex);
	own_slot->report = own;
	SpinLockRelease(&own_slot->mutex);
}

void
hm_progress_begin(Oid relid)
{
	Slot *slots = get_slots();

	Assert(MyProc - ProcGlobal->allProcs < MaxBackends);
	own_slot = slots != NULL ? &slots[MyProc - ProcGlobal->allProcs] : NULL;
	own = (HmProgress){MyProcPid, MyDatabaseId, relid, HM_PHASE_WAITING};
	began_at_level = GetCurrentTransactionNestLevel();
	publish();
}

void
hm_progress_set_phase(HmPhase phase)
{
	own.phase = phase;
	publish();
}

void
hm_progress_set_records(int64 done, int64 total)
{
	own.done = done;
	own.total = total;
	publish();
}

void
hm_progress_advance(int64 records)
{
	int64 before = own.done;

	own.done += records;
	if (own.done / PUBLISH_EVERY_RECORDS != before / PUBLISH_EVERY_RECORDS)
		publish();
}

void
hm_progress_end(void)
{
	own.pid = 0;
	publish();
	own_slot = NULL;
}

List *
hm_progress_reports(void)
{
	Slot *slots = get_slots();
	List *reports = NIL;

	for (int i = 0; slots != NULL && i < MaxBackends; i++)
	{
		HmProgress report;

		SpinLockAcquire(&slots[i].mutex);
		report = slots[i].report;
		SpinLockRelease(&slots[i].mutex);
		if (report.pid != 0 && report.database == MyDatabaseId)
			reports = lappend(reports, memcpy(palloc(sizeof(report)), &report, sizeof(report)));
	}
	return reports;
}

const char *
hm_phase_name(HmPhase phase)
{
	static const char *const names[] = {
		[HM_PHASE_WAITING] = "waiting",
		[HM_PHASE_PACKING] = "packing records",
		[HM_PHASE_SORTING] = "writing sorted rows",
		[HM_PHASE_LOOKING_UP] = "looking up keys",
		[HM_PHASE_REPLACING] = "replacing rows",
		[HM_PHASE_ADDING] = "adding rows",
		[HM_PHASE_CLEANING] = "cleaning up",
	};

	return names[phase];
}

void
hm_progress_at_abort(void)
{
	if (GetCurrentTransactionNestLevel() <= began_at_level)
		hm_progress_end();
}
