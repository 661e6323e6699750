/*
 * xact.h
 *	  What this transaction has done to each table, and writing to the delta on its behalf.
 *
 * Flags may overstate after a subtransaction has rolled back.  That costs time, never correctness.
 */
#ifndef HM_XACT_H
#define HM_XACT_H

#include "lib/ilist.h"

#include "storage/delta.h"
#include "write/record_set.h"

typedef struct HmTableXact
{
	Oid relid;
	bool row_mode;
	bool nothing_pending; /* nor key locked: known, and bound to stay so while in row mode */
	bool compacted;		  /* it has taken records out of the delta that others still see */

	bool needs_instant; /* it has rows in the delta that await one */
	int64 nrecords;		/* sent to the delta, or to a batch that is bound for it */

	dlist_head batches; /* for batch.c, the oldest first */

	/* Its loose records, so that they can be found without reading everyone else's */
	ItemPointer loose;
	SubTransactionId *loose_written_in;
	int64 nloose;
	int64 max_loose;
} HmTableXact;

extern HmTableXact *hm_table_xact(Oid relid);
extern HmTableXact *hm_table_xact_if_any(Oid relid);

extern bool hm_has_involvements(void);

/* In order of OID. */
extern List *hm_table_xacts(void);

/* Note that a table's key was reindexed; and take the notes that have been made so far. */
extern void hm_involve_in_reindex(Oid relid);
extern List *hm_take_reindexed_tables(void);

extern void hm_enter_row_mode(HmTableXact *table_xact, bool to_commit);

/* From then on it is too late for a new record to be appended. */
extern void hm_note_committing(void);
extern bool hm_is_committing(void);

/* The first of 'count' consecutive steps, after all that were taken so far. */
extern int64 hm_take_steps(int64 count);

/* Write a closed set.  See HmOrigin about 'instant' and 'sender'. */
extern void hm_append_entries(const HmTable *table, HmRecordSet *records, CommandId cid,
							  HmInstant instant, TransactionId sender);

/* Write a barrier for a key.  'first' may be NULL. */
extern void hm_append_barrier(const HmTable *table, const Datum *key, CommandId cid,
							  const HmFirstVersion *first);

/*
 * While its transaction is open, a barrier also makes writers wait for a key that has no row.  This
 * writes one for that alone, and deletes it again at once.
 */
extern void hm_hold_absent_key(const HmTable *table, const Datum *key, CommandId cid);

/* Note a loose record of this transaction's that was written other than by hm_append_entries(). */
extern void hm_remember_loose(HmTableXact *table_xact, ItemPointerData tid);

extern void hm_involvements_at_subtransaction_abort(SubTransactionId aborted);
extern void hm_involvements_at_transaction_end(void);

#endif
