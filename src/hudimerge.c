/*
 * hudimerge.c
 *	  The library's entry point.
 *
 * It needs no preloading: opening a hudimerge table loads it, and so does any DDL.
 */
#include "postgres.h"

#include "fmgr.h"

#include "am/callbacks.h"
#include "citus/watch.h"
#include "hooks/hooks.h"
#include "staging/latest.h"
#include "staging/parallel_agg.h"
#include "statement/statement.h"
#include "storage/side_table.h"
#include "table/cache.h"
#include "util/tuning.h"
#include "worker/worker.h"

PG_MODULE_MAGIC;

#if PG_VERSION_NUM < 160000
void _PG_init(void); /* NOLINT(clang-diagnostic-reserved-identifier) */
#endif

void
_PG_init(void)
{
	hm_table_cache_init();
	hm_side_tables_init(hm_note_write);
	hm_install_xact_callbacks();
	hm_access_method_init();
	hm_statement_init();
	hm_install_executor_hooks();
	hm_tuning_init();
	hm_worker_init();
	hm_latest_init();
	hm_parallel_agg_init();
	hm_citus_init();
}
