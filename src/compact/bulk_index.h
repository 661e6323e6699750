/*
 * bulk_index.h
 *	  The index entries of many new versions, added to each btree in its own order.
 *
 * It takes the place of hm_writer_index(), where no trigger is to be queued.
 */
#ifndef HM_BULK_INDEX_H
#define HM_BULK_INDEX_H

#include "access/itup.h"

#include "write/writer.h"

typedef struct HmBulkIndex HmBulkIndex;

/* It sorts within 'kilobytes', and lives in the current memory context. */
extern HmBulkIndex *hm_bulk_index_begin(Relation rel, const HmTable *table, int kilobytes);

/* Will it use that memory? */
extern bool hm_bulk_index_sorts(const HmBulkIndex *bulk);

/*
 * Add a new version to all indexes but the primary key, by the end.  Returns its entry for that, to
 * be given to hm_bulk_index_add_key(), or NULL if it needs none.
 */
extern IndexTuple hm_bulk_index_add(HmBulkIndex *bulk, HeapTuple row, const HmNewVersion *version);

/* Entries come in key order, and are in the primary key after the next flush. */
extern void hm_bulk_index_add_key(HmBulkIndex *bulk, IndexTuple entry);
extern void hm_bulk_index_flush_keys(HmBulkIndex *bulk);

extern void hm_bulk_index_end(HmBulkIndex *bulk);

#endif
