/*
 * move_tombstones.h
 *	  Moving tombstones to the partition that their keys now belong in.
 */
#ifndef HM_DDL_MOVE_TOMBSTONES_H
#define HM_DDL_MOVE_TOMBSTONES_H

/*
 * After a table has been made a partition, move tombstones into and out of it to match its bounds.
 * The caller holds AccessExclusiveLock on it.  Takes that lock on its parent's DEFAULT partition,
 * and weaker ones on other partitions that give or get tombstones.
 */
extern void hm_move_tombstones_to_partition(Oid partition);

#endif
