/*
 * meta_columns.h
 *	  Hudi's _hoodie_commit_time, _hoodie_commit_seqno and _hoodie_record_key.
 */
#ifndef HM_META_COLUMNS_H
#define HM_META_COLUMNS_H

#include "executor/tuptable.h"

#include "rule/rule.h"

static inline bool
hm_rule_has_meta_columns(const HmRule *rule)
{
	return rule->commit_time_column != InvalidAttrNumber ||
		   rule->commit_seqno_column != InvalidAttrNumber ||
		   rule->record_key_column != InvalidAttrNumber;
}

/*
 * Fill in the meta columns that the rule has.  The slot, of any kind, owns its new contents.
 * Scratch space is left in the current memory context.  A value that does not fit its column's
 * length limit or domain is an error.
 */
extern void hm_fill_meta_columns(const HmRule *rule, TupleTableSlot *slot);

#endif
