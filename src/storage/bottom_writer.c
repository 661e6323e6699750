/*
 * bottom_writer.c
 *	  Writing bottom runs.
 *
 * A bottom run's pages are, in order: its blocks, the tree above them, and its parts.  It has no
 * filter, as a key can be in only one.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "storage/bottom_writer.h"
#include "storage/column_writer.h"
#include "storage/marks.h"
#include "storage/run_header.h"
#include "storage/state.h"

struct HmBottomWriter
{
	const HmStore *store;
	HmPartMaker *parts;
	MemoryContext parent;
	MemoryContext context;
	List *written;

	HmColumnWriter *columns;
	Datum *values; /* of the row in hand, by column number */
	bool *isnull;

	/* The run being written, in its own context */
	MemoryContext per_run;
	HmPageWriter *pages; /* NULL between runs */
	HmTreeWriter *tree;
	int64 id;
	HmRunHeader header;
	HeapTuple first_key;
	HeapTuple last_key; /* of the last block that was written */
};

HmBottomWriter *
hm_bottom_writer_begin(const HmStore *store, HmPartMaker *parts, int max_block_rows)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "hudimerge bottom writer",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	HmBottomWriter *writer = palloc(sizeof(HmBottomWriter));
	int ncolumns = store->key->desc->natts + HM_OWN_COLUMNS;

	*writer = (HmBottomWriter){
		store,
		parts,
		caller,
		context,
		.columns = hm_column_writer_create(store->key->desc, max_block_rows),
		.values = (Datum *) palloc(ncolumns * sizeof(Datum)) - HM_COLUMN_MARKS,
		.isnull = (bool *) palloc(ncolumns * sizeof(bool)) - HM_COLUMN_MARKS,
		.per_run = AllocSetContextCreate(context, "hudimerge new run", ALLOCSET_DEFAULT_SIZES)};
	MemoryContextSwitchTo(caller);
	return writer;
}

/* An HmMakeSeparator, for a key tuple */
static void
separate(char *item, StringInfo separator, void *unused)
{
	hm_payload_put_tuple(separator, (HeapTuple) item, 0);
}

static HeapTuple
last_key(const HmBottomWriter *writer)
{
	Datum key[INDEX_MAX_KEYS];

	hm_column_writer_last_key(writer->columns, writer->store->key, key);
	return hm_key_tuple(writer->store->key, key);
}

/* Call once the run's first row is added. */
static void
start_run(HmBottomWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->per_run);

	writer->id = hm_draw_instant();
	writer->header = (HmRunHeader){.by_compaction = 1,
								   .entry_flags = HM_ENTRY_STATE,
								   .file = writer->store->file,
								   .oldest_tombstone = DT_NOEND};
	writer->pages = hm_page_writer_begin(writer->store, writer->id);
	writer->tree = hm_tree_writer_begin(writer->pages, HM_PAGE_COLUMNS, separate, NULL);
	writer->first_key = last_key(writer);
	writer->last_key = NULL;
	MemoryContextSwitchTo(caller);
}

static void
write_block(HmBottomWriter *writer)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->per_run);
	StringInfo block;

	if (writer->last_key != NULL)
		heap_freetuple(writer->last_key);
	writer->last_key = last_key(writer);
	block = hm_column_writer_encode(writer->columns, writer->header.nentries -
														 hm_column_writer_rows(writer->columns));
	hm_tree_writer_add_leaf(writer->tree, block->data, block->len, (char *) writer->last_key);
	MemoryContextSwitchTo(caller);
}

