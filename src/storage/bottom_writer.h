/*
 * bottom_writer.h
 *	  Writing bottom runs.
 *
 * It writes only pages, so it works in a parallel worker.  The caller stores the headers.
 */
#ifndef HM_BOTTOM_WRITER_H
#define HM_BOTTOM_WRITER_H

#include "storage/columns.h"
#include "storage/run_writer.h"

/* A run whose pages are written */
typedef struct HmNewRun
{
	int64 id;
	int64 rows;
	int64 bytes;
	bytea *header;
} HmNewRun;

typedef struct HmBottomWriter HmBottomWriter;

/* The writer lives in a child of the current memory context.  'parts' may be NULL. */
extern HmBottomWriter *hm_bottom_writer_begin(const HmStore *store, HmPartMaker *parts,
											  int max_block_rows);

/* Add keys in order: a row of another block as it is, or a key with its row and marks. */
extern void hm_bottom_writer_copy(HmBottomWriter *writer, HmColumnBlock *block, int row);
extern void hm_bottom_writer_add(HmBottomWriter *writer, const Datum *key, HeapTuple row,
								 TransactionId xmin, List *marks);

/* The size of the run being written */
extern int64 hm_bottom_writer_entries(const HmBottomWriter *writer);
extern uint32 hm_bottom_writer_pages(const HmBottomWriter *writer);

/* Finish that run, if it has a key. */
extern void hm_bottom_writer_cut(HmBottomWriter *writer);

/* Returns the HmNewRuns, in the memory context that the writer was begun in. */
extern List *hm_bottom_writer_end(HmBottomWriter *writer);

#endif
