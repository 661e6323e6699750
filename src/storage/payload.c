/*
 * payload.c
 *	  Framing and checking payloads.
 */
#include "postgres.h"

#include "port/pg_crc32c.h"
#include "utils/lsyscache.h"

#include "storage/payload.h"

typedef struct PayloadHeader
{
	int32 vl_len_;
	pg_crc32c checksum; /* of all that follows it */
	uint16 version;
	uint16 natts;
	uint32 stamp; /* the caller's, combined with that of the first 'natts' columns */
} PayloadHeader;

#define CHECKED_FROM offsetof(PayloadHeader, version)

static pg_crc32c
checksum(const char *payload, Size size)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, payload + CHECKED_FROM, size - CHECKED_FROM);
	FIN_CRC32C(crc);
	return crc;
}

/* Make room for an item.  Its padding is zeroed, because it is checksummed and written to WAL. */
static char *
reserve(StringInfo payload, Size size)
{
	Size padded = MAXALIGN(size);
	char *item;

	enlargeStringInfo(payload, (int) padded);
	item = payload->data + payload->len;
	payload->len += (int) padded;
	if (padded > 0)
		memset(item + padded - MAXIMUM_ALIGNOF, 0, MAXIMUM_ALIGNOF);
	return item;
}

void
hm_payload_start(StringInfo payload)
{
	resetStringInfo(payload);
	reserve(payload, sizeof(PayloadHeader));
}

void
hm_payload_put(StringInfo payload, const void *item, Size size)
{
	memcpy(reserve(payload, size), item, size);
}

void
hm_payload_put_tuple(StringInfo payload, const HeapTupleData *tuple, uint8 flags)
{
	uint32 length = tuple->t_len - MINIMAL_TUPLE_OFFSET;
	MinimalTuple item = (MinimalTuple) reserve(payload, length);

	Assert(!HeapTupleHasExternal(tuple));
	memcpy(item, (char *) tuple->t_data + MINIMAL_TUPLE_OFFSET, length);
	item->t_len = length;
	memset(item->mt_padding, 0, sizeof(item->mt_padding));
	item->mt_padding[0] = (char) flags;
	item->t_infomask &= ~HEAP_XACT_MASK;
	item->t_infomask2 &= ~HEAP2_XACT_MASK;
}

static Datum
finish(StringInfo payload, uint16 version, const HmStore *store, uint32 stamp)
{
	PayloadHeader *header = (PayloadHeader *) payload->data;

	Assert(payload->len >= (int) sizeof(PayloadHeader));
	SET_VARSIZE(header, payload->len);
	header->version = version;
	header->natts = store != NULL ? store->key->desc->natts : 0;
	header->stamp = store != NULL ? stamp ^ store->column_stamps[header->natts] : 0;
	header->checksum = checksum(payload->data, payload->len);
	return PointerGetDatum(header);
}

Datum
hm_payload_finish(StringInfo payload, const HmStore *store, uint32 stamp)
{
	return finish(payload, HM_FORMAT_FIRST, store, stamp);
}

Datum
hm_payload_finish_paged(StringInfo payload, const HmStore *store)
{
	return finish(payload, HM_FORMAT_PAGED, store, store->rule_stamp);
}

Datum
hm_payload_finish_plain(StringInfo payload)
{
	return finish(payload, HM_FORMAT_PAGED, NULL, 0);
}

void
hm_report_damage(const HmStore *store, const char *detail)
{
	ereport(ERROR,
			(errcode(ERRCODE_DATA_CORRUPTED),
			 errmsg("stored records of table \"%s\" are damaged", get_rel_name(store->relid)),
			 errdetail_internal("%s", detail)));
}

void
hm_report_changed_definition(Oid relid)
{
	ereport(ERROR, (errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("could not serialize access due to a change in the definition of "
						   "table \"%s\"",
						   get_rel_name(relid)),
					errdetail("Records were stored under another key, rule or column type."),
					errhint("The transaction might succeed if retried.")));
}

void
hm_report_other_hashing(Oid relid)
{
	ereport(ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("the key of table \"%s\" is no longer hashed as it was", get_rel_name(relid)),
			 errdetail("A key column's type has gained or lost a hash operator class."),
			 errhint("Run REINDEX on the table.")));
}

void
hm_payload_open_plain(HmPayloadReader *reader, Datum payload, const HmStore *store)
{
	PayloadHeader *header = (PayloadHeader *) PG_DETOAST_DATUM_COPY(payload);
	Size size = VARSIZE(header);

	if (size < sizeof(PayloadHeader) ||
		!EQ_CRC32C(header->checksum, checksum((char *) header, size)))
		hm_report_damage(store, "A checksum does not match.");
	if (header->version != HM_FORMAT_FIRST && header->version != HM_FORMAT_PAGED)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("table \"%s\" has records in format %u, which this version of "
							   "hudimerge cannot read",
							   get_rel_name(store->relid), header->version)));

	reader->data = (char *) header;
	reader->next = reader->data + MAXALIGN(sizeof(PayloadHeader));
	reader->end = reader->data + size;
	reader->natts = header->natts;
}

bool
hm_payload_try_open(HmPayloadReader *reader, Datum payload, const HmStore *store, uint32 stamp)
{
	PayloadHeader *header;

	hm_payload_open_plain(reader, payload, store);
	header = (PayloadHeader *) reader->data;
	return header->natts <= store->key->desc->natts &&
		   header->stamp == (stamp ^ store->column_stamps[header->natts]);
}

bool
hm_payload_has_stamp(Datum payload, const HmStore *store, uint32 stamp)
{
	HmPayloadReader reader;
	bool matches = hm_payload_try_open(&reader, payload, store, stamp);

	pfree(reader.data);
	return matches;
}

static bool
is_hashed_otherwise(const HmPayloadReader *reader, const HmStore *store, uint32 stamp)
{
	const PayloadHeader *header = (PayloadHeader *) reader->data;

	return header->natts <= store->key->desc->natts &&
		   hm_stamp_is_hashed_otherwise(store, stamp,
										header->stamp ^ store->column_stamps[header->natts]);
}

bool
hm_payload_is_hashed_otherwise(Datum payload, const HmStore *store, uint32 stamp)
{
	HmPayloadReader reader;
	bool otherwise = !hm_payload_try_open(&reader, payload, store, stamp) &&
					 is_hashed_otherwise(&reader, store, stamp);

	pfree(reader.data);
	return otherwise;
}

/* DDL folds all records first, so only a snapshot from before the DDL can find other stamps. */
void
hm_payload_open(HmPayloadReader *reader, Datum payload, const HmStore *store, uint32 stamp)
{
	if (hm_payload_try_open(reader, payload, store, stamp))
		return;
	if (!is_hashed_otherwise(reader, store, stamp))
		hm_report_changed_definition(store->relid);
	if (!store->any_hashing)
		hm_report_other_hashing(store->relid);
}

void *
hm_payload_get(HmPayloadReader *reader, Size size)
{
	char *item = reader->next;

	if (unlikely(item > reader->end || size > (Size) (reader->end - item)))
		ereport(ERROR, (errcode(ERRCODE_DATA_CORRUPTED), errmsg("stored records end too early")));
	reader->next += MAXALIGN(size);
	return item;
}

uint8
hm_payload_get_tuple(HmPayloadReader *reader, HeapTuple tuple)
{
	MinimalTuple item = hm_payload_get(reader, SizeofMinimalTupleHeader);

	reader->next = (char *) item;
	hm_payload_get(reader, Max(item->t_len, SizeofMinimalTupleHeader));
	return hm_payload_item_tuple(item, tuple);
}
