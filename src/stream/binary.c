/*
 * binary.c
 *	  Base64, hex, and Java's big numbers.
 */
#include "postgres.h"

#include "common/base64.h"
#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "stream/binary.h"

/* numeric has up to 131072 digits before its point and 16383 after, and a byte holds over two. */
#define MAX_DIGITS (131072 + 16383)
#define MAX_DECIMAL_BYTES (MAX_DIGITS / 2)

/* A long number is built in groups of nine decimal digits. */
#define GROUP_DIGITS 9
#define GROUP_BASE 1000000000

bool
hm_read_base64(HmChars text, HmChars *bytes)
{
	int capacity = pg_b64_dec_len(text.length);
	void *decoded = palloc(capacity);
	char *standard = hm_chars_to_cstring(text);

	for (int i = 0; i < text.length; i++)
	{
		if (standard[i] == '-')
			standard[i] = '+';
		else if (standard[i] == '_')
			standard[i] = '/';
	}
	*bytes = (HmChars){decoded, pg_b64_decode(standard, text.length, decoded, capacity)};
	pfree(standard);
	return bytes->length >= 0;
}

bool
hm_read_hex(HmChars text, HmChars *bytes)
{
	char *decoded;

	if (text.length % 2 != 0)
		return false;
	for (int i = 0; i < text.length; i++)
		if (!isxdigit((unsigned char) text.data[i]))
			return false;
	decoded = palloc(text.length / 2);
	*bytes = (HmChars){decoded, (int) hex_decode(text.data, text.length, decoded)};
	return true;
}

/* Multiply a number, which has its least significant group first, and add to it. */
static void
multiply_and_add(uint32 *groups, int *ngroups, uint32 factor, uint32 addend)
{
	uint64 carry = addend;

	for (int i = 0; i < *ngroups; i++)
	{
		carry += (uint64) groups[i] * factor;
		groups[i] = (uint32) (carry % GROUP_BASE);
		carry /= GROUP_BASE;
	}
	if (carry > 0)
		groups[(*ngroups)++] = (uint32) carry;
}

/* The digits of a two's complement number's magnitude, with no leading zero but that of 0 */
static HmChars
magnitude_of(HmChars bytes, bool is_negative)
{
	uint32 *groups = palloc0(sizeof(uint32) * (bytes.length / 3 + 2));
	int ngroups = 1;
	char *digits;
	char *end;

	for (int i = 0; i < bytes.length; i++)
	{
		CHECK_FOR_INTERRUPTS();
		multiply_and_add(groups, &ngroups, 256, (uint8) bytes.data[i] ^ (is_negative ? 0xff : 0));
	}
	multiply_and_add(groups, &ngroups, 1, is_negative);

	digits = palloc((Size) ngroups * GROUP_DIGITS + 1);
	end = pg_ultostr(digits, groups[ngroups - 1]);
	for (int i = ngroups - 2; i >= 0; i--)
		end = pg_ultostr_zeropad(end, groups[i], GROUP_DIGITS);
	return (HmChars){digits, (int) (end - digits)};
}

HmChars
hm_decimal_to_text(HmChars unscaled, int64 scale)
{
	bool is_negative = (unscaled.data[0] & 0x80) != 0;
	HmChars digits;
	int whole; /* digits before the point; negative if zeros follow it */
	char *text;
	char *end;

	if (unscaled.length > MAX_DECIMAL_BYTES || scale > MAX_DIGITS || scale < -MAX_DIGITS)
		ereport(ERROR, (errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
						errmsg("value overflows numeric format")));
	digits = magnitude_of(unscaled, is_negative);
	whole = digits.length - (int) scale;

	text = end = palloc(digits.length + abs((int) scale) + sizeof("-0."));
	if (is_negative)
		*end++ = '-';
	for (int i = Min(whole - 1, 0); i < Max(whole, digits.length); i++)
	{
		if (i == whole)
			*end++ = '.';
		*end++ = (char) (i >= 0 && i < digits.length ? digits.data[i] : '0');
	}
	return (HmChars){text, (int) (end - text)};
}

static inline bool
bit_is_set(HmChars bytes, int64 bit)
{
	return bit / 8 < bytes.length && (((uint8) bytes.data[bit / 8] >> (bit % 8)) & 1) != 0;
}

HmChars
hm_bits_to_text(HmChars bytes, int width)
{
	int64 nbits = Max((int64) bytes.length * 8, width);
	StringInfoData digits;

	while (nbits > width && !bit_is_set(bytes, nbits - 1))
		nbits--;
	initStringInfo(&digits);
	while (nbits > 0)
		appendStringInfoChar(&digits, bit_is_set(bytes, --nbits) ? '1' : '0');
	return (HmChars){digits.data, digits.len};
}
