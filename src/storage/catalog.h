/*
 * catalog.h
 *	  Rows of the heap relations that all hudimerge tables of a database share.
 *
 * Each relation has a btree index over its leading columns, which are int8.  Relation locks are
 * kept to the end of the transaction, so the TID of a row stays good for that long.
 *
 * REINDEX CONCURRENTLY gives a relation a second copy of an index, and later swaps the two.  It
 * waits only for locks on the relation, so indexes are looked up after that lock is taken, and a
 * new row goes into every one that is ready for it.
 */
#ifndef HM_CATALOG_H
#define HM_CATALOG_H

#include "access/genam.h"
#include "access/htup.h"
#include "utils/rel.h"
#include "utils/relcache.h"
#include "utils/snapshot.h"

#include "compat.h"

typedef enum HmCatalog
{
	HM_GENERATIONS,
	HM_DELTA,
	HM_BLOCKS,
	HM_COMMITS,
	HM_MARKS,
	HM_UNLOGGED_MARKS,
	HM_HISTORY,
	HM_MOMENTS,
	HM_MOMENTS_BY_XID /* the same relation through its second index, for scans */
} HmCatalog;

#define HM_NUM_CATALOGS (HM_MOMENTS_BY_XID + 1)
#define HM_MAX_CATALOG_COLUMNS 8

typedef struct HmCatalogScan
{
	Relation rel;
	Relation index;
	SysScanDesc scan;

	/* If set, the index is read under 'not_yet_dead', and rows are tested against this. */
	Snapshot filter;
	SnapshotData not_yet_dead;

	/* The current row.  It lasts until the scan moves on. */
	HeapTuple row;
	Datum values[HM_MAX_CATALOG_COLUMNS];
	bool isnull[HM_MAX_CATALOG_COLUMNS];
} HmCatalogScan;

extern void hm_catalog_init(void);

extern const char *hm_catalog_name(HmCatalog catalog);

/* False where the extension is not installed, or is half dropped. */
extern bool hm_catalog_exists(void);

/*
 * Lock the relations that virtual TIDs point into, and return a number that changes whenever their
 * rows may have moved.
 */
extern uint64 hm_catalog_hold_tids(void);

/* False if a scan would surely find no row under any snapshot.  This costs far less than one. */
extern bool hm_catalog_may_have(HmCatalog catalog, int64 first_column);

/* Scan, in index order, the rows whose first 'nequal' columns have the given values. */
extern void hm_catalog_scan(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot, int nequal,
							const int64 *equal);

/* The same, and whose next column is in [low, high]. */
extern void hm_catalog_scan_range(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot,
								  int nequal, const int64 *equal, int64 low, int64 high);
extern bool hm_catalog_next(HmCatalogScan *scan);
extern bool hm_catalog_previous(HmCatalogScan *scan);
extern void hm_catalog_end(HmCatalogScan *scan);

/*
 * The current row's last column, which in all but 'generations', 'commits' and 'moments' is this.
 */
static inline Datum
hm_catalog_payload(const HmCatalogScan *scan)
{
	return scan->values[RelationGetDescr(scan->rel)->natts - 1];
}

/*
 * Stand on the row at 'tid', as if a scan had found it.  Any TID may be tried.  Call
 * hm_catalog_end() whatever the result.
 */
extern bool hm_catalog_fetch(HmCatalogScan *scan, HmCatalog catalog, Snapshot snapshot,
							 ItemPointer tid);

/* Open a relation, to close with NoLock, and its index for scans, to close with AccessShareLock. */
extern Relation hm_catalog_open(HmCatalog catalog, LOCKMODE mode, Relation *index);

/* Is it one of the shared relations?  They can have no index but a btree on plain columns. */
extern bool hm_is_catalog(Oid relid);
extern HM_NORETURN void hm_report_foreign_index(Oid relid);

/* Open a relation for writing, and the indexes that a new row belongs in.  Close with NoLock. */
extern Relation hm_catalog_open_to_write(HmCatalog catalog, List **indexes);

/*
 * Pick a row's values for one of those indexes.  Both arrays of the index are INDEX_MAX_KEYS long.
 */
extern void hm_catalog_index_values(Relation index, const Datum *values, const bool *isnull,
									Datum *index_values, bool *index_isnull);

/* 'isnull' may be NULL if no column is. */
extern ItemPointerData hm_catalog_insert(HmCatalog catalog, Datum *values, bool *isnull,
										 CommandId cid);

/*
 * Delete the scan's current row, which no other transaction may be deleting.  A row that this very
 * command wrote can only be deleted by a later one, so the command that did it is returned.
 */
extern CommandId hm_catalog_delete(HmCatalogScan *scan, CommandId cid);

/* Delete what is left of a scan, and end it. */
extern void hm_catalog_delete_all(HmCatalogScan *scan, CommandId cid);

/* The command that wrote a tuple, or InvalidCommandId if another transaction did. */
extern CommandId hm_own_command(HeapTuple tuple);

/* Was a committed or own tuple written by a transaction that 'snapshot' does not see? */
extern bool hm_committed_since(HeapTuple tuple, Snapshot snapshot);

extern HM_NORETURN void hm_report_concurrent_update(void);

/*
 * TOAST values are written and deleted under the current command id, whichever their row has.  Call
 * this before replacing a version, so that its values are old enough to be deleted.
 */
extern void hm_age_toast_of(HeapTuple version);

/* A command id above 'cid', counting on if there is none yet. */
extern CommandId hm_command_above(CommandId cid);

/* A registered snapshot of all that is committed now, and of all that this transaction wrote. */
extern Snapshot hm_latest_snapshot(void);

/* A registered copy of 'snapshot' that sees all that this transaction wrote. */
extern Snapshot hm_snapshot_with_own_writes(Snapshot snapshot);

#endif
