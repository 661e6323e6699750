/*
 * index_loader.h
 *	  Adding many entries to a btree that is in use, in the index's own order.
 *
 * Uniqueness is not checked, and an entry may be missing from the index until the next flush.
 */
#ifndef HM_INDEX_LOADER_H
#define HM_INDEX_LOADER_H

#include "access/itup.h"
#include "utils/relcache.h"

typedef struct HmIndexLoader HmIndexLoader;

/* It lives in the current memory context.  The caller keeps both relations open and locked. */
extern HmIndexLoader *hm_index_loader_create(Relation heap, Relation index, int sort_kilobytes);
extern void hm_index_loader_add(HmIndexLoader *loader, Datum *values, bool *isnull,
								ItemPointer tid);

/* For an entry that needs no sorting, because it follows the last.  It is copied. */
extern void hm_index_loader_add_next(HmIndexLoader *loader, IndexTuple entry);

extern void hm_index_loader_flush(HmIndexLoader *loader);

#endif
