/*
 * round_work.h
 *	  The functions that HmRound.work can be.  round.c has opened the round's reader for them.
 */
#ifndef HM_ROUND_WORK_H
#define HM_ROUND_WORK_H

#include "compact/round.h"

/* A round of a sorted table with no more keys than this is one transaction. */
#define HM_SORTED_SLICE_KEYS 200000

/* Do a whole round, however long. */
extern void hm_round_sweep_at_once(HmRound *round);

/*
 * Begin a round in steps: do it all if it fits in one slice, and else pack for slices.  A round
 * that goes past a prepared transaction is also done at once, as a progress row would cover its
 * records.
 */
extern void hm_round_sweep_or_pack(HmRound *round);

/*
 * Do one slice of a long round, whose loose entries are already packed.  The slice that runs out of
 * keys deletes the round's runs.
 */
extern void hm_round_sweep_slice(HmRound *round);

/* Merge runs as levels.h plans; the second does so only if that is due. */
extern void hm_round_merge_runs(HmRound *round);
extern void hm_round_merge_if_due(HmRound *round);

#endif
