/*
 * rows.h
 *	  What the insertion callbacks share with those that lock, update and delete.
 */
#ifndef HM_ROWS_H
#define HM_ROWS_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

/* Get a table with a key ready for heap to write the row in 'slot'. */
extern void hm_before_heap_write(Relation rel, TupleTableSlot *slot, CommandId cid);

#endif
