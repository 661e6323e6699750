/*
 * callbacks.h
 *	  Putting the access method together.  Each of these installs one file's callbacks.
 */
#ifndef HM_CALLBACKS_H
#define HM_CALLBACKS_H

#include "access/tableam.h"

/* Starts from a copy of heap's routine; the hm_install functions replace what differs. */
extern void hm_access_method_init(void);
extern void hm_install_scan_callbacks(TableAmRoutine *routine);
extern void hm_install_bitmap_callbacks(TableAmRoutine *routine);
extern void hm_install_sample_callbacks(TableAmRoutine *routine);
extern void hm_install_parallel_callbacks(TableAmRoutine *routine);
extern void hm_install_index_callbacks(TableAmRoutine *routine);
extern void hm_install_index_build_callbacks(TableAmRoutine *routine);
extern void hm_install_insert_callbacks(TableAmRoutine *routine);
extern void hm_install_fetch_callbacks(TableAmRoutine *routine);
extern void hm_install_row_callbacks(TableAmRoutine *routine);
extern void hm_install_planner_callbacks(TableAmRoutine *routine);
extern void hm_install_vacuum_callbacks(TableAmRoutine *routine);

/* These wrap the callbacks that begin and end a scan, so they come after those. */
extern void hm_install_dirty_search_callbacks(TableAmRoutine *routine);
extern void hm_install_analyze_callbacks(TableAmRoutine *routine);

static inline const TableAmRoutine *
hm_heap(void)
{
	return GetHeapamTableAmRoutine();
}

#endif
