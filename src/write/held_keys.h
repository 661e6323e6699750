/*
 * held_keys.h
 *	  Waiting for the prepared transactions that hold a key.
 *
 * A prepared transaction holds the keys of its records until it ends; see README.  The caller is in
 * row mode, which keeps any further transaction from being prepared with records for the table.  So
 * a key that is once found free stays free.
 */
#ifndef HM_HELD_KEYS_H
#define HM_HELD_KEYS_H

#include "nodes/lockoptions.h"

#include "table/table.h"

/* Is any key of the table held?  If not, a later snapshot sees all records that were prepared. */
extern bool hm_table_has_held_keys(const HmTable *table);

/*
 * Wait until the key is not held.  Call it before reading the key's latest state, and without its
 * insertion lock.  Instead of waiting, it returns false under SKIP LOCKED and raises an error under
 * NOWAIT.
 */
extern bool hm_await_held_key(Relation rel, const Datum *key, LockWaitPolicy wait);

#endif
