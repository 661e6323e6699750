/*
 * settle.h
 *	  Preparing a key for heap's own row locking, UPDATE and DELETE.
 *
 * A statement names a row by the TID that its snapshot gave it.  Settling locks the key, tells
 * whether the row is still what the statement saw, and if need be folds the key so that heap has a
 * version to work on.  All of these enter row mode.
 */
#ifndef HM_SETTLE_H
#define HM_SETTLE_H

#include "access/tableam.h"

#include "write/claim.h"

typedef struct HmRowRequest
{
	Relation rel;
	Snapshot snapshot;
	Snapshot crosscheck; /* may be NULL */
	CommandId cid;
	LockTupleMode mode;
	LockWaitPolicy wait;
	bool will_write;
	bool take_latest; /* settle for the row as it is now, if it has changed */
} HmRowRequest;

/* A copy of the row that a TID names to this snapshot, or NULL.  Any kind of TID will do. */
extern HeapTuple hm_row_at(Relation rel, ItemPointer tid, Snapshot snapshot);

/* Is heap's view of this base version the whole truth? */
extern bool hm_is_settled(const HmRowRequest *request, HeapTuple row);

/* Did heap refuse a settled row only because a fold or compaction has replaced it? */
extern bool hm_was_only_folded(const HmRowRequest *request, TM_Result result,
							   const TM_FailureData *failure);

/*
 * On TM_Ok the key is locked and '*row' is its row.  If the request is to write, or the row has
 * changed ('failure->traversed'), that is a version in the base.
 */
extern TM_Result hm_settle_row(const HmRowRequest *request, HeapTuple *row,
							   TM_FailureData *failure);

/*
 * Fold what is pending for a key, before something looks for it in the base with a dirty
 * snapshot.
 */
extern void hm_settle_key(Relation rel, const Datum *key, CommandId cid);

/* A statement has replaced a key's past, and its row 'old', by 'row'.  It has the key locked. */
extern void hm_forget_past(const HmTable *table, const Datum *key, HeapTuple old, HeapTuple row,
						   CommandId cid);

#endif
