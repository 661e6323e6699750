/*
 * payload.h
 *	  The stored form of everything that holds a user's values.
 *
 * A payload is a bytea: a header with a checksum, the format version and stamps, followed by
 * MAXALIGNed items.  An item is a fixed-size struct or a minimal tuple with one byte of flags.
 * A payload that does not match is an error, never a misread.
 */
#ifndef HM_PAYLOAD_H
#define HM_PAYLOAD_H

#include "access/htup_details.h"
#include "lib/stringinfo.h"

#include "compat.h"
#include "storage/store.h"

#define HM_FORMAT_VERSION 1

typedef struct HmPayloadReader
{
	char *data; /* an aligned copy, for the caller to free when it is done with the items */
	char *next;
	char *end;
} HmPayloadReader;

/* Empties 'payload', which must have been initialised. */
extern void hm_payload_start(StringInfo payload);
extern void hm_payload_put(StringInfo payload, const void *item, Size size);
extern void hm_payload_put_tuple(StringInfo payload, const HeapTupleData *tuple, uint8 flags);

/* 'stamp' is the store's rule_stamp or key_stamp.  The result points into 'payload'. */
extern Datum hm_payload_finish(StringInfo payload, const HmStore *store, uint32 stamp);

extern void hm_payload_open(HmPayloadReader *reader, Datum payload, const HmStore *store,
							uint32 stamp);
/* The same, but for a payload that was stamped otherwise it returns false, and raises no error. */
extern bool hm_payload_try_open(HmPayloadReader *reader, Datum payload, const HmStore *store,
								uint32 stamp);
extern bool hm_payload_has_stamp(Datum payload, const HmStore *store, uint32 stamp);
extern bool hm_payload_is_hashed_otherwise(Datum payload, const HmStore *store, uint32 stamp);
extern void *hm_payload_get(HmPayloadReader *reader, Size size);

/* Points 'tuple' at the next item, and returns its flags. */
extern uint8 hm_payload_get_tuple(HmPayloadReader *reader, HeapTuple tuple);

extern HM_NORETURN void hm_report_changed_definition(Oid relid);
extern HM_NORETURN void hm_report_other_hashing(Oid relid);
extern HM_NORETURN void hm_report_damage(const HmStore *store, const char *detail);

static inline bool
hm_payload_has_more(const HmPayloadReader *reader)
{
	return reader->next < reader->end;
}

/* The bytes that hm_payload_put_tuple() adds. */
static inline Size
hm_payload_tuple_size(const HeapTupleData *tuple)
{
	return MAXALIGN(tuple->t_len - MINIMAL_TUPLE_OFFSET);
}

#endif
