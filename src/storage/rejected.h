/*
 * rejected.h
 *	  Records that on_error = reject has set aside.
 *
 * They are kept under the table that the user named, which may be an ordinary or a partitioned one.
 * The caller has checked the user's rights, and holds a lock on that table.
 */
#ifndef HM_REJECTED_H
#define HM_REJECTED_H

#include "utils/jsonb.h"

#include "storage/side_table.h"

typedef struct HmRejection
{
	TimestampTz at;
	Datum record;	/* jsonb */
	Datum sqlstate; /* text */
	Datum message;	/* text */
} HmRejection;

/*
 * Is this error the fault of a record?  One about rights, a conflict, a cancel or a lack of
 * resources never is, and must be thrown again.
 */
extern bool hm_error_rejects_record(const ErrorData *error);

/* Store a record with its error's SQLSTATE and primary message. */
extern void hm_reject_record(Oid relid, Jsonb *record, const ErrorData *error);
extern void hm_rejected_add(Oid relid, const HmRejection *rejection);

/* False if the table surely has none.  It needs no lock on the table. */
extern bool hm_may_have_rejected(Oid relid);

/* Visit a table's, oldest first.  The visitor's memory context is reset after each. */
typedef void (*HmRejectionVisitor)(const HmRejection *rejection, void *arg);

extern void hm_visit_rejected(Oid relid, Snapshot snapshot, HmRejectionVisitor visit, void *arg);

/* Delete those that 'snapshot' sees, and return how many. */
extern int64 hm_clear_rejected(Oid relid, Snapshot snapshot);

/*
 * Delete those whose key fields equal the key's, from a hudimerge table, its partitions and
 * the tables that it is a partition of.  Returns whether there were any.
 */
extern bool hm_forget_rejected(Oid relid, Jsonb *key);

#endif
