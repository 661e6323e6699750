/*
 * compress.h
 *	  Compressing a record's large values, as heap would when it stores the row.
 */
#ifndef HM_COMPRESS_H
#define HM_COMPRESS_H

#include "table/table.h"

/* The record itself if nothing is gained, or else a copy in the current memory context. */
extern HeapTuple hm_compress_record(const HmTable *table, HeapTuple record);

#endif
