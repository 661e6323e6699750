/*
 * filter.h
 *	  A Bloom filter of key hashes, as an array of words.  Runs store it.
 *
 * PostgreSQL's own takes at least a megabyte.  This one has all of a key's bits in one word, so a
 * test touches one cache line.
 */
#ifndef HM_FILTER_H
#define HM_FILTER_H

/* The number of words for a filter: 16 bits a key, for about 1% of false positives. */
static inline uint32
hm_filter_size(int64 nkeys)
{
	return (uint32) (nkeys / 4 + 1);
}

/* The up to five bits that a key sets in its word, chosen by the low 30 bits of its hash. */
static inline uint64
hm_filter_bits(uint64 hash)
{
	return UINT64CONST(1) << (hash & 63) | UINT64CONST(1) << (hash >> 6 & 63) |
		   UINT64CONST(1) << (hash >> 12 & 63) | UINT64CONST(1) << (hash >> 18 & 63) |
		   UINT64CONST(1) << (hash >> 24 & 63);
}

/* The key's word: the high half of its hash, scaled to [0, nwords) without a division. */
static inline uint32
hm_filter_word(uint64 hash, uint32 nwords)
{
	return (uint32) (((hash >> 32) * nwords) >> 32);
}

static inline void
hm_filter_add(uint64 *filter, uint32 nwords, uint64 hash)
{
	filter[hm_filter_word(hash, nwords)] |= hm_filter_bits(hash);
}

static inline bool
hm_filter_has(const uint64 *filter, uint32 nwords, uint64 hash)
{
	uint64 bits = hm_filter_bits(hash);

	return (filter[hm_filter_word(hash, nwords)] & bits) == bits;
}

#endif
