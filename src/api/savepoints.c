/*
 * savepoints.c
 *	  hudimerge.create_savepoint(), drop_savepoint() and restore(), and the view
 *	  hudimerge.savepoints.
 */
#include "postgres.h"

#include "access/table.h"
#include "commands/trigger.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "api/instant.h"
#include "api/named_table.h"
#include "api/owner_call.h"
#include "history/restore.h"
#include "history/savepoints.h"

#define MAX_NAME_BYTES 255

static char *
name_argument(FunctionCallInfo fcinfo)
{
	if (PG_ARGISNULL(1))
		ereport(ERROR, (errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
						errmsg("the name of a savepoint must not be null")));
	return text_to_cstring(PG_GETARG_TEXT_PP(1));
}

static void
check_name(const char *name)
{
	if (*name == '\0' || strlen(name) > MAX_NAME_BYTES)
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("the name of a savepoint must have from 1 to %d bytes", MAX_NAME_BYTES)));
	if (hm_looks_like_instant(name))
		ereport(ERROR,
				(errcode(ERRCODE_INVALID_NAME),
				 errmsg("\"%s\" cannot name a savepoint, because it reads as an instant", name)));
}

PG_FUNCTION_INFO_V1(hm_sql_create_savepoint);

/* Name an instant, by default that of the last commit, and return it. */
Datum
hm_sql_create_savepoint(PG_FUNCTION_ARGS)
{
	Relation rel = hm_open_to_change(fcinfo, "create_savepoint", AccessShareLock);
	List *leaves = hm_open_leaves_for_instants(rel, "create_savepoint");
	char *name = name_argument(fcinfo);
	HmInstant instant;
	HmSpan span;

	check_name(name);
	hm_lock_savepoints(rel, leaves);
	hm_span_open(&span, rel, leaves);
	instant = PG_NARGS() > 2 ? hm_read_instant(&span, HM_INSTANT_ARGUMENT(2))
							 : hm_span_last_commit(&span, HM_INSTANT_OWN);
	hm_span_check(&span, instant);
	hm_savepoint_create(rel, name, instant);
	hm_close_span(&span);
	PG_RETURN_INT64(instant + hm_instant_offset());
}

PG_FUNCTION_INFO_V1(hm_sql_drop_savepoint);

Datum
hm_sql_drop_savepoint(PG_FUNCTION_ARGS)
{
	Relation rel;

	PreventCommandIfReadOnly("drop_savepoint()");
	rel = hm_open_owned_table(hm_table_argument(fcinfo), AccessShareLock);
	hm_savepoint_drop(rel, name_argument(fcinfo));
	table_close(rel, NoLock);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(hm_sql_savepoints_of);

/* A table's savepoints, for the view.  Returns none if the user may select no column. */
Datum
hm_sql_savepoints_of(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	HmSideScan scan;
	HmLogRow savepoint;

	InitMaterializedSRF(fcinfo, 0);
	if (!hm_may_select_some_column(PG_GETARG_OID(0)))
		return (Datum) 0;
	hm_history_log_scan(&scan, PG_GETARG_OID(0), HM_LOG_SAVEPOINT, HM_INSTANT_NONE, HM_INSTANT_OWN,
						GetActiveSnapshot());
	while (hm_history_log_next(&scan, &savepoint))
		tuplestore_putvalues(result->setResult, result->setDesc,
							 (Datum[]){CStringGetTextDatum(savepoint.name),
									   Int64GetDatum(savepoint.instant + hm_instant_offset()),
									   TimestampTzGetDatum(savepoint.at)},
							 (bool[]){false, false, false});
	hm_side_end(&scan);
	return (Datum) 0;
}

PG_FUNCTION_INFO_V1(hm_sql_restore);

Datum
hm_sql_restore(PG_FUNCTION_ARGS)
{
	HmInstant instant;
	int64 rows_changed;
	HmSpan span;

	hm_open_span_to_undo(&span, fcinfo, "restore");
	instant = hm_read_final_instant(&span, HM_INSTANT_ARGUMENT(1));

	AfterTriggerBeginQuery();
	rows_changed = hm_restore(&span, instant);
	hm_fire_queued_triggers();
	hm_close_span(&span);
	PG_RETURN_INT64(rows_changed);
}
