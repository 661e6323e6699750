/*
 * run_header.h
 *	  The stored header of a run, for its reader and its writer.
 *
 * payload:	HmRunHeader, extents, parts, the filter unless it is on pages, the first and last key
 */
#ifndef HM_RUN_HEADER_H
#define HM_RUN_HEADER_H

#include "storage/run.h"

/* This struct is stored. */
typedef struct HmRunHeader
{
	int64 nentries;
	int64 first_step;
	uint32 by_compaction; /* 1 if its entries may be of several transactions */
	uint32 copied_down;	  /* 1 if hm_run_copy_down() wrote it */
	uint32 entry_flags;	  /* of all its entries together */
	TransactionId sender;
	uint32 level;
	Oid file; /* of the table, when the run was written */
	uint32 npages;
	uint32 nextents;
	uint32 nparts;
	uint32 filter_words;
	uint32 filter_page; /* 0 if the filter is in the header */
	uint32 largest_entry;
	HmTree entries;
	HmTree commits;

	/* Only for a bottom run */
	int64 nrows;
	TimestampTz oldest_tombstone;
} HmRunHeader;

/* What follows that in the payload */
typedef struct HmRunContents
{
	HmPages pages;
	List *parts;
	uint64 *filter; /* NULL if it is on pages */
	HeapTuple first_key;
	HeapTuple last_key;
} HmRunContents;

/* The payload, in the current memory context.  The header's counts are taken from 'contents'. */
extern bytea *hm_run_header_pack(const HmStore *store, HmRunHeader header,
								 const HmRunContents *contents);

/* The reverse, for the current row of a directory scan.  The results point into the payload. */
extern HmRunHeader *hm_run_header_unpack(const HmDeltaScan *scan, HmPayloadReader *reader,
										 HmRunContents *contents);

#endif
