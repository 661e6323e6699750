/*
 * writer.h
 *	  Writing merged rows into the base, with its indexes.
 */
#ifndef HM_WRITER_H
#define HM_WRITER_H

#include "compat.h"
#include "table/table.h"

typedef struct HmWriter
{
	Relation rel;
	HmTable *table;

	MemoryContext context;

	/* Made at the first write */
	EState *estate;
	ResultRelInfo *result;
	TupleTableSlot *slot;
	List *key_indexes; /* the places in 'result' of the primary key and its copies */

	/* Queue the triggers of foreign keys and deferred constraints, under the running statement. */
	bool queue_triggers;

	/* But leave those for deletions to the caller. */
	bool leaves_deletions;

	/* The next insertion only moves a row out of a state, so logical decoding must not see it. */
	bool only_moves;

	/* A deletion is the first half of a row's move to another partition. */
	bool changes_partition;
} HmWriter;

/* What is left to do for a new version. */
typedef struct HmNewVersion
{
	ItemPointerData tid;
	ItemPointerData replaces; /* invalid for a new key */
	TU_UpdateIndexes indexes;
} HmNewVersion;

extern void hm_writer_begin(HmWriter *writer, Relation rel, HmTable *table, bool queue_triggers);

/* Compute a merged row's generated columns, and check it against the table's constraints. */
extern HeapTuple hm_writer_validate(HmWriter *writer, HeapTuple row);

/* The same for a row from the past, which partition bounds and domains may exclude by now. */
extern HeapTuple hm_writer_validate_old_row(HmWriter *writer, HeapTuple row);

/*
 * An update waits for the row's lock, and returns false if the row has changed.  The new version
 * must then be given to hm_writer_index(), with the same row.  To insert, the caller has made sure
 * that the key has no row, and keeps that true until it is indexed.
 */
extern void hm_writer_insert(HmWriter *writer, HeapTuple row, CommandId cid, HmNewVersion *version);
extern bool hm_writer_update(HmWriter *writer, ItemPointer old, HeapTuple row, CommandId cid,
							 HmNewVersion *version);
extern void hm_writer_index(HmWriter *writer, HeapTuple row, HmNewVersion *version);

/*
 * The same in two halves, for a row that only pending records made.  The second runs the indexes'
 * expressions as the table's owner: the current user sent none of those records.
 */
extern void hm_writer_index_key(HmWriter *writer, HeapTuple row, const HmNewVersion *version);
extern void hm_writer_index_rest(HmWriter *writer, HeapTuple row, const HmNewVersion *version);
/* Waits, and returns false, as an update does. */
extern bool hm_writer_delete(HmWriter *writer, ItemPointer old, CommandId cid);

extern void hm_writer_end(HmWriter *writer);

/*
 * If a table's only CHECK is the rule constraint, give the executor an empty expression for it.
 * It is always true, yet parsing it anew costs a twentieth of a single-row statement.
 */
extern void hm_skip_rule_constraint(ResultRelInfo *result, EState *estate);

/* Lock this very version, and no later one. */
extern TM_Result hm_lock_version(Relation rel, ItemPointer tid, CommandId cid, LockTupleMode mode,
								 LockWaitPolicy wait);

#endif
