/*
 * sorted_scan.h
 *	  The plan node that reads a sorted table in key order, and only the columns that it needs.
 *
 * Its custom_scan_tlist has those columns, its custom_private the bounds of bounds.h, and its
 * custom_exprs their values.
 */
#ifndef HM_SORTED_SCAN_H
#define HM_SORTED_SCAN_H

#include "nodes/extensible.h"

#include "table/table.h"

#define HM_SORTED_SCAN_NAME "hudimerge Sorted Scan"

extern const CustomScanMethods hm_sorted_scan_methods;

/* Offer the planner such paths, and charge the sequential ones for what they cost here. */
extern void hm_add_sorted_paths(PlannerInfo *root, RelOptInfo *rel, const HmTable *table);

#endif
