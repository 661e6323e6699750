/*
 * shrink.h
 *	  Giving back the disk that a burst has left empty in a sorted table's file.
 *
 * Runs are written wherever there is room, so the last bottom runs of a burst lie all over the
 * file.  Those beyond the size that it needs are copied down, once each, and truncate.h then cuts
 * it.
 */
#ifndef HM_SHRINK_H
#define HM_SHRINK_H

#include "read/reader.h"

/* The run to copy down next, or NULL if that would gain too little.  No retired run is in use. */
extern const HmRun *hm_run_to_copy_down(HmReader *reader);

/* The caller holds the compaction lock, and no round is under way. */
extern void hm_copy_down(HmReader *reader, const HmRun *run, CommandId cid);

#endif
