/*
 * counters.h
 *	  How many records each table has received, and what became of them.
 *
 * Counts belong to the current subtransaction, and are published if the transaction commits or is
 * prepared.  They are kept in shared memory only.  Callers hold a lock on the table.
 */
#ifndef HM_COUNTERS_H
#define HM_COUNTERS_H

#include "utils/relcache.h"

#include "merge/merge.h"

typedef enum HmWork
{
	HM_BYTES_SENT,	 /* stored in the delta by writers */
	HM_BYTES_MERGED, /* ... and again by merges */
	HM_MICROSECONDS_SLOWED,
	HM_NUM_WORK
} HmWork;

typedef struct HmCounters
{
	int64 received;
	int64 judged[HM_NUM_VERDICTS];
	int64 work[HM_NUM_WORK];
} HmCounters;

extern void hm_count_received(Oid relid, int64 count);
extern void hm_count_work(Oid relid, HmWork work, int64 count);

/* Count what became of records that are no longer pending. */
extern void hm_count_verdicts(Oid relid, const HmTally *tally);

/*
 * Adjust PostgreSQL's count of changes since the last ANALYZE, in which heap counts each row that
 * is written.  A record counts when it becomes pending, so the write that folds it is taken off.
 */
extern void hm_count_changes(Oid relid, int64 count);

/* Add to n_live_tup the rows that bottom runs have gained, which heap knows nothing of. */
extern void hm_count_sorted_rows(Oid relid, int64 count);

/* Take rows off the n_live_tup that the ANALYZE or VACUUM under way reports. */
extern void hm_discount_live_rows(Relation rel, double rows);

/* Add a table's published counts to 'sum'.  False if shared memory has no room for the table. */
extern bool hm_counters_read(Oid relid, HmCounters *sum);

/* Zero a table's published counts at once, whatever becomes of the transaction. */
extern void hm_counters_reset(Oid relid);

/* The current subtransaction drops a relation, which need not be a hudimerge table. */
extern void hm_counters_forget(Oid relid);

/* Finding the tables' slots can fail, so it is done before the commit.  Adding to them cannot. */
extern void hm_counters_before_commit(void);
extern void hm_counters_after_commit(void);
extern void hm_counters_at_subtransaction_end(bool commit);

#endif
