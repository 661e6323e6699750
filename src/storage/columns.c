/*
 * columns.c
 *	  Decoding the blocks of bottom runs.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/tupmacs.h"
#include "catalog/pg_type.h"
#include "port/pg_bswap.h"
#include "utils/memutils.h"

#include "storage/columns.h"
#include "storage/payload.h"
#include "storage/state.h"
#include "storage/tree.h"
#include "storage/virtual_tid.h"

HmColumnType
hm_column_type(TupleDesc desc, int number)
{
	if (number == HM_COLUMN_MARKS)
		return (HmColumnType){-1, false, TYPALIGN_INT};
	if (number == HM_COLUMN_XMIN)
		return (HmColumnType){sizeof(TransactionId), true, TYPALIGN_INT};
	return (HmColumnType){TupleDescAttr(desc, number - 1)->attlen,
						  TupleDescAttr(desc, number - 1)->attbyval,
						  TupleDescAttr(desc, number - 1)->attalign};
}

/* Point at some of the block's bytes, reading the pages that they are on. */
static char *
bytes_at(HmColumnBlock *block, Size offset, Size size)
{
	char *data = (char *) block->header;
	Size whole = block->header->size;

	if (offset > whole || size > whole - offset)
		hm_report_damage(block->store, "A column of a run ends outside its block.");
	for (Size i = offset / HM_PAGE_BYTES; i < hm_pages_for(offset + size); i++)
	{
		if (!block->is_read[i])
			hm_pages_read(block->store, block->pages, block->page + i, 0, data + i * HM_PAGE_BYTES,
						  Min(whole - i * HM_PAGE_BYTES, HM_PAGE_BYTES));
		block->is_read[i] = true;
	}
	return data + offset;
}

HmColumnBlock *
hm_columns_open(const HmStore *store, const HmPages *pages, uint32 page)
{
	HmColumnBlock *block = palloc(sizeof(HmColumnBlock));
	PGAlignedBlock first;
	HmColumnsHeader *header = (HmColumnsHeader *) first.data;
	uint32 continues = hm_pages_read(store, pages, page, 0, first.data, HM_PAGE_BYTES).continues;
	int natts = store->key->desc->natts;

	if (continues > 0)
		hm_pages_read(store, pages, page -= continues, 0, first.data, HM_PAGE_BYTES);
	if (header->nrows == 0 || header->nrows > HM_MAX_NODE_ITEMS || header->natts > natts ||
		header->size < sizeof(HmColumnsHeader) || !AllocSizeIsValid(header->size))
		hm_report_damage(store, "A block of a run has an impossible size.");

	*block = (HmColumnBlock){
		store,
		pages,
		CurrentMemoryContext,
		.page = page,
		.end = page + hm_pages_for(header->size),
		.first_tid = hm_tid_number_of_page(hm_pages_block(pages, page)),
		.nrows = header->nrows,
		.header = memcpy(palloc(header->size), header, Min(header->size, HM_PAGE_BYTES)),
		.is_read = palloc0(hm_pages_for(header->size)),
		.columns = (HmColumn *) palloc0((natts + HM_OWN_COLUMNS) * sizeof(HmColumn)) + 1};
	block->is_read[0] = true;
	bytes_at(block, sizeof(HmColumnsHeader), (header->natts + HM_OWN_COLUMNS) * sizeof(HmChunk));
	return block;
}

void
hm_columns_read_all(HmColumnBlock *block)
{
	bytes_at(block, 0, block->header->size);
	block->pages = NULL;
}

static void
unpack(HmColumnBlock *block, const HmChunk *chunk, Size offset, int length, Datum *values)
{
	const char *data = bytes_at(block, offset, hm_packed_size(block->nrows, chunk->bits));
	uint64 mask = chunk->bits < 64 ? (UINT64CONST(1) << chunk->bits) - 1 : PG_UINT64_MAX;
	uint64 low = chunk->low;
	int bits = chunk->bits;
	int shift = chunk->shift;
	int nrows = block->nrows;

	for (int row = 0, at = 0; row < nrows; row++, at += bits)
	{
		uint64 word = 0;

		if (bits > 0)
			memcpy(&word, data + at / BITS_PER_BYTE, sizeof(word));
		word = hm_little_endian(word) >> at % BITS_PER_BYTE & mask;
		values[row] = hm_datum_of_integer((int64) (low + (word << shift)), length);
	}
}

