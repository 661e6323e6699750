/*
 * stream.h
 *	  The rows of the whole table's overlay, one at a time and without keeping any.
 */
#ifndef HM_STREAM_H
#define HM_STREAM_H

#include "read/key_range.h"
#include "read/overlay.h"

typedef struct HmRowStream HmRowStream;

/* Has the primary key no entry at all?  Then the base has no row under the reader's snapshot. */
extern bool hm_base_is_empty(HmReader *reader);

/*
 * Begin in a child of the current memory context.  The reader must stay open until the end.
 * 'range' is NULL for all keys.
 */
extern HmRowStream *hm_row_stream_begin(HmReader *reader, bool base_is_empty, HmKeyRange *range);

/* Put the next row in a slot of the table, or return false.  They come as the overlay has them. */
extern bool hm_row_stream_next(HmRowStream *stream, TupleTableSlot *slot);
extern void hm_row_stream_end(HmRowStream *stream);

#endif
