/*
 * commit.c
 *	  Putting a transaction's records into commit order.
 *
 * A transaction with records takes all its tables' gates in append mode and then draws one instant,
 * so two transactions come in the same order on every key.  Where a gate is held in row mode, a
 * record could overwrite a locked row; there it folds its records instead, waiting for just the
 * keys that it needs.
 *
 * A transaction that is being prepared does the same, but then gives notice of its records and
 * leaves the gates.  Nothing is left to do at COMMIT PREPARED.  See read/prepared.h.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#include "compact/backlog.h"
#include "compact/holdup.h"
#include "compact/rebuild.h"
#include "hooks/commit.h"
#include "read/cursor.h"
#include "storage/space.h"
#include "table/activity.h"
#include "table/cache.h"
#include "table/locks.h"
#include "table/xact.h"
#include "util/attempt.h"
#include "write/batch.h"
#include "write/fold.h"
#include "write/own_runs.h"

/* Wait for a gate about as long as folding would take, within reason. */
#define PATIENCE_PER_RECORD_US 10
#define MAX_PATIENCE_US 100000
#define RETRY_AFTER_US 200

/* A transaction that folded to be prepared counts as committing for this long afterwards. */
#define SECOND_PHASE_MS 100

/* A table that the committing transaction has records, barriers or history for */
typedef struct Participant
{
	HmTableXact *table_xact;
	Relation rel;
	bool appending;		   /* holds the gate in append mode */
	bool gives_notice;	   /* that it is prepared */
	int64 keys_to_compact; /* how much of the table's backlog this commit must compact */
} Participant;

/* Delete this transaction's loose records and runs from the delta, once they are folded. */
static void
delete_own_records(HmReader *reader, HmTableXact *table_xact)
{
	const HmStore *store = reader->table->store;
	CommandId cid = GetCurrentCommandId(true);
	HmDeltaScan scan;

	for (int64 i = 0; i < table_xact->nloose; i++)
	{
		if (hm_delta_fetch_loose(&scan, store, reader->snapshot, &table_xact->loose[i]))
			hm_side_delete(&scan.rows, cid);
		hm_delta_end(&scan);
	}
	hm_delta_scan_directory(&scan, store, reader->snapshot);
	while (hm_delta_next(&scan))
		if (hm_own_command(scan.rows.row) != InvalidCommandId &&
			hm_delta_instant(&scan) == HM_INSTANT_OWN)
			hm_run_delete(&scan, cid);
	hm_delta_end(&scan);
}

/*
 * Take row mode, and fold every key that this transaction has records for, so that it needs no
 * append mode on this table.  Keys go in order, so two transactions that do this cannot deadlock
 * within one table. It waits for row locks, and runs as the table's owner.  The caller holds no
 * gate in append mode.  With 'for_long', other commits will not wait for the gate.
 */
