/*
 * bulk_fold.h
 *	  What a sweep does to each key.  The sweep decides the order.
 *
 * These allocate in the current memory context, which the caller resets from key to key.
 */
#ifndef HM_BULK_FOLD_H
#define HM_BULK_FOLD_H

#include "compact/bulk_index.h"
#include "compact/holdup.h"
#include "read/group.h"
#include "storage/history.h"
#include "write/claim.h"

typedef struct HmSweepOptions
{
	HmInstant before; /* fold the records stored before this; HM_INSTANT_NONE: all, and wait */
	CommandId cid;
	Size bytes; /* of memory to stay within */

	/*
	 * The caller took the gate in append mode before the reader's snapshot.  Until someone wants
	 * it, no row can be locked or change, and nothing needs checking.  The sweep releases it.
	 */
	bool holds_gate;

	HmHoldup *holdup; /* NULL unless prepared transactions hold keys */
	int64 *carried;	  /* counts the entries that are carried forward for locked or held keys */
} HmSweepOptions;

typedef enum HmBulkProgress
{
	HM_NOT_MERGED,
	HM_FOLDED,
	HM_BLOCKED
} HmBulkProgress;

/* A key's records, in one piece of memory, and how far they have got */
typedef struct HmBulkKey
{
	HmBulkProgress progress;
	int nrecords;
	int32 nomitted;		  /* by a group that overflowed, or 0 */
	IndexTuple key_entry; /* yet to be added to the primary key; may overwrite the records */
	HmEntry records[FLEXIBLE_ARRAY_MEMBER]; /* their tuples follow */
} HmBulkKey;

static inline int64
hm_bulk_key_count(const HmBulkKey *change)
{
	return hm_count_records(change->records, change->nrecords) + change->nomitted;
}

/* Copy a group's records into 'context'; with 'precombine', only those that can matter. */
extern HmBulkKey *hm_bulk_key_create(const HmTable *table, const HmGroup *group, bool precombine,
									 MemoryContext context);

/* Write a key's records again, as loose entries that the round leaves pending. */
extern void hm_carry_forward(HmReader *reader, const HmSweepOptions *options, HmBulkKey *change,
							 const Datum *key);

typedef struct HmBulkFold
{
	HmReader *reader;
	HmSweepOptions options;
	MemoryContext changes_in; /* for each HmBulkKey; the caller sets it */
	int64 folded;
	uint32 ticks; /* see hm_sweep_tick() */

	MemoryContext context;
	int sort_kilobytes;
	bool may_have_marks;
	HmProbe probe;
	HmWriter writer;
	HmBulkIndex *indexes;
	HmMarksLoader *marks; /* NULL until there are some to write */
	HmClaim claim;
	HmHistoryWriter *history; /* NULL if the table keeps none */
} HmBulkFold;

/*
 * 'sort_kilobytes' goes to the entries of other indexes, and as much again to those of the
 * marks.
 */
extern void hm_bulk_fold_begin(HmBulkFold *fold, HmReader *reader, const HmSweepOptions *options,
							   int sort_kilobytes);

/* Copy those of the group's records that can matter. */
extern HmBulkKey *hm_bulk_fold_prepare(HmBulkFold *fold, const HmGroup *group);

/* Fold them, if this encoded TID from the primary key leads to the key's row. */
extern void hm_bulk_fold_try(HmBulkFold *fold, HmBulkKey *change, int64 candidate);

/* After trying all its candidates: create the key if none had a row, and index it.  Keys ascend. */
extern void hm_bulk_fold_finish(HmBulkFold *fold, HmBulkKey *change);

extern void hm_bulk_fold_release_gate(HmBulkFold *fold);
extern void hm_bulk_fold_end(HmBulkFold *fold);

#endif
