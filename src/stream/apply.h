/*
 * apply.h
 *	  Applying messages to a replica, one after another.
 *
 * Debezium sends a change of key as a delete and then an insert, which may lack TOASTed values that
 * only the old key's row has.  So each of its deletes is held back until the next change is known.
 */
#ifndef HM_STREAM_APPLY_H
#define HM_STREAM_APPLY_H

#include "stream/feed.h"
#include "stream/filter.h"

typedef struct HmMessage
{
	int64 number; /* counted from 1 */
	bool is_text; /* or else jsonb */
	Datum value;  /* not TOASTed; 0 for NULL */
} HmMessage;

typedef struct HmStreamCounts
{
	int64 applied;
	int64 skipped;
	int64 rejected;
} HmStreamCounts;

typedef struct HmHeldDelete
{
	HeapTuple event; /* NULL if none is held */
	int64 number;
	HmPosition position;
} HmHeldDelete;

/* The numbers of the two messages that Debezium makes of a change of key */
typedef struct HmKeyChange
{
	int64 deleted_by;
	int64 inserted_by;
} HmKeyChange;

typedef struct HmApplier
{
	const HmStreamOptions *options;
	Oid relid;
	HmStreamCounts counts; /* a held delete counts as applied */
	HmHeldDelete held;
	HmKeyChange key_change; /* the latest that was begun, or zeros */

	/* Private */
	HmFeed *feed;
	HmTableFilter filter;
	MemoryContext context;
	MemoryContext message_context;
} HmApplier;

/* The caller has locked the table for writing.  The applier lives in the current memory context. */
extern HmApplier *hm_applier_create(Oid relid, const HmStreamOptions *options);

/* Apply or skip a message.  It need not outlast the call. */
extern void hm_apply_message(HmApplier *applier, const HmMessage *message);

/* The same, but only if it is to be skipped or belongs with the held delete; else return false. */
extern bool hm_apply_if_continuation(HmApplier *applier, const HmMessage *message);

/* Forget the held delete, which the caller will bring again. */
extern void hm_take_back_delete(HmApplier *applier);

/* Send the held delete and end the command.  Call it last, and before a subtransaction ends. */
extern void hm_applier_flush(HmApplier *applier);

/* Is an error that was just caught the fault of a message?  Ask before hm_applier_recover(). */
extern bool hm_message_is_at_fault(const HmApplier *applier, const ErrorData *error);

/* Carry on after a subtransaction has failed that began with nothing held or open. */
extern void hm_applier_recover(HmApplier *applier, const HmStreamCounts *counts_before);

#endif
