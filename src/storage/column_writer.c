/*
 * column_writer.c
 *	  Encoding the blocks of bottom runs.
 *
 * A block takes whole pages.  So it ends where, compressing as well as the last one did, it would
 * just about fill some.
 */
#include "postgres.h"

#include <math.h>

#include "access/toast_compression.h"
#include "access/toast_internals.h"
#include "access/tupmacs.h"
#include "port/pg_bitutils.h"
#include "port/pg_bswap.h"

#include "compat.h"
#include "storage/column_writer.h"
#include "storage/payload.h"

/* A lookup decompresses a whole block, so it takes more pages only to outweigh its header. */
#define USUAL_PAGES 2
#define USUAL_MIN_ROWS 128
#define MAX_RAW_BYTES (256 * 1024)
#define FILL 0.975

/* Compression is not tried on so few bytes, nor on large values, whose sender has tried it. */
#define MIN_COMPRESSED_BYTES 128
#define LARGE_VALUE_BYTES 2048

/* A column that did not shrink by this part is left alone for some blocks. */
#define MIN_GAIN 8
#define BLOCKS_BEFORE_RETRY 16

#ifdef USE_LZ4
#define COMPRESSION TOAST_LZ4_COMPRESSION
#else
#define COMPRESSION TOAST_PGLZ_COMPRESSION
#endif

#define VALUES_START (VARHDRSZ + HM_CHUNK_PADDING)

typedef struct Column
{
	HmColumnType type;
	int nnulls;
	bits8 *nulls;		  /* as in a tuple, a bit is set for each value */
	int64 *integers;	  /* for a type passed by value */
	StringInfoData bytes; /* for the others: room for a varlena's header, then the values */
	int last_value;		  /* its offset there */
	int blocks_to_skip;
} Column;

struct HmColumnWriter
{
	int ncolumns;
	int max_rows;
	int nrows;
	Size integer_bytes; /* of a row */
	Size raw_bytes;
	Size raw_limit;
	StringInfoData block;
	Column columns[FLEXIBLE_ARRAY_MEMBER];
};

static Size
header_size(const HmColumnWriter *writer)
{
	return sizeof(HmColumnsHeader) + writer->ncolumns * sizeof(HmChunk);
}

/* 'ratio' is the size of chunks over that of their values, and 'row_bytes' a row's share of it. */
static void
set_limit(HmColumnWriter *writer, double ratio, double row_bytes)
{
	double header = (double) header_size(writer);
	double page = HM_PAGE_BYTES * FILL;
	double pages = Min(floor((header + row_bytes * writer->max_rows) / page), USUAL_PAGES);

	pages = Max(pages, ceil((header + row_bytes * USUAL_MIN_ROWS) / page));
	writer->raw_limit = (Size) Min((pages * page - header) / ratio, MAX_RAW_BYTES);
}

static void
start_block(HmColumnWriter *writer)
{
	writer->nrows = 0;
	writer->raw_bytes = 0;
	for (Column *column = writer->columns; column < writer->columns + writer->ncolumns; column++)
	{
		column->nnulls = 0;
		column->bytes.len = VALUES_START;
		memset(column->nulls, 0xFF, BITMAPLEN(writer->max_rows));
	}
}

HmColumnWriter *
hm_column_writer_create(TupleDesc desc, int max_rows)
{
	int ncolumns = desc->natts + HM_OWN_COLUMNS;
	HmColumnWriter *writer = palloc0(sizeof(HmColumnWriter) + ncolumns * sizeof(Column));

	writer->ncolumns = ncolumns;
	writer->max_rows = Min(max_rows, Max(MAX_RAW_BYTES / ncolumns / 2, USUAL_MIN_ROWS));
	for (int i = 0; i < ncolumns; i++)
	{
		Column *column = &writer->columns[i];

		column->type = hm_column_type(desc, i + HM_COLUMN_MARKS);
		column->nulls = palloc(BITMAPLEN(writer->max_rows));
		if (column->type.by_value)
		{
			column->integers = palloc(writer->max_rows * sizeof(int64));
			writer->integer_bytes += column->type.length;
			continue;
		}
		initStringInfo(&column->bytes);
		memset(column->bytes.data, 0, VALUES_START);
	}
	initStringInfo(&writer->block);
	set_limit(writer, 1, (double) writer->integer_bytes * 2);
	start_block(writer);
	return writer;
}

