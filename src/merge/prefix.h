/*
 * prefix.h
 *	  Two words that order keys, mostly without a function call or a look at their tuples.
 *
 * They are the key's leading integer, date, timestamp and UUID columns, as far as those fit.  For
 * other keys the first word is the first column, abbreviated if its type can be; it may then point
 * into the tuple.  Prefixes are never stored.
 */
#ifndef HM_PREFIX_H
#define HM_PREFIX_H

#include "port/pg_bswap.h"
#include "utils/uuid.h"

#include "merge/key.h"

typedef struct HmPrefix
{
	uint64 words[HM_PREFIX_WORDS];
} HmPrefix;

/* Flip the sign bit, so that signed integers order as unsigned words. */
static inline uint64
hm_prefix_word_of_integer(Datum value, int length)
{
	int64 number = length == sizeof(int64)	 ? DatumGetInt64(value)
				   : length == sizeof(int32) ? DatumGetInt32(value)
											 : DatumGetInt16(value);

	return (uint64) number ^ UINT64CONST(1) << 63;
}

/* Half 0 or 1 of a UUID, read big-endian so that words order as the bytes do. */
static inline uint64
hm_prefix_word_of_uuid(Datum value, int half)
{
	uint64 word;

	memcpy(&word, DatumGetPointer(value) + half * sizeof(word), sizeof(word));
	return pg_ntoh64(word);
}

static inline HmPrefix
hm_prefix_of(HmKey *key, const Datum *values)
{
	SortSupport first = &key->abbreviated;

	if (key->plain_columns == 0)
		return (HmPrefix){{first->abbrev_converter != NULL
							   ? first->abbrev_converter(values[0], first)
							   : values[0],
						   0}};
	if (key->columns[0].length == UUID_LEN)
		return (HmPrefix){
			{hm_prefix_word_of_uuid(values[0], 0), hm_prefix_word_of_uuid(values[0], 1)}};
	if (key->plain_columns == 1)
		return (HmPrefix){{hm_prefix_word_of_integer(values[0], key->columns[0].length), 0}};
	return (HmPrefix){{hm_prefix_word_of_integer(values[0], key->columns[0].length),
					   key->columns[1].length == UUID_LEN
						   ? hm_prefix_word_of_uuid(values[1], 0)
						   : hm_prefix_word_of_integer(values[1], key->columns[1].length)}};
}

/* Compare as the keys would.  Zero means that they are equal only if key->prefix_decides is set. */
static inline int
hm_prefix_compare(HmKey *key, const HmPrefix *a, const HmPrefix *b)
{
	if (!key->prefix_is_number)
		return key->abbreviated.comparator((Datum) a->words[0], (Datum) b->words[0],
										   &key->abbreviated);
	if (a->words[0] != b->words[0])
		return a->words[0] < b->words[0] ? -1 : 1;
	return (a->words[1] > b->words[1]) - (a->words[1] < b->words[1]);
}

#endif
