/*
 * callbacks.h
 *	  Where the library joins PostgreSQL.  Each of these installs one module's callbacks or hooks.
 */
#ifndef HM_CALLBACKS_H
#define HM_CALLBACKS_H

#include "access/tableam.h"

/* Starts from a copy of heap's routine; the hm_install functions replace what differs. */
extern void hm_access_method_init(void);
extern void hm_install_scan_callbacks(TableAmRoutine *routine);
extern void hm_install_index_callbacks(TableAmRoutine *routine);
extern void hm_install_index_build_callbacks(TableAmRoutine *routine);
extern void hm_install_insert_callbacks(TableAmRoutine *routine);
extern void hm_install_fetch_callbacks(TableAmRoutine *routine);
extern void hm_install_row_callbacks(TableAmRoutine *routine);
extern void hm_install_planner_callbacks(TableAmRoutine *routine);

extern void hm_commit_init(void);
extern void hm_statement_init(void);
extern void hm_worker_init(void);

static inline const TableAmRoutine *
hm_heap(void)
{
	return GetHeapamTableAmRoutine();
}

#endif