/* Returns the bytes that it took. */
static inline Size
append_value(Column *column, Datum value)
{
	StringInfo bytes = &column->bytes;
	int at = (int) att_align_datum(bytes->len, column->type.align, column->type.length, value);
	Size size = att_addlength_datum(0, column->type.length, value);

	Assert(column->type.length != -1 || !VARATT_IS_EXTERNAL(DatumGetPointer(value)));
	if (unlikely(at + size >= (Size) bytes->maxlen))
		enlargeStringInfo(bytes, (int) size + MAXIMUM_ALIGNOF);
	while (bytes->len < at)
		bytes->data[bytes->len++] = 0;
	memcpy(bytes->data + at, DatumGetPointer(value), size);
	column->last_value = at;
	bytes->len = at + (int) size;
	return size;
}

bool
hm_column_writer_add(HmColumnWriter *writer, const Datum *values, const bool *isnull)
{
	int row = writer->nrows++;
	Size size = writer->integer_bytes;

	for (int i = 0; i < writer->ncolumns; i++)
	{
		Column *column = &writer->columns[i];

		if (isnull[i + HM_COLUMN_MARKS])
		{
			column->nulls[row / BITS_PER_BYTE] &= ~(1 << row % BITS_PER_BYTE);
			column->nnulls++;
		}
		else if (column->type.by_value)
			column->integers[row] =
				hm_integer_of_datum(values[i + HM_COLUMN_MARKS], column->type.length);
		else
			size += append_value(column, values[i + HM_COLUMN_MARKS]);
	}
	writer->raw_bytes += size;
	return writer->nrows == writer->max_rows || writer->raw_bytes + size > writer->raw_limit;
}

int
hm_column_writer_rows(const HmColumnWriter *writer)
{
	return writer->nrows;
}

void
hm_column_writer_last_key(const HmColumnWriter *writer, const HmKey *definition, Datum *key)
{
	for (int i = 0; i < definition->ncolumns; i++)
	{
		const Column *column = &writer->columns[definition->columns[i].attnum - HM_COLUMN_MARKS];

		key[i] = column->type.by_value
					 ? hm_datum_of_integer(column->integers[writer->nrows - 1], column->type.length)
					 : PointerGetDatum(column->bytes.data + column->last_value);
	}
}

/* Set the chunk's range and width.  A NULL is given a value that widens neither. */
static void
measure(Column *column, int nrows, HmChunk *chunk)
{
	int64 *integers = column->integers;
	int first = 0;
	uint64 varying = 0;
	int64 low;
	int64 high;

	while (att_isnull(first, column->nulls))
		first++;
	for (int row = 0; row < nrows && column->nnulls > 0; row++)
		if (att_isnull(row, column->nulls))
			integers[row] = integers[first];
	low = high = integers[0];
	for (int row = 1; row < nrows; row++)
	{
		low = Min(low, integers[row]);
		high = Max(high, integers[row]);
		varying |= integers[row] ^ integers[0];
	}
	chunk->low = low;
	chunk->high = high;
	if (varying == 0)
		return;
	chunk->shift = pg_rightmost_one_pos64(varying);
	chunk->bits = pg_leftmost_one_pos64(((uint64) high - (uint64) low) >> chunk->shift) + 1;

	/* A distance must lie within the word that begins at its first byte. */
	if (chunk->bits > 64 - BITS_PER_BYTE)
		chunk->bits = 64;
}

static void
put_word(char **next, uint64 word)
{
	word = hm_little_endian(word);
	memcpy(*next, &word, sizeof(word));
	*next += sizeof(word);
}

