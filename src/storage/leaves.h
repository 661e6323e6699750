/*
 * leaves.h
 *	  Going through a btree in its own order, with one descent for each leaf and not for each key.
 */
#ifndef HM_LEAVES_H
#define HM_LEAVES_H

#include "access/itup.h"
#include "utils/relcache.h"

typedef struct HmLeafReader HmLeafReader;

/*
 * False if one leaf shows that no snapshot sees a row with this value.  It takes no predicate lock.
 */
extern bool hm_leaves_may_have(Relation heap, Relation index, Datum first_column);

/* How many entries the index has, if they are all on one leaf; or else -1. */
extern int hm_leaves_count_if_one(Relation heap, Relation index);

/*
 * A reader finds the entries of all rows that were indexed before this call, and perhaps later
 * ones.  It holds no pin, so the caller must check what a TID leads to, under an MVCC snapshot.  It
 * skips entries that are marked dead, so it must not be used on a standby.
 */
extern HmLeafReader *hm_leaf_reader_create(Relation heap, Relation index);

/* The same for keys of only so many leading columns */
extern HmLeafReader *hm_leaf_reader_create_for(Relation heap, Relation index, int ncolumns);

/*
 * Point '*tids' at the TIDs of a key's entries, until the next call, and return their number.  Each
 * key must be above the last, and have no NULLs.  Returns -1 if it takes an ordinary index scan to
 * tell.
 */
extern int hm_leaf_reader_find(HmLeafReader *reader, const Datum *key, ItemPointer *tids);

/* Insert with no check of uniqueness.  Any order is right, and the index's own is fast. */
extern void hm_leaves_insert(Relation heap, Relation index, IndexTuple *entries, int count);

#endif
