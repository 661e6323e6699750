/*
 * prepared.h
 *	  The keys that prepared transactions hold.
 *
 * A prepared transaction's records have their instant, and may become visible at any moment,
 * whoever has the gate.  Until it ends it holds their keys: nobody may fold or lock one.  No
 * snapshot sees the records yet, so they are found here under a dirty one.
 */
#ifndef HM_PREPARED_H
#define HM_PREPARED_H

#include "storage/commits.h"
#include "table/table.h"

typedef struct HmHeldKeys HmHeldKeys;

/*
 * The keys of the transactions that were prepared with records before an instant, and that a
 * registered snapshot does not see as ended.  NULL if there is no such transaction.  The caller has
 * waited on the gate for those that were on their way.  It is made in the current memory context,
 * and is good while the current subtransaction is not rolled back.
 */
extern HmHeldKeys *hm_held_keys(const HmTable *table, Snapshot snapshot, HmInstant before);

/* Leave out the transactions that a registered snapshot sees as ended.  Are any left? */
extern bool hm_held_keys_renew(HmHeldKeys *held, Snapshot snapshot);

/*
 * One of the transactions that has a record for the key, or InvalidTransactionId.  The last
 * snapshot that 'held' was given is still registered: it keeps the runs' pages.
 */
extern TransactionId hm_holder_of_key(const HmHeldKeys *held, const HmTable *table,
									  const Datum *key, Snapshot snapshot);

/*
 * The same for many keys, under the compaction lock.  A key's answer stays the same though the
 * transaction ends.  Very rarely it is true for a key that nobody holds.
 */
extern bool hm_key_may_be_held(HmHeldKeys *held, const HmTable *table, const Datum *key,
							   Snapshot snapshot);

/* The full id of the transaction that was prepared first */
extern int64 hm_first_holder(const HmHeldKeys *held);

#endif
