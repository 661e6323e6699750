/*
 * old_run.h
 *	  Reading runs of format 1, which release 1.0 wrote to the "blocks" relation.
 *
 * Their headers have the whole filter, and fences: each block's first key, then the run's last.
 * Only run.c and space.c call this.  Merging such a run writes it in today's format.
 */
#ifndef HM_OLD_RUN_H
#define HM_OLD_RUN_H

#include "storage/run.h"

/* The run points into the payload. */
extern void hm_old_run_decode(const HmStore *store, HmPayloadReader *reader, HmRun *run);

/* The first block whose closing fence is not before the range or, with 'last', is after it. */
extern int hm_old_run_seek(const HmStore *store, const HmRun *run, bool last, HmKeyLocator locate,
						   void *arg);
extern void hm_old_run_read_block(const HmStore *store, int number, Snapshot snapshot,
								  HmBlock *block);
extern HeapTuple hm_old_run_fetch_tuple(const HmStore *store, ItemPointer tid);
extern void hm_old_run_delete_blocks(int64 id, Snapshot snapshot, CommandId cid);

#endif
