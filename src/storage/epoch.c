/*
 * epoch.c
 *	  The list of a table's epochs, and the locks that say who writes in one.
 *
 * The list is a row of the delta, replaced by every step of compaction and looked up newest first.
 * Its step column has the current epoch, and its payload an HmPageCounts and the earlier epochs
 * that are still open.
 *
 * A writer uses the current epoch of the last committed list, or the next one while a compaction is
 * leaving that.  A snapshot that sees a writer also sees the list that the writer went by.  So it
 * finds everything in its own list's open epochs, the current one and the next.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/transam.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "utils/snapmgr.h"

#include "storage/delta_row.h"
#include "storage/epoch.h"
#include "storage/lock_tag.h"
#include "storage/payload.h"

/*
 * The modes of an epoch's lock.  Writers hold the first, and the compaction that is leaving the
 * epoch the second; they do not conflict.  The other two are only ever tried, to find out whether
 * another transaction holds one of those.
 */
#define WRITING RowShareLock
#define LEAVING ShareLock
#define UNLESS_LEAVING RowExclusiveLock
#define UNLESS_WRITING ExclusiveLock

#define PRIVATE_COUNT_BITS 24

#define WAITS_FOR_WRITERS 10
#define WAIT_US 500

typedef struct EpochList
{
	int64 version;
	int64 current;
	HmEpochs open;
	HmPageCounts pages;
	bool is_own; /* this transaction wrote it */
} EpochList;

static LOCKTAG
tag_of(const HmStore *store, int64 epoch)
{
	return hm_lock_tag(store->relid, HM_LOCK_EPOCH, (uint32) epoch);
}

static bool
try_lock(const HmStore *store, int64 epoch, LOCKMODE mode)
{
	LOCKTAG tag = tag_of(store, epoch);

	return LockAcquire(&tag, mode, false, true) != LOCKACQUIRE_NOT_AVAIL;
}

static void
unlock(const HmStore *store, int64 epoch, LOCKMODE mode)
{
	LOCKTAG tag = tag_of(store, epoch);

	LockRelease(&tag, mode, false);
}

static bool
could_lock(const HmStore *store, int64 epoch, LOCKMODE mode)
{
	return !hm_lock_is_taken(tag_of(store, epoch), mode);
}

static bool
holds(const HmStore *store, int64 epoch, LOCKMODE mode)
{
	LOCKTAG tag = tag_of(store, epoch);

	return hm_lock_is_held_by_me(&tag, mode);
}

static void
add_epoch(HmEpochs *epochs, int64 epoch)
{
	if (epochs->count == 0)
		epochs->numbers = palloc(4 * sizeof(int64));
	else if (epochs->count % 4 == 0)
		epochs->numbers = repalloc(epochs->numbers, (epochs->count + 4) * sizeof(int64));
	epochs->numbers[epochs->count++] = epoch;
}

/* A number that changes when any transaction with an XID ends */
static uint64
transactions_ended(void)
{
	pg_read_barrier();
#if PG_VERSION_NUM >= 170000
	return TransamVariables->xactCompletionCount;
#else
	return ShmemVariableCache->xactCompletionCount;
#endif
}

/*
 * Position 'scan' on the list that the snapshot sees, if there is one.  End the scan either way.
 *
 * If a compaction commits during the scan, SnapshotSelf can miss both lists: the new one before the
 * commit, and the old one after it.  So finding none counts only if nothing committed meanwhile.
 */
static bool
find_list(HmSideScan *scan, Oid relid, Snapshot snapshot)
{
	for (;;)
	{
		uint64 ended = transactions_ended();

		hm_scan_upkeep(scan, relid, snapshot, 1, HM_MOVED_TAG - 1);
		if (hm_side_previous(scan))
			return true;
		if (IsMVCCSnapshot(snapshot) || ended == transactions_ended())
			return false;
		hm_side_end(scan);
		CHECK_FOR_INTERRUPTS();
	}
}

/* A table that has no list has never been compacted by this release. */
static EpochList
read_list(const HmStore *store, Snapshot snapshot, bool with_payload)
{
	EpochList list = {.current = 1};
	HmSideScan scan;

	if (find_list(&scan, store->relid, snapshot))
	{
		list.version = hm_delta_column(&scan, DELTA_TAG);
		list.current = hm_delta_column(&scan, DELTA_STEP);
		list.is_own = hm_own_command(scan.row) != InvalidCommandId;
	}
	if (with_payload && list.version == 0)
		add_epoch(&list.open, 0);
	else if (with_payload)
	{
		HmPayloadReader reader;

		hm_payload_open_plain(&reader, hm_side_payload(&scan), store);
		list.pages = *(HmPageCounts *) hm_payload_get(&reader, sizeof(HmPageCounts));
		while (hm_payload_has_more(&reader))
			add_epoch(&list.open, *(int64 *) hm_payload_get(&reader, sizeof(int64)));
		pfree(reader.data);
	}
	hm_side_end(&scan);
	return list;
}

