/*
 * progress.h
 *	  What each running compaction is doing, for other backends to see.
 *
 * A backend has one report, which an error ends too.  Outside a report, or without shared memory,
 * the functions that update it do nothing.
 */
#ifndef HM_PROGRESS_H
#define HM_PROGRESS_H

#include "nodes/pg_list.h"

typedef enum HmPhase
{
	HM_PHASE_WAITING,
	HM_PHASE_PACKING,
	HM_PHASE_SORTING,
	HM_PHASE_LOOKING_UP,
	HM_PHASE_REPLACING,
	HM_PHASE_ADDING,
	HM_PHASE_CLEANING
} HmPhase;

typedef struct HmProgress
{
	int pid;
	Oid database;
	Oid relid;
	HmPhase phase;
	int64 done;
	int64 total;
} HmProgress;

/* End the report, if it was begun in the transaction or subtransaction that is aborting. */
extern void hm_progress_at_abort(void);

extern void hm_progress_begin(Oid relid);
extern void hm_progress_set_phase(HmPhase phase);
extern void hm_progress_set_records(int64 done, int64 total);
extern void hm_progress_advance(int64 records);
extern void hm_progress_end(void);

/* Copies of this database's reports. */
extern List *hm_progress_reports(void);
extern const char *hm_phase_name(HmPhase phase);

#endif
