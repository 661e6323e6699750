/*
 * cache.h
 *	  The backend's cache of tables, which follows the relcache's invalidations.
 */
#ifndef HM_CACHE_H
#define HM_CACHE_H

#include "table/table.h"

extern void hm_table_cache_init(void);

/*
 * The caller holds a lock on 'rel'.  The result lasts to the end of the transaction, though a later
 * call may return a newer one.  Building it raises an error if the table's rule is not valid.
 */
extern HmTable *hm_table_get(Relation rel);

/* Whatever hm_table_get() last returned for a table, or NULL. */
extern HmTable *hm_table_peek(Oid relid);

/* Make this backend at once, and the others at commit, look at the table afresh. */
extern void hm_table_invalidate(Relation rel);

/*
 * Command 'cid' is changing the table, so drop what is cached for snapshots that will see that.
 * 'directory' says that the list of runs may change.  The side tables call this by themselves.  For
 * the base, write/writer.c and am/rows.c do.
 */
extern void hm_note_write(Oid relid, CommandId cid, bool directory);

extern void hm_table_at_transaction_end(void);

#endif
