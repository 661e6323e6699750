/*
 * sort.h
 *	  Sorting rows by their leading columns, in bounded memory.
 */
#ifndef HM_SORT_H
#define HM_SORT_H

#include "executor/tuptable.h"
#include "utils/tuplesort.h"

typedef struct HmSort
{
	Tuplesortstate *state;
	TupleTableSlot *in;
	TupleTableSlot *out;
	bool sorted;
} HmSort;

/* A descriptor of the columns of 'first', unless that is NULL, followed by some of these types. */
extern TupleDesc hm_sort_desc(TupleDesc first, int nmore, const Oid *more);

/*
 * Begin a sort by the first 'nleading' columns, each in its type's default order with NULL last.
 * The sort lives in the current memory context, and spills beyond 'memory_kb'.
 */
extern HmSort *hm_sort_begin(TupleDesc desc, int nleading, int memory_kb);

/*
 * The same with an ordering operator for each column.  An InvalidOid in 'operators' is overwritten
 * with the default; 'descending' applies only to those.
 */
extern HmSort *hm_sort_begin_with(TupleDesc desc, int nleading, Oid *operators, bool descending,
								  int memory_kb);

/* The same with every column's operator, collation and place for NULL spelt out. */
extern HmSort *hm_sort_begin_in_order(TupleDesc desc, int nleading, Oid *operators, Oid *collations,
									  bool *nulls_first, int memory_kb);

/* Copy a row in, before the first hm_sort_next().  'isnull' may be NULL if no column is. */
extern void hm_sort_put(HmSort *sort, const Datum *values, const bool *isnull);

/* The next row, with all its values extracted, or NULL.  It lasts until the next call. */
extern TupleTableSlot *hm_sort_next(HmSort *sort);
extern void hm_sort_end(HmSort *sort);

#endif