static void
pack(const Column *column, int nrows, const HmChunk *chunk, StringInfo block)
{
	int size = (int) hm_packed_size(nrows, chunk->bits);
	uint64 word = 0;
	int used = 0;
	char *next;

	enlargeStringInfo(block, size);
	next = memset(block->data + block->len, 0, size);
	block->len += size;
	for (int row = 0; row < nrows && size > 0; row++)
	{
		uint64 distance = ((uint64) column->integers[row] - (uint64) chunk->low) >> chunk->shift;

		word |= distance << used;
		used += chunk->bits;
		if (used < 64)
			continue;
		put_word(&next, word);
		used -= 64;
		word = used > 0 ? distance >> (chunk->bits - used) : 0;
	}
	if (used > 0)
		put_word(&next, word);
}

/* The column's values as a compressed varlena, or NULL. */
static struct varlena *
compress(Column *column, int nvalues)
{
	int size = column->bytes.len;
	struct varlena *compressed;

	if (size < MIN_COMPRESSED_BYTES || size / nvalues >= LARGE_VALUE_BYTES ||
		column->blocks_to_skip-- > 0)
		return NULL;
	SET_VARSIZE(column->bytes.data, size);
	compressed = (struct varlena *) DatumGetPointer(
		toast_compress_datum(PointerGetDatum(column->bytes.data), COMPRESSION));
	column->blocks_to_skip = 0;
	if (compressed != NULL && (int) VARSIZE(compressed) <= size - size / MIN_GAIN)
		return compressed;
	if (compressed != NULL)
		pfree(compressed);
	column->blocks_to_skip = BLOCKS_BEFORE_RETRY;
	return NULL;
}

static void
put_values(Column *column, int nvalues, HmChunk *chunk, StringInfo block)
{
	struct varlena *compressed = compress(column, nvalues);

	if (compressed == NULL)
	{
		chunk->low = column->bytes.len - (int) VALUES_START;
		hm_payload_put(block, column->bytes.data + VALUES_START, chunk->low);
		return;
	}
	chunk->flags |= HM_CHUNK_COMPRESSED;
	chunk->low = VARSIZE(compressed);
	hm_payload_put(block, compressed, chunk->low);
	pfree(compressed);
}

static HmChunk
put_chunk(Column *column, int nrows, StringInfo block)
{
	HmChunk chunk = {.offset = block->len};

	if (column->nnulls == nrows)
		return (HmChunk){.flags = HM_CHUNK_ALL_NULLS};
	if (column->nnulls > 0)
	{
		chunk.flags = HM_CHUNK_SOME_NULLS;
		hm_payload_put(block, column->nulls, BITMAPLEN(nrows));
	}
	if (column->type.by_value)
	{
		measure(column, nrows, &chunk);
		pack(column, nrows, &chunk, block);
	}
	else
		put_values(column, nrows - column->nnulls, &chunk, block);
	return chunk;
}

StringInfo
hm_column_writer_encode(HmColumnWriter *writer, int64 first_item)
{
	StringInfo block = &writer->block;
	double chunk_bytes;

	resetStringInfo(block);
	appendStringInfoSpaces(block, (int) header_size(writer));

	/* The packed columns come first: they are small, and the header's page is read anyway. */
	for (int by_value = 1; by_value >= 0; by_value--)
		for (int i = 0; i < writer->ncolumns; i++)
			if (writer->columns[i].type.by_value == by_value)
			{
				HmChunk chunk = put_chunk(&writer->columns[i], writer->nrows, block);

				((HmColumnsHeader *) block->data)->chunks[i] = chunk;
			}
	*(HmColumnsHeader *) block->data =
		(HmColumnsHeader){first_item, block->len, writer->nrows, writer->ncolumns - HM_OWN_COLUMNS};

	chunk_bytes = Max((double) block->len - (double) header_size(writer), 1);
	set_limit(writer, chunk_bytes / (double) writer->raw_bytes, chunk_bytes / writer->nrows);
	start_block(writer);
	return block;
}
