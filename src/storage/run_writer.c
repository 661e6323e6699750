/*
 * run_writer.c
 *	  Writing runs.
 *
 * A run's pages are, in order: its entries, the commits, the filter, and its parts.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "storage/filter.h"
#include "storage/run_header.h"
#include "storage/run_writer.h"

/* This bounds the writer's memory where keys are long. */
#define MAX_SEPARATOR_BYTES (4 << 20)

/* A filter this small goes in the header, so that a run can be a single page. */
#define MAX_HEADER_FILTER_WORDS 128

struct HmRunWriter
{
	HmOrigin origin;
	int level;
	HmPartMaker *parts;
	MemoryContext context;
	int64 bytes;

	/* The run being written, in its own context */
	MemoryContext per_run;
	HmPageWriter *pages; /* NULL between runs */
	int64 id;
	HmRunHeader header;
	TimestampTz first_sent_at;
	HmTreeWriter *entries; /* NULL once the commits have begun */
	HmTreeWriter *commits;
	HeapTuple first_key;
	HeapTuple last_key; /* of the last block that was written */
	uint64 *hashes;
	int64 max_hashes;
};

HmRunWriter *
hm_run_writer_begin(const HmOrigin *origin, int level, HmPartMaker *parts)
{
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "hudimerge run writer", ALLOCSET_SMALL_SIZES);
	HmRunWriter *writer = MemoryContextAllocZero(context, sizeof(HmRunWriter));

	writer->origin = *origin;
	writer->level = level;
	writer->parts = parts;
	writer->context = context;
	writer->per_run = AllocSetContextCreate(context, "hudimerge new run", ALLOCSET_DEFAULT_SIZES);
	return writer;
}

static HeapTuple
key_of(const HmRunWriter *writer, HeapTupleData tuple)
{
	HmKey *key = writer->origin.store->key;
	Datum values[INDEX_MAX_KEYS];

	hm_key_extract(key, &tuple, values);
	return hm_key_tuple(key, values);
}

/* An HmMakeSeparator: the entry's key. */
static void
separate(char *item, StringInfo separator, void *arg)
{
	HmRunWriter *writer = arg;
	HeapTupleData tuple;

	hm_payload_item_tuple((MinimalTuple) item, &tuple);
	if (writer->last_key != NULL)
		heap_freetuple(writer->last_key);
	writer->last_key = key_of(writer, tuple);
	hm_payload_put_tuple(separator, writer->last_key, 0);
}

static void
start_run(HmRunWriter *writer, const HmEntry *first)
{
	const HmOrigin *origin = &writer->origin;

	writer->id = hm_draw_instant();
	writer->header = (HmRunHeader){
		.first_step = first->arrival.step,
		.sender = TransactionIdIsValid(origin->sender) ? origin->sender : GetCurrentTransactionId(),
		.level = writer->level,
		.file = origin->store->file};
	writer->first_sent_at = GetCurrentTimestamp();
	writer->pages = hm_page_writer_begin(origin->store, writer->id);
	writer->entries = hm_tree_writer_begin(writer->pages, HM_PAGE_ENTRIES, separate, writer);
	writer->commits = NULL;
	writer->first_key = key_of(writer, first->tuple);
	writer->last_key = NULL;
	writer->max_hashes = 128;
	writer->hashes = palloc(writer->max_hashes * sizeof(uint64));
}

static void
end_entries(HmRunWriter *writer)
{
	if (writer->entries != NULL)
		writer->header.entries = hm_tree_writer_end(writer->entries);
	writer->entries = NULL;
}

/*
 * Make the filter.  Return it if it is small enough for the header; else write it, and return NULL.
 */
static uint64 *
write_filter(HmRunWriter *writer)
{
	HmRunHeader *header = &writer->header;
	uint64 *filter;

	header->filter_words = hm_filter_size(header->nentries);
	filter = palloc0(header->filter_words * sizeof(uint64));
	for (int64 i = 0; i < header->nentries; i++)
		hm_filter_add(filter, header->filter_words, writer->hashes[i]);
	pfree(writer->hashes);
	if (header->filter_words <= MAX_HEADER_FILTER_WORDS)
		return filter;
	header->filter_page = hm_page_writer_add(writer->pages, HM_PAGE_FILTER, filter,
											 header->filter_words * sizeof(uint64));
	return NULL;
}

