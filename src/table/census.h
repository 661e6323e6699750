/*
 * census.h
 *	  Counting and listing what a table with a key holds outside its base, as a snapshot sees it.
 */
#ifndef HM_CENSUS_H
#define HM_CENSUS_H

#include "table/table.h"

extern void hm_count_pending(Relation rel, Snapshot snapshot, int64 *records, int64 *bytes);

/*
 * Visit each key that has marks, or would have if its records were folded.  The visitor runs in a
 * memory context that is reset afterwards.
 */
typedef void (*HmMarksVisitor)(const HmTable *table, const Datum *key, List *marks, void *arg);

extern void hm_visit_marks(Relation rel, Snapshot snapshot, HmMarksVisitor visit, void *arg);

#endif
