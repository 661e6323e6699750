/*
 * temporal.h
 *	  Debezium's dates, times and intervals.
 *
 * Each function returns a value of the type's base type, or raises an error.  A timestamp that has
 * no zone is taken to be in UTC.
 */
#ifndef HM_STREAM_TEMPORAL_H
#define HM_STREAM_TEMPORAL_H

#include "stream/encoding.h"

/* For HM_ENCODING_DATE, HM_ENCODING_TIMESTAMP and HM_ENCODING_TIME */
extern Datum hm_time_of_count(HmValueType *type, const HmEncoding *encoding, int64 count);

extern Datum hm_time_of_iso(HmValueType *type, HmChars text);

/* 'natural_type' says which parts the object has. */
extern Datum hm_time_of_parts(HmValueType *type, Oid natural_type, HmJson *object);

#endif
