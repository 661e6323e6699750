/*
 * tombstone.h
 *	  Merging a tombstone that was kept elsewhere, as the delete event that it stands for.
 */
#ifndef HM_TOMBSTONE_H
#define HM_TOMBSTONE_H

#include "table/table.h"

/*
 * 'event' has the table's layout, with the key and the ordering columns.  It is merged on write, as
 * a command of its own, and deletes the key's row if that is older.  The caller has the table
 * locked for writing, and has checked the user's rights.
 */
extern void hm_merge_tombstone(Relation rel, HeapTuple event, TimestampTz sent_at);

/* The delete event behind a key's tombstone. */
extern HeapTuple hm_event_of_tombstone(const HmTable *table, const Datum *key,
									   const HmMark *tombstone);

#endif
