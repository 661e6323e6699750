/*
 * send.h
 *	  Taking in a record: the start of every upsert.
 */
#ifndef HM_SEND_H
#define HM_SEND_H

#include "executor/tuptable.h"

#include "table/record_check.h"
#include "table/xact.h"
#include "write/policy.h"

/* One command's records for one table.  It lives in the memory context that it was made in. */
typedef struct HmSender
{
	HmTable *table;
	HmTableXact *table_xact;
	CommandId cid;
	HmPolicy *policy;
	HmRecordCheck *check;
	MemoryContext per_record;

	/* The caller may set these, and change them between records. */
	Bitmapset *left_out;  /* attnums of the columns that are missing, under a partial rule */
	bool is_unchecked;	  /* it met no constraint: fold it at once, and check the merged row */
	bool id_is_generated; /* by its sequence, just now; see identity.h */
	Oid named;			 /* the table that the user named; if invalid, no trigger of theirs fires */
	Oid *returned_table; /* if set, gets the OID of the table that the slot's new row is in */
	const void *described_by; /* the plan node that these were last set for */
} HmSender;

/* The caller has checked the user's rights; 'policy' is NULL if there is no row security. */
extern HmSender *hm_sender_create(HmTable *table, CommandId cid, HmPolicy *policy);

/*
 * Take the slot's row as a record, and add it to a batch or fold it at once.  Either can wait for
 * rows and raise a constraint's error.
 *
 * 'end_is_certain' promises a call of hm_batches_at_statement_end().  'force_delete' makes the
 * record a delete event.  The slot gets the record's meta columns, and a virtual TID that no index
 * must be given.
 *
 * Under report = outcome the slot gets the key's row instead, if it has one.  The AFTER triggers
 * are then queued here, and the caller must queue none for the record.
 */
extern void hm_send(HmSender *sender, Relation rel, TupleTableSlot *slot, bool end_is_certain,
					bool force_delete);

#endif
