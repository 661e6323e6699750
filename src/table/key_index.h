/*
 * key_index.h
 *	  Telling which indexes hold a table's key.
 *
 * REINDEX CONCURRENTLY keeps two copies of the primary key for a while, and moves indisprimary from
 * one to the other under running statements.  So writers know the key's indexes by their
 * definition, never by that flag or by OID, and give all of them the same entries at the same time.
 */
#ifndef HM_KEY_INDEX_H
#define HM_KEY_INDEX_H

#include "table/table.h"

/* Does the index keep exactly the key's columns unique, comparing them as the primary key does? */
extern bool hm_index_is_on_key(const HmTable *table, Relation index);

/* Is it the primary key or a copy of it, down to the INCLUDE columns? */
extern bool hm_index_is_key(const HmTable *table, Relation index);

/* The indexes that are being dropped, which the relcache no longer lists.  It takes no lock. */
extern List *hm_dying_indexes(Relation rel);

#endif
