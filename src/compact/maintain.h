/*
 * maintain.h
 *	  What DDL needs done to the storage of a hudimerge table.
 */
#ifndef HM_MAINTAIN_H
#define HM_MAINTAIN_H

#include "access/htup.h"
#include "nodes/pg_list.h"
#include "utils/relcache.h"

/*
 * Fold every pending record into the base, this transaction's own included.  The caller holds a
 * lock that stops writers, and has not yet changed the table's definition.  With 'to_heap',
 * nothing is left in the bottom runs either.
 */
extern void hm_fold_everything(Relation rel, bool to_heap);

/*
 * The base was rewritten in a way that older snapshots see as empty.  Hide from them the records
 * that were pending, too.  Everything has been folded.
 */
extern void hm_note_rewrite(Relation rel);

/* The base is being emptied, with a new file or in place. */
extern void hm_note_truncation(Relation rel, bool transactional);

/* Delete a table's records, marks, floor, history and status; or only its history. */
extern void hm_forget_table(Oid relid);
extern void hm_forget_history(Oid relid);

/*
 * A table's marks, taken out of storage so that they can be put back after its definition has
 * changed.  'key' is a tuple with the key columns only, and 'marks' a list of HmMark.
 */
typedef struct HmSavedMarks HmSavedMarks;

/*
 * Called for each key as it is put back; all its tuples have the descriptor that the table had
 * when they were taken.  Converts them to the current one in place, or returns false to drop them.
 */
typedef bool (*HmConvertMarks)(HeapTuple *key, List **marks, void *arg);

/* NULL if there are none.  Everything has been folded.  The result lasts for the transaction. */
extern HmSavedMarks *hm_take_marks(Relation rel);
extern void hm_put_marks_back(Relation rel, HmSavedMarks *saved, HmConvertMarks convert, void *arg);

#endif
