/*
 * floor.h
 *	  Stored floors.  A floor is the ordering values of a delete event for every key of a table.
 *
 * A table's rows in the side table are a log, of which the last one counts.  Earlier ones are kept
 * only while its history can go back to them.  Whoever changes the log has locked the table against
 * others who would, and reads it with SnapshotSelf.
 *
 * 'logged' says that the table is permanent.  A crash empties the others, and their floors.
 */
#ifndef HM_STORAGE_FLOOR_H
#define HM_STORAGE_FLOOR_H

#include "storage/commits.h"

typedef struct HmStoredFloor
{
	int ncolumns; /* the rule's ordering columns, in its order; 0 if there is no floor */
	Oid types[INDEX_MAX_KEYS];
	Datum values[INDEX_MAX_KEYS];
	TimestampTz sent_at;

	/* The transaction that set it, and an instant shortly before its commit */
	int64 xid;
	HmInstant instant;
} HmStoredFloor;

/* Read a table's own floor into the current memory context.  Returns whether it has one. */
extern bool hm_floor_get(Oid relid, bool logged, Snapshot snapshot, HmStoredFloor *floor);

/* Was the floor set by a commit after this instant, or by this transaction? */
extern bool hm_floor_is_after(const HmStoredFloor *floor, HmInstant instant);

/* Make it the table's floor.  If its xid is 0, this transaction counts as having set it. */
extern void hm_floor_put(Oid relid, bool logged, const HmStoredFloor *floor);

/* Bring back the floor that the table had at an instant.  Returns whether that is a change. */
extern bool hm_floor_go_back(Oid relid, bool logged, HmInstant instant);

/* Delete the table's whole log. */
extern void hm_floor_forget(Oid relid);

#endif
