/*
 * value.h
 *	  Decoding one value of a message.
 *
 * The value is not null.  The result is of the type's base type, in the current memory context.
 */
#ifndef HM_STREAM_VALUE_H
#define HM_STREAM_VALUE_H

#include "stream/encoding.h"

/* 'encoding' is NULL if there is no schema for the value. */
extern Datum hm_decode_debezium(const HmStreamOptions *options, HmValueType *type,
								const HmEncoding *encoding, HmJson *value);

extern Datum hm_decode_wal2json(HmValueType *type, HmJson *value);

#endif
