/*
 * tuning.c
 *	  The settings that shape a table's levels.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "util/tuning.h"

int hm_min_run_records = 32;
int hm_pack_after_records = 64;
int hm_merge_after_runs = 6;
int hm_min_part_records = 256;
int hm_scan_window_keys = 256;
int hm_max_slice_keys = 0;
int hm_shortcut_after_rows = 8;
int hm_prepared_patience_ms = 2000;
int hm_assumed_layout = HM_ASSUME_NOTHING;

static void
define(const char *name, const char *description, int *variable, int least)
{
	DefineCustomIntVariable(name, description, NULL, variable, *variable, least, 1000000, PGC_SUSET,
							0, NULL, NULL, NULL);
}

/* These let tests reach with a few rows what otherwise takes thousands. */
static void
define_hidden(const char *name, const char *description, int *variable, int least)
{
	DefineCustomIntVariable(name, description, NULL, variable, *variable, least, 1000000, PGC_SUSET,
							GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
}

void
hm_tuning_init(void)
{
	static const struct config_enum_entry layouts[] = {{"none", HM_ASSUME_NOTHING, false},
													   {"sorted", HM_ASSUME_SORTED, false},
													   {"heap", HM_ASSUME_HEAP, false},
													   {NULL}};

	DefineCustomEnumVariable("hudimerge.assume_layout",
							 "Base layout of the tables that name none, whatever wal_level is.",
							 NULL, &hm_assumed_layout, hm_assumed_layout, layouts, PGC_SUSET,
							 GUC_NO_SHOW_ALL | GUC_NOT_IN_SAMPLE, NULL, NULL, NULL);
	define("hudimerge.min_run_records", "Fewest records of a batch that is stored as a run.",
		   &hm_min_run_records, 1);
	define("hudimerge.pack_after_records", "Number of loose records that are packed into a run.",
		   &hm_pack_after_records, 1);
	define("hudimerge.merge_after_runs", "Fewest runs of about one size that are merged.",
		   &hm_merge_after_runs, 2);
	define_hidden("hudimerge.min_part_records", "Fewest records of a run that has index parts.",
				  &hm_min_part_records, 1);
	define_hidden("hudimerge.scan_window_keys",
				  "Number of merged keys that a scan in key order keeps.", &hm_scan_window_keys, 1);
	define_hidden("hudimerge.max_slice_keys",
				  "Most keys that a step of compaction folds, if not 0.", &hm_max_slice_keys, 0);
	define_hidden("hudimerge.shortcut_after_rows",
				  "Number of rows that a statement locks or writes before it counts as a bulk one.",
				  &hm_shortcut_after_rows, 0);
	define_hidden("hudimerge.prepared_patience",
				  "Milliseconds after which a round no longer waits for a prepared transaction.",
				  &hm_prepared_patience_ms, 0);
}
