/*
 * spool.h
 *	  Records as they were sent, kept for their AFTER ROW triggers.
 *
 * Those, foreign key checks among them, fetch their row again by its TID, as late as the commit. By
 * then the record may have been precombined away.
 */
#ifndef HM_SPOOL_H
#define HM_SPOOL_H

#include "table/table.h"

/* Returns the record's TID. */
extern ItemPointerData hm_spool_add(const HmTable *table, HeapTuple record);

/* The record lasts until the next call. */
extern bool hm_spool_get(Oid relid, ItemPointer tid, HeapTuple record);

/* A statement has written or deleted the key's row, so its records so far need no more checks. */
extern void hm_spool_note_replaced(const HmTable *table, const Datum *key);

/*
 * A fold is replacing a version that this transaction wrote.  A foreign key drops its deferred
 * check of a dead version, trusting whoever replaced it to have queued another; so it is kept like
 * a record.
 */
extern void hm_spool_note_folded(const HmTable *table, HeapTuple version);

/* Must a record, or a dead version, still be checked?  Not if a statement has replaced it. */
extern bool hm_spool_still_counts(const HmTable *table, ItemPointer tid);

#endif