static void
add_row_in_hand(HmBottomWriter *writer, List *marks)
{
	bool is_full = hm_column_writer_add(writer->columns, writer->values, writer->isnull);
	bool has_row = !writer->isnull[HM_COLUMN_XMIN];
	HmRunHeader *header = &writer->header;

	if (unlikely(writer->pages == NULL))
		start_run(writer);
	header->nentries++;
	header->nrows += has_row;
	if (marks != NIL)
	{
		HmMark *tombstone = hm_marks_tombstone(marks);

		header->entry_flags |= HM_ENTRY_MARKS;
		if (tombstone != NULL)
			header->oldest_tombstone = Min(header->oldest_tombstone, tombstone->sent_at);
	}
	if (writer->parts != NULL)
	{
		ItemPointerData place;

		ItemPointerSet(&place, hm_page_writer_count(writer->pages),
					   hm_column_writer_rows(writer->columns));
		writer->parts->add_values(writer->parts, has_row ? writer->values + 1 : NULL,
								  writer->isnull + 1, &place);
	}
	if (is_full)
		write_block(writer);
}

void
hm_bottom_writer_copy(HmBottomWriter *writer, HmColumnBlock *block, int row)
{
	int natts = writer->store->key->desc->natts;

	for (int number = HM_COLUMN_MARKS; number <= natts; number++)
	{
		const HmColumn *column = hm_column(block, number);

		writer->values[number] = column->values[row];
		writer->isnull[number] = column->isnull[row];
	}
	add_row_in_hand(writer, writer->isnull[HM_COLUMN_MARKS]
								? NIL
								: hm_state_unpack_marks(
									  (bytea *) DatumGetPointer(writer->values[HM_COLUMN_MARKS])));
}

void
hm_bottom_writer_add(HmBottomWriter *writer, const Datum *key, HeapTuple row, TransactionId xmin,
					 List *marks)
{
	HmKey *definition = writer->store->key;

	if (row == NULL && marks == NIL)
		return;
	heap_deform_tuple(row != NULL ? row : hm_key_tuple(definition, key), definition->desc,
					  writer->values + 1, writer->isnull + 1);
	writer->values[HM_COLUMN_XMIN] = TransactionIdGetDatum(xmin);
	writer->isnull[HM_COLUMN_XMIN] = row == NULL;
	writer->values[HM_COLUMN_MARKS] = PointerGetDatum(hm_state_pack_marks(marks));
	writer->isnull[HM_COLUMN_MARKS] = marks == NIL;
	add_row_in_hand(writer, marks);
}

int64
hm_bottom_writer_entries(const HmBottomWriter *writer)
{
	return writer->pages != NULL ? writer->header.nentries : 0;
}

uint32
hm_bottom_writer_pages(const HmBottomWriter *writer)
{
	return writer->pages != NULL ? hm_page_writer_count(writer->pages) : 0;
}

void
hm_bottom_writer_cut(HmBottomWriter *writer)
{
	MemoryContext caller;
	HmRunContents contents;
	HmNewRun *run;

	if (writer->pages == NULL)
		return;
	if (hm_column_writer_rows(writer->columns) > 0)
		write_block(writer);
	caller = MemoryContextSwitchTo(writer->per_run);
	writer->header.entries = hm_tree_writer_end(writer->tree);
	contents = (HmRunContents){.first_key = writer->first_key, .last_key = writer->last_key};
	if (writer->parts != NULL)
		contents.parts = writer->parts->write(writer->parts, writer->pages);
	contents.pages = hm_page_writer_end(writer->pages);

	MemoryContextSwitchTo(writer->parent);
	run = palloc(sizeof(HmNewRun));
	*run = (HmNewRun){writer->id, writer->header.nrows, (int64) contents.pages.count * BLCKSZ,
					  hm_run_header_pack(writer->store, writer->header, &contents)};
	writer->written = lappend(writer->written, run);
	MemoryContextSwitchTo(caller);
	writer->pages = NULL;
	MemoryContextReset(writer->per_run);
}

List *
hm_bottom_writer_end(HmBottomWriter *writer)
{
	List *written;

	hm_bottom_writer_cut(writer);
	written = writer->written;
	MemoryContextDelete(writer->context);
	return written;
}
