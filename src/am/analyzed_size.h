/*
 * analyzed_size.h
 *	  What the last ANALYZE found, beyond what pg_class can say.
 *
 * ANALYZE sets reltuples to the merged count, while VACUUM and index builds set it to the base's.
 * The analyzed size tells which of the two it is, and how many of the pending records were new
 * keys.  A table that was no different from a heap at its last ANALYZE has none.
 */
#ifndef HM_ANALYZED_SIZE_H
#define HM_ANALYZED_SIZE_H

#include "utils/relcache.h"

/* This struct is stored, as an array of float8. */
typedef struct HmAnalyzedSize
{
	double file; /* the table's relfilenode */
	double rows; /* merged */

	double heap_pages; /* see HmHeapSize */

	double entries;		/* in the delta */
	double oldest;		/* when the first of those was sent, which changes once it is compacted */
	double merged_rows; /* the rows that they add or replace */
	double fold_pages;	/* the pages that those would fill */
	double added_rows;	/* new keys less deleted ones */
} HmAnalyzedSize;

/* Returns false, and zeroes, if the table has none. */
extern bool hm_analyzed_size_read(Relation rel, HmAnalyzedSize *analyzed);

/* Replace it, or delete it if given NULL.  The caller has the lock that ANALYZE takes. */
extern void hm_analyzed_size_write(Relation rel, const HmAnalyzedSize *analyzed);

/* Is reltuples still the count that this ANALYZE left? */
extern bool hm_analyzed_size_is_current(Relation rel, const HmAnalyzedSize *analyzed);

/* Rows to a page of the heap, had all been folded.  Zero if there was nothing to tell by. */
static inline double
hm_analyzed_size_density(const HmAnalyzedSize *analyzed)
{
	return Max(analyzed->rows - analyzed->added_rows + analyzed->merged_rows, 0) /
		   Max(analyzed->heap_pages + analyzed->fold_pages, 1);
}

#endif
