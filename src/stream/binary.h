/*
 * binary.h
 *	  Bytes that a message spells out, and the numbers in them.
 *
 * Results are in the current memory context.
 */
#ifndef HM_STREAM_BINARY_H
#define HM_STREAM_BINARY_H

#include "stream/json.h"

/* These return false if the text is not of that form.  Base64 may have either alphabet. */
extern bool hm_read_base64(HmChars text, HmChars *bytes);
extern bool hm_read_hex(HmChars text, HmChars *bytes);

/*
 * Write out a Java BigDecimal, without an exponent.  'unscaled' is in two's complement, with the
 * most significant byte first, and is not empty.  Raises an error if no numeric could hold it.
 */
extern HmChars hm_decimal_to_text(HmChars unscaled, int64 scale);

/*
 * Write out bits that come with the least significant byte first, with leading zeros to make up at
 * least 'width' digits.
 */
extern HmChars hm_bits_to_text(HmChars bytes, int width);

#endif
