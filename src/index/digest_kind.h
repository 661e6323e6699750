/*
 * digest_kind.h
 *	  What digest.c asks of a kind of digest.
 */
#ifndef HM_DIGEST_KIND_H
#define HM_DIGEST_KIND_H

#include "nodes/bitmapset.h"

#include "index/keys.h"

typedef struct HmDigestKind
{
	/* How many searches of a run go without one, since making it would cost them more */
	int searches_before;

	/* The least that one takes for so many records */
	Size (*size)(Relation index, int64 nrecords);

	/* All that a digest keeps is in the memory context that is current here. */
	void *(*begin)(Relation index, TupleDesc table_desc, int64 nrecords);
	void (*add)(void *digest, const Datum *values, const bool *isnull, int block);
	void (*finish)(void *digest, Relation index); /* may be NULL */

	/* Adds to 'blocks' at least those with a record that matches. */
	Bitmapset *(*search)(void *digest, HmIndexKeys *conditions, Bitmapset *blocks);
} HmDigestKind;

/* The records' values in the index's order.  It serves any conditions. */
extern const HmDigestKind hm_sorted_digest;

/* The hashes of their first column.  Making it costs no more than one search without it. */
extern const HmDigestKind hm_hashed_digest;
extern bool hm_hashed_digest_serves(Relation index, TupleDesc table_desc, HmIndexKeys *conditions);

#endif
