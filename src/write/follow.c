/*
 * follow.c
 *	  Following a row through the versions of its key.
 *
 * The snapshot keeps every version and barrier that was written after it from being pruned.
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/procarray.h"
#include "utils/snapmgr.h"

#include "read/probe.h"
#include "storage/delta.h"
#include "table/commands.h"
#include "util/mvcc.h"
#include "write/follow.h"

typedef struct Version
{
	ItemPointerData tid;
	TransactionId xmin;
	CommandId own_fold;	   /* that wrote it, if one of this transaction did */
	bool seen;			   /* by the snapshot */
	bool inserted_since;   /* by a transaction that has committed, and not as an update */
	TransactionId updater; /* that replaced or deleted it, and has committed or is this one */
	ItemPointerData next;
} Version;

/* A fold or compaction that found the key without a version */
typedef struct FirstFold
{
	HmInstant at; /* HM_INSTANT_OWN if there is none */
	ItemPointerData tid;
	TransactionId xmin;
} FirstFold;

static bool
has_committed(TransactionId xid)
{
	return !TransactionIdIsInProgress(xid) && TransactionIdDidCommit(xid);
}

static bool
is_committed_since(HeapTuple tuple, Snapshot snapshot)
{
	return hm_committed_since(tuple, snapshot) &&
		   has_committed(HeapTupleHeaderGetXmin(tuple->t_data));
}

/* Every version of the key that the primary key still leads to, whether visible or not. */
static List *
versions_of(Relation rel, const HmTable *table, const Datum *key, Snapshot snapshot)
{
	List *versions = NIL;
	HmProbe probe;

	hm_probe_begin(&probe, rel, table, SnapshotAny);
	for (HeapTuple tuple = hm_probe_first(&probe, key); tuple; tuple = hm_probe_next(&probe))
	{
		Version *version = palloc(sizeof(Version));

		version->tid = tuple->t_self;
		version->xmin = HeapTupleHeaderGetRawXmin(tuple->t_data);
		version->own_fold =
			hm_is_fold_command(hm_own_command(tuple)) ? hm_own_command(tuple) : InvalidCommandId;
		version->seen = hm_probe_sees(&probe, snapshot);
		version->inserted_since =
			!(tuple->t_data->t_infomask & HEAP_UPDATED) && is_committed_since(tuple, snapshot);
		version->updater = hm_probe_updater(&probe, &version->next);
		if (TransactionIdIsValid(version->updater) &&
			!TransactionIdIsCurrentTransactionId(version->updater) &&
			!has_committed(version->updater))
			version->updater = InvalidTransactionId;
		versions = lappend(versions, version);
	}
	hm_probe_end(&probe);
	return versions;
}

/* A TID can be reused, so the xmin must match too. */
static Version *
find_version(List *versions, ItemPointer tid, TransactionId xmin)
{
	ListCell *cell;

	foreach (cell, versions)
	{
		Version *version = lfirst(cell);

		if (ItemPointerEquals(&version->tid, tid) && version->xmin == xmin)
			return version;
	}
	return NULL;
}

/* Keep in '*first' the earliest fold that is later than 'after'. */
static void
consider_fold(FirstFold *first, HmInstant after, FirstFold other)
{
	if (other.at > after && other.at < first->at)
		*first = other;
}

/*
 * The earliest fold, later than 'after' and committed since the snapshot, that found the key
 * without a version.  Compactions are known by the rows that they wrote, and other folds by their
 * barriers.
 */
static FirstFold
first_fold(const HmTable *table, const Datum *key, List *versions, Snapshot snapshot,
		   HmInstant after)
{
	FirstFold first = {HM_INSTANT_OWN};
	HmDeltaScan scan;
	ListCell *cell;

	foreach (cell, versions)
	{
		Version *version = lfirst(cell);

		if (version->inserted_since)
			consider_fold(&first, after,
						  (FirstFold){hm_commits_compaction_by(table->store, version->xmin),
									  version->tid, version->xmin});
	}

	hm_delta_scan_hash(&scan, table->store, SnapshotAny, snapshot, hm_key_hash(table->key, key));
	while (hm_delta_next(&scan))
	{
		HmFirstVersion written;

		if (is_committed_since(scan.rows.row, snapshot) &&
			hm_delta_read_barrier(&scan, key, &written))
			consider_fold(&first, after,
						  (FirstFold){written.at, written.tid,
									  HeapTupleHeaderGetRawXmin(scan.rows.row->t_data)});
	}
	hm_delta_end(&scan);
	return first;
}

static bool
is_deleted(Version *version)
{
	return ItemPointerEquals(&version->tid, &version->next);
}

/* Follow the update chain for as long as it stays among this key's versions. */
static Version *
last_with_same_key(List *versions, Version *version)
{
	Version *next;

	while (TransactionIdIsValid(version->updater) && !is_deleted(version) &&
		   (next = find_version(versions, &version->next, version->updater)) != NULL)
		version = next;
	return version;
}

bool
hm_row_keeps_key(Relation rel, const HmTable *table, const Datum *key, Snapshot snapshot,
				 bool has_base, ItemPointer last)
{
	List *versions = versions_of(rel, table, key, snapshot);
	HmInstant after = HM_INSTANT_NONE;
	Version *version = NULL;
	ListCell *cell;

	ItemPointerSetInvalid(last);
	foreach (cell, versions)
		if (((Version *) lfirst(cell))->seen)
			version = lfirst(cell);

	for (;;)
	{
		if (version == NULL)
		{
			FirstFold first = first_fold(table, key, versions, snapshot, after);

			if (first.at == HM_INSTANT_OWN)
				return !has_base; /* or else a statement has made another row */
			if (!ItemPointerIsValid(&first.tid))
				return false;
			version = find_version(versions, &first.tid, first.xmin);
			if (version == NULL)
				return true; /* VACUUM FULL has moved it, so only its values can tell */
		}

		version = last_with_same_key(versions, version);
		if (!TransactionIdIsValid(version->updater))
			return true;

		/* Compaction can stop between a delete event and the record that follows it. */
		after = is_deleted(version) ? hm_commits_compaction_by(table->store, version->updater)
									: HM_INSTANT_NONE;
		if (after == HM_INSTANT_NONE)
		{
			*last = version->tid;
			return false;
		}
		version = NULL;
	}
}

/* What this transaction's first fold since the snapshot wrote, or NULL. */
static Version *
first_own_fold(List *versions, Snapshot snapshot)
{
	Version *first = NULL;
	ListCell *cell;

	foreach (cell, versions)
	{
		Version *version = lfirst(cell);

		if (version->own_fold != InvalidCommandId && version->own_fold >= snapshot->curcid &&
			(first == NULL || version->own_fold < first->own_fold))
			first = version;
	}
	return first;
}

bool
hm_row_has_left_key(Relation rel, const HmTable *table, const Datum *key, Snapshot snapshot,
					ItemPointer last)
{
	List *versions = versions_of(rel, table, key, snapshot);
	Version *version;
	ListCell *cell;

	if (hm_row_keeps_key(rel, table, key, snapshot, false, last) &&
		(version = first_own_fold(versions, snapshot)) != NULL)
		*last = last_with_same_key(versions, version)->tid;
	foreach (cell, versions)
	{
		version = lfirst(cell);
		if (ItemPointerIsValid(last) && ItemPointerEquals(&version->tid, last))
			return TransactionIdIsValid(version->updater) && !is_deleted(version);
	}
	return false;
}