/* Replace the table's list.  The caller holds the compaction lock, or keeps everyone out. */
static void
write_list(const HmStore *store, const EpochList *list)
{
	StringInfoData payload;
	HmSideScan scan;

	if (find_list(&scan, store->relid, SnapshotSelf))
		hm_side_delete(&scan, GetCurrentCommandId(true));
	hm_side_end(&scan);

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put(&payload, &list->pages, sizeof(HmPageCounts));
	for (int i = 0; i < list->open.count; i++)
		hm_payload_put(&payload, &list->open.numbers[i], sizeof(int64));
	hm_delta_insert(&(HmDeltaRow){hm_upkeep_id(store->relid), list->version, .step = list->current,
								  .payload = hm_payload_finish_plain(&payload)},
					GetCurrentCommandId(true));
	pfree(payload.data);
}

/*
 * A transaction that begins a private epoch locks HM_MAX_EPOCH, which is never reached.  That
 * spares all others the search for one.  A parallel worker cannot see its leader's lock.
 */
static bool
may_have_private(const HmStore *store)
{
	return TransactionIdIsValid(GetTopTransactionIdIfAny()) &&
		   (IsParallelWorker() || holds(store, HM_MAX_EPOCH, WRITING));
}

/*
 * Position 'scan' on the row that names our private epoch, if there is one.  End the scan either
 * way.  Each such row has a greater tag than the one before, so the scan goes backward.
 */
static bool
find_private(HmSideScan *scan, const HmStore *store, Snapshot snapshot)
{
	int64 tag = HM_MOVED_TAG + ((int64) GetTopTransactionIdIfAny() << PRIVATE_COUNT_BITS);

	hm_scan_upkeep(scan, store->relid, snapshot, tag, tag + (1 << PRIVATE_COUNT_BITS) - 1);
	while (hm_side_previous(scan))
		if (hm_own_command(scan->row) != InvalidCommandId)
			return true;
	return false;
}

HmPrivateEpoch
hm_private_epoch(const HmStore *store, Snapshot snapshot)
{
	HmPrivateEpoch epoch = {0};
	HmSideScan scan;

	if (!may_have_private(store))
		return epoch;
	if (find_private(&scan, store, snapshot))
		epoch = (HmPrivateEpoch){hm_delta_column(&scan, DELTA_STEP), hm_own_command(scan.row),
								 hm_delta_column(&scan, DELTA_INSTANT)};
	hm_side_end(&scan);
	return epoch;
}

/* Delete the row that names the private epoch, and return the tag for the next. */
static int64
end_private(const HmStore *store, CommandId cid)
{
	int64 first = HM_MOVED_TAG + ((int64) GetTopTransactionId() << PRIVATE_COUNT_BITS);
	int64 count = 0;
	HmSideScan scan;

	if (find_private(&scan, store, SnapshotSelf))
	{
		count = hm_delta_column(&scan, DELTA_TAG) - first + 1;
		hm_side_delete(&scan, cid);
	}
	hm_side_end(&scan);
	return first + count % (1 << PRIVATE_COUNT_BITS);
}

void
hm_end_private_epoch(const HmStore *store, CommandId cid)
{
	end_private(store, cid);
}

/* Two transactions may happen on the same number, as neither ever sees the other's rows. */
HmPrivateEpoch
hm_begin_private_epoch(const HmStore *store, int64 loose_before, CommandId cid)
{
	HmPrivateEpoch epoch = {HM_MAX_EPOCH + 1 + (uint32) (hm_draw_instant() / MAXIMUM_ALIGNOF), cid,
							loose_before};
	StringInfoData payload;

	try_lock(store, HM_MAX_EPOCH, WRITING);
	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_delta_insert(&(HmDeltaRow){hm_upkeep_id(store->relid), end_private(store, cid), loose_before,
								  epoch.number, .payload = hm_payload_finish_plain(&payload)},
					cid);
	return epoch;
}

/* The list's epochs, and the later ones up to 'last'; with 'own', only those that we wrote in. */
static HmEpochs
epochs_through(const HmStore *store, EpochList list, int64 last, bool own)
{
	for (int64 epoch = list.current; epoch <= Max(last, list.current + 1); epoch++)
		if (epoch <= list.current + 1 || !own || holds(store, epoch, WRITING))
			add_epoch(&list.open, epoch);
	return list.open;
}

