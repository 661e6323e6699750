/*
 * merger.h
 *	  Preparing a rule for use, and admitting records and rows under it.
 */
#ifndef HM_MERGE_MERGER_H
#define HM_MERGE_MERGER_H

#include "merge/types.h"

/*
 * Make a merger for a table's rule, in the current memory context.  Its merge function runs with
 * the rights that the current user and the owner of rule->relid share.  The rule must last as long
 * as the merger.  This looks up operators and may evaluate column defaults, so it needs a
 * transaction.
 */
extern HmMerger *hm_merger_create(const HmRule *rule);

/* The same for a rule that the current user chose: its function runs with that user's rights. */
extern HmMerger *hm_merger_create_for_caller(const HmRule *rule);

/*
 * Does the rule keep marks other than tombstones?  Commit time can, too: with on_tie = 'first', and
 * with a missing column, as a row names what its last record left out, not what it still lacks.
 */
extern bool hm_merger_keeps_versions(const HmMerger *merger);

/*
 * Make a record of a row as it was sent.  Raises the errors that belong to the sender, such as a
 * NULL ordering value or an unknown name in the missing column, so that a later merge cannot fail
 * on them.  'force_delete' makes it a delete event whatever its columns say.
 */
extern HmRecord hm_record_accept(HmMerger *merger, HeapTuple tuple, bool force_delete);

/* The one of those errors that max_future raises, if it is set */
extern void hm_check_max_future(const HmRule *rule, HeapTuple record);

/*
 * For a rule with column groups: a record that merges alike, but in the groups of which it says
 * nothing has the values that a new row would get.  It is the record itself if that has them.
 */
extern HeapTuple hm_blank_silent_groups(HmMerger *merger, HeapTuple record);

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
