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

#include "storage/added_columns.h"
#include "storage/columns.h"
#include "storage/payload.h"
#include "storage/state.h"
#include "storage/tree.h"
#include "storage/virtual_tid.h"

/* Reading one value by itself costs about as much as decoding this many with their column. */
#define WORK_OF_ONE_VALUE 8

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
		.columns =
			(HmColumn *) palloc0((natts + HM_OWN_COLUMNS) * sizeof(HmColumn)) - HM_COLUMN_MARKS};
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

/* The parts of a chunk that has values */
typedef struct Chunk
{
	HmChunk stored;
	HmColumnType type;
	const bits8 *nulls; /* NULL if there is none */
	char *data;
} Chunk;

/* Returns false if the block has no values of the column. */
static bool
open_chunk(HmColumnBlock *block, int number, Chunk *chunk)
{
	TupleDesc desc = block->store->key->desc;
	const HmChunk *stored = hm_column_chunk(block, number);
	HmColumn *column = &block->columns[number];
	Size offset;

	if (stored == NULL || (stored->flags & HM_CHUNK_ALL_NULLS) ||
		(number > 0 && TupleDescAttr(desc, number - 1)->attisdropped))
		return false;
	*chunk = (Chunk){*stored, hm_column_type(desc, number)};
	offset = stored->offset;
	if (stored->flags & HM_CHUNK_SOME_NULLS)
	{
		chunk->nulls = (bits8 *) bytes_at(block, offset, BITMAPLEN(block->nrows));
		offset += MAXALIGN(BITMAPLEN(block->nrows));
	}
	if (column->data == NULL)
	{
		char *data = bytes_at(block, offset,
							  chunk->type.by_value ? hm_packed_size(block->nrows, stored->bits)
												   : (Size) stored->low);
		MemoryContext caller = MemoryContextSwitchTo(block->context);

		column->data = stored->flags & HM_CHUNK_COMPRESSED
						   ? VARDATA(detoast_attr((struct varlena *) data)) + HM_CHUNK_PADDING
						   : data;
		MemoryContextSwitchTo(caller);
	}
	chunk->data = column->data;
	return true;
}

/* What every row has in a column that the block has no values of */
static Datum
missing_value(const HmColumnBlock *block, int number, bool *isnull)
{
	TupleDesc desc = block->store->key->desc;

	*isnull = true;
	if (number <= block->header->natts || TupleDescAttr(desc, number - 1)->attisdropped)
		return (Datum) 0;
	return hm_added_column_value(block->store, (AttrNumber) number, isnull);
}

static inline bool
is_null(Chunk chunk, int row)
{
	return chunk.nulls != NULL && att_isnull(row, chunk.nulls);
}

static inline Datum
unpack(Chunk chunk, int row)
{
	int bits = chunk.stored.bits;
	uint64 mask = bits < 64 ? (UINT64CONST(1) << bits) - 1 : PG_UINT64_MAX;
	uint32 at = row * bits;
	uint64 word = 0;

	if (bits > 0)
		memcpy(&word, chunk.data + at / BITS_PER_BYTE, sizeof(word));
	word = hm_little_endian(word) >> at % BITS_PER_BYTE & mask;
	return hm_datum_of_integer((int64) (chunk.stored.low + (word << chunk.stored.shift)),
							   chunk.type.length);
}

/* The value of a type passed by reference that comes at or after '*at', which moves past it */
static inline Datum
next_value(Chunk chunk, Size *at)
{
	Size start = att_align_pointer(*at, chunk.type.align, chunk.type.length, chunk.data + *at);

	*at = att_addlength_pointer(start, chunk.type.length, chunk.data + start);
	return PointerGetDatum(chunk.data + start);
}

static void
decode_chunk(Chunk chunk, int nrows, Datum *values, bool *isnull)
{
	Size at = 0;

	memset(isnull, false, nrows);
	for (int row = 0; row < nrows && chunk.nulls != NULL; row++)
		isnull[row] = is_null(chunk, row);
	if (chunk.type.by_value)
		for (int row = 0; row < nrows; row++)
			values[row] = unpack(chunk, row);
	else
		for (int row = 0; row < nrows; row++)
			values[row] = isnull[row] ? (Datum) 0 : next_value(chunk, &at);
}

void
hm_columns_decode(HmColumnBlock *block, int number)
{
	int nrows = block->nrows;
	Datum *values = MemoryContextAlloc(block->context, nrows * (sizeof(Datum) + sizeof(bool)));
	bool *isnull = (bool *) (values + nrows);
	Chunk chunk;

	if (open_chunk(block, number, &chunk))
		decode_chunk(chunk, nrows, values, isnull);
	else
	{
		Datum value = missing_value(block, number, isnull);

		for (int row = 0; row < nrows; row++)
			values[row] = value;
		memset(isnull, isnull[0], nrows);
	}
	block->columns[number].values = values;
	block->columns[number].isnull = isnull;
}

Datum
hm_columns_read_value(HmColumnBlock *block, int number, int row, bool *isnull)
{
	HmColumn *column = &block->columns[number];
	Size at = 0;
	Chunk chunk;

	Assert(row >= 0 && row < block->nrows);
	if (column->work > block->nrows)
	{
		const HmColumn *decoded = hm_column(block, number);

		*isnull = decoded->isnull[row];
		return decoded->values[row];
	}
	column->work += WORK_OF_ONE_VALUE;
	if (!open_chunk(block, number, &chunk))
		return missing_value(block, number, isnull);
	*isnull = is_null(chunk, row);
	if (*isnull)
		return (Datum) 0;
	if (chunk.type.by_value)
		return unpack(chunk, row);
	if (chunk.type.length > 0 && chunk.nulls == NULL)
		return PointerGetDatum(chunk.data +
							   row * att_align_nominal(chunk.type.length, chunk.type.align));

	column->work += row;
	for (int before = 0; before < row; before++)
		if (!is_null(chunk, before))
			next_value(chunk, &at);
	return next_value(chunk, &at);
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
	bool has_no_row;
	bool has_no_marks;
	Datum xmin = hm_column_value(block, HM_COLUMN_XMIN, row, &has_no_row);
	Datum marks = hm_column_value(block, HM_COLUMN_MARKS, row, &has_no_marks);
	Datum values[MaxHeapAttributeNumber];
	bool isnull[MaxHeapAttributeNumber];

	for (int i = 0; i < desc->natts; i++)
	{
		isnull[i] = true;
		values[i] = wanted == NULL || wanted[i] ? hm_column_value(block, i + 1, row, &isnull[i])
												: (Datum) 0;
	}
	hm_state_form(entry, desc, values, isnull, !has_no_row,
				  has_no_marks ? NULL : (bytea *) DatumGetPointer(marks));
	entry->xmin = has_no_row ? InvalidTransactionId : DatumGetTransactionId(xmin);
	entry->tuple.t_self = hm_tid_make(HM_TID_IN_RUN, block->first_tid + row);
}
