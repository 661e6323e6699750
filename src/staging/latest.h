/*
 * latest.h
 *	  LatestRows, a plan node for a GROUP BY whose aggregates all pick the same row of each group.
 *
 * Those are calls of event_time_agg() with one ordering, or else of commit_time_agg().  The node
 * keeps each group's winning input row, and reads the aggregates' values from it at the end.  What
 * it saves over an Agg is forming a composite value for every input row, and a state per aggregate.
 *
 * The plan is a CustomScan with
 *	  its outer plan	 the input: group keys, ordering arguments, and what the values are made of
 *	  custom_scan_tlist	 the input's columns, then the Aggrefs
 *	  custom_exprs		 each Aggref's value, in terms of the input's columns
 *	  custom_private	 the items below
 */
#ifndef HM_LATEST_H
#define HM_LATEST_H

#include "nodes/extensible.h"

#define HM_LATEST_NAME "LatestRows"

typedef enum HmLatestPrivate
{
	HM_LATEST_KEYS,		/* a list of the input's column numbers */
	HM_LATEST_ORDERING, /* likewise */
	HM_LATEST_GROUPS,	/* an Integer, the estimated number of groups */
} HmLatestPrivate;

extern const CustomScanMethods hm_latest_scan_methods;

/* Install the planner hook, and register the node and its setting.  Call it once, at load. */
extern void hm_latest_init(void);

#endif
