/*
 * own_runs.h
 *	  Packing a transaction's own loose records, which compaction cannot see.
 *
 * A transaction that inserts a row, searches, and inserts the next would read all its records for
 * every search.  So once it has searched, it packs them as they pile up.  It then writes in private
 * epochs (storage/epoch.h), to be rid of the dead rows too.
 */
#ifndef HM_OWN_RUNS_H
#define HM_OWN_RUNS_H

#include "table/table.h"

/*
 * Call before command 'cid' stores loose records; it may pack the earlier ones.  Returns the
 * private epoch to store them in, or 0 for none.
 */
extern int64 hm_prepare_own_loose(const HmTable *table, CommandId cid);

/* Empty the private epoch, if there is one.  A transaction must do this before it commits. */
extern void hm_leave_private_epoch(Relation rel);

#endif
