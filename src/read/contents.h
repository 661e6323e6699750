/*
 * contents.h
 *	  Counting and listing what a table with a key holds outside its base, as a snapshot sees it.
 *
 * The caller holds a lock on the table and keeps the snapshot, an MVCC one, registered or active.
 */
#ifndef HM_CONTENTS_H
#define HM_CONTENTS_H

#include "table/table.h"

typedef struct HmPending
{
	int64 records;
	int64 bytes;
	TimestampTz oldest; /* when the first was sent; DT_NOEND if there is none */
} HmPending;

/* Count the records that are not yet folded into the base.  Their bytes are an estimate. */
extern HmPending hm_count_pending(Relation rel, Snapshot snapshot);

/* About how many bytes the table's live rows take in the side tables and their indexes. */
extern int64 hm_delta_size(Relation rel, Snapshot snapshot);
extern int64 hm_marks_size(Relation rel, Snapshot snapshot);
extern int64 hm_history_size(Relation rel, Snapshot snapshot);

/*
 * Visit each key that has marks, or would have if its records were folded.  The visitor runs in a
 * memory context that is reset afterwards.
 */
typedef void (*HmMarksVisitor)(const HmTable *table, const Datum *key, List *marks, void *arg);

extern void hm_visit_marks(Relation rel, Snapshot snapshot, HmMarksVisitor visit, void *arg);

#endif
