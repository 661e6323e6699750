/*
 * run_header.h
 *	  The stored header of a run, for its reader and its writer.
 *
 * payload:	HmRunHeader, extents, parts, the filter unless it is on pages, the first and last key
 */
#ifndef HM_RUN_HEADER_H
#define HM_RUN_HEADER_H

#include "storage/commits.h"
#include "storage/tree.h"

typedef struct HmRunHeader
{
	int64 nentries;
	int64 first_step;
	uint64 by_compaction; /* 1 if its entries may be of several transactions */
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
} HmRunHeader;

#endif
