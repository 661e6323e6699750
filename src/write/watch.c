/*
 * watch.c
 *	  What has been added to the delta since a snapshot.
 */
#include "postgres.h"

#include "access/xact.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/procarray.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "storage/filter.h"
#include "table/locks.h"
#include "table/xact.h"
#include "write/watch.h"

/*
 * A survey reads the loose rows into the filter.  It gives up after SURVEY_ROWS_PER_KEY for each
 * key asked about so far, and the next waits for one more key for every
 * SURVEYED_ROWS_PER_KEY_WAITED that it read.  So the cost of all surveys stays in proportion to the
 * number of keys.
 */
#define SURVEY_ROWS_PER_KEY 8
#define MIN_SURVEY_ROWS 64
#define SURVEYED_ROWS_PER_KEY_WAITED 4

#define FILTER_SHARE 2 /* of work_mem, at most */

typedef struct HmWatch
{
	MemoryContext context; /* for the runs and the filter */
	int64 keys;
	int64 next_survey;

	/* All that follows was found out at this count of visits. */
	bool is_current;
	uint64 visits;
	bool compacted;
	HmEpochs epochs;
	List *unseen_runs;
	uint64 *filter; /* of the keys that have an unseen loose row; NULL unless we are alone */
	uint32 filter_words;
} HmWatch;

static HmWatch *
watch_if_any(const HmTable *table)
{
	HmTableXact *table_xact = hm_table_xact_if_any(table->relid);

	return table_xact != NULL ? table_xact->watch : NULL;
}

static void
forget(HmWatch *watch)
{
	watch->is_current = false;
	watch->unseen_runs = NIL;
	watch->filter = NULL;
	MemoryContextReset(watch->context);
}

void
hm_watch_reset(const HmTable *table)
{
	HmWatch *watch = watch_if_any(table);

	if (watch == NULL)
		return;
	forget(watch);
	*watch = (HmWatch){watch->context};
}

bool
hm_watch_saw_compaction(const HmTable *table)
{
	Assert(watch_if_any(table)->is_current);
	return watch_if_any(table)->compacted;
}

static HmWatch *
create_watch(const HmTable *table)
{
	HmWatch *watch = MemoryContextAllocZero(TopTransactionContext, sizeof(HmWatch));

	watch->context =
		AllocSetContextCreate(TopTransactionContext, "hudimerge watch", ALLOCSET_SMALL_SIZES);
	return hm_table_xact(table->relid)->watch = watch;
}

/* Did the scan's row come after the snapshot?  Its writer may still be running, or have failed. */
static bool
is_unseen(const HmDeltaScan *scan, Snapshot snapshot)
{
	CommandId written_by = hm_own_command(scan->rows.row);

	return written_by != InvalidCommandId ? written_by >= snapshot->curcid
										  : hm_committed_since(scan->rows.row, snapshot);
}

static void
scan_delta(HmDeltaScan *scan, const HmWatch *watch, const HmReader *reader, HmScanKind kind,
		   uint64 hash)
{
	hm_delta_scan(scan, reader->table->store, SnapshotAny, watch->epochs, kind, hash);
}

/*
 * Is the scan's row the header of a run that has come since the snapshot, and was not rolled back?
 * Compaction moves headers, so the row alone may be new.
 */
static bool
is_unseen_run(const HmDeltaScan *scan, const HmReader *reader)
{
	TransactionId xmin = HeapTupleHeaderGetXmin(scan->rows.row->t_data);

	return is_unseen(scan, reader->snapshot) && hm_delta_id(scan) != HM_PROGRESS_ID &&
		   hm_manifest_find(reader->manifest, hm_delta_id(scan)) < 0 &&
		   (TransactionIdIsCurrentTransactionId(xmin) ||
			(!TransactionIdIsInProgress(xmin) && TransactionIdDidCommit(xmin)));
}

