/*
 * identity.h
 *	  Keeping an identity column unique in a table that defers.
 *
 * Its index has only the heap's rows, and so cannot check a pending one.  A sequence gives no id
 * twice, so a record with a generated id may wait, once a search has shown that no row has that id
 * from elsewhere.  Any other id is written to the heap, after the row that may hold it has been
 * brought there too, and the index then decides.
 *
 * These are for tables whose identity_index is valid.
 */
#ifndef HM_IDENTITY_H
#define HM_IDENTITY_H

#include "table/table.h"

/* Is the record's id, which its sequence has just given, certain to be free? */
extern bool hm_generated_id_is_free(Relation rel, HeapTuple record, CommandId cid);

/*
 * Prepare for writing a row's id to the heap.  Unless it 'is_generated', this waits for the open
 * transactions that have deferred records.
 */
extern void hm_make_way_for_id(Relation rel, HeapTuple row, bool is_generated, CommandId cid);

extern bool hm_have_same_id(Relation rel, HeapTuple a, HeapTuple b);

/* Has 'row' an id that 'old' has not?  Either may be NULL, and the table need have no ids. */
extern bool hm_takes_another_id(Relation rel, HeapTuple old, HeapTuple row);

/* Fold the keys whose row has this id, or has it in the heap, before a search of the heap alone. */
extern void hm_settle_id(Relation rel, Datum id, CommandId cid);

#endif
