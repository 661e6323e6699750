/*
 * mvcc.c
 *	  Transaction ids, command ids and snapshots.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/snapmgr.h"

#include "util/mvcc.h"

FullTransactionId
hm_full_xid(TransactionId xid)
{
	FullTransactionId next = ReadNextFullTransactionId();

	if (!TransactionIdIsNormal(xid))
		return InvalidFullTransactionId;
	return FullTransactionIdFromU64(U64FromFullTransactionId(next) -
									(uint32) (XidFromFullTransactionId(next) - xid));
}

int64
hm_own_full_xid(void)
{
	return (int64) U64FromFullTransactionId(GetTopFullTransactionId());
}

bool
hm_is_own_xid(int64 xid)
{
	FullTransactionId own = GetTopFullTransactionIdIfAny();

	return FullTransactionIdIsValid(own) && (uint64) xid == U64FromFullTransactionId(own);
}

int64 *
hm_running_xids(Snapshot snapshot, int *count, int64 *xmax)
{
	/* A snapshot that was taken on a standby lists all transactions among the subtransactions. */
	const TransactionId *listed = snapshot->takenDuringRecovery ? snapshot->subxip : snapshot->xip;
	int64 *running;

	Assert(IsMVCCSnapshot(snapshot));
	*count = snapshot->takenDuringRecovery ? snapshot->subxcnt : (int) snapshot->xcnt;
	*xmax = (int64) U64FromFullTransactionId(hm_full_xid(snapshot->xmax));
	running = palloc(*count * sizeof(int64));
	for (int i = 0; i < *count; i++)
		running[i] = *xmax - (uint32) (snapshot->xmax - listed[i]);
	return running;
}

CommandId
hm_own_command(HeapTuple tuple)
{
	if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(tuple->t_data)))
		return InvalidCommandId;
	return HeapTupleHeaderGetCmin(tuple->t_data);
}

CommandId
hm_own_ending_command(HeapTuple tuple)
{
	HeapTupleHeader header = tuple->t_data;

	if ((header->t_infomask & HEAP_XMAX_INVALID) || HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask) ||
		!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(header)))
		return InvalidCommandId;
	return HeapTupleHeaderGetCmax(header);
}

bool
hm_committed_since(HeapTuple tuple, Snapshot snapshot)
{
	TransactionId xmin = HeapTupleHeaderGetXmin(tuple->t_data);

	return !TransactionIdIsCurrentTransactionId(xmin) && XidInMVCCSnapshot(xmin, snapshot);
}

CommandId
hm_command_above(CommandId cid)
{
	while (GetCurrentCommandId(true) <= cid)
		CommandCounterIncrement();
	return GetCurrentCommandId(true);
}

void
hm_age_toast_of(HeapTuple version)
{
	if (HeapTupleHasExternal(version) && hm_own_command(version) != InvalidCommandId)
		CommandCounterIncrement();
}

void
hm_report_concurrent_update(void)
{
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to concurrent update")));
}

Snapshot
hm_snapshot_with_own_writes(Snapshot snapshot)
{
	PushCopiedSnapshot(snapshot);
	snapshot = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	snapshot->curcid = InvalidCommandId; /* the greatest command id */
	return snapshot;
}

Snapshot
hm_latest_snapshot(void)
{
	return hm_snapshot_with_own_writes(GetLatestSnapshot());
}