/* Someone has come to the table, or we have sent records: look for a compaction, and for runs. */
static void
catch_up(HmWatch *watch, const HmReader *reader, uint64 visits)
{
	const HmStore *store = reader->table->store;
	MemoryContext caller;
	HmDeltaScan scan;

	forget(watch);
	caller = MemoryContextSwitchTo(watch->context);
	watch->compacted = hm_compacted_since(store, reader->snapshot);
	watch->epochs = hm_epochs_since(store, reader->snapshot);
	scan_delta(&scan, watch, reader, HM_SCAN_DIRECTORY, 0);
	while (hm_delta_next(&scan))
	{
		HmRun *run;

		if (!is_unseen_run(&scan, reader))
			continue;

		/* A merged run has nothing new: its entries are found in the runs or rows that it replaced.
		 */
		run = hm_run_read_header(&scan, watch->context);
		if (run->repacked)
			hm_run_free(run);
		else
			watch->unseen_runs = lappend(watch->unseen_runs, run);
	}
	hm_delta_end(&scan);
	MemoryContextSwitchTo(caller);
	watch->visits = visits;
	watch->is_current = true;
}

/* The delta keeps 32 bits of a key's hash, and a filter needs 64. */
static uint64
spread(uint32 short_hash)
{
	return hash_bytes_uint32_extended(short_hash, 0);
}

/* Make the filter, if no other transaction is in row mode and the loose rows are few enough. */
static void
survey(HmWatch *watch, const HmReader *reader)
{
	int64 limit = Max(SURVEY_ROWS_PER_KEY * watch->keys, MIN_SURVEY_ROWS);
	int64 room = Min((int64) work_mem * 1024 / FILTER_SHARE, (int64) MaxAllocSize / 2);
	int64 nkeys = Min(hm_manifest_entries_in_runs(reader->manifest) + limit, room / 2);
	int64 rows = 0;
	uint64 *filter;
	HmDeltaScan scan;

	watch->next_survey = watch->keys + MIN_SURVEY_ROWS;
	if (hm_gate_has_other_holder(reader->table->relid))
		return;
	watch->filter_words = hm_filter_size(nkeys);
	filter = MemoryContextAllocZero(watch->context, watch->filter_words * sizeof(uint64));
	scan_delta(&scan, watch, reader, HM_SCAN_LOOSE, 0);
	while (hm_delta_next(&scan) && ++rows < limit)
	{
		CHECK_FOR_INTERRUPTS();
		if (is_unseen(&scan, reader->snapshot))
			hm_filter_add(filter, watch->filter_words, spread(hm_delta_short_hash(&scan)));
	}
	hm_delta_end(&scan);
	watch->next_survey += rows / SURVEYED_ROWS_PER_KEY_WAITED;
	if (rows < limit)
		watch->filter = filter;
	else
		pfree(filter);
}

static bool
has_unseen_loose_row(const HmWatch *watch, const HmReader *reader, uint64 hash)
{
	HmDeltaScan scan;
	bool found = false;

	scan_delta(&scan, watch, reader, HM_SCAN_HASH, hash);
	while (!found && hm_delta_next(&scan))
		found = is_unseen(&scan, reader->snapshot);
	hm_delta_end(&scan);
	return found;
}

HmKeyNews
hm_watch_key(const HmReader *reader, uint64 hash)
{
	const HmTable *table = reader->table;
	HmWatch *watch = watch_if_any(table) != NULL ? watch_if_any(table) : create_watch(table);
	uint64 visits = 0;
	ListCell *cell;

	watch->keys++;
	if (hm_table_xact(table->relid)->compacted || !hm_read_visits(table->relid, &visits))
		return HM_KEY_UNKNOWN;
	if (!watch->is_current || watch->visits != visits)
		catch_up(watch, reader, visits);

	foreach (cell, watch->unseen_runs)
		if (hm_run_may_have(table->store, lfirst(cell), hash))
			return HM_KEY_UNKNOWN;

	/* Someone may have come and gone since the count was read, so this key makes no use of it. */
	if (watch->filter == NULL && watch->keys >= watch->next_survey)
		survey(watch, reader);
	else if (watch->filter != NULL &&
			 !hm_filter_has(watch->filter, watch->filter_words, spread(hm_short_hash(hash))))
		return HM_KEY_QUIET;
	return has_unseen_loose_row(watch, reader, hash) ? HM_KEY_UNKNOWN : HM_KEY_UNCHANGED;
}

void
hm_watch_note_key(const HmTable *table, const Datum *key)
{
	HmWatch *watch = watch_if_any(table);

	if (watch != NULL && watch->filter != NULL)
		hm_filter_add(watch->filter, watch->filter_words,
					  spread(hm_short_hash(hm_key_hash(table->key, key))));
}

void
hm_watch_note_records(const HmTable *table)
{
	HmWatch *watch = watch_if_any(table);

	if (watch != NULL)
		forget(watch);
}
