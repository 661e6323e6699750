/*
 * index_wrap.h
 *	  Standing between the executor and the indexes of a hudimerge table.
 *
 * PostgreSQL gives a table access method no say in index insertions or index scans.  So the
 * callbacks in those indexes' relcache entries are replaced.  PostgreSQL does not support this.
 */
#ifndef HM_INDEX_WRAP_H
#define HM_INDEX_WRAP_H

#include "utils/relcache.h"

/*
 * An index's entry keeps its routine while it is open, and can lose it at any other time.  So this
 * is called by whichever table callback comes after the index is opened and before it is used.
 */
extern void hm_wrap_indexes(Relation table);

/* The same, including indexes that are being dropped concurrently but still written to. */
extern void hm_wrap_indexes_to_write(Relation table);

#endif
