/*
 * truncate.h
 *	  Cutting empty pages off a table's end.  Heap's own way would take the runs' pages for empty.
 */
#ifndef HM_TRUNCATE_H
#define HM_TRUNCATE_H

#include "storage/buf.h"
#include "utils/relcache.h"

/* For VACUUM.  Returns whether it cut any off.  It gives way to whoever wants the table. */
extern bool hm_truncate_empty_end(Relation rel, BufferAccessStrategy strategy);

/*
 * For compaction that has caught up: do the same if a great part of the file would go, the table's
 * vacuum_truncate allows it, and nobody else has the table locked.
 */
extern void hm_truncate_after_burst(Relation rel);

/* Would hm_truncate_after_burst() truncate, if so many pages at the end were empty? */
extern bool hm_is_worth_truncating(Relation rel, BlockNumber pages);

#endif
