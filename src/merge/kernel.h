/*
 * kernel.h
 *	  What the files of the merge kernel share.  Nothing outside src/merge includes this.
 */
#ifndef HM_KERNEL_H
#define HM_KERNEL_H

#include "access/htup_details.h"
#include "fmgr.h"

#include "merge/merge.h"

typedef struct HmEquality HmEquality;
typedef struct HmPlaceholder HmPlaceholder;
typedef struct HmMissingTest HmMissingTest;
typedef struct HmCombiner HmCombiner;
typedef struct HmCustom HmCustom;

/* Where a column of the merged row gets its value. */
typedef enum HmColumnRole
{
	HM_ROLE_DROPPED,
	HM_ROLE_LAST_RECORD, /* the last record in the line, whatever that holds */
	HM_ROLE_PARTIAL,	 /* the last value in the line that is not missing */
	HM_ROLE_FIRST_VALUE, /* the first that is not NULL */
	HM_ROLE_LAST_VALUE,	 /* the last that is not NULL */
	HM_ROLE_COMBINED	 /* all that are not NULL, wherever they are in the line */
} HmColumnRole;

/* Arrays that have an entry per column are indexed by attnum - 1. */
struct HmMerger
{
	const HmRule *rule;
	TupleDesc desc;
	bool picks_a_record;
	bool keeps_versions;
	SortSupport ordering;	 /* per ordering column */
	HmEquality *delete_test; /* NULL without a delete column */
	HmColumnRole *roles;
	HmMissingTest *missing; /* NULL unless the rule is partial */
	HmCombiner **combiners; /* NULL without column_merge; set for HM_ROLE_COMBINED */
	HmCustom *custom;		/* NULL unless the mode is custom */
};

/* values.c: comparing the values of one type */

/* The type's equality, or that of the bytes if it has none. */
extern HmEquality *hm_equality_create(Form_pg_attribute column);
extern bool hm_values_equal(HmEquality *equality, Datum a, Datum b);

/* ordering.c: a record's place in the line */

extern SortSupport hm_ordering_create(const HmRule *rule);

/* A tuple with the ordering columns of 'source' and, if 'attnum' is valid, one more value. */
extern HeapTuple hm_ordering_tuple(HmMerger *merger, HeapTuple source, AttrNumber attnum,
								   NullableDatum value);

/* placeholder.c: Debezium's stand-in for a value that it did not read */

/* NULL if the placeholder has no form in this type. */
extern HmPlaceholder *hm_placeholder_create(const char *placeholder, Oid type);
extern bool hm_is_placeholder(const HmPlaceholder *placeholder, Datum value);

/* missing.c: which columns a record leaves out */

extern HmMissingTest *hm_missing_test_create(const HmMerger *merger);

/* Sets 'missing' for every column.  Only HM_ROLE_PARTIAL columns can be missing. */
extern void hm_find_missing(HmMerger *merger, const Datum *values, const bool *nulls,
							bool *missing);

/* Raise an error if the record's missing column names something that it may not. */
extern void hm_check_missing_names(HmMerger *merger, HeapTuple tuple);

/* combine.c: sum, min, max and union */

/* The values of one column so far.  It starts as all zeroes. */
typedef struct HmCombined
{
	bool has_value;
	Datum value;
	struct HmUnionElement *elements;
	int nelements;
	int capacity;
} HmCombined;

extern HmCombiner *hm_combiner_create(Form_pg_attribute column, HmColumnMerge how);

/* Raise an error if a record's value, or a stored row's, might not combine with later ones. */
extern void hm_combiner_check(HmCombiner *combiner, Datum value, bool stored);
extern void hm_combine(HmCombiner *combiner, HmCombined *combined, Datum value);
extern NullableDatum hm_combined_value(HmCombiner *combiner, HmCombined *combined);

/* columns.c: rules that build the row column by column */

/* 'tuple' is not a delete event, and lines up after the tombstone. */
extern void hm_columns_add(HmMerger *merger, HmKeyState *state, HeapTuple tuple);

/* 'delete_event' lines up before the last record. */
extern void hm_columns_hide(HmMerger *merger, HmKeyState *state, HeapTuple delete_event);

/* Sets the row, which must exist, and returns the marks of its columns. */
extern List *hm_columns_finish(HmMerger *merger, HmKeyState *state);

/* Is 'tuple' the last record so far, or the supplier of a column's value? */
extern bool hm_columns_use(HmMerger *merger, const HmKeyState *state, HeapTuple tuple);

/* Did 'tuple' supply the column's value, or a part of a combined one? */
extern bool hm_column_comes_from(HmMerger *merger, const HmKeyState *state, AttrNumber attnum,
								 HeapTuple tuple);

/* custom.c: the user's merge function */

extern HmCustom *hm_custom_create(const HmRule *rule, bool chosen_by_caller);

/* NULL if the function deletes the key. */
extern HeapTuple hm_custom_merge(HmMerger *merger, HeapTuple stored, HeapTuple incoming);

#endif
