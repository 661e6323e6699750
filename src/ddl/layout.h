/*
 * layout.h
 *	  Choosing a new table's base layout, and following a change of it.
 */
#ifndef HM_DDL_LAYOUT_H
#define HM_DDL_LAYOUT_H

#include "ddl/ddl.h"
#include "rule/settings.h"

/* For a table that gets its first rule: under wal_level = logical, the default is a heap. */
extern void hm_imply_layout(HmSettings *settings, Oid relid);

/* Give the settings a heap base that options() does not show, unless they name a layout. */
extern void hm_imply_heap_layout(HmSettings *settings);

/* Is that all that the settings say? */
extern bool hm_only_implies_layout(const HmSettings *settings);

/*
 * At the end of a command: move the tables that are no longer sorted to the heap.  For the others,
 * check the rows against any new index, and write its parts.
 */
extern void hm_follow_layouts(HmDdl *ddl);

#endif
