/*
 * shortcut.h
 *	  Settling the rows of a bulk statement.
 *
 * settle.h reads a key again under the latest snapshot, compares, locks, and reads it once more to
 * fold it.  But nobody can change a pending row without a barrier.  If watch.h finds none, and no
 * new record, what the statement's snapshot sees is current, and is locked or folded as it is.  If
 * compaction has folded it since, the version that it wrote is used.  The shortcut waits for no
 * transaction: a key that it has doubts about is left to settle.h.
 */
#ifndef HM_SHORTCUT_H
#define HM_SHORTCUT_H

#include "read/group.h"
#include "write/settle.h"

/* A row as a statement's snapshot sees it, in the current memory context */
typedef struct HmSeenRow
{
	HmReader reader;
	HmGroup group;
	HeapTuple base; /* NULL if it has none */
	HeapTuple row;
	HmTally tally; /* of the pending records */
} HmSeenRow;

typedef enum HmShortcutResult
{
	HM_SHORTCUT_CLOSED,	 /* nothing was done */
	HM_SHORTCUT_TO_HEAP, /* as HM_ROW_SETTLED */
	HM_SHORTCUT_SETTLED, /* as when hm_settle_row() returns TM_Ok for a row that has not changed */
	HM_SHORTCUT_DELETED
} HmShortcutResult;

/*
 * Count a row of the request's statement.  If that has had many, and may take the shortcut, fill in
 * 'seen' and return true.  Its reader is closed with the current memory context.  'version' is the
 * row at a TID that is not virtual.
 */
extern bool hm_shortcut_begin_row(const HmRowRequest *request, ItemPointer tid, HeapTuple version,
								  HmSeenRow *seen);

/*
 * Settle the row, and set '*row' and '*unindexed' as hm_settle_row() does.  With 'may_delete' it
 * may instead delete the row without making a version of it.  Its TID then still leads to it under
 * the statement's snapshot, but under no later one.
 */
extern HmShortcutResult hm_take_shortcut(const HmRowRequest *request, const HmSeenRow *seen,
										 bool may_delete, HeapTuple *row, HmNewVersion *unindexed);

/* A cheaper hm_row_at() for a virtual TID.  NULL unless the snapshot is a bulk statement's. */
extern HeapTuple hm_shortcut_row_at(Relation rel, ItemPointer tid, Snapshot snapshot);

#endif
