/*
 * involvement.h
 *	  What this transaction has done to each table, and writing to the delta on its behalf.
 *
 * Flags may overstate after a subtransaction has rolled back.  That costs time, never correctness.
 */
#ifndef HM_INVOLVEMENT_H
#define HM_INVOLVEMENT_H

#include "lib/ilist.h"

#include "storage/delta.h"
#include "write/record_set.h"

typedef struct HmInvolvement
{
	Oid relid;
	bool row_mode;
	bool nothing_pending; /* known, and bound to stay so while in row mode */
	bool needs_instant;	  /* it has rows in the delta that await one */
	int64 nrecords;		  /* sent to the delta, or to a batch that is bound for it */

	dlist_head batches; /* for batch.c, the oldest first */

	/* Its loose records, so that they can be found without reading everyone else's */
	ItemPointer loose;
	SubTransactionId *loose_written_in;
	int64 nloose;
	int64 max_loose;
} HmInvolvement;

extern HmInvolvement *hm_involvement(Oid relid);
extern HmInvolvement *hm_involvement_if_any(Oid relid);

extern bool hm_has_involvements(void);

/* In order of OID. */
extern List *hm_involvements(void);

extern void hm_enter_row_mode(HmInvolvement *involvement, bool to_commit);

/* From then on it is too late for a new record to be appended. */
extern void hm_note_committing(void);
extern bool hm_is_committing(void);

/* The first of 'count' consecutive steps, after all that were taken so far. */
extern int64 hm_take_steps(int64 count);

/* Write a closed set.  See HmOrigin about 'instant'. */
extern void hm_append_entries(const HmTable *table, HmRecordSet *records, CommandId cid,
							  HmInstant instant);

/*
 * Write a barrier for a key.  While its transaction is open it is also the lock on a key that has
 * no row; if that is all that it is needed for, it is deleted again at once.
 */
extern void hm_append_barrier(const HmTable *table, const Datum *key, CommandId cid,
							  bool lock_only);

extern void hm_involvements_at_subtransaction_abort(SubTransactionId aborted);
extern void hm_involvements_at_transaction_end(void);

#endif
