/*
 * types.h
 *	  HmRule: a merge rule, bound to the columns of one row type.
 *
 * Aliases, presets and defaults are resolved by the time a rule exists, and a rule never changes.
 * It lives wholly in the memory context that was current when it was made. rule.h makes one.
 *
 * The numbers of HmMergeMode, HmTie, HmNullOrdering, HmPartialUpdate and HmColumnMerge go into the
 * stamp that is stored with records, so add new values at the end.
 */
#ifndef HM_RULE_TYPES_H
#define HM_RULE_TYPES_H

#include "access/attnum.h"
#include "access/tupdesc.h"
#include "datatype/timestamp.h"

typedef enum HmMergeMode
{
	HM_COMMIT_TIME,
	HM_EVENT_TIME,
	HM_CUSTOM
} HmMergeMode;

typedef enum HmTableType
{
	HM_MERGE_ON_READ,
	HM_COPY_ON_WRITE
} HmTableType;

typedef enum HmBaseLayout
{
	HM_LAYOUT_SORTED,
	HM_LAYOUT_HEAP
} HmBaseLayout;

typedef enum HmTie
{
	HM_TIE_LAST,
	HM_TIE_FIRST
} HmTie;

typedef enum HmNullOrdering
{
	HM_NULL_ORDERING_ERROR,
	HM_NULL_ORDERING_LOWEST
} HmNullOrdering;

typedef enum HmStaleUpdate
{
	HM_STALE_APPLY,
	HM_STALE_SKIP,
	HM_STALE_ERROR
} HmStaleUpdate;

typedef enum HmPartialUpdate
{
	HM_PARTIAL_NONE,
	HM_PARTIAL_IGNORE_NULLS,
	HM_PARTIAL_IGNORE_DEFAULTS,
	HM_PARTIAL_FILL_UNAVAILABLE,
	HM_PARTIAL_IGNORE_UNLISTED
} HmPartialUpdate;

typedef enum HmReport
{
	HM_REPORT_RECORD,
	HM_REPORT_OUTCOME
} HmReport;

typedef enum HmColumnMerge
{
	HM_COLUMN_PLAIN, /* not named in column_merge */
	HM_COLUMN_SUM,
	HM_COLUMN_MIN,
	HM_COLUMN_MAX,
	HM_COLUMN_FIRST,
	HM_COLUMN_LAST,
	HM_COLUMN_UNION
} HmColumnMerge;

typedef struct HmOrderingColumn
{
	AttrNumber attnum;
	bool descending;
} HmOrderingColumn;

/* A field for a column that the rule does not use is InvalidAttrNumber. */
typedef struct HmRule
{
	TupleDesc desc; /* a private copy, with defaults and missing values */
	Oid relid;		/* the relation whose row type this is, if there is one */

	int nkeys; /* 0 if there is no key */
	AttrNumber key[INDEX_MAX_KEYS];
	bool has_merge_key; /* the option is set, even if the key's index is yet to be made */
	Oid key_index;		/* that the key was found by, if any */
	bool key_is_global; /* no index keeps it unique; see write/global.h */

	HmMergeMode mode;
	int nordering; /* 0 unless the mode is event time */
	HmOrderingColumn ordering[INDEX_MAX_KEYS];
	HmTie on_tie;
	HmNullOrdering null_ordering;
	HmStaleUpdate on_stale_update;

	AttrNumber is_deleted_column; /* a boolean _hoodie_is_deleted */
	AttrNumber delete_column;
	Datum delete_value; /* of delete_column's type */

	HmPartialUpdate partial_update;
	char *unavailable_value;
	AttrNumber missing_column;
	bool column_versions;		 /* any record may leave columns out; see merge/left_out.h */
	HmColumnMerge *column_merge; /* by attnum - 1; NULL if no column is named */
	AttrNumber *column_group;	 /* the same: the column that orders its group, which is in it */
	bool *insert_only;			 /* the same, with those of the primary key */
	Oid merge_function;

	/*
	 * The row type that the merge function names, or InvalidOid if it takes anyelement.  It has the
	 * same column names and types as 'desc', but for a partition, or a table that was one, it is
	 * the parent's type and their positions may differ.
	 */
	Oid merge_function_type;

	AttrNumber commit_time_column;	/* _hoodie_commit_time */
	AttrNumber commit_seqno_column; /* _hoodie_commit_seqno */
	AttrNumber record_key_column;	/* _hoodie_record_key */

	AttrNumber arrival_column; /* staging functions only */

	HmReport report;
	bool insert_is_enough; /* as a privilege, to send a record */
	Interval *max_future;  /* NULL: any time will do */

	HmTableType table_type;
	HmBaseLayout base_layout;	   /* that is asked for */
	Interval *tombstone_retention; /* NULL: for ever */
	Interval *history_retention;   /* NULL: no history */
	bool auto_compact;
	bool threshold_is_set;		 /* by the user; if not, compact_after_records may be raised */
	bool age_is_set;			 /* the same for compact_after */
	int64 compact_after_records; /* compact when this many records are pending ... */
	Interval *compact_after;	 /* ... or when the oldest is this old */
} HmRule;

static inline bool
hm_rule_is_key(const HmRule *rule, AttrNumber attnum)
{
	for (int i = 0; i < rule->nkeys; i++)
		if (rule->key[i] == attnum)
			return true;
	return false;
}

static inline bool
hm_rule_is_ordering(const HmRule *rule, AttrNumber attnum)
{
	for (int i = 0; i < rule->nordering; i++)
		if (rule->ordering[i].attnum == attnum)
			return true;
	return false;
}

static inline bool
hm_rule_is_insert_only(const HmRule *rule, AttrNumber attnum)
{
	return rule->insert_only != NULL && rule->insert_only[attnum - 1];
}

/* The column that orders this one's group, or InvalidAttrNumber */
static inline AttrNumber
hm_rule_group_of(const HmRule *rule, AttrNumber attnum)
{
	return rule->column_group != NULL ? rule->column_group[attnum - 1] : InvalidAttrNumber;
}

static inline bool
hm_rule_is_meta(const HmRule *rule, AttrNumber attnum)
{
	return attnum == rule->commit_time_column || attnum == rule->commit_seqno_column ||
		   attnum == rule->record_key_column;
}

/* Does a column flag some records as delete events? */
static inline bool
hm_rule_has_deletes(const HmRule *rule)
{
	return rule->is_deleted_column != InvalidAttrNumber || rule->delete_column != InvalidAttrNumber;
}

/* Can a record leave columns out, so that they keep another record's values? */
static inline bool
hm_rule_is_partial(const HmRule *rule)
{
	return rule->partial_update != HM_PARTIAL_NONE || rule->missing_column != InvalidAttrNumber ||
		   rule->column_versions;
}

/* Is a key's row always one of its records, exactly as that was sent? */
static inline bool
hm_rule_picks_a_record(const HmRule *rule)
{
	return rule->mode != HM_CUSTOM && !hm_rule_is_partial(rule) && rule->column_merge == NULL &&
		   rule->column_group == NULL && rule->insert_only == NULL;
}

/*
 * Can the rule merge delete events, whether a column flags them or delete_event() sends them? A
 * late one could not take values back out of a column merge or group, and under commit time with
 * on_tie = 'first' only a key's first record counts.
 */
static inline bool
hm_rule_allows_deletes(const HmRule *rule)
{
	if (rule->mode == HM_EVENT_TIME)
		return rule->column_merge == NULL && rule->column_group == NULL;
	return rule->mode == HM_CUSTOM || rule->on_tie == HM_TIE_LAST;
}

#endif