static int64
newest_epoch(const HmStore *store)
{
	return read_list(store, SnapshotSelf, false).current + 1;
}

/*
 * This transaction's own rows can be in epochs that began after its snapshot.  A parallel worker
 * cannot tell in which from the locks, as they are its leader's.
 */
HmEpochs
hm_epochs_of(const HmStore *store, Snapshot snapshot)
{
	bool has_written = TransactionIdIsValid(GetTopTransactionIdIfAny());
	HmEpochs epochs = epochs_through(store, read_list(store, snapshot, true),
									 has_written ? newest_epoch(store) : 0, !IsParallelWorker());
	int64 private = hm_private_epoch(store, snapshot).number;

	if (private != 0)
		add_epoch(&epochs, private);
	return epochs;
}

HmEpochs
hm_epochs_since(const HmStore *store, Snapshot snapshot)
{
	return epochs_through(store, read_list(store, snapshot, true), newest_epoch(store), false);
}

HmEpochs
hm_epochs_now(const HmStore *store)
{
	return epochs_through(store, read_list(store, SnapshotSelf, true), 0, false);
}

int64
hm_epochs_version(Oid relid)
{
	return read_list(&(HmStore){.relid = relid}, SnapshotSelf, false).version;
}

HmPageCounts
hm_page_counts(Oid relid)
{
	return read_list(&(HmStore){.relid = relid}, SnapshotSelf, true).pages;
}

void
hm_reset_page_counts(const HmStore *store)
{
	EpochList list = read_list(store, SnapshotSelf, true);

	if (list.version++ == 0)
		return;
	list.pages = (HmPageCounts){0};
	write_list(store, &list);
}

bool
hm_compacted_since(const HmStore *store, Snapshot snapshot)
{
	HmSideScan scan;
	bool since =
		find_list(&scan, store->relid, SnapshotSelf) && hm_committed_since(scan.row, snapshot);

	hm_side_end(&scan);
	return since;
}

bool
hm_epochs_linger(const HmStore *store, Snapshot snapshot)
{
	HmEpochs open = read_list(store, snapshot, true).open;

	for (int i = 0; i < open.count; i++)
		if (open.numbers[i] > 0 && !holds(store, open.numbers[i], WRITING) &&
			could_lock(store, open.numbers[i], UNLESS_WRITING))
			return true;
	return false;
}

/* Become a writer of the epoch, unless anyone is leaving it, this transaction included. */
static bool
try_to_join(const HmStore *store, int64 epoch)
{
	if (holds(store, epoch, LEAVING) || !try_lock(store, epoch, WRITING))
		return false;
	if (could_lock(store, epoch, UNLESS_LEAVING))
		return true;
	unlock(store, epoch, WRITING);
	return false;
}

/*
 * The list is read after the lock is taken.  Whoever leaves the epoch later will see the lock, and
 * whoever left it before either still holds its own or has committed a new list.
 *
 * The locks are the only record of the epochs that a transaction writes in.  A subtransaction that
 * rolls back loses its lock along with its rows.
 */
int64
hm_epoch_to_write(const HmStore *store, CommandId cid)
{
	int64 epoch = *store->last_epoch;
	bool turned_away = false;

	if (holds(store, epoch, WRITING) && !holds(store, epoch, LEAVING))
		return epoch;
	for (;;)
	{
		bool joined = epoch > 0 && try_to_join(store, epoch);
		int64 current = read_list(store, SnapshotSelf, false).current;

		/* The next epoch will do only if the current one turned us away. */
		if (joined && (epoch == current || (epoch == current + 1 && turned_away)))
			break;
		if (joined)
			unlock(store, epoch, WRITING);
		turned_away = !joined && epoch == current;
		epoch = turned_away ? current + 1 : current;
		CHECK_FOR_INTERRUPTS();
	}

	/* Cached manifests may lack this epoch. */
	hm_side_report_directory_change(store->relid, cid);
	return *store->last_epoch = epoch;
}

/*
 * A transaction leaves one epoch at most, as readers look only one beyond the committed list.  Its
 * own list is that one ahead, which is why hm_epoch_to_write() may go by it.
 */
