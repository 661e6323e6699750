/*
 * merge.h
 *	  The merge kernel: one key's stored state and its records in, its row and marks out.
 *
 * The kernel knows the rules and nothing about storage.  Every tuple has the rule's descriptor,
 * though it may have fewer attributes, and only its data and null bitmap are read: the header may
 * be that of a minimal tuple.  Stored rows may hold TOAST pointers, and so may the result.
 *
 * The one property that everything rests on: for any records r1..rn and any k, merging r1..rk,
 * finishing, and merging the rest into that row and those marks gives the same row and marks as
 * merging them all at once.
 *
 * Work is allocated in the current memory context.  A state points into the tuples it was given,
 * which must last as long as it does.
 */
#ifndef HM_MERGE_H
#define HM_MERGE_H

#include "access/htup.h"
#include "nodes/pg_list.h"
#include "utils/sortsupport.h"

#include "rule/rule.h"

typedef struct HmRecord
{
	HeapTuple tuple;
	bool is_delete; /* decided when it was sent; then only its key and ordering count */
	TimestampTz sent_at;
} HmRecord;

/* These values are stored. */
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

extern List *hm_copy_marks(List *marks);
extern void hm_free_marks(List *copies);

/*
 * A rule with its functions looked up.  It lives in the context that was current at its
 * creation.
 */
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
} HmKeyState;

/*
 * For a table's rule.  Its merge function runs with the rights that the current user and the owner
 * of rule->relid share.  The rule must last as long as the merger.
 */
extern HmMerger *hm_merger_create(const HmRule *rule);

/* For a rule that the current user chose: its merge function runs with that user's rights. */
extern HmMerger *hm_merger_create_for_caller(const HmRule *rule);

/*
 * Does the rule keep marks other than tombstones?  Commit time can, too: with on_tie = 'first', and
 * with a missing column, as a row names what its last record left out, not what it still lacks.
 */
extern bool hm_merger_keeps_versions(const HmMerger *merger);

/* Do the row's columns say that it is a delete event? */
extern bool hm_is_delete_event(HmMerger *merger, HeapTuple tuple);

/*
 * Make a record of a row as it was sent.  Raises the errors that belong to the sender, such as a
 * NULL ordering value or an unknown name in the missing column, so that a later merge cannot fail
 * on them.  'force_delete' makes it a delete event whatever its columns say.
 */
extern HmRecord hm_record_accept(HmMerger *merger, HeapTuple tuple, bool force_delete);

/*
 * 'row' may be NULL and 'marks' NIL.  Marks that the rule has no use for are ignored, and left out
 * of the result.  A finished state takes no more records: start again from its row and marks.
 */
extern void hm_merge_start(HmMerger *merger, HmKeyState *state, HeapTuple row, List *marks);

/* Records are given in arrival order.  After each, state->row is NULL if the key has no row. */
extern void hm_merge_record(HmMerger *merger, HmKeyState *state, const HmRecord *record);
extern void hm_merge_finish(HmMerger *merger, HmKeyState *state);

/*
 * Drop from one key's records, given in arrival order, those that can affect neither the row nor
 * the marks, whatever came before and comes after.  Returns how many are left, still in order.
 */
extern int hm_precombine(HmMerger *merger, HmRecord *records, int nrecords);

/* The same, adding those that it drops to 'dropped'. */
extern int hm_precombine_and_tally(HmMerger *merger, HmRecord *records, int nrecords,
								   HmTally *dropped);

/* Prepare a zeroed 'sort' for the type's default order, with NULL before everything. */
extern void hm_prepare_sort(SortSupport sort, Oid type, Oid collation, bool descending);

/* Compare by the ordering columns alone: positive if 'a' lines up after 'b'. */
extern int hm_compare_ordering(HmMerger *merger, HeapTuple a, HeapTuple b);

/* Are their values the same, byte for byte, however they are stored? */
extern bool hm_rows_are_identical(HmMerger *merger, HeapTuple a, HeapTuple b);

/* Does 'arriving' line up after 'earlier', which arrived before it? */
extern bool hm_lines_up_after(HmMerger *merger, HeapTuple arriving, HeapTuple earlier);

/*
 * The marks that make 'row' count as one record with nothing missing; NIL for most rows.  Raises
 * an error if later records could not be merged into the row.
 */
extern List *hm_marks_of_whole_row(HmMerger *merger, HeapTuple row);

/*
 * The best guess at the marks of a merged row that was kept without them: a column that the row's
 * missing column names, but that has a value, got it from an earlier record.
 */
extern List *hm_marks_of_bare_row(HmMerger *merger, HeapTuple row);

#endif
