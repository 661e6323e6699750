/*
 * candidates.h
 *	  The delta's records that match a scan of a secondary btree, in that index's order.
 *
 * A candidate is a record, which may have lost to another or been folded.  Only merging its key
 * tells whether the key's row has its values.
 */
#ifndef HM_INDEX_CANDIDATES_H
#define HM_INDEX_CANDIDATES_H

#include "index/keys.h"
#include "index/rows.h"

/*
 * Are the index's expressions and predicate known to work on every record that is pending for the
 * reader?  A snapshot from before the index can see records that were never tried on it.
 */
extern bool hm_indexer_takes_pending(const HmIndexer *indexer, const HmReader *reader);

/* A part that a scan makes for itself, of the records that are loose or in runs with none */
typedef struct HmLocalPart HmLocalPart;

/*
 * Read and sort those that match 'keys', or all if that is NULL, in a child of the current memory
 * context.  Returns NULL if they, and a page of each run's part, would not fit in work_mem.
 */
extern HmLocalPart *hm_make_local_part(HmReader *reader, HmIndexer *indexer, HmIndexKeys *keys);

typedef struct HmCandidates HmCandidates;

/* They live in the current memory context, and need no ending. */
extern HmCandidates *hm_candidates_begin(HmReader *reader, Relation index, HmIndexKeys *keys,
										 const HmLocalPart *local_part, bool descending);

/* Point at the next candidate's index values, which last until it is taken.  False at the end. */
extern bool hm_candidates_peek(HmCandidates *candidates, const Datum **values, const bool **isnull);

/*
 * Get the next candidate's key, which lasts until the next call, or the reset of the current memory
 * context.  Returns false if compaction is known to have folded it.
 */
extern bool hm_candidates_key(HmCandidates *candidates, Datum *key);
extern void hm_candidates_take(HmCandidates *candidates);

#endif