void
hm_epoch_leave(const HmStore *store)
{
	EpochList list = read_list(store, SnapshotSelf, false);
	LOCKTAG tag = tag_of(store, list.current);

	if (list.is_own || holds(store, list.current, LEAVING))
		return;
	if (list.current + 1 >= HM_MAX_EPOCH)
		return; /* after centuries; reads then slow down, but stay right */
	LockAcquire(&tag, LEAVING, false, false);
	for (int i = 0; i < WAITS_FOR_WRITERS && !could_lock(store, list.current, UNLESS_WRITING); i++)
		pg_usleep(WAIT_US);
}

static void
scan_epoch(HmSideScan *scan, const HmStore *store, int64 epoch, bool loose)
{
	HmTagRange tags = hm_tags_of_epoch(epoch, loose);

	hm_side_scan_range(scan, HM_DELTA, SnapshotSelf, 1, &store->id, tags.low, tags.high);
}

static bool
has_rows(const HmStore *store, int64 epoch, bool loose)
{
	HmSideScan scan;

	scan_epoch(&scan, store, epoch, loose);
	return hm_side_any(&scan);
}

/*
 * Does the epoch have a run that this transaction's snapshot does not see?  Moving its header would
 * make the row our own, and so visible to that snapshot.
 */
static bool
has_unseen_run(const HmStore *store, int64 epoch)
{
	HmSideScan scan;
	bool found = false;

	if (!IsolationUsesXactSnapshot())
		return false;
	scan_epoch(&scan, store, epoch, false);
	while (!found && hm_side_next(&scan))
		found = hm_committed_since(scan.row, GetTransactionSnapshot());
	hm_side_end(&scan);
	return found;
}

/* Nobody can join an epoch that has been left, so once it has no writer, its rows are all there. */
static bool
can_close(const HmStore *store, int64 epoch)
{
	if (holds(store, epoch, WRITING) || !could_lock(store, epoch, UNLESS_WRITING))
		return false;
	return !has_rows(store, epoch, true) && (epoch > 0 || !has_rows(store, epoch, false)) &&
		   !has_unseen_run(store, epoch);
}

/* Move an epoch's directory rows to the epoch that is now written in. */
static void
move_directory(const HmStore *store, int64 epoch)
{
	CommandId cid = GetCurrentCommandId(true);
	HmSideScan scan;

	scan_epoch(&scan, store, epoch, false);
	while (hm_side_next(&scan))
	{
		Datum values[DELTA_COLUMNS];

		memcpy(values, scan.values, sizeof(values));
		values[DELTA_TAG] =
			Int64GetDatum(hm_tags_of_epoch(hm_epoch_to_write(store, cid), false).low +
						  (hm_delta_column(&scan, DELTA_TAG) & HM_BOTTOM_BIT));
		hm_side_insert(HM_DELTA, values, NULL, cid);
		hm_side_delete(&scan, cid);
	}
	hm_side_end(&scan);
}

void
hm_epochs_close(const HmStore *store, HmPageCounts pages)
{
	EpochList list = read_list(store, SnapshotSelf, true);
	HmEpochs left = list.open;

	CommandCounterIncrement();
	if (holds(store, list.current, LEAVING))
		add_epoch(&left, list.current++);
	list.version++;
	list.pages = pages;
	list.open = (HmEpochs){0};
	for (int i = 0; i < left.count; i++)
	{
		if (can_close(store, left.numbers[i]))
			move_directory(store, left.numbers[i]);
		else
			add_epoch(&list.open, left.numbers[i]);
	}
	write_list(store, &list);
	CommandCounterIncrement();
}

void
hm_epochs_reopen(const HmStore *store)
{
	EpochList list = read_list(store, SnapshotSelf, false);
	int64 first_id = hm_upkeep_id(store->relid) - PG_UINT32_MAX;
	List *found = NIL;
	HmSideScan scan;
	ListCell *cell;

	hm_side_scan_range(&scan, HM_DELTA, SnapshotSelf, 0, NULL, first_id,
					   hm_upkeep_id(store->relid) - 1);
	while (hm_side_next(&scan))
	{
		int64 epoch = hm_epoch_of_tag(hm_delta_column(&scan, DELTA_TAG));

		if (epoch > HM_MAX_EPOCH)
			continue;
		found = list_append_unique_oid(found, (Oid) epoch);
		list.current = Max(list.current, epoch - 1);
	}
	hm_side_end(&scan);
	list_sort(found, list_oid_cmp);
	foreach (cell, found)
		if (lfirst_oid(cell) < list.current)
			add_epoch(&list.open, lfirst_oid(cell));

	hm_scan_upkeep(&scan, store->relid, SnapshotSelf, 1, HM_MOVED_TAG - 1);
	hm_side_delete_all(&scan, GetCurrentCommandId(true));
	list.version++;
	write_list(store, &list);
	CommandCounterIncrement();
}
