/*
 * rebuild.h
 *	  Storing a table's records, marks and history again after its key has come to sort or hash
 *	  differently.
 *
 * Runs are in key order, and loose entries, marks and filters are under hashes of keys.  Like an
 * index, they go wrong when a collation is upgraded, or a key's type gains an attribute or an
 * operator class.  Rebuilding trusts neither order nor hashes, rewrites only what is out of place,
 * and changes no key's records.
 */
#ifndef HM_REBUILD_H
#define HM_REBUILD_H

#include "table/table.h"

/*
 * Rebuild whatever is out of place, and say whether anything was.  The caller has the table locked
 * in any mode.  If there is work to do, this waits for ShareLock and the compaction lock, and keeps
 * both to the end of the transaction.
 */
extern bool hm_rebuild_storage(Relation rel);

/*
 * Move the pending records of another generation of the table into its own.  Needs exclusive use.
 */
extern void hm_adopt_generation(Relation rel, int64 store_id);

/*
 * This transaction has changed how the key sorts or hashes.  Lock the table against everyone and
 * rebuild it.  Older snapshots, which see what was stored before, get a serialization failure.
 */
extern void hm_follow_key_change(Oid relid);

/*
 * The key's index is being rebuilt, which is how people repair a table; or another is being built,
 * which the bottom runs need a part for.  That may be in parallel mode or in the middle of DDL, so
 * the storage is seen to at the transaction's next query or its commit.
 */
extern void hm_note_reindexed(const HmTable *table, bool is_key);

/*
 * REINDEX is making an invalid index valid, having read only the heap.  The other rows are checked
 * against it at the same later point.
 */
extern void hm_note_made_valid(const HmTable *table);

/* Rebuild the tables that were noted so.  Returns whether it wrote anything. */
extern bool hm_rebuild_reindexed(void);

/* The abort may have undone such a rebuild and left the new index, so note the tables again. */
extern void hm_rebuild_at_subtransaction_abort(void);

#endif
