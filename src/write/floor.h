/*
 * floor.h
 *	  What truncate_event() leaves behind for the keys that it has not seen.
 *
 * A floor stands for a tombstone of every key.  The keys that had rows got real delete events, so
 * readers and compaction never look at it: a record that does not line up after it is dropped as it
 * is sent.  A partition is under its own floor and its ancestors'.  A floor expires as a tombstone
 * does, but needs no compaction for that.
 *
 * Whoever changes a floor locks out the table's writers, who read it again when they next lock it.
 */
#ifndef HM_WRITE_FLOOR_H
#define HM_WRITE_FLOOR_H

#include "storage/floor.h"
#include "table/table.h"

/* Is the record late, whatever its key?  It has the table's columns. */
extern bool hm_is_below_floor(HmTable *table, HeapTuple record);

/*
 * The greatest floor that was set on the table or an ancestor after an instant, as a tuple with the
 * ordering columns alone; or NULL.  It may have expired.
 */
extern HeapTuple hm_floor_since(HmTable *table, HmInstant after);

/* Give a table and its partitions back the floors that they had at an instant. */
extern void hm_drop_floors_since(Oid relid, HmInstant after);

/* For the functions below, the table may be partitioned, and need not have a key. */

/* A floor from the ordering columns of a tuple, into which it points; and the reverse. */
extern HmStoredFloor hm_floor_of_tuple(const HmRule *rule, HeapTuple tuple, TimestampTz sent_at);
extern HeapTuple hm_tuple_of_floor(const HmRule *rule, const HmStoredFloor *floor);

/* The greatest floor that has not expired, of the table and its ancestors; or NULL. */
extern const HmStoredFloor *hm_floor_in_force(const HmRule *rule);

/* Make it the table's own floor, unless that would be a step back. */
extern void hm_raise_floor(const HmRule *rule, const HmStoredFloor *floor);

/* Raise the floor of a table that has just left 'parent' to the one that it was under. */
extern void hm_keep_floor_of(const HmRule *rule, Oid parent);

/* Take away a table's own floor, in a way that restore() can undo. */
extern void hm_clear_floor(Oid relid);

/*
 * Make the table's partitions, or the table itself, read their floors again.  After this or
 * hm_clear_floor(), advance the command counter before sending a record.  Otherwise a rollback
 * would leave the new floors cached.
 */
extern void hm_floor_changed(Oid relid);

#endif
