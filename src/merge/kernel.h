/*
 * kernel.h
 *	  The fields of HmMerger.  Nothing outside src/merge includes this.
 */
#ifndef HM_KERNEL_H
#define HM_KERNEL_H

#include "access/htup_details.h"
#include "fmgr.h"
#include "utils/sortsupport.h"

#include "merge/types.h"

/* Where a column of the merged row gets its value. */
typedef enum HmColumnRole
{
	HM_ROLE_DROPPED,
	HM_ROLE_LAST_RECORD, /* the last record in the line, whatever that holds */
	HM_ROLE_PARTIAL,	 /* the last value in the line that is not missing */
	HM_ROLE_FIRST_VALUE, /* the first that is not NULL */
	HM_ROLE_LAST_VALUE,	 /* the last that is not NULL */
	HM_ROLE_INSERT_ONLY, /* the record that made the row */
	HM_ROLE_IN_GROUP,	 /* the record with the greatest value in the group's ordering column */
	HM_ROLE_COMBINED	 /* all that are not NULL, wherever they are in the line */
} HmColumnRole;

/* Arrays that have an entry per column are indexed by attnum - 1. */
struct HmMerger
{
	const HmRule *rule;
	TupleDesc desc;
	bool picks_a_record;
	bool keeps_versions;
	SortSupport ordering;			/* per ordering column */
	struct HmEquality *delete_test; /* NULL without a delete column */
	HmColumnRole *roles;
	struct HmMissingTest *missing; /* NULL unless the rule is partial */
	struct HmCombiner **combiners; /* NULL without column_merge; set for HM_ROLE_COMBINED */
	SortSupport group_order;	   /* NULL without groups; set for the columns that order them */
	NullableDatum *group_defaults; /* what a group holds until a record speaks of it */
	struct HmCustom *custom;	   /* NULL unless the mode is custom */
};

#endif
