/*
 * winners.h
 *	  A hash table that keeps one row for each key: that with the greatest ordering, and of those
 *	  that tie the last.  Past the memory limit of a hash aggregate it uses temporary files.
 */
#ifndef HM_WINNERS_H
#define HM_WINNERS_H

#include "executor/tuptable.h"

typedef struct HmWinners HmWinners;

/*
 * 'keys' and 'ordering' list column numbers of 'desc', compared as their types and collations do by
 * default.  NULL keys are equal.  'expected' is a guess at the number of keys.
 */
extern HmWinners *hm_winners_create(TupleDesc desc, List *keys, List *ordering, double expected);

/* A NULL in the ordering is an error. */
extern void hm_winners_add(HmWinners *winners, TupleTableSlot *row);

/* After the last row was added: each winner, valid until the next call, then NULL. */
extern TupleTableSlot *hm_winners_next(HmWinners *winners);

/* Forgets all rows and closes the files.  The rest goes with the creator's memory context. */
extern void hm_winners_reset(HmWinners *winners);

/* Over all resets: the most memory that the table took, and how many batches it has set aside. */
extern Size hm_winners_peak_memory(const HmWinners *winners);
extern int64 hm_winners_spilled_batches(const HmWinners *winners);

#endif
