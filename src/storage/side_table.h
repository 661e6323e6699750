/*
 * side_table.h
 *	  The side tables: the heap relations that all hudimerge tables of a database share.
 *
 * Each relation has a btree index over its leading columns, which are int8.  Relation locks are
 * kept to the end of the transaction, so the TID of a row stays good for that long.
 *
 * REINDEX CONCURRENTLY gives a relation a second copy of an index, and later swaps the two.  It
 * waits only for locks on the relation, so indexes are looked up after that lock is taken, and a
 * new row goes into every one that is ready for it.
 */
#ifndef HM_SIDE_TABLE_H
#define HM_SIDE_TABLE_H

#include "access/genam.h"
#include "access/htup.h"
#include "utils/rel.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "compat.h"
#include "util/mvcc.h"

typedef enum HmSideTable
{
	HM_GENERATIONS,
	HM_DELTA,
	HM_BLOCKS,
	HM_COMMITS,
	HM_MARKS,
	HM_UNLOGGED_MARKS,
	HM_HISTORY,
	HM_HISTORY_LOG,
	HM_HISTORY_LOG_BY_XID, /* the same relation through its second index, for scans */

	/* Release 1.0 has none of these: see hm_side_exists(). */
	HM_FLOORS,
	HM_UNLOGGED_FLOORS,
	HM_HISTORY_BY_KEY, /* the history through its second index */
	HM_REJECTIONS
} HmSideTable;

#define HM_NUM_SIDE_TABLES (HM_REJECTIONS + 1)
#define HM_MAX_SIDE_COLUMNS 8

/* In the delta, tags from this on are those of loose entries and key locks: see delta_row.h. */
#define HM_LOOSE_TAG (INT64CONST(3) << 60)

typedef struct HmSideScan
{
	HmSideTable side_table;
	Relation rel;
	Relation index;
	SysScanDesc scan;

	/* If set, the index is read under 'not_yet_dead', and rows are tested against this. */
	Snapshot filter;
	SnapshotData not_yet_dead;

	/* The current row.  It lasts until the scan moves on. */
	HeapTuple row;
	Datum values[HM_MAX_SIDE_COLUMNS];
	bool isnull[HM_MAX_SIDE_COLUMNS];
} HmSideScan;

/*
 * Told of each row of the delta or the marks that this transaction adds or deletes, so that no
 * writer has to think of what is cached.  'directory' is set for a run or a compaction's progress.
 */
typedef void (*HmSideWriteCallback)(Oid relid, CommandId cid, bool directory);

extern void hm_side_tables_init(HmSideWriteCallback on_write);

/* Call it, with 'directory' set, for a change that writes no row. */
extern void hm_side_report_directory_change(Oid relid, CommandId cid);

/* The table that a row belongs to. */
extern Oid hm_side_owner(HmSideTable side_table, const Datum *values);

extern const char *hm_side_name(HmSideTable side_table);

/* False where the extension is not installed, or is half dropped. */
extern bool hm_side_tables_exist(void);

/* The same for one of them.  Those that are new in 1.1 are absent until the extension's update. */
extern bool hm_side_exists(HmSideTable side_table);

/* Raise an error if it is absent, saying that 'feature' needs the update. */
extern void hm_side_require(HmSideTable side_table, const char *feature);

/*
 * Lock the relations that virtual TIDs point into, and return a number that changes whenever their
 * rows may have moved.
 */
extern uint64 hm_side_hold_tids(void);

/* False if a scan would surely find no row under any snapshot.  This costs far less than one. */
extern bool hm_side_may_have(HmSideTable side_table, int64 first_column);

/*
 * Scan, in index order, the rows whose first 'nequal' index columns have the given values.  The
 * side table is locked in AccessShareLock mode.  Raises an error if it or its index is missing.
 */
extern void hm_side_scan(HmSideScan *scan, HmSideTable side_table, Snapshot snapshot, int nequal,
						 const int64 *equal);

/* The same, and whose next column is in [low, high]. */
extern void hm_side_scan_range(HmSideScan *scan, HmSideTable side_table, Snapshot snapshot,
							   int nequal, const int64 *equal, int64 low, int64 high);

/* Start such a scan again, with another range. */
extern void hm_side_rescan_range(HmSideScan *scan, int64 low, int64 high);
extern bool hm_side_next(HmSideScan *scan);
extern bool hm_side_previous(HmSideScan *scan);
extern void hm_side_end(HmSideScan *scan);

/* End a scan, and return whether it had another row. */
extern bool hm_side_any(HmSideScan *scan);

/*
 * The current row's payload, which is its last column.  Generations, commits and the history log
 * have none.
 */
static inline Datum
hm_side_payload(const HmSideScan *scan)
{
	Assert(scan->row != NULL);
	return scan->values[RelationGetDescr(scan->rel)->natts - 1];
}

/*
 * Make the row at 'tid' the current row, and return whether 'snapshot' sees one there.  Any TID may
 * be tried.  Call hm_side_end() whatever the result.
 */
extern bool hm_side_fetch(HmSideScan *scan, HmSideTable side_table, Snapshot snapshot,
						  ItemPointer tid);

/* Open a relation, to close with NoLock, and its index for scans, to close with AccessShareLock. */
extern Relation hm_side_open(HmSideTable side_table, LOCKMODE mode, Relation *index);
extern Relation hm_side_open_heap(HmSideTable side_table);

/*
 * Is it one of the side tables?  They can have no index but a non-unique btree on columns, and
 * hm_report_foreign_index() raises the error for any other.
 */
extern bool hm_is_side_table(Oid relid);
extern HM_NORETURN void hm_report_foreign_index(Oid relid);

/*
 * Open a side table, and the indexes that a new row belongs in, with RowExclusiveLock.  Close them
 * with NoLock.  Raises an error for an index that is not a plain btree.
 */
extern Relation hm_side_open_to_write(HmSideTable side_table, List **indexes);

/* Pick a row's values for one of those indexes, into arrays of INDEX_MAX_KEYS. */
extern void hm_side_index_values(Relation index, const Datum *values, const bool *isnull,
								 Datum *index_values, bool *index_isnull);

/* Insert a row and its index entries under command 'cid'.  'isnull' may be NULL if no column is. */
extern ItemPointerData hm_side_insert(HmSideTable side_table, Datum *values, bool *isnull,
									  CommandId cid);

/*
 * Delete the scan's current row.  If another transaction has deleted it, or does and commits, this
 * raises a serialization failure.
 *
 * A row that this transaction wrote under 'cid' or later is deleted under a later command id, which
 * may advance the command counter.  Returns the id that was used.
 */
extern CommandId hm_side_delete(HmSideScan *scan, CommandId cid);

/* Delete what is left of a scan, and end it. */
extern void hm_side_delete_all(HmSideScan *scan, CommandId cid);

#endif
