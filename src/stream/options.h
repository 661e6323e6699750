/*
 * options.h
 *	  The options of apply_changes() and apply_messages().
 */
#ifndef HM_STREAM_OPTIONS_H
#define HM_STREAM_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

typedef enum HmStreamFormat
{
	HM_FORMAT_DEBEZIUM,
	HM_FORMAT_WAL2JSON
} HmStreamFormat;

typedef enum HmOnNewColumn
{
	HM_NEW_COLUMN_ERROR,
	HM_NEW_COLUMN_IGNORE,
	HM_NEW_COLUMN_ADD
} HmOnNewColumn;

/* What to make of a NULL where Debezium has no other placeholder; see HmReplicaColumn */
typedef enum HmOnNullArray
{
	HM_NULL_ARRAY_ERROR,
	HM_NULL_ARRAY_NULL,
	HM_NULL_ARRAY_KEEP
} HmOnNullArray;

/* The next three repeat a Debezium connector's settings, for what a message does not tell. */
typedef enum HmDecimalMode
{
	HM_DECIMALS_UNKNOWN,
	HM_DECIMALS_PRECISE,
	HM_DECIMALS_READABLE /* as strings or as doubles */
} HmDecimalMode;

typedef enum HmTimeMode
{
	HM_TIMES_UNKNOWN,
	HM_TIMES_ADAPTIVE,
	HM_TIMES_ADAPTIVE_TIME_MICROSECONDS,
	HM_TIMES_MILLISECONDS,
	HM_TIMES_MICROSECONDS,
	HM_TIMES_NANOSECONDS
} HmTimeMode;

typedef enum HmBinaryMode
{
	HM_BINARY_UNKNOWN,
	HM_BINARY_BASE64,
	HM_BINARY_HEX
} HmBinaryMode;

typedef struct HmStreamOptions
{
	HmStreamFormat format;
	char *column;		 /* of the source; NULL if it was not given */
	List *source_tables; /* strings of the form schema.table, without quotes */
	HmOnNewColumn on_new_column;
	HmOnNullArray on_null_array;
	bool snapshot_is_as_sent;
	bool rejects;
	HmDecimalMode decimals;
	HmTimeMode times;
	HmBinaryMode binary;
} HmStreamOptions;

/* Read and check a JSON object of options, into the current memory context. */
extern HmStreamOptions *hm_stream_options(Jsonb *jsonb);

#endif
