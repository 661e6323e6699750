/*
 * column_writer.h
 *	  Gathering rows, and encoding them as the blocks that columns.h describes.
 */
#ifndef HM_COLUMN_WRITER_H
#define HM_COLUMN_WRITER_H

#include "lib/stringinfo.h"

#include "storage/columns.h"

typedef struct HmColumnWriter HmColumnWriter;

/* The writer lives in the current memory context.  No block has more than 'max_rows'. */
extern HmColumnWriter *hm_column_writer_create(TupleDesc desc, int max_rows);

/*
 * Add a copy of a row, whose arrays are indexed by column number, from HM_COLUMN_MARKS on.  No
 * value may be a TOAST pointer.  Returns whether the block is now full.
 */
extern bool hm_column_writer_add(HmColumnWriter *writer, const Datum *values, const bool *isnull);
extern int hm_column_writer_rows(const HmColumnWriter *writer);

/* The key of the last row that was added.  It lasts until the block is encoded. */
extern void hm_column_writer_last_key(const HmColumnWriter *writer, const HmKey *definition,
									  Datum *key);

/* Encode the rows, and start on the next block.  The result lasts until the next call. */
extern StringInfo hm_column_writer_encode(HmColumnWriter *writer, int64 first_item);

#endif
