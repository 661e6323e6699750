/*
 * values.h
 *	  Comparing values and rows.
 */
#ifndef HM_MERGE_VALUES_H
#define HM_MERGE_VALUES_H

#include "catalog/pg_attribute.h"
#include "utils/sortsupport.h"

#include "merge/types.h"

typedef struct HmEquality HmEquality;

/* Prepare to compare a column's values by its type's equality, or bytewise if it has none. */
extern HmEquality *hm_equality_create(Form_pg_attribute column);

/* Neither value may be NULL. */
extern bool hm_values_equal(HmEquality *equality, Datum a, Datum b);

/*
 * Prepare a zeroed 'sort' for the type's default order, with NULL before everything, in the current
 * memory context.  Raises an error if the type has no order.
 */
extern void hm_prepare_sort(SortSupport sort, Oid type, Oid collation, bool descending);

/* Are the values of two rows the same bytes, once detoasted?  Dropped columns do not count. */
extern bool hm_rows_are_identical(HmMerger *merger, HeapTuple a, HeapTuple b);

/* Is the row flagged as a delete event, by _hoodie_is_deleted or by the rule's delete_column? */
extern bool hm_is_delete_event(HmMerger *merger, HeapTuple tuple);

#endif
