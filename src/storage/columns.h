/*
 * columns.h
 *	  The blocks of bottom runs, which store their rows by column.
 *
 * A block has a header with an HmChunk for each column, and then the chunks.  A chunk is a bitmap
 * of its NULLs, if it has some, and then its values.  Those that are passed by value are stored as
 * distances from the least, in as few bits as they need.  The others lie end to end as in a tuple,
 * and are compressed together.  column_writer.h makes blocks.
 */
#ifndef HM_STORAGE_COLUMNS_H
#define HM_STORAGE_COLUMNS_H

#include "storage/entry.h"
#include "storage/pages.h"

/* Columns are numbered as attributes are, after two of our own. */
#define HM_COLUMN_MARKS (-1) /* a bytea with the items of hm_marks_put(), or NULL */
#define HM_COLUMN_XMIN 0	 /* NULL if the key has no row */
#define HM_OWN_COLUMNS 2

#define HM_CHUNK_SOME_NULLS 0x01
#define HM_CHUNK_ALL_NULLS 0x02
#define HM_CHUNK_COMPRESSED 0x04

/* These structs are stored. */
typedef struct HmChunk
{
	int64 low; /* the least value, as a signed integer; for a type passed by reference, the bytes */
	int64 high;
	uint32 offset;
	uint8 flags;
	uint8 bits;
	uint8 shift; /* low bits that are zero in every distance */
	uint8 unused;
} HmChunk;

typedef struct HmColumnsHeader
{
	int64 first_item; /* its place in the run */
	uint32 size;
	uint16 nrows;
	uint16 natts;
	HmChunk chunks[FLEXIBLE_ARRAY_MEMBER];
} HmColumnsHeader;

/* A compressed chunk is a varlena, whose data begins with this padding to align the values. */
#define HM_CHUNK_PADDING (MAXALIGN(VARHDRSZ) - VARHDRSZ)

typedef struct HmColumn
{
	Datum *values; /* NULL until it has been decoded */
	bool *isnull;

	char *data; /* the chunk's values, decompressed; NULL until they are needed */
	int work;	/* spent on reading single values, in rows that could have been decoded */
} HmColumn;

typedef struct HmColumnBlock
{
	const HmStore *store;
	const HmPages *pages;
	MemoryContext context;

	uint32 page; /* its first */
	uint32 end;
	uint64 first_tid; /* the number in its first row's virtual TID */
	int nrows;
	HmColumnsHeader *header;
	bool *is_read;	   /* by page */
	HmColumn *columns; /* by column number, from HM_COLUMN_MARKS on */
} HmColumnBlock;

/*
 * Read the header of the block that has this page.  The rest is read and decoded on demand, into
 * the current memory context, so 'pages' must last.  There is no way to free it but with that.
 */
extern HmColumnBlock *hm_columns_open(const HmStore *store, const HmPages *pages, uint32 page);

/* Read all of its pages now, after which 'pages' is not needed. */
extern void hm_columns_read_all(HmColumnBlock *block);

extern void hm_columns_decode(HmColumnBlock *block, int number);

static inline const HmColumn *
hm_column(HmColumnBlock *block, int number)
{
	if (unlikely(block->columns[number].values == NULL))
		hm_columns_decode(block, number);
	return &block->columns[number];
}

extern Datum hm_columns_read_value(HmColumnBlock *block, int number, int row, bool *isnull);

/* One value.  Its column is decoded only once reading them singly has cost about as much. */
static inline Datum
hm_column_value(HmColumnBlock *block, int number, int row, bool *isnull)
{
	const HmColumn *column = &block->columns[number];

	if (unlikely(column->values == NULL))
		return hm_columns_read_value(block, number, row, isnull);
	*isnull = column->isnull[row];
	return column->values[row];
}

/* NULL for a column that was added after the block was written */
static inline const HmChunk *
hm_column_chunk(const HmColumnBlock *block, int number)
{
	return number <= block->header->natts ? &block->header->chunks[number - HM_COLUMN_MARKS] : NULL;
}

static inline void
hm_columns_key(HmColumnBlock *block, int row, Datum *key)
{
	const HmKey *definition = block->store->key;
	bool isnull;

	for (int i = 0; i < definition->ncolumns; i++)
		key[i] = hm_column_value(block, definition->columns[i].attnum, row, &isnull);
}

/* The first row whose key is not before the range or, with 'after', is after it */
extern int hm_columns_search(HmColumnBlock *block, bool after, HmKeyLocator locate, void *arg);

/*
 * Make a row's state entry, with its tuple as a chunk of the current memory context.  Unless
 * 'wanted' is NULL, the attributes for which that is false are NULL in it.
 */
extern void hm_columns_entry(HmColumnBlock *block, int row, const bool *wanted, HmEntry *entry);

/* A value that is passed by value as the integer that chunks store, and back */
static inline int64
hm_integer_of_datum(Datum value, int length)
{
	return length == sizeof(int64)	 ? DatumGetInt64(value)
		   : length == sizeof(int32) ? DatumGetInt32(value)
		   : length == sizeof(int16) ? DatumGetInt16(value)
									 : (int8) DatumGetChar(value);
}

static inline Datum
hm_datum_of_integer(int64 integer, int length)
{
	return length == sizeof(char) ? CharGetDatum((char) integer) : (Datum) integer;
}

/* How a column's values are laid out, for ours as for the table's */
typedef struct HmColumnType
{
	int16 length;
	bool by_value;
	char align;
} HmColumnType;

extern HmColumnType hm_column_type(TupleDesc desc, int number);

/* Distances are little-endian, and a word can be read at any of them. */
static inline uint64
hm_little_endian(uint64 word)
{
#ifdef WORDS_BIGENDIAN
	return pg_bswap64(word);
#else
	return word;
#endif
}

static inline Size
hm_packed_size(int nrows, int bits)
{
	return bits > 0 ? MAXALIGN(BITMAPLEN(nrows * bits) + sizeof(uint64) - 1) : 0;
}

#endif
