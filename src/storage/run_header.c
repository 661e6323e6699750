/*
 * run_header.c
 *	  Packing and unpacking the header of a run.
 */
#include "postgres.h"

#include "storage/moved.h"
#include "storage/run_header.h"

bytea *
hm_run_header_pack(const HmStore *store, HmRunHeader header, const HmRunContents *contents)
{
	StringInfoData payload;
	ListCell *cell;

	header.npages = contents->pages.count;
	header.nextents = contents->pages.nextents;
	header.nparts = list_length(contents->parts);

	initStringInfo(&payload);
	hm_payload_start(&payload);
	hm_payload_put(&payload, &header, sizeof(HmRunHeader));
	hm_payload_put(&payload, contents->pages.extents, header.nextents * sizeof(HmExtent));
	foreach (cell, contents->parts)
		hm_payload_put(&payload, lfirst(cell), sizeof(HmRunPart));
	if (contents->filter != NULL)
		hm_payload_put(&payload, contents->filter, header.filter_words * sizeof(uint64));
	hm_payload_put_tuple(&payload, contents->first_key, 0);
	hm_payload_put_tuple(&payload, contents->last_key, 0);
	return (bytea *) DatumGetPointer(hm_payload_finish_paged(&payload, store));
}

static HeapTuple
get_key(HmPayloadReader *reader)
{
	HeapTuple key = palloc(sizeof(HeapTupleData));

	hm_payload_get_tuple(reader, key);
	return key;
}

HmRunHeader *
hm_run_header_unpack(const HmDeltaScan *scan, HmPayloadReader *reader, HmRunContents *contents)
{
	HmRunHeader *header = hm_payload_get(reader, sizeof(HmRunHeader));

	*contents = (HmRunContents){{hm_delta_id(scan), header->npages, header->nextents,
								 hm_payload_get(reader, header->nextents * sizeof(HmExtent))}};
	if (header->file != scan->store->file)
		hm_moved_follow(scan->store, &contents->pages);
	for (uint32 i = 0; i < header->nparts; i++)
		contents->parts = lappend(contents->parts, hm_payload_get(reader, sizeof(HmRunPart)));
	if (header->filter_page == 0)
		contents->filter = hm_payload_get(reader, header->filter_words * sizeof(uint64));
	contents->first_key = get_key(reader);
	contents->last_key = get_key(reader);
	return header;
}
