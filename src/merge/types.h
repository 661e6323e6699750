/*
 * types.h
 *	  What the merge kernel takes and returns: records, marks and the state of a key.
 *
 * merge.h defines "the line", and has the functions.
 */
#ifndef HM_MERGE_TYPES_H
#define HM_MERGE_TYPES_H

#include "access/htup.h"
#include "nodes/pg_list.h"

#include "rule/types.h"

/* One change to a key, as it was sent.  hm_record_accept() makes one of a new row. */
typedef struct HmRecord
{
	HeapTuple tuple;
	bool is_delete; /* decided when it was sent; then only its key and ordering count */
	TimestampTz sent_at;
} HmRecord;

/* These values are stored on disk, so they must not change. */
typedef enum HmMarkKind
{
	HM_MARK_TOMBSTONE = 't', /* the last delete event in the line */
	HM_MARK_VERSION = 'v',	 /* the column's value came from a record other than the last */
	HM_MARK_PRESENT = 'p',	 /* the column looks missing but is not */
	HM_MARK_MISSING = 'm'	 /* the column is missing but does not look it */
} HmMarkKind;

/*
 * Something that a key needs beyond its row.  A row with no marks counts as one record.
 *
 * 'values' is NULL in every column that the mark does not need, and holds no TOAST pointer.  A
 * tombstone has the delete event's ordering columns.  A version has the ordering columns of the
 * record that supplied column 'attnum' and, in that column, the last record's own value, which
 * comes back if a late delete event hides the supplier.  The other kinds have no tuple.
 * Neighbours in a list may share one.
 */
typedef struct HmMark
{
	HmMarkKind kind;
	AttrNumber attnum;	 /* not for a tombstone */
	TimestampTz sent_at; /* only for a tombstone */
	HeapTuple values;
} HmMark;

/* A rule with its functions looked up.  It lives in the context that it was created in. */
typedef struct HmMerger HmMerger;

/* What became of a record when its turn came. */
typedef enum HmVerdict
{
	HM_WON,		  /* it went to the end of the line, and the key has a row */
	HM_LATE,	  /* it lined up before the key's row or tombstone */
	HM_DELETED,	  /* it went to the end of the line, and the key has no row */
	HM_SUPERSEDED /* precombining dropped it, without finding it late */
} HmVerdict;

#define HM_NUM_VERDICTS (HM_SUPERSEDED + 1)

typedef struct HmTally
{
	uint32 records[HM_NUM_VERDICTS];
} HmTally;

/* One key's merge in progress, from hm_merge_start() to hm_merge_finish(). */
typedef struct HmKeyState
{
	/*
	 * Valid after hm_merge_finish().  'row' is NULL if the key has no row.  It is the stored row
	 * itself if no record changed that, and a record's own tuple if that was taken whole.
	 */
	HeapTuple row;
	List *marks;
	bool marks_changed;
	HmTally tally; /* of the records merged since the start */

	/* Private.  They are here so that a rule that picks a record allocates nothing. */
	HeapTuple tombstone; /* has the ordering columns of the last delete event in the line */
	TimestampTz tombstone_sent_at;
	struct HmMergeWork *work;
	bool awaits_row; /* see hm_merge_start() */
} HmKeyState;

#endif
