/*
 * added_columns.h
 *	  The values of columns that were added after a run was written.
 *
 * PostgreSQL keeps them in pg_attribute until the table is rewritten, and takes every row to have
 * them from then on.  But VACUUM FULL and CLUSTER copy runs as they are, so the values are saved in
 * a row of the delta first.
 */
#ifndef HM_ADDED_COLUMNS_H
#define HM_ADDED_COLUMNS_H

#include "storage/store.h"

/* getmissingattr(), which also knows the saved values.  The result lasts as long as the store. */
extern Datum hm_added_column_value(const HmStore *store, AttrNumber attnum, bool *isnull);

/* Call before a rewrite that keeps the runs.  The caller holds AccessExclusiveLock. */
extern void hm_save_added_columns(const HmStore *store);

/*
 * The snapshot sees entries of the delta that have only 'natts' columns.  Raise a serialization
 * failure if PostgreSQL has forgotten the values of the others.  ADD COLUMN folds every record, so
 * only a snapshot from before it can fail.
 */
extern void hm_check_added_columns(const HmStore *store, int natts, Snapshot snapshot);

#endif