static void
point_at_values(HmColumnBlock *block, const HmChunk *chunk, Size offset, HmColumnType type,
				HmColumn *column)
{
	char *data = bytes_at(block, offset, chunk->low);
	Size at = 0;

	if (chunk->flags & HM_CHUNK_COMPRESSED)
		data = VARDATA(detoast_attr((struct varlena *) data)) + HM_CHUNK_PADDING;
	for (int row = 0; row < block->nrows; row++)
	{
		column->values[row] = (Datum) 0;
		if (column->isnull[row])
			continue;
		at = att_align_pointer(at, type.align, type.length, data + at);
		column->values[row] = PointerGetDatum(data + at);
		at = att_addlength_pointer(at, type.length, data + at);
	}
}

/* For a column that the block has no values of */
static void
fill(const HmColumnBlock *block, int number, HmColumn *column)
{
	TupleDesc desc = block->store->key->desc;
	Datum value = (Datum) 0;
	bool isnull = true;

	if (number > block->header->natts && !TupleDescAttr(desc, number - 1)->attisdropped)
		value = getmissingattr(desc, number, &isnull);
	for (int row = 0; row < block->nrows; row++)
		column->values[row] = value;
	memset(column->isnull, isnull, block->nrows);
}

static void
decode_chunk(HmColumnBlock *block, const HmChunk *chunk, HmColumnType type, HmColumn *column)
{
	Size offset = chunk->offset;

	memset(column->isnull, false, block->nrows);
	if (chunk->flags & HM_CHUNK_SOME_NULLS)
	{
		const bits8 *nulls = (bits8 *) bytes_at(block, offset, BITMAPLEN(block->nrows));

		for (int row = 0; row < block->nrows; row++)
			column->isnull[row] = att_isnull(row, nulls);
		offset += MAXALIGN(BITMAPLEN(block->nrows));
	}
	if (type.by_value)
		unpack(block, chunk, offset, type.length, column->values);
	else
		point_at_values(block, chunk, offset, type, column);
}

void
hm_columns_decode(HmColumnBlock *block, int number)
{
	MemoryContext caller = MemoryContextSwitchTo(block->context);
	TupleDesc desc = block->store->key->desc;
	const HmChunk *chunk = hm_column_chunk(block, number);
	HmColumn column;

	column.values = palloc(block->nrows * (sizeof(Datum) + sizeof(bool)));
	column.isnull = (bool *) (column.values + block->nrows);
	if (chunk == NULL || (chunk->flags & HM_CHUNK_ALL_NULLS) ||
		(number > 0 && TupleDescAttr(desc, number - 1)->attisdropped))
		fill(block, number, &column);
	else
		decode_chunk(block, chunk, hm_column_type(desc, number), &column);
	block->columns[number] = column;
	MemoryContextSwitchTo(caller);
}

int
hm_columns_search(HmColumnBlock *block, bool after, HmKeyLocator locate, void *arg)
{
	int low = 0;

	for (int high = block->nrows; low < high;)
	{
		int middle = low + (high - low) / 2;
		Datum key[INDEX_MAX_KEYS];
		int side;

		hm_columns_key(block, middle, key);
		side = locate(key, arg);
		if (side < 0 || (side == 0 && after))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

void
hm_columns_entry(HmColumnBlock *block, int row, const bool *wanted, HmEntry *entry)
{
	TupleDesc desc = block->store->key->desc;
	const HmColumn *xmin = hm_column(block, HM_COLUMN_XMIN);
	const HmColumn *marks = hm_column(block, HM_COLUMN_MARKS);
	Datum values[MaxHeapAttributeNumber];
	bool isnull[MaxHeapAttributeNumber];

	for (int i = 0; i < desc->natts; i++)
	{
		const HmColumn *column = wanted == NULL || wanted[i] ? hm_column(block, i + 1) : NULL;

		isnull[i] = column == NULL || column->isnull[row];
		values[i] = column != NULL ? column->values[row] : (Datum) 0;
	}
	hm_state_form(entry, desc, values, isnull, !xmin->isnull[row],
				  marks->isnull[row] ? NULL : (bytea *) DatumGetPointer(marks->values[row]));
	entry->xmin = DatumGetTransactionId(xmin->values[row]);
	entry->tuple.t_self = hm_tid_make(HM_TID_IN_RUN, block->first_tid + row);
}
