/*
 * settle.h
 *	  Preparing a key for heap's own row locking, UPDATE and DELETE.
 *
 * A statement names a row by the TID that its snapshot gave it.  Settling locks the key, tells
 * whether the row is still what the statement saw, and for a write folds the key so that heap has a
 * version to work on.  All of these enter row mode.
 */
#ifndef HM_SETTLE_H
#define HM_SETTLE_H

#include "access/tableam.h"

#include "write/claim.h"
#include "write/writer.h"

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

typedef enum HmRowStanding
{
	HM_ROW_SETTLED,	  /* heap can lock or write this base version by itself */
	HM_ROW_UNSETTLED, /* the caller must use hm_settle_row() */
	HM_ROW_LOCKED	  /* by a key lock or a prepared transaction, and the request will not wait */
} HmRowStanding;

/*
 * Can heap handle the request by itself? If nothing is pending for the key, this first waits out
 * the conflicting key locks that remain from before it was folded.
 */
extern HmRowStanding hm_row_standing(const HmRowRequest *request, HeapTuple row);

/*
 * A test for HM_ROW_SETTLED that reads no page: did this transaction write the version by an
 * update, after its last record?  That settled the key, and locked it in all modes but the
 * strongest.
 */
extern bool hm_is_settled_by_update(const HmRowRequest *request, HeapTuple version);

/* Did heap refuse a settled row only because a fold or compaction has replaced or moved it? */
extern bool hm_was_only_folded(const HmRowRequest *request, TM_Result result,
							   const TM_FailureData *failure);

/*
 * On TM_Ok the key is locked and '*row' is its row.  If the request is to write, or is an exclusive
 * lock on a row that has changed ('failure->traversed'), that is a version in the base.
 *
 * A version that was made to be written lacks its entries in all indexes but the key's, since a
 * write may be what rids the table of values that they cannot take.  Unless the caller then deletes
 * it, or gives it a successor with entries of its own, it calls hm_index_settled_row().
 */
extern TM_Result hm_settle_row(const HmRowRequest *request, HeapTuple *row, TM_FailureData *failure,
							   HmNewVersion *unindexed);
extern void hm_index_settled_row(Relation rel, HeapTuple row, const HmNewVersion *unindexed);

/* Fold a key's pending records, before something looks for it in the base with a dirty snapshot. */
extern void hm_settle_key(Relation rel, const Datum *key, CommandId cid);

/* The same only if the key has a state, so that its marks can be changed in the side table. */
extern void hm_bring_to_heap(Relation rel, const Datum *key);

/*
 * For ON CONFLICT DO NOTHING, which takes no lock: a copy of the key's row if others' records are
 * pending for it, or else NULL.  It waits for the key's writers.
 */
extern HeapTuple hm_pending_conflict(Relation rel, const Datum *key);

/*
 * A statement has replaced 'old' with 'row', bypassing the rule; either may be NULL.  Reset the
 * key's marks to those of 'row' alone, and store the history event.  The caller has the key locked.
 */
extern void hm_forget_past(Relation rel, const Datum *key, HeapTuple old, HeapTuple row,
						   CommandId cid);

#endif
