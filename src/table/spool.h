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
extern ItemPointerData hm_spool_add(Oid relid, HeapTuple record);

/* The record lasts until the next call. */
extern bool hm_spool_get(Oid relid, ItemPointer tid, HeapTuple record);

/* A statement has replaced the past of a key, and so whatever was sent for it so far. */
extern void hm_spool_note_replaced(const HmTable *table, const Datum *key);
extern bool hm_spool_was_replaced(const HmTable *table, const Datum *key, ItemPointer tid);

extern void hm_spool_at_transaction_end(void);

#endif
