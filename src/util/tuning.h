/*
 * tuning.h
 *	  The settings that shape a table's levels.  No answer depends on them.
 */
#ifndef HM_TUNING_H
#define HM_TUNING_H

extern int hm_min_run_records;
extern int hm_pack_after_records;
extern int hm_merge_after_runs;
extern int hm_min_part_records;
extern int hm_scan_window_keys;
extern int hm_max_slice_keys;
extern int hm_shortcut_after_rows;
extern int hm_prepared_patience_ms;

/* For running the same tests under each layout */
typedef enum HmAssumedLayout
{
	HM_ASSUME_NOTHING,
	HM_ASSUME_SORTED,
	HM_ASSUME_HEAP
} HmAssumedLayout;

extern int hm_assumed_layout;

extern void hm_tuning_init(void);

#endif
