/*
 * change.h
 *	  What a message says, apart from how its producer lays that out.
 */
#ifndef HM_STREAM_CHANGE_H
#define HM_STREAM_CHANGE_H

#include "stream/json.h"
#include "stream/options.h"

typedef enum HmChangeKind
{
	HM_CHANGE_NONE, /* a heartbeat, a transaction mark and the like */
	HM_CHANGE_SNAPSHOT,
	HM_CHANGE_INSERT,
	HM_CHANGE_UPDATE,
	HM_CHANGE_DELETE,
	HM_CHANGE_TRUNCATE
} HmChangeKind;

typedef enum HmPositionKind
{
	HM_POSITION_NONE,
	HM_POSITION_LSN,
	HM_POSITION_BINLOG
} HmPositionKind;

/* A place in the source's log.  An LSN has only an offset. */
typedef struct HmPosition
{
	HmPositionKind kind;
	uint64 file;
	uint64 offset;
	uint64 row;
} HmPosition;

/* The decimal digits that a binlog's offset and row each take in a numeric position */
#define HM_BINLOG_OFFSET_DIGITS 14
#define HM_BINLOG_ROW_DIGITS 10

/* Whatever the message lacks is NULL. */
typedef struct HmChange
{
	HmChangeKind kind;
	HmJson *schema_name;
	HmJson *table_name;
	HmPosition position;
	HmJson *before; /* see hm_fields_of() */
	HmJson *after;
	HmJson *schema; /* Kafka Connect's, of the whole message */
} HmChange;

/* One column of a row in a message */
typedef struct HmField
{
	HmChars name;
	HmJson *value;
	HmJson *type_name; /* wal2json's, or NULL */
} HmField;

/* Take a message apart.  Raises an error if it is not of this format. */
extern void hm_read_change(HmStreamFormat format, HmJson *message, HmChange *change);

/* The fields of a change's 'before' or 'after'.  Returns how many there are. */
extern int hm_fields_of(HmStreamFormat format, HmJson *row, HmField **fields);

static inline bool
hm_positions_equal(const HmPosition *a, const HmPosition *b)
{
	return a->kind == b->kind && a->file == b->file && a->offset == b->offset && a->row == b->row;
}

#endif
