/*
 * missing.h
 *	  Which columns a partial record leaves out.  Private to src/merge.
 */
#ifndef HM_MERGE_MISSING_H
#define HM_MERGE_MISSING_H

#include "merge/types.h"

typedef struct HmMissingTest HmMissingTest;

/* Evaluate the column's default.  The result is NULL unless it has one that is immutable. */
extern NullableDatum hm_constant_default(TupleDesc desc, AttrNumber attnum);

/*
 * Prepare the tests of a partial rule, in the current memory context. merger->roles must be set.
 * Under ignore_defaults this evaluates the columns' immutable defaults.
 */
extern HmMissingTest *hm_missing_test_create(const HmMerger *merger);

/*
 * Set missing[i] for each column of a deformed row, by its value and by the names in the missing
 * column.  Only HM_ROLE_PARTIAL columns can be missing.  The merger must have a missing test.
 */
extern void hm_find_missing(HmMerger *merger, const Datum *values, const bool *nulls,
							bool *missing);

/*
 * Raise an error if the missing column has a NULL or unknown name, or a key or ordering column's.
 */
extern void hm_check_missing_names(HmMerger *merger, HeapTuple tuple);

#endif
