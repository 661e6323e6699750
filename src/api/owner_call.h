/*
 * owner_call.h
 *	  What the functions share that let a table's owner pin, undo or erase its past.
 *
 * 'function' is the SQL name, without parentheses.  The table is the first argument.
 */
#ifndef HM_OWNER_CALL_H
#define HM_OWNER_CALL_H

#include "fmgr.h"

#include "history/span.h"

/* Open the table for its owner, in a transaction that may write.  Refuses foreign partitions. */
extern Relation hm_open_to_change(FunctionCallInfo fcinfo, const char *function, LOCKMODE lock);

/* Raise an error if the table's row security applies to the caller.  'verb' goes in the message. */
extern void hm_refuse_row_security(Relation rel, const char *verb);

/* Raise an error if the table, which has these leaves, is a part of one whose key is global. */
extern void hm_refuse_part_of_global(Relation rel, List *leaves, const char *verb);

/*
 * All of those, and open the span.  The table and its leaves get ExclusiveLock, which admits
 * readers, but nobody who writes or locks a row, and no clean-up.
 */
extern void hm_open_span_to_undo(HmSpan *span, FunctionCallInfo fcinfo, const char *function);

/* Fire the constraint triggers that were queued since AfterTriggerBeginQuery(). */
extern void hm_fire_queued_triggers(void);

#endif
