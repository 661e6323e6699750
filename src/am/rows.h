/*
 * rows.h
 *	  What the insertion callbacks share with those that lock, update and delete.
 */
#ifndef HM_ROWS_H
#define HM_ROWS_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

/*
 * Prepare a table with a key for heap to write the row in 'slot': take the gate in row mode, which
 * may wait for commits, fill in the meta columns, and wrap the indexes.
 */
extern void hm_before_heap_write(Relation rel, TupleTableSlot *slot, CommandId cid);

#endif
