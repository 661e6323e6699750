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

/*
 * Format 2 is that of the runs' pages, the floors, and the delta's rows apart from key locks.
 * Marks, history and key locks are as release 1.0 wrote them.
 */
#define HM_FORMAT_FIRST 1
#define HM_FORMAT_PAGED 2

typedef struct HmPayloadReader
{
	char *data; /* an aligned copy, for the caller to free when it is done with the items */
	char *next;
	char *end;
	int natts; /* how many columns the table had when it was written */
} HmPayloadReader;

/* Empties 'payload', which must have been initialised. */
extern void hm_payload_start(StringInfo payload);
extern void hm_payload_put(StringInfo payload, const void *item, Size size);

/* Append a tuple, without its transaction fields.  It must hold no TOAST pointers. */
extern void hm_payload_put_tuple(StringInfo payload, const HeapTupleData *tuple, uint8 flags);

/*
 * Fill in the header.  'stamp' is the store's rule_stamp or key_stamp.  The result points into
 * 'payload'.
 */
extern Datum hm_payload_finish(StringInfo payload, const HmStore *store, uint32 stamp);

/* The same in format 2: with the rule's stamp, or with none for a payload without users' values. */
extern Datum hm_payload_finish_paged(StringInfo payload, const HmStore *store);
extern Datum hm_payload_finish_plain(StringInfo payload);

/* hm_payload_open() without a look at the stamps.  Of 'store', only the table's OID is used. */
extern void hm_payload_open_plain(HmPayloadReader *reader, Datum payload, const HmStore *store);

/*
 * Copy a payload into the current memory context, check it, and position the reader at its first
 * item.  A bad checksum raises ERRCODE_DATA_CORRUPTED, an unknown format version
 * ERRCODE_FEATURE_NOT_SUPPORTED, and another key, rule or column layout a serialization failure.
 * If only the hashing of the key differs, the error asks for REINDEX, unless the store has
 * any_hashing set.
 */
extern void hm_payload_open(HmPayloadReader *reader, Datum payload, const HmStore *store,
							uint32 stamp);

/*
 * The same, but return false if the stamps differ.  A bad checksum or version still raises an
 * error.  The reader is set up either way.
 */
extern bool hm_payload_try_open(HmPayloadReader *reader, Datum payload, const HmStore *store,
								uint32 stamp);
extern bool hm_payload_has_stamp(Datum payload, const HmStore *store, uint32 stamp);

/* Do the payload's stamps differ from the store's, but only in how the key is hashed? */
extern bool hm_payload_is_hashed_otherwise(Datum payload, const HmStore *store, uint32 stamp);

/* Return a pointer to the next item.  Raises an error if fewer than 'size' bytes are left. */
extern void *hm_payload_get(HmPayloadReader *reader, Size size);

/*
 * Point 'tuple' at the next item, and return its flags.  The item is a minimal tuple, so the
 * header's transaction fields and t_ctid must not be used.
 */
extern uint8 hm_payload_get_tuple(HmPayloadReader *reader, HeapTuple tuple);

extern HM_NORETURN void hm_report_changed_definition(Oid relid);
extern HM_NORETURN void hm_report_other_hashing(Oid relid);
extern HM_NORETURN void hm_report_damage(const HmStore *store, const char *detail);

static inline bool
hm_payload_has_more(const HmPayloadReader *reader)
{
	return reader->next < reader->end;
}

/* Point 'tuple' at an item that is known to be whole, and return its flags. */
static inline uint8
hm_payload_item_tuple(MinimalTuple item, HeapTuple tuple)
{
	tuple->t_len = item->t_len + MINIMAL_TUPLE_OFFSET;
	tuple->t_data = (HeapTupleHeader) ((char *) item - MINIMAL_TUPLE_OFFSET);
	ItemPointerSetInvalid(&tuple->t_self);
	tuple->t_tableOid = InvalidOid;
	return (uint8) item->mt_padding[0];
}

static inline HeapTuple
hm_payload_copy_tuple(char *item)
{
	return heap_tuple_from_minimal_tuple((MinimalTuple) item);
}

/* The bytes that hm_payload_put_tuple() adds. */
static inline Size
hm_payload_tuple_size(const HeapTupleData *tuple)
{
	return MAXALIGN(tuple->t_len - MINIMAL_TUPLE_OFFSET);
}

#endif
