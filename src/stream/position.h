/*
 * position.h
 *	  A change's log position, as the value of an ordering column.
 *
 * These are for a replica under event time.  They raise an error if the change has no position, or
 * the table no column for it.
 */
#ifndef HM_STREAM_POSITION_H
#define HM_STREAM_POSITION_H

#include "stream/replica.h"

/* The one ordering column that has no field.  'fields' is from hm_replica_match(). */
extern AttrNumber hm_position_column(const HmReplica *replica, HmField **fields);

extern Datum hm_position_value(const HmReplica *replica, AttrNumber attnum, const HmChange *change);

/* The argument of truncate_event() */
extern Jsonb *hm_position_as_ordering(const HmReplica *replica, const HmChange *change);

#endif
