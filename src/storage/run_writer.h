/*
 * run_writer.h
 *	  Writing runs.
 */
#ifndef HM_RUN_WRITER_H
#define HM_RUN_WRITER_H

#include "storage/run.h"

/* The writer starts another run after this many entries, or pages of them. */
#define HM_MAX_RUN_ENTRIES (1 << 20)
#define HM_MAX_RUN_PAGES ((256 << 20) / BLCKSZ)

/* Makes the parts of runs.  A place is a block's number, and 1 more than an index in it. */
typedef struct HmPartMaker
{
	void (*add)(struct HmPartMaker *maker, const HmEntry *entry, ItemPointer place);

	/* The same for a state, given its row's attributes.  'values' is NULL if it has no row. */
	void (*add_values)(struct HmPartMaker *maker, Datum *values, bool *isnull, ItemPointer place);

	/* Write the parts for the entries added since the last call, and return them. */
	List *(*write)(struct HmPartMaker *maker, HmPageWriter *pages);
} HmPartMaker;

typedef struct HmRunWriter HmRunWriter;

/* The writer lives in a child of the current memory context.  'parts' may be NULL. */
extern HmRunWriter *hm_run_writer_begin(const HmOrigin *origin, int level, HmPartMaker *parts);

/*
 * Add entries in key order, each with its key's hash.  Unless they are repacked, their steps must
 * be consecutive, since only the first is stored.
 */
extern void hm_run_writer_add(HmRunWriter *writer, const HmEntry *entry, uint64 hash);

/* After the last entry, list the transactions that they came from.  'arg' is the writer. */
extern void hm_run_writer_add_commit(const HmRunCommit *commit, void *arg);

/* Readers find a run once its header is written, at the latest here.  Returns the bytes written. */
extern int64 hm_run_writer_end(HmRunWriter *writer);

#endif
