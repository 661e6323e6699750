/*
 * tournament.c
 *	  The tree of losers.
 *
 * Stream s is leaf nstreams + s of a binary tree in heap layout.  Each inner node has the stream
 * that lost there, so a new key for the winner plays only the nodes above its leaf.
 */
#include "postgres.h"

#include "merge/prefix.h"
#include "read/tournament.h"

/* Added to the rank of a stream that has ended */
#define ENDED (UINT64CONST(1) << 32)

typedef struct Contender
{
	HmPrefix prefix; /* if it is a number: inverted when descending, and the greatest at the end */
	uint64 rank;	 /* settles ties */
	const Datum *values;
} Contender;

struct HmTournament
{
	HmKey *key;
	bool descending;
	int nstreams;
	int winner;
	HmPrefix last_prefix;
	int *losers;
	Contender streams[FLEXIBLE_ARRAY_MEMBER];
};

/* Set a stream's current key, or with NULL mark it as ended, so that it loses to any key. */
static inline void
set_key(HmTournament *tournament, int stream, const Datum *values)
{
	Contender *contender = &tournament->streams[stream];

	contender->values = values;
	contender->rank = values != NULL ? stream : stream + ENDED;
	contender->prefix = values != NULL ? hm_prefix_of(tournament->key, values)
									   : (HmPrefix){{PG_UINT64_MAX, PG_UINT64_MAX}};
	if (values != NULL && tournament->descending && tournament->key->prefix_is_number)
		for (int i = 0; i < HM_PREFIX_WORDS; i++)
			contender->prefix.words[i] = ~contender->prefix.words[i];
}

HmTournament *
hm_tournament_create(HmKey *key, int nstreams, bool descending)
{
	HmTournament *tournament =
		palloc(offsetof(HmTournament, streams) + nstreams * sizeof(Contender));

	*tournament = (HmTournament){key, descending, nstreams};
	tournament->losers = palloc(nstreams * sizeof(int));
	for (int stream = 0; stream < nstreams; stream++)
		set_key(tournament, stream, NULL);
	return tournament;
}

void
hm_tournament_enter(HmTournament *tournament, int stream, const Datum *values)
{
	Assert(stream >= 0 && stream < tournament->nstreams);

	set_key(tournament, stream, values);
}

/* Can keys be ordered by comparing their prefixes as unsigned integers, and nothing else? */
static inline bool
numbers_decide(const HmKey *key)
{
	return key->prefix_is_number && key->prefix_decides;
}

/*
 * beats() for when numbers_decide().  It uses bitwise operators to avoid branches, which the
 * processor could not predict.
 */
static inline bool
beats_as_number(const Contender *a, const Contender *b)
{
	const uint64 *left = a->prefix.words;
	const uint64 *right = b->prefix.words;
	int by_second = (left[1] < right[1]) | ((left[1] == right[1]) & (a->rank < b->rank));

	return (left[0] < right[0]) | ((left[0] == right[0]) & by_second);
}

/* Does 'a' come before 'b' in the merge's direction?  The lower rank wins a tie. */
static bool
beats(const HmTournament *tournament, const Contender *a, const Contender *b)
{
	HmKey *key = tournament->key;
	int order;

	if (a->values == NULL || b->values == NULL)
		return a->rank < b->rank;
	order = hm_prefix_compare(key, &a->prefix, &b->prefix);
	if (order != 0 && key->prefix_is_number)
		return order < 0;
	if (order == 0 && !key->prefix_decides)
		order = hm_key_compare(key, a->values, b->values);
	return order != 0 ? (order < 0) != tournament->descending : a->rank < b->rank;
}

/* Fill in a subtree, and return its winner. */
static int
play(HmTournament *tournament, int node)
{
	int left;
	int right;
	bool left_wins;

	if (node >= tournament->nstreams)
		return node - tournament->nstreams;
	left = play(tournament, 2 * node);
	right = play(tournament, 2 * node + 1);
	left_wins = beats(tournament, &tournament->streams[left], &tournament->streams[right]);
	tournament->losers[node] = left_wins ? right : left;
	return left_wins ? left : right;
}

/* Remember the winner and return it, or -1 if even that stream has ended. */
static int
announce(HmTournament *tournament, int winner)
{
	tournament->winner = winner;
	return tournament->streams[winner].values != NULL ? winner : -1;
}

int
hm_tournament_start(HmTournament *tournament)
{
	return tournament->nstreams > 0 ? announce(tournament, play(tournament, 1)) : -1;
}

/* 'a' where the mask is set, and 'b' elsewhere */
static inline uint64
choose(uint64 mask, uint64 a, uint64 b)
{
	return b ^ ((a ^ b) & mask);
}

/*
 * Replay for when numbers_decide().  The winner is carried up as a copy, so that no step waits for
 * a load that depends on the step before.  Its rank says which stream it is.
 */
static inline int
replay_numbers(HmTournament *tournament)
{
	Contender best = tournament->streams[tournament->winner];

	for (int node = (tournament->nstreams + tournament->winner) / 2; node > 0; node /= 2)
	{
		const Contender *other = &tournament->streams[tournament->losers[node]];
		uint64 loses = -(uint64) beats_as_number(other, &best);

		tournament->losers[node] = (int) (choose(loses, best.rank, other->rank) % ENDED);
		best.prefix.words[0] = choose(loses, other->prefix.words[0], best.prefix.words[0]);
		best.prefix.words[1] = choose(loses, other->prefix.words[1], best.prefix.words[1]);
		best.rank = choose(loses, other->rank, best.rank);
	}
	return (int) (best.rank % ENDED);
}

int
hm_tournament_replay(HmTournament *tournament, const Datum *values)
{
	const Contender *streams = tournament->streams;
	int winner = tournament->winner;

	tournament->last_prefix = streams[winner].prefix;
	set_key(tournament, winner, values);
	if (numbers_decide(tournament->key))
		return announce(tournament, replay_numbers(tournament));
	for (int node = (tournament->nstreams + winner) / 2; node > 0; node /= 2)
	{
		int other = tournament->losers[node];

		if (beats(tournament, &streams[other], &streams[winner]))
		{
			tournament->losers[node] = winner;
			winner = other;
		}
	}
	return announce(tournament, winner);
}

bool
hm_tournament_repeats(const HmTournament *tournament, const Datum *last_values)
{
	const Contender *winner = &tournament->streams[tournament->winner];
	HmKey *key = tournament->key;

	if (key->prefix_is_number &&
		hm_prefix_compare(key, &winner->prefix, &tournament->last_prefix) != 0)
		return false;
	return numbers_decide(key) || hm_key_compare(key, winner->values, last_values) == 0;
}
