/*
 * convert_duplicates.h
 *	  Merging the rows of a heap that gets its key as it is converted.
 */
#ifndef HM_DDL_CONVERT_DUPLICATES_H
#define HM_DDL_CONVERT_DUPLICATES_H

#include "nodes/pg_list.h"

#include "rule/types.h"

typedef struct HmDuplicates HmDuplicates;

/*
 * Delete the rows that share their key with another, and those that are delete events.  'heaps' are
 * the OIDs of the table of 'rule', or of its partitions, which the caller has in
 * AccessExclusiveLock.  Returns NULL if there are no such rows.  Raises an error for a row that the
 * rule would refuse as a record.
 */
extern HmDuplicates *hm_take_duplicates(const HmRule *rule, List *heaps);

/*
 * Send those rows as records, in physical order, and free 'duplicates'.  By now the tables have
 * their key and merge on write.  They must not have been rewritten.
 */
extern void hm_send_duplicates(HmDuplicates *duplicates);

#endif
