/*
 * follow.h
 *	  What has become of a row since a snapshot saw it.
 *
 * A statement that waited for a row wants that row, and not whichever has its key by now.  Records
 * and compaction never end a row's identity while its key has a row.  A DELETE does, and an UPDATE
 * can take the row to another key.  Both act on a version in the base, so the row is followed along
 * heap's chain of versions: from the one that the snapshot saw or, if it saw none, from the one
 * that the first fold after it wrote.
 */
#ifndef HM_FOLLOW_H
#define HM_FOLLOW_H

#include "table/table.h"

/*
 * Is the row that 'snapshot' saw under a key still that key's, if the key has one?  'has_base' says
 * whether it has a committed version now.  If not, '*last' is the row's last version under this
 * key, or is invalid if it never had one.
 */
extern bool hm_row_keeps_key(Relation rel, const HmTable *table, const Datum *key,
							 Snapshot snapshot, bool has_base, ItemPointer last);

/*
 * Has an UPDATE, even one of this transaction, since taken that row to another key?  If so, '*last'
 * is its last version under this key.
 */
extern bool hm_row_has_left_key(Relation rel, const HmTable *table, const Datum *key,
								Snapshot snapshot, ItemPointer last);

#endif
