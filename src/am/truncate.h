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

#endif
