/*
 * key_range.h
 *	  Cutting a table's keys into ranges, for the participants of a parallel scan.
 */
#ifndef HM_KEY_RANGE_H
#define HM_KEY_RANGE_H

#include "read/reader.h"

typedef struct HmKeyRange
{
	HmKey *definition;
	const Datum *after; /* NULL where the range is open */
	const Datum *through;
} HmKeyRange;

/* An HmKeyLocator */
extern int hm_locate_in_range(const Datum *key, void *arg);

/*
 * Return a list of at most so many HmKeyRanges in key order, which have about as much of the runs
 * each, and together cover every key.  They are alike under equal snapshots, and are in the current
 * memory context.
 */
extern List *hm_split_into_ranges(HmReader *reader, int count);

#endif
