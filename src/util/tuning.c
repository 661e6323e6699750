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

static void
define(const char *name, const char *description, int *variable, int least)
{
	DefineCustomIntVariable(name, description, NULL, variable, *variable, least, 1000000, PGC_SUSET,
							0, NULL, NULL, NULL);
}

void
hm_tuning_init(void)
{
	define("hudimerge.min_run_records", "Fewest records of a batch that is stored as a run.",
		   &hm_min_run_records, 1);
	define("hudimerge.pack_after_records", "Number of loose records that are packed into a run.",
		   &hm_pack_after_records, 1);
	define("hudimerge.merge_after_runs", "Fewest runs of about one size that are merged.",
		   &hm_merge_after_runs, 2);
}
