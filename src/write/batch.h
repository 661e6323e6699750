/*
 * batch.h
 *	  Records on their way from a statement to the delta or the base.
 *
 * A batch has the records of one table, command and subtransaction.  Flushing sorts and precombines
 * them, then appends them to the delta or folds them.  A batch that is bound for the delta can wait
 * until something reads the table; a small one usually waits for the commit, which can then write
 * its instant into it.
 */
#ifndef HM_BATCH_H
#define HM_BATCH_H

#include "storage/entry.h"
#include "table/table.h"

/* Add a copy of the record.  This may flush batches, of other tables too. */
extern void hm_batch_add(HmTable *table, const HmRecord *record, CommandId cid);

/*
 * Flush the batches of the commands before 'cid', of one table or, given InvalidOid, of all.
 * Readers need not call this: see hm_xact_flush().
 */
extern void hm_batches_flush_before(Oid relid, CommandId cid);

/*
 * Flush what must not outlast its statement, and what is too large to be worth keeping.  An invalid
 * table or command stands for any.
 */
extern void hm_batches_at_statement_end(Oid relid, CommandId cid);

/* Flush a table's batches as the last thing before the commit. */
extern void hm_batches_flush_at_instant(Oid relid, HmInstant instant);

extern void hm_batches_at_subtransaction_end(bool commit);

#endif
