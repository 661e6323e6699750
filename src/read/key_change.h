/*
 * key_change.h
 *	  Making sure that what a table has stored was sorted and hashed as its key is now.
 *
 * See compact/rebuild.h for how that can cease to be so, and what mends it.
 */
#ifndef HM_KEY_CHANGE_H
#define HM_KEY_CHANGE_H

#include "table/table.h"

/*
 * Has a key column's type gained or lost its hash function while no event trigger of ours was there
 * to see it?  Every lookup by hash would then miss.  The snapshot is an MVCC one.
 */
extern bool hm_is_hashed_otherwise(HmTable *table, Snapshot snapshot);

/*
 * Raise an error if hm_is_hashed_otherwise(), or if the MVCC snapshot does not see the transaction
 * that last changed how the key sorts or hashes, and so would read entries stored the old way.
 */
extern void hm_check_key_is_unchanged(HmTable *table, Snapshot snapshot);

/* Was the library behind a key column's collation upgraded, and its version not yet refreshed? */
extern bool hm_key_collation_is_outdated(const HmKey *key);

#endif