static void
finish_run(HmRunWriter *writer)
{
	HmRunContents contents = {.first_key = writer->first_key};

	end_entries(writer);
	contents.last_key = writer->last_key;
	if (writer->commits != NULL)
		writer->header.commits = hm_tree_writer_end(writer->commits);
	contents.filter = write_filter(writer);
	if (writer->parts != NULL)
		contents.parts = writer->parts->write(writer->parts, writer->pages);
	contents.pages = hm_page_writer_end(writer->pages);
	hm_delta_add_to_directory(
		&writer->origin, writer->id, writer->first_sent_at,
		PointerGetDatum(hm_run_header_pack(writer->origin.store, writer->header, &contents)));

	writer->bytes += (int64) contents.pages.count * BLCKSZ;
	writer->pages = NULL;
	MemoryContextReset(writer->per_run);
}

static bool
is_full(const HmRunWriter *writer)
{
	return writer->header.nentries == HM_MAX_RUN_ENTRIES ||
		   hm_page_writer_count(writer->pages) >= HM_MAX_RUN_PAGES ||
		   hm_tree_writer_size(writer->entries) >= MAX_SEPARATOR_BYTES;
}

/* Add an entry to the current block, in the form that hm_block_entry() reads. */
static void
put_entry(HmRunWriter *writer, const HmEntry *entry)
{
	bool repacked = (entry->flags & HM_ENTRY_REPACKED) != 0;
	HmRunHeader *header = &writer->header;
	StringInfo node = hm_tree_writer_add(writer->entries, hm_payload_tuple_size(&entry->tuple) +
															  (repacked ? sizeof(HmArrival) : 0));
	int at = node->len;

	hm_entry_put(node, entry);
	header->largest_entry = Max(header->largest_entry, (uint32) (node->len - at));
	if (!repacked)
		return;
	memcpy(((MinimalTuple) (node->data + at))->mt_padding + HM_XMIN_PADDING, &entry->xmin,
		   sizeof(TransactionId));
	if (entry->arrival.instant == HM_INSTANT_OWN)
		((HmArrival *) (node->data + node->len) - 1)->instant = -1 - (HmInstant) entry->cmin;
	else
		header->by_compaction = 1;
}

void
hm_run_writer_add(HmRunWriter *writer, const HmEntry *entry, uint64 hash)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->per_run);

	if (writer->pages != NULL && is_full(writer))
		finish_run(writer);
	if (writer->pages == NULL)
		start_run(writer, entry);
	put_entry(writer, entry);

	if (writer->header.nentries == writer->max_hashes)
		writer->hashes = repalloc(writer->hashes, sizeof(uint64) * (writer->max_hashes *= 2));
	writer->hashes[writer->header.nentries++] = hash;
	writer->header.entry_flags |= entry->flags;
	if (!hm_entry_is_state(entry))
		writer->first_sent_at = Min(writer->first_sent_at, entry->arrival.sent_at);
	if (writer->parts != NULL)
	{
		ItemPointerData place = hm_tree_writer_place(writer->entries);

		writer->parts->add(writer->parts, entry, &place);
	}
	MemoryContextSwitchTo(caller);
}

void
hm_run_writer_add_commit(const HmRunCommit *commit, void *arg)
{
	HmRunWriter *writer = arg;
	MemoryContext caller;

	if (writer->pages == NULL)
		return;
	caller = MemoryContextSwitchTo(writer->per_run);
	end_entries(writer);
	if (writer->commits == NULL)
		writer->commits = hm_tree_writer_begin(writer->pages, HM_PAGE_COMMITS, NULL, NULL);
	hm_payload_put(hm_tree_writer_add(writer->commits, sizeof(HmRunCommit)), commit,
				   sizeof(HmRunCommit));
	MemoryContextSwitchTo(caller);
}

int64
hm_run_writer_end(HmRunWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->per_run);
	int64 bytes;

	if (writer->pages != NULL)
		finish_run(writer);
	bytes = writer->bytes;
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(writer->context);
	return bytes;
}
