/*
 * held_keys.h
 *	  Waiting for the prepared transactions that hold a key.
 *
 * Row mode keeps out every new record but theirs.  Nobody can be prepared with records while it
 * lasts, so they only become fewer, and a key that is free once stays so.  The caller is in row
 *mode.
 */
#ifndef HM_HELD_KEYS_H
#define HM_HELD_KEYS_H

#include "nodes/lockoptions.h"

#include "table/table.h"

/* Does any hold keys of the table?  If not, a snapshot taken afterwards sees all their records. */
extern bool hm_table_has_held_keys(const HmTable *table);

/*
 * Wait until none holds the key.  Call it before reading the key's latest state, and without its
 * insertion lock.  Instead of waiting, it returns false under SKIP LOCKED and raises an error under
 * NOWAIT.
 */
extern bool hm_await_held_key(Relation rel, const Datum *key, LockWaitPolicy wait);

#endif
