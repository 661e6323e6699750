/*
 * alter.h
 *	  The statements that a stream runs on its table.
 *
 * The caller must not have the table open.  After an ALTER TABLE it must make its replica again.
 */
#ifndef HM_STREAM_ALTER_H
#define HM_STREAM_ALTER_H

#include "stream/replica.h"

/* Can a type be chosen for a field of the change?  Not for a null that has no type named. */
extern bool hm_has_type(const HmChange *change, const HmField *field);

/* Add a column for such a field, with the caller's rights. */
extern void hm_add_column(const HmReplica *replica, const HmChange *change, const HmField *field);

/* Set column_versions, as the table's owner.  The caller has checked the user's right to upsert. */
extern void hm_keep_column_versions(const HmReplica *replica);

/* Run a DELETE of every row.  Under row security that is an error. */
extern void hm_delete_every_row(const HmReplica *replica);

#endif
