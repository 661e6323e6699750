/*
 * tournament.h
 *	  Which of many sorted streams has the next key.
 *
 * This is a tree of losers, which makes half the comparisons of PostgreSQL's binaryheap, and for
 * the usual keys makes them without a call or a branch.  Of equal keys, the lowest stream's wins.
 */
#ifndef HM_TOURNAMENT_H
#define HM_TOURNAMENT_H

#include "merge/key.h"

typedef struct HmTournament HmTournament;

/* It lives in the current memory context.  Streams are numbered from 0, and start as ended. */
extern HmTournament *hm_tournament_create(HmKey *key, int nstreams, bool descending);

/* Give a stream its first key.  Keys are not copied. */
extern void hm_tournament_enter(HmTournament *tournament, int stream, const Datum *values);

/* Call once the streams are entered.  Returns the stream with the first key, or -1 if none. */
extern int hm_tournament_start(HmTournament *tournament);

/*
 * Give the winning stream its next key, or NULL if it has ended.  Returns the new winner, or -1 if
 * all have ended.
 */
extern int hm_tournament_replay(HmTournament *tournament, const Datum *values);

/*
 * Does the winner have the same key as the winner before the last replay?  The caller passes that
 * earlier key in 'last_values'.  There must be a winner.
 */
extern bool hm_tournament_repeats(const HmTournament *tournament, const Datum *last_values);

#endif
