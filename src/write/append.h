/*
 * append.h
 *	  Adding this transaction's entries to a table's delta.
 *
 * Nobody else sees them before the commit, which gives them their instant.  The caller has the
 * table locked for writing.
 */
#ifndef HM_APPEND_H
#define HM_APPEND_H

#include "storage/delta.h"
#include "write/record_set.h"

/*
 * Write a closed set as one run or, if it is small, as loose entries.  'instant' is HM_INSTANT_NONE
 * unless the commit has drawn it.  See HmOrigin about 'sender'.
 */
extern void hm_append_entries(const HmTable *table, HmRecordSet *records, CommandId cid,
							  HmInstant instant, TransactionId sender);

/* Write a barrier for a key.  'first' may be NULL. */
extern void hm_append_barrier(const HmTable *table, const Datum *key, CommandId cid,
							  const HmFirstVersion *first);

/*
 * Make other writers of a key that has no row wait for this transaction.  They wait for any
 * uncommitted barrier, so this writes one and deletes it again at once.
 */
extern void hm_hold_absent_key(const HmTable *table, const Datum *key, CommandId cid);

#endif
