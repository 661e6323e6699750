/*
 * insertion.h
 *	  Telling a sender what the INSERT or COPY that feeds it says beyond its rows.
 *
 * That is the table that it names and the columns that it lists.  Under report = outcome, its own
 * AFTER triggers for the rows are also turned off, as the sender queues the right ones.
 */
#ifndef HM_INSERTION_H
#define HM_INSERTION_H

#include "nodes/execnodes.h"

#include "write/send.h"

static inline bool
hm_rule_needs_description(const HmRule *rule)
{
	return rule->partial_update == HM_PARTIAL_IGNORE_UNLISTED || rule->has_merge_key ||
		   rule->insert_only != NULL || rule->report == HM_REPORT_OUTCOME;
}

/*
 * For a node of a running statement.  'state' is NULL if the hooks missed the statement.  What it
 * sets lives in the current memory context.
 */
extern void hm_describe_insert(HmSender *sender, Relation rel, EState *estate,
							   const ModifyTable *node, ModifyTableState *state);

/* For COPY, and for logical replication, which lists every column */
extern void hm_describe_copy(HmSender *sender, Relation rel);

/*
 * COPY buffers each partition's rows apart, which would reorder a global key's records.  Call this
 * when a slot is made for a partition, as COPY does for its first row there.
 */
extern void hm_keep_copy_in_order(Relation rel);

#endif
