/*
 * combine.h
 *	  The column merges sum, min, max and union.  Private to src/merge.
 */
#ifndef HM_MERGE_COMBINE_H
#define HM_MERGE_COMBINE_H

#include "catalog/pg_attribute.h"

#include "merge/types.h"

typedef struct HmCombiner HmCombiner;

/* The values of one column so far.  It starts as all zeroes. */
typedef struct HmCombined
{
	bool has_value;
	Datum value;
	struct HmUnionElement *elements;
	int nelements;
	int capacity;
} HmCombined;

/*
 * Prepare sum, min, max or union for a column, in the current memory context.  The result points to
 * 'column'.  Raises an error if the type does not support the merge.
 */
extern HmCombiner *hm_combiner_create(Form_pg_attribute column, HmColumnMerge how);

/*
 * Refuse a value that could make a later merge fail: a numeric too large to sum or, unless it is
 * from a 'stored' row, an array of several dimensions for a union.  'value' is not NULL.
 */
extern void hm_combiner_check(HmCombiner *combiner, Datum value, bool stored);

/*
 * Add a value, which is not NULL, to 'combined', which may go on pointing into it.  A sum raises an
 * error if it overflows the column's type or violates its domain.
 */
extern void hm_combine(HmCombiner *combiner, HmCombined *combined, Datum value);

/* The column's result, or NULL if it had no value.  A union is built, and checked by its domain. */
extern NullableDatum hm_combined_value(HmCombiner *combiner, HmCombined *combined);

#endif
