/*
 * census.h
 *	  What the last ANALYZE found, beyond what pg_class can say.
 *
 * ANALYZE sets reltuples to the merged count, while VACUUM and index builds set it to the base's.
 * A census tells which of the two it is, and how many of the pending records were new keys.  A
 * table that was no different from a heap at its last ANALYZE has none.
 */
#ifndef HM_CENSUS_H
#define HM_CENSUS_H

#include "utils/relcache.h"

/* This struct is stored, as an array of float8. */
typedef struct HmCensus
{
	double file; /* the table's relfilenode */
	double rows; /* merged */

	double heap_pages; /* see HmHeapSize */

	double entries;		/* in the delta */
	double oldest;		/* when the first of those was sent, which changes once it is compacted */
	double merged_rows; /* the rows that they add or replace */
	double fold_pages;	/* the pages that those would fill */
	double added_rows;	/* new keys less deleted ones */
} HmCensus;

/* Returns false, and zeroes, if the table has none. */
extern bool hm_census_read(Relation rel, HmCensus *census);

/* Replace it, or delete it if 'census' is NULL.  The caller has the lock that ANALYZE takes. */
extern void hm_census_write(Relation rel, const HmCensus *census);

/* Is reltuples still the count of this census? */
extern bool hm_census_is_current(Relation rel, const HmCensus *census);

/* Rows to a page of the heap, had all been folded.  Zero if there was nothing to tell by. */
static inline double
hm_census_density(const HmCensus *census)
{
	return Max(census->rows - census->added_rows + census->merged_rows, 0) /
		   Max(census->heap_pages + census->fold_pages, 1);
}

#endif
