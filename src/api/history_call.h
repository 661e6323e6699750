/*
 * history_call.h
 *	  One call of as_of(), changes(), cdc() or row_history(), read a row at a time.
 */
#ifndef HM_HISTORY_CALL_H
#define HM_HISTORY_CALL_H

#include "executor/tuptable.h"
#include "fmgr.h"

#include "history/span.h"
#include "storage/history.h"

typedef struct HmHistoryCall HmHistoryCall;

/* What sets one of the functions apart */
typedef struct HmHistoryFunction
{
	const char *name;
	PGFunction address;

	/* Its first argument is a regclass and not a row type, and it reads all leaves at once. */
	bool is_untyped;
	bool has_row_in_first_column;
	bool returns_every_key;

	/* Set the call's range from the arguments.  The span is open. */
	void (*read_arguments)(HmHistoryCall *call, FunctionCallInfo fcinfo);

	/*
	 * Read a leaf, in the current memory context.  'range' is the call's, with the keys that the
	 * query asks for.  'leaf' is NULL for an untyped function.  A row lasts until the next.
	 */
	void *(*begin)(const HmHistoryCall *call, Relation leaf, const HmHistoryRange *range);
	TupleTableSlot *(*next)(void *reading);
	void (*end)(void *reading);
} HmHistoryFunction;

struct HmHistoryCall
{
	HmSpan span;
	int narguments; /* as declared */
	HmHistoryRange range;
	bool in_passes;			  /* the query may want only the first rows */
	const Bitmapset *columns; /* of the result, that the query reads; 0 stands for all */

	/* The rest is private. */
	const HmHistoryFunction *function;
	MemoryContext context;
	List *conditions;
	int next_leaf;
	MemoryContext per_leaf;
	void *reading; /* NULL between leaves */
};

/*
 * Lock the table and its leaves in AccessShareLock mode, check the user's rights, and resolve the
 * instants, which may wait for a commit.  The result lives in a child of the current memory
 * context, and 'columns' must last as long.
 */
extern HmHistoryCall *hm_history_call_begin(const HmHistoryFunction *function,
											FunctionCallInfo fcinfo, bool in_passes,
											const Bitmapset *columns);

/* A slot with the function's columns, or NULL at the end. */
extern TupleTableSlot *hm_history_call_next(HmHistoryCall *call);

/* Start again from the first row, at the same instants and under the same snapshot. */
extern void hm_history_call_rewind(HmHistoryCall *call);
extern void hm_history_call_end(HmHistoryCall *call);

/* Return all rows at once, for the calls that the plan node of history_plan.c does not replace. */
extern Datum hm_materialize_history(const HmHistoryFunction *function, FunctionCallInfo fcinfo);

/*
 * A 'read_arguments' for (table [, since [, until]]).  It waits until the range is final, and
 * checks that it is retained.  It starts at the oldest instant, and ends at the statement's current
 * instant, unless the arguments say otherwise.
 */
extern void hm_read_since_and_until(HmHistoryCall *call, FunctionCallInfo fcinfo);

/* Each is defined in the file of its name. */
extern const HmHistoryFunction hm_as_of_function;
extern const HmHistoryFunction hm_cdc_function;
extern const HmHistoryFunction hm_changes_function;
extern const HmHistoryFunction hm_row_history_function;

#endif