static void
fold_own_records(Participant *participant, bool for_long)
{
	HmTableXact *table_xact = participant->table_xact;
	MemoryContext per_key =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge key", ALLOCSET_DEFAULT_SIZES);
	HmSavedUser saved;
	HmReader reader;
	HmCursor *cursor;
	HmGroup *group;
	HmFold fold;

	Assert(!participant->appending);

	hm_enter_row_mode(table_xact, !for_long);
	hm_batches_flush_before(table_xact->relid, InvalidCommandId);
	table_xact->nrecords = 0;
	CommandCounterIncrement();
	if (!hm_reader_open_latest(&reader, participant->rel))
		return; /* DDL has folded them */

	hm_become_owner(participant->rel, &saved);
	hm_fold_begin(&fold, participant->rel, false, true);
	cursor = hm_cursor_begin(&reader, &(HmCursorOptions){.own_only = true,
														 .own_loose = table_xact->loose,
														 .nown_loose = table_xact->nloose});
	while ((group = hm_cursor_next(cursor)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(per_key);

		hm_fold_records(&fold, group->key, NULL, 0, GetCurrentCommandId(true));
		MemoryContextSwitchTo(caller);
		MemoryContextReset(per_key);
	}
	hm_cursor_end(cursor);
	hm_fold_end(&fold);
	hm_stop_being_owner(&saved);

	delete_own_records(&reader, table_xact);
	hm_reader_close_latest(&reader);
	MemoryContextDelete(per_key);
}

static void
leave_gates(List *participants)
{
	ListCell *cell;

	foreach (cell, participants)
	{
		Participant *participant = lfirst(cell);

		if (participant->appending)
			hm_gate_leave_append_mode(participant->table_xact->relid);
		participant->appending = false;
	}
}

/*
 * Take append mode, without waiting, on every table that has records.  Returns NULL on success;
 * otherwise it releases them all and returns the table that was refused.
 */
static Participant *
try_gates(List *participants)
{
	ListCell *cell;

	foreach (cell, participants)
	{
		Participant *participant = lfirst(cell);

		if (participant->table_xact->nrecords == 0)
			continue;
		participant->appending = hm_gate_try_append_mode(participant->table_xact->relid);
		if (!participant->appending)
		{
			leave_gates(participants);
			return participant;
		}
	}
	return NULL;
}

/* Does this prepared transaction hold the gate, and is its second phase slow to come? */
static bool
lingers_in_row_mode(const HmPrepared *xact, const void *unused)
{
	return xact->has_folded &&
		   TimestampDifferenceExceeds(xact->at, GetCurrentTimestamp(), SECOND_PHASE_MS);
}

/*
 * How long to wait for append mode before folding instead.  Normally that is about as long as the
 * fold would take.  But folding takes row mode, which would make the next commit fold, and so on
 * for ever.  To end that, holders that are only folding are waited for much longer.
 */
static int64
patience_us(const Participant *participant)
{
	const HmTableXact *table_xact = participant->table_xact;

	if (table_xact->row_mode || hm_gate_has_open_holder(table_xact->relid) ||
		hm_any_prepared(hm_table_get(participant->rel), lingers_in_row_mode, NULL))
		return Min((table_xact->nrecords - 1) * PATIENCE_PER_RECORD_US, MAX_PATIENCE_US);
	return Min((int64) DeadlockTimeout * 1000, USECS_PER_SEC);
}

/* Take all the gates, or return the one that stayed shut for as long as it was worth waiting. */
static Participant *
await_gates(List *participants, TimestampTz *first_refused, int64 max_patience_us)
{
	Participant *refused;

	while ((refused = try_gates(participants)) != NULL)
	{
		if (*first_refused == 0)
			*first_refused = GetCurrentTimestamp();
		if (GetCurrentTimestamp() - *first_refused >= Min(patience_us(refused), max_patience_us))
			break;
		pgstat_report_wait_start(PG_WAIT_EXTENSION);
		pg_usleep(RETRY_AFTER_US);
		pgstat_report_wait_end();
		CHECK_FOR_INTERRUPTS();
	}
	return refused;
}

/* Get append mode on each table with records, or else fold that table's records. */
static void
pass_gates(List *participants)
{
	TimestampTz first_refused = 0;
	Participant *refused;

	while ((refused = await_gates(participants, &first_refused, PG_INT64_MAX)) != NULL)
		fold_own_records(refused, false);
}

/*
 * Do our share of compaction, then take the gates.  If one stays shut, raise an error so that the
 * subtransaction rolls back and releases the rows that compaction locked.
 */
static void
compact_and_take_gates(void *participants)
{
	ListCell *cell;

	foreach (cell, (List *) participants)
	{
		Participant *participant = lfirst(cell);

		if (participant->keys_to_compact > 0)
			hm_help_to_compact(participant->rel, participant->keys_to_compact);
	}
	if (await_gates(participants, &(TimestampTz){0}, MAX_PATIENCE_US) != NULL)
		ereport(ERROR,
				(errcode(ERRCODE_LOCK_NOT_AVAILABLE), errmsg("a gate was shut during compaction")));
}

typedef struct Helping
{
	List *participants;
	ErrorData *error;
} Helping;

static void
attempt_helping(void *arg)
{
	Helping *helping = arg;

	helping->error = hm_attempt(compact_and_take_gates, helping->participants);
}

/*
 * Compact and take the gates in a subtransaction.  Returns false, with nothing done, if a gate is
 * shut or another lock is not available.  Other errors are raised.
 */
static bool
try_helping(List *participants)
{
	Helping helping = {participants};
	ErrorData *error;

	if (try_gates(participants) != NULL)
		return false;
	leave_gates(participants);

	/*
	 * PostgreSQL does not expect a rollback to a transaction that is committing.  So the work is in
	 * an inner subtransaction, which can roll back to an outer one.
	 */
	error = hm_attempt(attempt_helping, &helping);
	error = error != NULL ? error : helping.error;
	if (error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
		ReThrowError(error);
	return error == NULL;
}

/*
 * Compaction locks rows in no order, so nothing that waits for a row may come after it.  If the
 * transaction would have to fold its records then, it undoes the compaction, and folds them first.
 */
static void
help_and_pass_gates(List *participants)
{
	ListCell *cell;

	if (try_helping(participants))
		return;
	foreach (cell, participants)
		if (((Participant *) lfirst(cell))->table_xact->nrecords > 0)
			fold_own_records(lfirst(cell), false);
	(void) try_helping(participants); /* it needs no gate now */
}

/*
 * Open, in OID order, the tables that the commit has work for.  Any that were dropped, or are no
 * longer hudimerge tables with a key, are left out.
 */
static List *
open_participants(void)
{
	List *participants = NIL;
	ListCell *cell;

	foreach (cell, hm_table_xacts())
	{
		HmTableXact *table_xact = lfirst(cell);
		Participant *participant;
		Relation rel;

		if (table_xact->nrecords == 0 && !table_xact->needs_instant &&
			hm_activity_on(table_xact->relid) == HM_ACTION_NONE)
			continue;
		rel = try_relation_open(table_xact->relid, AccessShareLock);
		if (rel == NULL)
			continue;
		if (!hm_is_table(rel) || !hm_table_has_key(hm_table_get(rel)))
		{
			relation_close(rel, NoLock);
			continue;
		}
		participant = palloc(sizeof(Participant));
		*participant = (Participant){table_xact, rel};
		participants = lappend(participants, participant);
	}
	return participants;
}

/*
 * May the transaction's records for this table stay pending once it is prepared?
 *
 * With history they may not, as its readers rely on a key's stored events coming first, and on the
 * tombstones that expiry keeps for pending records.  Nor with generated ids, which are checked
 * against visible rows.  Nor if a delete event among them could bring out a later record's foreign
 * key, which nothing checks meanwhile.  A transaction that has locked rows or compacted keeps the
 * gate or the compaction lock anyway.  And without a worker, nobody would compact them.
 */
static bool
may_prepare_pending(const Participant *participant)
{
	const HmTable *table = hm_table_get(participant->rel);

	return !hm_table_keeps_history(table) && table->identity_column == InvalidAttrNumber &&
		   !(table->references_keep_older_values && hm_rule_allows_deletes(table->rule)) &&
		   !participant->table_xact->compacted && !hm_gate_is_ours(table->relid) &&
		   !(table->rule->auto_compact && hm_compactor_is_missing);
}

/* Fold the records that cannot stay pending.  It does not help to compact: the locks would stay. */
static void
get_ready_to_prepare(Participant *participant)
{
	if (!may_prepare_pending(participant))
	{
		fold_own_records(participant, true);
		return;
	}
	hm_wait_for_backlog(participant->rel, participant->table_xact->nrecords, false);
	hm_announce_preparing(participant->table_xact->relid);
	participant->gives_notice = true;
}

/*
 * Pass the gates, draw the instant, and store it with each table's records.  Append mode stays held
 * until the transaction ends, unless it is being prepared.  Closes the participants' relations.
 */
static void
order_commit(List *participants, bool preparing)
{
	bool must_help = false;
	HmInstant instant;
	ListCell *cell;

	foreach (cell, participants)
	{
		Participant *participant = lfirst(cell);

		hm_leave_private_epoch(participant->rel);
		if (participant->table_xact->nrecords > 0 && preparing)
			get_ready_to_prepare(participant);
		else if (participant->table_xact->nrecords > 0)
			participant->keys_to_compact =
				hm_wait_for_backlog(participant->rel, participant->table_xact->nrecords, true);
		must_help |= participant->keys_to_compact > 0;
	}
	(must_help ? help_and_pass_gates : pass_gates)(participants);

	foreach (cell, participants)
	{
		Participant *participant = lfirst(cell);

		if (participant->appending &&
			hm_table_get(participant->rel)->identity_column != InvalidAttrNumber)
			hm_take_turn_to_commit(participant->table_xact->relid);
	}
	instant = hm_draw_commit_instant();
	foreach (cell, participants)
	{
		Participant *participant = lfirst(cell);
		HmTable *table = hm_table_get(participant->rel);

		hm_batches_flush_at_instant(table->relid, instant);
		if (participant->table_xact->needs_instant)
			hm_commits_add_commit(table->store, instant, !participant->appending);
		if (participant->gives_notice)
			hm_commits_add_prepared(table->store, instant, !participant->appending);
		hm_table_wants_compactor(table);
		relation_close(participant->rel, NoLock);
	}
	if (preparing)
		leave_gates(participants);
}

void
hm_commit_records(bool preparing)
{
	List *participants;

	if (hm_xact()->tables == NULL && hm_xact()->reindexed == NIL)
		return;
	PushActiveSnapshot(GetTransactionSnapshot());
	hm_rebuild_reindexed();
	hm_batches_at_statement_end(InvalidOid, InvalidCommandId);
	hm_xact()->committing = true;
	participants = open_participants();
	if (participants != NIL || hm_xact()->has_activity)
		order_commit(participants, preparing);
	PopActiveSnapshot();
}
